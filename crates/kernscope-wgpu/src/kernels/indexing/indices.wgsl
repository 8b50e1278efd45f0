// Turns indices into entries of the indexed axis. An index out of range is reported in the three words of `errors`: how
// many there are, then the low and the high word of one of them.
//
// Expects: `load_indices(position, word)`, the buffer `errors`, WIDE for 64-bit indices, SIGNED, and `params.entries`.

// The index as a 64-bit integer in two words, which needs no device feature.
fn index_at(position: u32) -> vec2u {
    let low = load_indices(position, 0u);
    if WIDE { return vec2(low, load_indices(position, 1u)); }
    return vec2(low, select(0u, 0u - (low >> 31u), SIGNED));
}

// The entry that the index at `position` names, or 0 if it is out of range. Of all the threads that ask about one
// position, only one `reports`.
fn entry_of(position: u32, reports: bool) -> u32 {
    let index = index_at(position);
    if index.y == 0u && index.x < params.entries { return index.x; }
    if index.y == ~0u && index.x >= 0u - params.entries { return index.x + params.entries; }
    if reports && atomicAdd(&errors[0], 1u) == 0u {
        atomicStore(&errors[1], index.x);
        atomicStore(&errors[2], index.y);
    }
    return 0u;
}
