// Turns indices into entries of an axis. An index out of range is reported in `faults`: their number, then the
// low and the high word of one of them.

// The index as a 64-bit integer in two words, which needs no device feature.
fn index_at(pick: u32) -> vec2u {
    let low = load_indices(pick, 0u);
    if WIDE { return vec2(low, load_indices(pick, 1u)); }
    return vec2(low, select(0u, 0u - (low >> 31u), SIGNED));
}

// Of all the threads that ask about one pick, one `reports`.
fn entry_of(pick: u32, reports: bool) -> u32 {
    let index = index_at(pick);
    if index.y == 0u && index.x < params.entries { return index.x; }
    if index.y == ~0u && index.x >= 0u - params.entries { return index.x + params.entries; }
    if reports && atomicAdd(&faults[0], 1u) == 0u {
        atomicStore(&faults[1], index.x);
        atomicStore(&faults[2], index.y);
    }
    return 0u;
}
