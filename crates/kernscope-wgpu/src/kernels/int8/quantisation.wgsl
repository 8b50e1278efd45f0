// The arithmetic of ONNX's `DynamicQuantizeLinear`. Its divisions are correctly rounded, so a code is the CPU's even
// on the edge of a step.
//
// Expects: nothing generated.

// How far some values reach below zero and above it, as the bits of two floats that are not negative. Such bits are
// ordered as the floats are, so `max` combines two extents. A NaN has greater bits than any number, and so stays.
alias Extent = vec2u;

fn extent_of(values: vec4f) -> Extent {
    let bits = bitcast<vec4u>(values);
    let sizes = bits & vec4(0x7fffffffu);
    let below = select(vec4u(), sizes, bits != sizes);
    let above = select(vec4u(), sizes, bits == sizes);
    return vec2(max(max(below.x, below.y), max(below.z, below.w)), max(max(above.x, above.y), max(above.z, above.w)));
}

struct Quantisation {
    scale: f32,
    zero_point: f32,
}

fn quantisation_of(extent: Extent) -> Quantisation {
    let below = from_bits(extent.x);
    let above = from_bits(extent.y);
    if !ordered(below, above) { return Quantisation(nan(), 0.0); }
    if all(extent == Extent()) { return Quantisation(1.0, 0.0); }
    let scale = div_f32(below + above, 255.0);
    return Quantisation(scale, saturate_to_code(round(div_f32(below, scale))));
}

fn saturate_to_code(x: f32) -> f32 { return select(clamp(x, 0.0, 255.0), 0.0, is_nan(x)); }

fn encode(values: vec4f, quantisation: Quantisation) -> vec4f {
    // A quotient is at most 255, so its error is below 0.0002. Only near a tie can that change how it rounds.
    let quotients = values * (1.0 / quantisation.scale);
    let nearest = round(quotients);
    let is_moderate = magnitude(quantisation.scale) > magnitude(1e-30) && magnitude(quantisation.scale) < magnitude(1e30);
    if is_moderate && all(abs(quotients - nearest) < vec4(0.4998)) {
        return clamp(nearest + quantisation.zero_point, vec4(0.0), vec4(255.0));
    }
    var codes = vec4f();
    {% for component in range(4) -%}
    codes[{{component}}] = saturate_to_code(round(div_f32(values[{{component}}], quantisation.scale)) + quantisation.zero_point);
    {% endfor %}
    return codes;
}
