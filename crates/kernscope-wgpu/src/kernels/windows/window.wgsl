// Finds where the taps of a sliding window fall. Taps and pixels are each numbered through all spatial axes. Finding a
// window takes divisions, so kernels do that outside their loops.
//
// Expects: AXES, INNER_TAPS, which is the window's size along each axis but the first, and for axis 0 `params.{length0,
// padded_length0, positions0, stride0, dilation0, before0}`, and so on.

struct Window {
    image: u32,
    // Where the first tap falls. Inside the leading padding this wraps, and so is out of range too.
    {% for axis in range(AXES) -%}
    start{{axis}}: u32,
    {% endfor %}
}

struct Tap {
    pixel: u32,
    // Whether it lies on the input, so that `pixel` means anything.
    inside: bool,
    // Whether it lies on the input or its padding. A last window that is rounded up overhangs both.
    covered: bool,
}

// Windows are numbered by image and then by position.
fn find_window(number: u32) -> Window {
    var window: Window;
    window.image = number;
    {% for axis in range(AXES) | reverse -%}
    window.start{{axis}} = window.image % params.positions{{axis}} * params.stride{{axis}} - params.before{{axis}};
    window.image /= params.positions{{axis}};
    {% endfor %}
    return window;
}

fn locate(window: Window, tap: u32) -> Tap {
    var found = Tap(0u, true, true);
    {% for axis in range(AXES) -%}
    {
        let step = tap{% for taps in INNER_TAPS[axis:] %} / {{taps}}u{% endfor %}{% if axis > 0 %} % {{INNER_TAPS[axis - 1]}}u{% endif %};
        let at = window.start{{axis}} + step * params.dilation{{axis}};
        found.pixel = found.pixel * params.length{{axis}} + at;
        found.inside &= at < params.length{{axis}};
        found.covered &= at + params.before{{axis}} < params.padded_length{{axis}};
    }
    {% endfor %}
    return found;
}
