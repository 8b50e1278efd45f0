// The functions of `f64`, for devices that have the type. WGSL's transcendental functions do not take it, and only the
// commonest are supplied here. A kernel that needs another is declined.
//
// Expects: `params.zero` and `params.infinity`, which every shader has.

// The number whose high word has these bits, and whose low word is zero.
fn double(high: u32) -> f64 { return bitcast<f64>(u64(high) << 32u); }
fn double_infinity() -> f64 { return double(params.infinity | 0x700000u); }
fn double_nan() -> f64 { return double(params.infinity | 0x780000u); }
fn opaque_f64(x: f64, id: u32) -> f64 { return bitcast<f64>(bitcast<u64>(x) ^ u64(params.zero * id)); }
fn double_magnitude(x: f64) -> u64 { return (bitcast<u64>(x) << 1u) >> 1u; }
fn power_of_two(exponent: i32) -> f64 { return double(u32(exponent + 1023) << 20u); }
fn doubles_ordered(a: f64, b: f64) -> bool { return isnan_f64(a) + isnan_f64(b) == 0u; }

fn isnan_f64(x: f64) -> u32 { return u32(double_magnitude(x) > (0x7fflu << 52u)); }
fn isinf_f64(x: f64) -> u32 { return u32(double_magnitude(x) == (0x7fflu << 52u)); }
fn equal_f64(a: f64, b: f64) -> u32 { return u32(doubles_ordered(a, b) & (a == b)); }
fn notequal_f64(a: f64, b: f64) -> u32 { return 1u - equal_f64(a, b); }
fn less_f64(a: f64, b: f64) -> u32 { return u32(doubles_ordered(a, b) & (a < b)); }
fn lessequal_f64(a: f64, b: f64) -> u32 { return u32(doubles_ordered(a, b) & (a <= b)); }
fn greater_f64(a: f64, b: f64) -> u32 { return less_f64(b, a); }
fn greaterequal_f64(a: f64, b: f64) -> u32 { return lessequal_f64(b, a); }
fn select_f64(condition: u32, a: f64, b: f64) -> f64 { return select(b, a, condition != 0u); }
fn minimum_f64(a: f64, b: f64) -> f64 { return select(double_nan(), min(a, b), doubles_ordered(a, b)); }
fn maximum_f64(a: f64, b: f64) -> f64 { return select(double_nan(), max(a, b), doubles_ordered(a, b)); }

fn add_f64(a: f64, b: f64) -> f64 { return a + b; }
fn sub_f64(a: f64, b: f64) -> f64 { return a - b; }
fn mul_f64(a: f64, b: f64) -> f64 { return a * b; }
fn div_f64(a: f64, b: f64) -> f64 { return a / b; }
fn abs_f64(x: f64) -> f64 { return abs(x); }
fn neg_f64(x: f64) -> f64 { return -x; }
fn floor_f64(x: f64) -> f64 { return floor(x); }
fn ceil_f64(x: f64) -> f64 { return ceil(x); }
fn sign_f64(x: f64) -> f64 { return select_f64(isnan_f64(x), x, f64(x > 0) - f64(x < 0)); }
fn relu_f64(x: f64) -> f64 { return maximum_f64(x, 0); }
fn sqrt_f64(x: f64) -> f64 { return select(sqrt(x), double_nan(), x < 0); }

// Some drivers' own `round` takes ties towards zero.
fn round_f64(x: f64) -> f64 {
    let below = floor(x);
    let is_odd = floor(below / 2) * 2 != below;
    return below + f64(x - below > 0.5 || (x - below == 0.5 && is_odd));
}

// |x| as a whole number of 53 bits and the biased exponent of its highest place.
fn double_significand(x: f64) -> vec2<u64> {
    let exponent = max(double_magnitude(x) >> 52u, 1);
    return vec2(double_magnitude(x) - ((exponent - 1) << 52u), exponent);
}

// Long division of the significands, which is exact.
fn rem_f64(a: f64, b: f64) -> f64 {
    if !doubles_ordered(a, b) || isinf_f64(a) == 1u || b == 0 { return double_nan(); }
    if double_magnitude(a) < double_magnitude(b) { return a; }
    let divisor = double_significand(b);
    var rest = double_significand(a).x % divisor.x;
    for (var places = u32(double_significand(a).y - divisor.y); places > 0u; places -= min(places, 11u)) {
        rest = (rest << min(places, 11u)) % divisor.x;
    }
    let size = f64(rest) * 0x1p-52lf * double(u32(divisor.y) << 20u);
    return select(size, -size, a < 0);
}

fn exp_f64(x: f64) -> f64 {
    let bounded = clamp(x, -750, 750);
    let twos = i32(round(bounded * 1.4426950408889634));
    // log 2 is in two parts, and the first is short enough for its multiples to be exact.
    let rest = (bounded - f64(twos) * 0.693145751953125) - f64(twos) * 1.4286068203094173e-6;
    var series = 1.0lf;
    for (var order = 13; order > 0; order--) {
        series = 1 + series * rest / f64(order);
    }
    return select_f64(isnan_f64(x), x, series * power_of_two(twos / 2) * power_of_two(twos - twos / 2));
}

fn log_f64(x: f64) -> f64 {
    if lessequal_f64(0, x) == 0u { return double_nan(); }
    if x == 0 { return -double_infinity(); }
    if isinf_f64(x) == 1u { return x; }
    // Scaling makes a subnormal number normal, and keeps the greatest exponent in range.
    let scaled_by = select(-64, 64, x < 1);
    let scaled = x * power_of_two(scaled_by);
    let twos = i32(double_magnitude(scaled * 1.4142135623730951) >> 52u) - 1023;
    let near_one = scaled * power_of_two(-twos);
    let s = (near_one - 1) / (near_one + 1);
    var series = 0.0lf;
    for (var order = 21; order > 0; order -= 2) {
        series = 1 / f64(order) + series * s * s;
    }
    return 2 * s * series + f64(twos - scaled_by) * 0.6931471805599453;
}

// Multiplies a repeated square for each set bit of the exponent's whole part, and a repeated root for each set bit of
// its fraction. Unlike exp(y log x), that is exact where the power is, so an integer's power can be truncated.
fn pow_f64(x: f64, y: f64) -> f64 {
    if equal_f64(y, 0) + equal_f64(x, 1) > 0u { return 1; }
    let exponent = min(abs(y), 0x1p63lf);
    var fraction = exponent - floor(exponent);
    if !doubles_ordered(x, y) || (x < 0 && fraction > 0 && isinf_f64(x) == 0u) { return double_nan(); }
    let flips = fraction == 0 && (u64(exponent) & 1) == 1 && bitcast<i64>(x) < 0;
    var size = 1.0lf;
    var square = abs(x);
    for (var bits = u64(exponent); bits > 0; bits >>= 1u) {
        size = select(size, size * square, (bits & 1) == 1);
        square *= square;
    }
    var root = abs(x);
    while fraction > 0 {
        root = sqrt(root);
        size = select(size, size * root, fraction >= 0.5);
        fraction = 2 * fraction - floor(2 * fraction);
    }
    size = select(size, 1 / size, y < 0);
    return select(size, -size, flips);
}
