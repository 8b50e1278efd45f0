//! Elements of fewer than eight bits, packed without gaps. The first lies in the lowest bits of the first byte.

/// Gives each of `count` elements a byte. Eight of them take a whole number of bytes, so they are the unit of the work.
pub(crate) fn unpack(packed: &[u8], bits: usize, count: usize) -> Vec<u8> {
    let mask = (1 << bits) - 1;
    let mut elements = Vec::with_capacity(count.next_multiple_of(8));
    for group in packed.chunks(bits) {
        let mut word = [0; 8];
        word[..group.len()].copy_from_slice(group);
        let word = u64::from_le_bytes(word);
        elements.extend((0..8).map(|at| (word >> (at * bits)) as u8 & mask));
    }
    elements.truncate(count);
    elements
}

/// Packs elements that lie in the low `bits` of a byte each.
pub(crate) fn pack(elements: &[u8], bits: usize) -> Vec<u8> {
    let mut packed = Vec::with_capacity(elements.len().div_ceil(8) * bits);
    for group in elements.chunks(8) {
        let mut word = 0_u64;
        for (at, &element) in group.iter().enumerate() {
            word |= u64::from(element) << (at * bits);
        }
        packed.extend_from_slice(&word.to_le_bytes()[..(group.len() * bits).div_ceil(8)]);
    }
    packed
}
