// The functions of `f32`, with IEEE's results for NaN and infinity. WGSL leaves those undefined and lets a compiler
// assume that neither occurs, so they are recognised by their bits. A function whose name ends in `_f32` implements the
// `Function` of that name, and returns a boolean as 0 or 1.
//
// Expects: `params.zero` and `params.infinity`, which every shader has.

const INFINITY_BITS = 0x7f800000u;
const LOWEST = -0x1.fffffep127f;
const PI = 3.14159265;
const LOG_2 = 0.69314718;

fn from_bits(bits: u32) -> f32 { return bitcast<f32>(bits); }

// These come from the parameters, because a compiler with fast math may discard code that uses them as constants.
// Use them only as results: no finite result may depend on them.
fn infinity() -> f32 { return from_bits(params.infinity); }
fn nan() -> f32 { return from_bits(params.infinity | 0x400000u); }

// Returns `x`, but a compiler cannot know that, so it cannot simplify across the call. Nor can it know that calls
// with different ids give equal results.
fn opaque_f32(x: f32, id: u32) -> f32 { return from_bits(bitcast<u32>(x) ^ (params.zero * id)); }

// The bits of |x|, which are ordered as the sizes are. NaN is above infinity.
fn magnitude(x: f32) -> u32 { return bitcast<u32>(x) & 0x7fffffffu; }
fn is_nan(x: f32) -> bool { return magnitude(x) > INFINITY_BITS; }
fn is_inf(x: f32) -> bool { return magnitude(x) == INFINITY_BITS; }
fn is_normal(x: f32) -> bool { return magnitude(x) >= 0x800000u && magnitude(x) < INFINITY_BITS; }
// Whether neither is NaN.
fn ordered(a: f32, b: f32) -> bool { return max(magnitude(a), magnitude(b)) <= INFINITY_BITS; }
fn times_sign_of(value: f32, x: f32) -> f32 { return from_bits(bitcast<u32>(value) ^ (bitcast<u32>(x) & 0x80000000u)); }
fn unless_nan(x: f32, result: f32) -> f32 { return select(result, x, is_nan(x)); }

fn isnan_f32(x: f32) -> u32 { return u32(is_nan(x)); }
fn isinf_f32(x: f32) -> u32 { return u32(is_inf(x)); }
fn equal_f32(a: f32, b: f32) -> u32 { return u32(ordered(a, b) & (a == b)); }
fn notequal_f32(a: f32, b: f32) -> u32 { return 1u - equal_f32(a, b); }
fn less_f32(a: f32, b: f32) -> u32 { return u32(ordered(a, b) & (a < b)); }
fn lessequal_f32(a: f32, b: f32) -> u32 { return u32(ordered(a, b) & (a <= b)); }
fn greater_f32(a: f32, b: f32) -> u32 { return less_f32(b, a); }
fn greaterequal_f32(a: f32, b: f32) -> u32 { return lessequal_f32(b, a); }
fn select_f32(condition: u32, a: f32, b: f32) -> f32 { return select(b, a, condition != 0u); }
fn minimum_f32(a: f32, b: f32) -> f32 { return select(nan(), min(a, b), ordered(a, b)); }
fn maximum_f32(a: f32, b: f32) -> f32 { return select(nan(), max(a, b), ordered(a, b)); }

fn add_f32(a: f32, b: f32) -> f32 { return a + b; }
fn sub_f32(a: f32, b: f32) -> f32 { return a - b; }
fn mul_f32(a: f32, b: f32) -> f32 { return a * b; }
fn abs_f32(x: f32) -> f32 { return abs(x); }
fn neg_f32(x: f32) -> f32 { return -x; }
fn floor_f32(x: f32) -> f32 { return floor(x); }
fn ceil_f32(x: f32) -> f32 { return ceil(x); }
fn round_f32(x: f32) -> f32 { return round(x); }
fn sign_f32(x: f32) -> f32 { return unless_nan(x, sign(x)); }
fn relu_f32(x: f32) -> f32 { return unless_nan(x, max(x, 0.0)); }
fn sqrt_f32(x: f32) -> f32 { return select(sqrt(x), nan(), x < 0.0); }
fn exp_f32(x: f32) -> f32 { return unless_nan(x, select(exp(x), infinity(), x > 88.7229)); }

// log((1 + s) / (1 - s)), for a small `s`.
fn log_of_ratio(s: f32) -> f32 {
    return 2.0 * s * (1.0 + s * s * (1.0 / 3.0 + s * s * (0.2 + s * s / 7.0)));
}

fn log_f32(x: f32) -> f32 {
    // The built-in bounds only the absolute error near 1, where the result is tiny.
    let finite = select(log(x), log_of_ratio((x - 1.0) / (x + 1.0)), abs(x - 1.0) < 0.2);
    let at_ends = select(select(finite, x, is_inf(x)), -infinity(), x == 0.0);
    return unless_nan(x, select(at_ends, nan(), x < 0.0));
}

fn expm1_f32(x: f32) -> f32 {
    let high = 1.0 / 24.0 + x * (1.0 / 120.0 + x * (1.0 / 720.0 + x * (1.0 / 5040.0 + x / 40320.0)));
    let series = x * (1.0 + x * (0.5 + x * (1.0 / 6.0 + x * high)));
    return select(exp_f32(x) - 1.0, series, abs(x) < 0.5);
}

fn log1p_f32(x: f32) -> f32 {
    return select(log_f32(1.0 + x), log_of_ratio(x / (2.0 + x)), abs(x) < 0.2);
}

fn sigmoid_f32(x: f32) -> f32 {
    let small = exp(-abs(x));
    return unless_nan(x, select(1.0, small, x < 0.0) / (1.0 + small));
}

// Some drivers compute tanh from exp, which overflows. Past 10 the result is 1 in f32 anyway.
fn tanh_f32(x: f32) -> f32 {
    let s = x * x;
    let series = x * (1.0 + s * (-1.0 / 3.0 + s * (2.0 / 15.0 + s * (-17.0 / 315.0 + s * (62.0 / 2835.0)))));
    let far = times_sign_of(1.0 - 2.0 / (exp(2.0 * min(abs(x), 10.0)) + 1.0), x);
    return unless_nan(x, select(far, series, abs(x) < 0.25));
}

// Past 20, exp(-|x|) no longer counts, and halving before the exponential keeps it from overflowing early.
fn sinh_f32(x: f32) -> f32 {
    let grown = expm1_f32(abs(x));
    return times_sign_of(select(0.5 * (grown + grown / (grown + 1.0)), exp_f32(abs(x) - LOG_2), abs(x) > 20.0), x);
}

fn cosh_f32(x: f32) -> f32 {
    return select(0.5 * (exp_f32(x) + exp_f32(-x)), exp_f32(abs(x) - LOG_2), abs(x) > 20.0);
}

// Past 10,000, the root is |x| in f32, and its square might overflow.
fn asinh_f32(x: f32) -> f32 {
    let near = log1p_f32(abs(x) + x * x / (1.0 + sqrt(1.0 + x * x)));
    return times_sign_of(select(near, log_f32(abs(x)) + LOG_2, abs(x) > 1e4), x);
}

fn acosh_f32(x: f32) -> f32 {
    let near = log1p_f32((x - 1.0) + sqrt((x - 1.0) * (x + 1.0)));
    return select(nan(), select(near, log_f32(x) + LOG_2, x > 1e4), lessequal_f32(1.0, x) == 1u);
}

fn atanh_f32(x: f32) -> f32 {
    let size = select(0.5 * log1p_f32(2.0 * abs(x) / (1.0 - abs(x))), infinity(), abs(x) == 1.0);
    return nan_outside_unit_range(x, times_sign_of(size, x));
}

// The angle of a point in the first quadrant. The built-in inverses are only accurate to 12 bits.
fn angle_of(run: f32, rise: f32) -> f32 {
    let slope = min(run, rise) / max(run, rise);
    let steep = slope > 0.41421356;
    let t = select(slope, (slope - 1.0) / (slope + 1.0), steep);
    let s = t * t;
    let high = 1.0 / 9.0 - s * (1.0 / 11.0 - s * (1.0 / 13.0 - s / 15.0));
    let angle = t * (1.0 - s * (1.0 / 3.0 - s * (0.2 - s * (1.0 / 7.0 - s * high)))) + select(0.0, PI / 4.0, steep);
    return select(angle, PI / 2.0 - angle, rise > run);
}

fn nan_outside_unit_range(x: f32, result: f32) -> f32 { return select(nan(), result, magnitude(x) <= magnitude(1.0)); }
// The cosine of the angle whose sine is `x`, or the reverse.
fn complement(x: f32) -> f32 { return sqrt((1.0 - x) * (1.0 + x)); }
fn atan_f32(x: f32) -> f32 { return unless_nan(x, times_sign_of(angle_of(1.0, min(abs(x), 1e30)), x)); }
fn asin_f32(x: f32) -> f32 { return nan_outside_unit_range(x, times_sign_of(angle_of(complement(x), abs(x)), x)); }

fn acos_f32(x: f32) -> f32 {
    let angle = angle_of(abs(x), complement(x));
    return nan_outside_unit_range(x, select(angle, PI - angle, x < 0.0));
}

// 1 - erf(|x|), within 1.5e-7: formula 7.1.26 of Abramowitz and Stegun.
fn erf_tail(x: f32) -> f32 {
    let size = min(abs(x), 100.0);
    let t = 1.0 / (1.0 + 0.3275911 * size);
    let series = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))));
    return series * exp(-size * size);
}

fn erf_f32(x: f32) -> f32 {
    let s = x * x;
    let series = x * (1.0 + s * (-1.0 / 3.0 + s * (0.1 + s * (-1.0 / 42.0 + s * (1.0 / 216.0 - s / 1320.0)))));
    return unless_nan(x, select(times_sign_of(1.0 - erf_tail(x), x), 1.12837917 * series, abs(x) < 0.5));
}

fn gelu_f32(x: f32) -> f32 {
    let tail = 0.5 * erf_tail(x * 0.70710678);
    return x * select(1.0 - tail, tail, x < 0.0);
}

// |x| as a whole number of 24 bits and the biased exponent of its highest place.
fn significand(x: f32) -> vec2u {
    let exponent = magnitude(x) >> 23u;
    return vec2((magnitude(x) & 0x7fffffu) | (min(exponent, 1u) << 23u), max(exponent, 1u));
}

// `a / b` may be 2.5 units off in the last place, so that 21 / 7 could floor to 2, and is undefined for a huge
// divisor. The remainder of the significands' division is exact in integers, and says how far off it is.
fn div_f32(a: f32, b: f32) -> f32 {
    let top = significand(a);
    let bottom = significand(b);
    let shift = u32(top.x < bottom.x);
    let divisor = i32(bottom.x);
    let guess = i32(f32(top.x << shift) / f32(divisor) * 0x1p23f);
    var rest = bitcast<i32>(top.x << (23u + shift)) - guess * divisor;
    let missing = i32(round(f32(rest) / f32(divisor)));
    rest -= missing * divisor;
    let digits = guess + missing + i32(2 * rest > divisor) - i32(2 * rest < -divisor);

    let exponent = i32(top.y) - i32(bottom.y + shift) + 127;
    let size = min((u32(min(exponent, 255) - 1) << 23u) + u32(digits), INFINITY_BITS);
    if is_normal(b) && (is_inf(a) || (is_normal(a) && exponent > 0)) {
        return times_sign_of(times_sign_of(select(from_bits(size), infinity(), is_inf(a)), a), b);
    }
    return a / b;
}

// `a % b` goes through a rounded quotient. Long division of the significands is exact.
fn rem_f32(a: f32, b: f32) -> f32 {
    if !ordered(a, b) || is_inf(a) || magnitude(b) == 0u { return nan(); }
    if magnitude(a) < magnitude(b) { return a; }
    let divisor = significand(b);
    var rest = significand(a).x % divisor.x;
    for (var places = significand(a).y - divisor.y; places > 0u; places -= min(places, 8u)) {
        rest = (rest << min(places, 8u)) % divisor.x;
    }
    return times_sign_of(ldexp(f32(rest), -23) * from_bits(divisor.y << 23u), a);
}

// The built-in is undefined for a negative base, and inexact even for squares.
fn pow_f32(x: f32, y: f32) -> f32 {
    if equal_f32(y, 0.0) + equal_f32(x, 1.0) > 0u { return 1.0; }
    let whole = floor(y) == y;
    if !ordered(x, y) || (x < 0.0 && !whole && !is_inf(x)) { return nan(); }
    var size = 1.0;
    if x == 0.0 {
        size = select(0.0, infinity(), y < 0.0);
    } else if whole && abs(y) < 32.0 && (y > 0.0 || y * log2(abs(x)) > -127.0) {
        // The last condition keeps a power from overflowing before it is inverted.
        var square = abs(x);
        for (var bits = u32(abs(y)); bits > 0u; bits >>= 1u) {
            size = select(size, size * square, (bits & 1u) == 1u);
            square *= square;
        }
        size = select(size, 1.0 / size, y < 0.0);
    } else if abs(x) != 1.0 {
        size = exp_f32(clamp(y, -1e30, 1e30) * log_f32(abs(x)));
    }
    let odd = whole && abs(y) < 0x1p24f && (u32(abs(y)) & 1u) == 1u;
    return select(size, times_sign_of(size, x), odd);
}

// The 32 bits of 1 / 2π that start `place` - 32 places after the point.
fn turns_per_radian(place: u32) -> u32 {
    var words = array(0u, 0x28be60dbu, 0x9391054au, 0x7f09d5f4u, 0x7d4d3770u, 0x36d8a566u, 0x4f10e410u, 0x7f9458eau);
    return (words[place / 32u] << (place % 32u)) | ((words[place / 32u + 1u] >> 1u) >> (31u - place % 32u));
}

// The sine of |x| plus some quarter turns. The built-ins are only accurate within ±π, and only to 11 bits, so
// whole turns are removed in fixed point, where they simply overflow.
fn shifted_sine(x: f32, quarters: u32) -> f32 {
    if magnitude(x) >= INFINITY_BITS { return nan(); }
    var angle = abs(x);
    var quadrant = quarters;
    if angle > 0.78 {
        let parts = significand(x);
        let middle = turns_per_radian(parts.y - 86u);
        var carry = 0u;
        for (var place = 0u; place < 32u; place += 8u) {
            carry = (carry + parts.x * extractBits(middle, place, 8u)) >> 8u;
        }
        let turns = parts.x * turns_per_radian(parts.y - 118u) + carry;
        // Near a multiple of a quarter turn, these lower places are all that is left.
        let rest = f32(parts.x * middle) + f32(parts.x) * f32(turns_per_radian(parts.y - 54u)) * 0x1p-32f;
        let nearest = (turns + (1u << 29u)) >> 30u;
        angle = (f32(bitcast<i32>(turns - (nearest << 30u))) + rest * 0x1p-32f) * 1.46291808e-9;
        quadrant += nearest;
    }
    let s = angle * angle;
    let odd = angle * (1.0 + s * (-1.0 / 6.0 + s * (1.0 / 120.0 + s * (-1.0 / 5040.0 + s / 362880.0))));
    let even = 1.0 + s * (-0.5 + s * (1.0 / 24.0 + s * (-1.0 / 720.0 + s / 40320.0)));
    let size = select(odd, even, (quadrant & 1u) == 1u);
    return select(size, -size, (quadrant & 2u) == 2u);
}

fn sin_f32(x: f32) -> f32 { return times_sign_of(shifted_sine(x, 0u), x); }
fn cos_f32(x: f32) -> f32 { return shifted_sine(x, 1u); }
