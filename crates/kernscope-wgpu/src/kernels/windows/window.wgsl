// Where the taps of a sliding window fall. Positions, taps and pixels each count through all spatial axes.

struct Tap {
    pixel: u32,
    // Whether it lies on the input, so that `pixel` means anything.
    inside: bool,
    // Whether it lies on the input or its padding. A last window that is rounded up overhangs both.
    covered: bool,
}

fn locate(position: u32, tap: u32) -> Tap {
    var found = Tap(0u, true, true);
    var rest = vec2(position, tap);
    var pitch = 1u;
    {% for axis in range(AXES) | reverse %}
    {
        let counts = vec2(params.positions{{axis}}, params.taps{{axis}});
        let here = rest{% if axis > 0 %} % counts{% endif %};
        let padded = here.x * params.stride{{axis}} + here.y * params.dilation{{axis}};
        // Inside the leading padding this wraps, and so is out of range too.
        let at = padded - params.before{{axis}};
        found.pixel += at * pitch;
        found.inside &= at < params.length{{axis}};
        found.covered &= padded < params.padded_length{{axis}};
        pitch *= params.length{{axis}};
        rest /= counts;
    }
    {% endfor %}
    return found;
}
