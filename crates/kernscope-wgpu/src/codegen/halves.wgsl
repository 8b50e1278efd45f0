// Conversions between `f32` and the bits of `f16`.
//
// Expects: `params.zero`, and the template variable NATIVE, which says that the driver rounds correctly.

fn from_f16_vec4(words: vec2u) -> vec4f {
    return vec4(unpack2x16float(words.x), unpack2x16float(words.y));
}

{% if NATIVE -%}
// The zero is one that a compiler cannot know, or it would skip a conversion there and back.
fn to_f16(value: f32) -> u32 {
    return pack2x16float(vec2(value, 0.0)) | params.zero;
}

fn to_f16_vec4(vector: vec4f) -> vec2u {
    return vec2(pack2x16float(vector.xy), pack2x16float(vector.zw));
}
{% else -%}
// `pack2x16float` may truncate, and leaves overflow undefined.
fn to_f16(value: f32) -> u32 {
    let size = magnitude(value);
    let normal = min(drop_bits(size, 13u) - (112u << 10u), 0x7c00u);
    let subnormal = u32(round(min(abs(value), 1.0) * 0x1p24f));
    let sign = (bitcast<u32>(value) >> 16u) & 0x8000u;
    return select(sign | select(normal, subnormal, size < 0x38800000u), 0x7e00u, is_nan(value));
}

fn to_f16_vec4(vector: vec4f) -> vec2u {
    return join_16(vec4(to_f16(vector.x), to_f16(vector.y), to_f16(vector.z), to_f16(vector.w)));
}
{% endif %}
