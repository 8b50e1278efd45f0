//! Divides a prompt into chunks of a few fixed sizes, so that few plans serve every length.

use super::padding::ChunkTraits;

/// The least size up to which several tokens are filled.
pub(super) const SHORTEST_FILLED: usize = 32;
const SIZES: [usize; 3] = [SHORTEST_FILLED, 128, 512];
/// A smaller size, for a model whose chunks must be full.
const SHORT_SIZE: usize = 8;
/// Larger sizes, for a model whose memory for a chunk does not grow with the cache.
const LONG_SIZES: [usize; 2] = [2048, 4096];

/// One step of a prompt.
#[derive(Clone, Copy)]
pub(super) struct Chunk {
    pub(super) size: usize,
    /// How many of its tokens are the prompt's. The others are *filler*.
    pub(super) tokens: usize,
}

impl Chunk {
    pub(super) fn full(size: usize) -> Self {
        Self { size, tokens: size }
    }
}

/// The rows that the chunks write, with those of their filler.
pub(super) fn rows_reached(chunks: &[Chunk]) -> usize {
    let mut start = 0;
    let mut reached = 0;
    for chunk in chunks {
        reached = reached.max(start + chunk.size);
        start += chunk.tokens;
    }
    reached
}

/// The steps that feed `tokens` tokens, none of which reaches past `room` rows.
pub(super) fn divide(tokens: usize, mut room: usize, traits: ChunkTraits) -> Vec<Chunk> {
    let mut sizes = SIZES.to_vec();
    if !traits.takes_filler {
        sizes.push(SHORT_SIZE);
    }
    if !traits.has_square_tensors {
        sizes.extend(LONG_SIZES);
    }
    let mut chunks = Vec::new();
    let mut left = tokens;
    while left > 0 {
        let suits = |&size: &usize| size <= room && left >= fewest_tokens(size, traits);
        let size = sizes.iter().copied().filter(suits).max().unwrap_or(1);
        let mut tokens = left.min(size);
        // A model that gives only the last logits would give those of the filler.
        if tokens < size && !traits.has_all_logits {
            tokens -= 1;
        }
        chunks.push(Chunk { size, tokens });
        left -= tokens;
        room -= tokens;
    }
    chunks
}

/// The fewest tokens for which a chunk of this size is taken.
fn fewest_tokens(size: usize, traits: ChunkTraits) -> usize {
    if !traits.takes_filler {
        size
    } else if size == SHORTEST_FILLED {
        2
    } else if LONG_SIZES.contains(&size) {
        size - size / 8
    } else {
        // A chunk that is at least half full costs less than two smaller ones.
        size / 2
    }
}
