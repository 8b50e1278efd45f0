// Makes a sort record for each element: a 64-bit key, high word first, then its position in its row. Keys have the
// elements' order as unsigned numbers, with NaN last. Only bits are looked at, so every type sorts on every device.
//
// Expects: `load_x(row, column, word)`, the buffer `records`, BITS, FLOAT, SIGNED, DESCENDING, and `params.{threads,
// length, infinity_bits}`.

const SIGN = vec2(0x80000000u, 0u);

// The element's bits, high word first, moved to the top of 64.
fn bits_at(row: u32, at: u32) -> vec2u {
    if BITS == 64u { return vec2(load_x(row, at, 1u), load_x(row, at, 0u)); }
    return vec2(load_x(row, at, 0u) << ((64u - BITS) % 32u), 0u);
}

fn key_of(bits: vec2u) -> vec2u {
    if !FLOAT { return select(bits, bits ^ SIGN, SIGNED); }
    let size = bits & ~SIGN;
    if (size.x | min(size.y, 1u)) > params.infinity_bits { return vec2(~0u); }
    // Both zeros are equal.
    let negative = bits.x != size.x && any(size != vec2(0u));
    return select(size | SIGN, ~bits, negative);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = thread_number(workgroup, thread);
    if item >= params.threads { return; }
    let at = item % params.length;
    let key = key_of(bits_at(item / params.length, at));
    records[item] = vec4(select(key, ~key, DESCENDING), at, 0u);
}
