// Functions of `f32` with gradual underflow. A GPU may flush a subnormal argument or result of any float instruction
// to zero, so these read and write such numbers by their bits, and compute on copies that are scaled by 2^64.
// `subnormals.rs` decides where they replace the functions in `floats.wgsl`.
//
// Expects: `floats.wgsl`.

const LEAST_NORMAL_BITS = 0x800000u;

fn is_subnormal(x: f32) -> bool { return magnitude(x) != 0u && magnitude(x) < LEAST_NORMAL_BITS; }

// x × 2^64. The bits of a subnormal number count multiples of 2^-149.
fn scale_up(x: f32) -> f32 {
    let from_subnormal = times_sign_of(f32(magnitude(x)) * 0x1p-85f, x);
    return select(x * 0x1p64f, from_subnormal, magnitude(x) < LEAST_NORMAL_BITS);
}

// x × 2^-64.
fn scale_down(x: f32) -> f32 {
    let as_subnormal = times_sign_of(from_bits(u32(round(min(abs(x), 0x1p-62f) * 0x1p85f))), x);
    return select(x * 0x1p-64f, as_subnormal, magnitude(x) < magnitude(0x1p-62f));
}

fn scale_up_if_subnormal(x: f32) -> f32 { return select(x, scale_up(x), is_subnormal(x)); }

// An integer that is ordered as the numbers are. Both zeros give 0.
fn order_key(x: f32) -> i32 { return select(i32(magnitude(x)), -i32(magnitude(x)), bitcast<i32>(x) < 0); }

fn gradual_equal_f32(a: f32, b: f32) -> u32 { return u32(ordered(a, b) & (order_key(a) == order_key(b))); }
fn gradual_notequal_f32(a: f32, b: f32) -> u32 { return 1u - gradual_equal_f32(a, b); }
fn gradual_less_f32(a: f32, b: f32) -> u32 { return u32(ordered(a, b) & (order_key(a) < order_key(b))); }
fn gradual_lessequal_f32(a: f32, b: f32) -> u32 { return u32(ordered(a, b) & (order_key(a) <= order_key(b))); }
fn gradual_greater_f32(a: f32, b: f32) -> u32 { return gradual_less_f32(b, a); }
fn gradual_greaterequal_f32(a: f32, b: f32) -> u32 { return gradual_lessequal_f32(b, a); }
fn gradual_relu_f32(x: f32) -> f32 { return select(0.0, x, order_key(x) > 0 || is_nan(x)); }
fn gradual_sign_f32(x: f32) -> f32 { return unless_nan(x, f32(sign(order_key(x)))); }
fn gradual_abs_f32(x: f32) -> f32 { return from_bits(magnitude(x)); }
fn gradual_neg_f32(x: f32) -> f32 { return from_bits(bitcast<u32>(x) ^ 0x80000000u); }

fn gradual_minimum_f32(a: f32, b: f32) -> f32 {
    return select(nan(), select(a, b, order_key(b) < order_key(a)), ordered(a, b));
}

fn gradual_maximum_f32(a: f32, b: f32) -> f32 {
    return select(nan(), select(a, b, order_key(b) > order_key(a)), ordered(a, b));
}

// Beside 2^-100 or more, a subnormal number is lost in rounding anyway. There is no branch here or in the product,
// since a branch would keep a kernel from starting its next loads.
fn gradual_add_f32(a: f32, b: f32) -> f32 {
    let both_tiny = max(magnitude(a), magnitude(b)) < magnitude(0x1p-100f);
    return select(a + b, scale_down(scale_up(a) + scale_up(b)), both_tiny);
}

fn gradual_sub_f32(a: f32, b: f32) -> f32 { return gradual_add_f32(a, gradual_neg_f32(b)); }

fn gradual_mul_f32(a: f32, b: f32) -> f32 {
    let a_is_smaller = magnitude(a) < magnitude(b);
    let smaller = select(b, a, a_is_smaller);
    let larger = select(a, b, a_is_smaller);
    let may_underflow = magnitude(smaller) < magnitude(0x1p-63f) && magnitude(larger) < magnitude(1.0);
    return select(a * b, scale_down(scale_up(smaller) * larger), is_subnormal(smaller) || may_underflow);
}

fn gradual_div_f32(a: f32, b: f32) -> f32 {
    let may_underflow = (magnitude(a) >> 23u) + 120u < (magnitude(b) >> 23u);
    let scales_a = is_subnormal(a) || may_underflow;
    let scales_b = is_subnormal(b);
    let quotient = div_f32(select(a, scale_up(a), scales_a), scale_up_if_subnormal(b));
    if scales_a == scales_b { return quotient; }
    return select(quotient * 0x1p64f, scale_down(quotient), scales_a);
}

fn gradual_sqrt_f32(x: f32) -> f32 {
    return sqrt_f32(scale_up_if_subnormal(x)) * select(1.0, 0x1p-32f, is_subnormal(x));
}

fn gradual_log_f32(x: f32) -> f32 {
    return log_f32(scale_up_if_subnormal(x)) - select(0.0, 64.0 * LOG_2, is_subnormal(x));
}

fn gradual_exp_f32(x: f32) -> f32 {
    let underflows = less_f32(x, -87.0) == 1u;
    let power = exp_f32(select(x, x + 64.0 * LOG_2, underflows));
    return select(power, scale_down(power), underflows);
}

// Only a square and a first power keep a subnormal result.
fn gradual_pow_f32(x: f32, y: f32) -> f32 {
    if equal_f32(y, 1.0) == 1u { return x; }
    if equal_f32(y, 2.0) == 1u { return gradual_mul_f32(x, x); }
    let unscale = select(1.0, exp2(-64.0 * clamp(y, -1.9, 1.9)), is_subnormal(x));
    return pow_f32(scale_up_if_subnormal(x), y) * unscale;
}
