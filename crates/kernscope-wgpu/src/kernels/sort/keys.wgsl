// Makes a sort record for each element: a 64-bit key, high word first, then its position in its row.
//
// Expects: `order.wgsl`, `load_x(row, column, word)`, the buffer `records`, BITS, and `params.{threads, length}`.

// The element's bits, high word first, moved to the top of 64.
fn bits_at(row: u32, at: u32) -> vec2u {
    if BITS == 64u { return vec2(load_x(row, at, 1u), load_x(row, at, 0u)); }
    return vec2(load_x(row, at, 0u) << ((64u - BITS) % 32u), 0u);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = thread_number(workgroup, thread);
    if item >= params.threads { return; }
    let at = item % params.length;
    let key = key_of(bits_at(item / params.length, at));
    records[item] = vec4(key, at, 0u);
}
