// The functions of `i64` and `u64` for a device that lacks those types. They give what `integers.wgsl` gives.
//
// Expects: `floats.wgsl` and `packing.wgsl`.

// The low word of a 64-bit integer, and then the high word, as they lie in memory.
alias Pair = vec2u;

const PAIR_ZERO = Pair(0u, 0u);
const PAIR_ONE = Pair(1u, 0u);
const PAIR_ALL_BITS = Pair(0xffffffffu, 0xffffffffu);
const PAIR_SIGN_BIT = Pair(0u, 0x80000000u);

fn pair_from_u32(x: u32) -> Pair { return Pair(x, 0u); }
fn pair_from_i32(x: i32) -> Pair { return bitcast<Pair>(vec2(x, x >> 31u)); }

fn pair_sum(a: Pair, b: Pair) -> Pair {
    let low = a.x + b.x;
    return Pair(low, a.y + b.y + u32(low < a.x));
}

fn pair_difference(a: Pair, b: Pair) -> Pair {
    return Pair(a.x - b.x, a.y - b.y - u32(a.x < b.x));
}

fn pair_negated_if(condition: bool, x: Pair) -> Pair {
    return select(x, pair_difference(PAIR_ZERO, x), condition);
}

// The high word of the product of two words. WGSL gives only the low one, so their halves are multiplied.
fn high_word_of_product(a: u32, b: u32) -> u32 {
    let a_low = a & 0xffffu;
    let a_high = a >> 16u;
    let b_low = b & 0xffffu;
    let b_high = b >> 16u;
    let first_middle = a_high * b_low + ((a_low * b_low) >> 16u);
    let second_middle = a_low * b_high + (first_middle & 0xffffu);
    return a_high * b_high + (first_middle >> 16u) + (second_middle >> 16u);
}

fn pair_product(a: Pair, b: Pair) -> Pair {
    return Pair(a.x * b.x, high_word_of_product(a.x, b.x) + a.x * b.y + a.y * b.x);
}

// Whether `a < b` as unsigned numbers.
fn pair_is_below(a: Pair, b: Pair) -> bool {
    return select(a.y < b.y, a.x < b.x, a.y == b.y);
}

// Both shifts bring in zeros, and take a count below 64. The bits that cross between the words move in two steps,
// because WGSL would take a shift by 32 for one by 0.
fn pair_shifted_left(x: Pair, count: u32) -> Pair {
    let places = count % 32u;
    let crossing = (x.x >> 1u) >> (31u - places);
    let low = x.x << places;
    return select(Pair(low, (x.y << places) | crossing), Pair(0u, low), count >= 32u);
}

fn pair_shifted_right(x: Pair, count: u32) -> Pair {
    let places = count % 32u;
    let crossing = (x.y << 1u) << (31u - places);
    let high = x.y >> places;
    return select(Pair((x.x >> places) | crossing, high), Pair(high, 0u), count >= 32u);
}

fn pair_leading_zeros(x: Pair) -> u32 {
    return select(countLeadingZeros(x.y), 32u + countLeadingZeros(x.x), x.y == 0u);
}

// The quotient of unsigned numbers, or 0 for a divisor of 0.
fn pair_quotient(dividend: Pair, divisor: Pair) -> Pair {
    if all(divisor == PAIR_ZERO) || pair_is_below(dividend, divisor) { return PAIR_ZERO; }
    if dividend.y == 0u { return Pair(dividend.x / divisor.x, 0u); }

    // Long division, from the first place at which the divisor can fit.
    let places = pair_leading_zeros(divisor) - pair_leading_zeros(dividend);
    var subtrahend = pair_shifted_left(divisor, places);
    var rest = dividend;
    var quotient = PAIR_ZERO;
    for (var place = 0u; place <= places; place++) {
        let fits = !pair_is_below(rest, subtrahend);
        rest = select(rest, pair_difference(rest, subtrahend), fits);
        quotient = pair_shifted_left(quotient, 1u) | pair_from_u32(u32(fits));
        subtrahend = pair_shifted_right(subtrahend, 1u);
    }
    return quotient;
}

// A power with an unsigned exponent, by repeated squaring.
fn pair_power(base: Pair, exponent: Pair) -> Pair {
    var result = PAIR_ONE;
    var square = base;
    for (var bits = exponent; any(bits != PAIR_ZERO); bits = pair_shifted_right(bits, 1u)) {
        result = select(result, pair_product(result, square), (bits.x & 1u) == 1u);
        square = pair_product(square, square);
    }
    return result;
}

// The bits of the `f32` that is nearest to an unsigned number. Converting each word would round twice.
fn pair_to_float_bits(x: Pair) -> u32 {
    if all(x == PAIR_ZERO) { return 0u; }
    let zeros = pair_leading_zeros(x);
    let normalised = pair_shifted_left(x, zeros);
    // Of the bits below the top 31, rounding needs to know only whether any is set.
    let has_lower_bits = (normalised.x | (normalised.y & 1u)) != 0u;
    let digits = drop_bits((normalised.y >> 1u) | u32(has_lower_bits), 7u);
    // The leading digit adds the 1 that the biased exponent lacks.
    return ((126u + 63u - zeros) << 23u) + digits;
}

// The whole part of |x|, which must be below 2^64.
fn pair_from_size_of(x: f32) -> Pair {
    // At this biased exponent, the significand counts ones.
    const WHOLE = 150u;
    let parts = significand(x);
    let digits = pair_from_u32(parts.x);
    if parts.y < WHOLE { return pair_shifted_right(digits, min(WHOLE - parts.y, 63u)); }
    return pair_shifted_left(digits, parts.y - WHOLE);
}

fn is_negative_i64(x: Pair) -> bool { return x.y >= PAIR_SIGN_BIT.y; }
fn is_negative_u64(x: Pair) -> bool { return false; }

fn less_i64(a: Pair, b: Pair) -> u32 { return less_u64(a ^ PAIR_SIGN_BIT, b ^ PAIR_SIGN_BIT); }
fn less_u64(a: Pair, b: Pair) -> u32 { return u32(pair_is_below(a, b)); }

fn saturate_f32_i64(x: f32) -> Pair {
    let is_negative = bitcast<i32>(x) < 0;
    if is_nan(x) { return PAIR_ZERO; }
    if magnitude(x) >= magnitude(0x1p63f) { return select(~PAIR_SIGN_BIT, PAIR_SIGN_BIT, is_negative); }
    return pair_negated_if(is_negative, pair_from_size_of(x));
}

fn saturate_f32_u64(x: f32) -> Pair {
    if is_nan(x) || bitcast<i32>(x) < 0 { return PAIR_ZERO; }
    if magnitude(x) >= magnitude(0x1p64f) { return PAIR_ALL_BITS; }
    return pair_from_size_of(x);
}

{% for T in ["i64", "u64"] %}
fn add_{{T}}(a: Pair, b: Pair) -> Pair { return pair_sum(a, b); }
fn sub_{{T}}(a: Pair, b: Pair) -> Pair { return pair_difference(a, b); }
fn mul_{{T}}(a: Pair, b: Pair) -> Pair { return pair_product(a, b); }
fn and_{{T}}(a: Pair, b: Pair) -> Pair { return a & b; }
fn or_{{T}}(a: Pair, b: Pair) -> Pair { return a | b; }
fn xor_{{T}}(a: Pair, b: Pair) -> Pair { return a ^ b; }
fn not_{{T}}(x: Pair) -> Pair { return ~x; }

fn equal_{{T}}(a: Pair, b: Pair) -> u32 { return u32(all(a == b)); }
fn notequal_{{T}}(a: Pair, b: Pair) -> u32 { return u32(any(a != b)); }
fn lessequal_{{T}}(a: Pair, b: Pair) -> u32 { return 1u - less_{{T}}(b, a); }
fn greater_{{T}}(a: Pair, b: Pair) -> u32 { return less_{{T}}(b, a); }
fn greaterequal_{{T}}(a: Pair, b: Pair) -> u32 { return 1u - less_{{T}}(a, b); }

fn select_{{T}}(condition: u32, a: Pair, b: Pair) -> Pair { return select(b, a, condition != 0u); }
fn minimum_{{T}}(a: Pair, b: Pair) -> Pair { return select_{{T}}(less_{{T}}(a, b), a, b); }
fn maximum_{{T}}(a: Pair, b: Pair) -> Pair { return select_{{T}}(less_{{T}}(a, b), b, a); }
fn neg_{{T}}(x: Pair) -> Pair { return pair_difference(PAIR_ZERO, x); }
fn abs_{{T}}(x: Pair) -> Pair { return pair_negated_if(is_negative_{{T}}(x), x); }
fn relu_{{T}}(x: Pair) -> Pair { return select(x, PAIR_ZERO, is_negative_{{T}}(x)); }

fn sign_{{T}}(x: Pair) -> Pair {
    return pair_negated_if(is_negative_{{T}}(x), pair_from_u32(notequal_{{T}}(x, PAIR_ZERO)));
}

// A count that is negative or too large shifts every bit out.
fn shiftleft_{{T}}(x: Pair, count: Pair) -> Pair {
    return select(PAIR_ZERO, pair_shifted_left(x, count.x), pair_is_below(count, Pair(64u, 0u)));
}

fn shiftright_{{T}}(x: Pair, count: Pair) -> Pair {
    // A negative number is inverted before and after, so that ones come in.
    let fill = select(PAIR_ZERO, PAIR_ALL_BITS, is_negative_{{T}}(x));
    return fill ^ select(PAIR_ZERO, pair_shifted_right(x ^ fill, count.x), pair_is_below(count, Pair(64u, 0u)));
}

fn div_{{T}}(a: Pair, b: Pair) -> Pair {
    return pair_negated_if(is_negative_{{T}}(a) != is_negative_{{T}}(b), pair_quotient(abs_{{T}}(a), abs_{{T}}(b)));
}

fn rem_{{T}}(a: Pair, b: Pair) -> Pair {
    return select(pair_difference(a, pair_product(div_{{T}}(a, b), b)), PAIR_ZERO, all(b == PAIR_ZERO));
}

fn pow_{{T}}(a: Pair, b: Pair) -> Pair {
    // A negative power is a fraction, unless the base is 1 or -1.
    if is_negative_{{T}}(b) {
        return select(PAIR_ZERO, select(PAIR_ONE, a, (b.x & 1u) == 1u), all(abs_{{T}}(a) == PAIR_ONE));
    }
    return pair_power(a, b);
}

fn round_{{T}}_f32(x: Pair) -> f32 {
    return from_bits(pair_to_float_bits(abs_{{T}}(x)) | (u32(is_negative_{{T}}(x)) << 31u));
}
{% endfor %}
