// Conversions for the integers of 4 and 2 bits and the floats of 8, 6 and 4. Each lies in the low bits of a byte. As in
// `packing.wgsl`, `from_*` reads a value from those bits and `to_*` gives them. The rules are those of `Scalar::cast`.
//
// Expects: nothing generated.

fn from_u4(bits: u32) -> u32 { return bits; }
fn to_u4(value: u32) -> u32 { return value & 0xfu; }
fn from_u2(bits: u32) -> u32 { return bits; }
fn to_u2(value: u32) -> u32 { return value & 0x3u; }
fn from_i4(bits: u32) -> i32 { return bitcast<i32>(bits << 28u) >> 28u; }
fn to_i4(value: i32) -> u32 { return bitcast<u32>(value) & 0xfu; }
fn from_i2(bits: u32) -> i32 { return bitcast<i32>(bits << 30u) >> 30u; }
fn to_i2(value: i32) -> u32 { return bitcast<u32>(value) & 0x3u; }

// A float with a sign, an exponent and a mantissa. `greatest` is the code of its greatest finite value.
struct FloatFormat { sign_bit: u32, mantissa_bits: u32, bias: u32, greatest: u32 }

const E4M3FN = FloatFormat(0x80u, 3u, 7u, 0x7eu);
const E4M3FNUZ = FloatFormat(0x80u, 3u, 8u, 0x7fu);
const E5M2 = FloatFormat(0x80u, 2u, 15u, 0x7bu);
const E5M2FNUZ = FloatFormat(0x80u, 2u, 16u, 0x7fu);
const E2M3 = FloatFormat(0x20u, 3u, 1u, 0x1fu);
const E3M2 = FloatFormat(0x20u, 2u, 3u, 0x1fu);
const E2M1 = FloatFormat(0x8u, 1u, 1u, 0x7u);

const QUIET_NAN_BITS = 0x7fc00000u;

// The bits of the `f32` that a code stands for. Any magnitude past the greatest is NaN.
fn widened_bits(code: u32, form: FloatFormat) -> u32 {
    let size = code & (form.sign_bit - 1u);
    let least_step = bitcast<f32>((128u - form.bias - form.mantissa_bits) << 23u);
    let subnormal = bitcast<u32>(f32(size) * least_step);
    let normal = (size << (23u - form.mantissa_bits)) + ((127u - form.bias) << 23u);
    let finite = select(normal, subnormal, (size >> form.mantissa_bits) == 0u);
    return select(finite, QUIET_NAN_BITS, size > form.greatest) | select(0u, 0x80000000u, code >= form.sign_bit);
}

// The code for a value's magnitude, as if the exponent had no upper limit.
fn narrowed_magnitude(value: f32, form: FloatFormat) -> u32 {
    let bits = magnitude(value);
    let exponent = bits >> 23u;
    let least_normal_exponent = 128u - form.bias;
    let dropped = 23u - form.mantissa_bits;
    if exponent >= least_normal_exponent {
        return drop_bits(bits - ((127u - form.bias) << 23u), dropped);
    }
    let significand = 0x800000u | (bits & 0x7fffffu);
    return drop_bits(significand, min(dropped + least_normal_exponent - exponent, 31u));
}

fn narrowed_sign(value: f32, form: FloatFormat) -> u32 {
    return select(0u, form.sign_bit, bitcast<u32>(value) >= 0x80000000u);
}

// The code after the greatest is the infinity or, where there is none, NaN.
fn to_overflowing(value: f32, form: FloatFormat) -> u32 {
    let size = min(narrowed_magnitude(value, form), form.greatest + 1u);
    return narrowed_sign(value, form) | select(size, form.sign_bit - 1u, is_nan(value));
}

// The code of the negative zero is NaN.
fn from_unsigned_zero(code: u32, form: FloatFormat) -> f32 {
    return bitcast<f32>(select(widened_bits(code, form), QUIET_NAN_BITS, code == form.sign_bit));
}

fn to_unsigned_zero(value: f32, form: FloatFormat) -> u32 {
    let size = narrowed_magnitude(value, form);
    let code = select(narrowed_sign(value, form) | size, 0u, size == 0u);
    return select(code, form.sign_bit, size > form.greatest);
}

// Every code is a number.
fn to_finite(value: f32, form: FloatFormat) -> u32 {
    let code = narrowed_sign(value, form) | min(narrowed_magnitude(value, form), form.greatest);
    return select(code, form.sign_bit, is_nan(value));
}

fn from_f8e4m3fn(bits: u32) -> f32 { return bitcast<f32>(widened_bits(bits, E4M3FN)); }
fn to_f8e4m3fn(value: f32) -> u32 { return to_overflowing(value, E4M3FN); }
fn from_f8e4m3fnuz(bits: u32) -> f32 { return from_unsigned_zero(bits, E4M3FNUZ); }
fn to_f8e4m3fnuz(value: f32) -> u32 { return to_unsigned_zero(value, E4M3FNUZ); }
fn from_f8e5m2(bits: u32) -> f32 {
    let infinity = INFINITY_BITS | ((bits & 0x80u) << 24u);
    return bitcast<f32>(select(widened_bits(bits, E5M2), infinity, (bits & 0x7fu) == E5M2.greatest + 1u));
}
fn to_f8e5m2(value: f32) -> u32 { return to_overflowing(value, E5M2); }
fn from_f8e5m2fnuz(bits: u32) -> f32 { return from_unsigned_zero(bits, E5M2FNUZ); }
fn to_f8e5m2fnuz(value: f32) -> u32 { return to_unsigned_zero(value, E5M2FNUZ); }
fn from_f6e2m3(bits: u32) -> f32 { return bitcast<f32>(widened_bits(bits, E2M3)); }
fn to_f6e2m3(value: f32) -> u32 { return to_finite(value, E2M3); }
fn from_f6e3m2(bits: u32) -> f32 { return bitcast<f32>(widened_bits(bits, E3M2)); }
fn to_f6e3m2(value: f32) -> u32 { return to_finite(value, E3M2); }
fn from_f4e2m1(bits: u32) -> f32 { return bitcast<f32>(widened_bits(bits, E2M1)); }
fn to_f4e2m1(value: f32) -> u32 { return to_finite(value, E2M1); }

// An `f8e8m0` is only an exponent. Its least value, 2^-127, is a subnormal `f32`.
fn from_f8e8m0(bits: u32) -> f32 {
    return bitcast<f32>(select(max(bits << 23u, 0x400000u), QUIET_NAN_BITS, bits == 0xffu));
}

fn to_f8e8m0(value: f32) -> u32 {
    let bits = bitcast<u32>(value);
    let code = select((bits + 0x400000u) >> 23u, 0u, bits < 0x600000u);
    return select(code, 0xffu, bits == 0u || bits >= INFINITY_BITS);
}
