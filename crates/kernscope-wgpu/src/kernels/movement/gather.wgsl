// y[outer, pick, inner] = x[outer, indices[pick], inner]. An index out of range is reported in `faults`:
// their number, then the low and the high word of one of them.

// The index as a 64-bit integer in two words, which needs no device feature.
fn index_at(pick: u32) -> vec2u {
    let low = load_indices(pick, 0u);
    if WIDE { return vec2(low, load_indices(pick, 1u)); }
    return vec2(low, select(0u, 0u - (low >> 31u), SIGNED));
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = thread_number(workgroup, thread);
    if item >= params.threads { return; }
    let inner = item % params.quads * 4u;
    let pick = item / params.quads % params.picks;
    let outer = item / params.quads / params.picks;

    let index = index_at(pick);
    let from_end = index.y == ~0u && index.x >= 0u - params.entries;
    var entry = select(index.x, index.x + params.entries, from_end);
    if !from_end && (index.y != 0u || index.x >= params.entries) {
        if outer == 0u && inner == 0u && atomicAdd(&faults[0], 1u) == 0u {
            atomicStore(&faults[1], index.x);
            atomicStore(&faults[2], index.y);
        }
        entry = 0u;
    }
    store_y(outer, pick, inner, load_x(outer, entry, inner));
}
