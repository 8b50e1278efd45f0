// Conversions for the types that are narrower than a 32-bit word, and so are packed into one. `from_*` reads a value
// from the low bits, and `to_*` gives those bits.
//
// Expects: nothing generated.

fn from_bool(bits: u32) -> u32 { return min(bits, 1u); }
fn to_bool(value: u32) -> u32 { return value; }
fn from_u8(bits: u32) -> u32 { return bits; }
fn to_u8(value: u32) -> u32 { return value & 0xffu; }
fn from_u16(bits: u32) -> u32 { return bits; }
fn to_u16(value: u32) -> u32 { return value & 0xffffu; }
fn from_i8(bits: u32) -> i32 { return bitcast<i32>(bits << 24u) >> 24u; }
fn to_i8(value: i32) -> u32 { return bitcast<u32>(value) & 0xffu; }
fn from_i16(bits: u32) -> i32 { return bitcast<i32>(bits << 16u) >> 16u; }
fn to_i16(value: i32) -> u32 { return bitcast<u32>(value) & 0xffffu; }
fn from_bf16(bits: u32) -> f32 { return bitcast<f32>(bits << 16u); }
fn from_f16(bits: u32) -> f32 { return unpack2x16float(bits).x; }

fn to_bf16(value: f32) -> u32 {
    return select(drop_bits(bitcast<u32>(value), 16u), 0x7fc0u, is_nan(value));
}

// Shifts right, rounding to nearest and ties to even.
fn drop_bits(bits: u32, count: u32) -> u32 {
    return (bits + (1u << (count - 1u)) - 1u + ((bits >> count) & 1u)) >> count;
}

// These take the four elements of a vec4 out of their words, and put them back.
fn split_8(word: u32) -> vec4u { return (vec4(word) >> vec4(0u, 8u, 16u, 24u)) & vec4(0xffu); }
fn join_8(bits: vec4u) -> u32 { return bits.x | (bits.y << 8u) | (bits.z << 16u) | (bits.w << 24u); }
fn split_16(words: vec2u) -> vec4u { return (words.xxyy >> vec4(0u, 16u, 0u, 16u)) & vec4(0xffffu); }
fn join_16(bits: vec4u) -> vec2u { return bits.xz | (bits.yw << vec2(16u)); }
