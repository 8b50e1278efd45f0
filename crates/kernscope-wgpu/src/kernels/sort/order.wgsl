// Turns elements into keys that have the wanted order as unsigned numbers. NaN is the greatest element. Only bits are
// looked at, so every type sorts on every device.
//
// Expects: FLOAT, SIGNED, DESCENDING and `params.infinity_bits`.

const SIGN = vec2(0x80000000u, 0u);

fn ascending_key_of(bits: vec2u) -> vec2u {
    if !FLOAT { return select(bits, bits ^ SIGN, SIGNED); }
    let size = bits & ~SIGN;
    if (size.x | min(size.y, 1u)) > params.infinity_bits { return vec2(~0u); }
    // Both zeros are equal.
    let negative = bits.x != size.x && any(size != vec2(0u));
    return select(size | SIGN, ~bits, negative);
}

// Both the element's bits and its key have their high word first, and are moved to the top of 64.
fn key_of(bits: vec2u) -> vec2u {
    let key = ascending_key_of(bits);
    return select(key, ~key, DESCENDING);
}

// Keys in the same order for four elements of up to 32 bits, which are moved to the top of their words. A pass over
// 16-bit elements is limited by this arithmetic, so it has as few comparisons as it can.
fn short_keys_of(bits: vec4u) -> vec4u {
    var keys = select(bits, bits ^ vec4(SIGN.x), SIGNED);
    if FLOAT {
        let sizes = min(bits & vec4(~SIGN.x), vec4(params.infinity_bits + 1u));
        // As signed integers, these are the least: -0 up to -inf, but no NaN.
        let is_negative = bitcast<vec4i>(bits) <= vec4(bitcast<i32>(SIGN.x | params.infinity_bits));
        keys = select(SIGN.x + sizes, SIGN.x - sizes, is_negative);
    }
    return select(keys, ~keys, DESCENDING);
}
