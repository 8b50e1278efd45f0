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
