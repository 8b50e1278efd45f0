//! Attention in one pass over the keys, with an online softmax, so that the scores never reach memory.
//!
//! Three kernels share an [`AttentionProblem`](problem::AttentionProblem): two that work on tiles of scores, and one
//! that gives a workgroup to each few queries. Each goes only through the keys that its queries see.

mod cooperative;
mod problem;
mod rows;
mod tiled;
mod tiles;

#[cfg(test)]
pub(crate) use cooperative::{MATRIX_TILES, cooperative_among};
pub(crate) use cooperative::{cooperative_attention, smallest_cooperative};
pub(crate) use rows::attention_by_rows;
pub(crate) use tiled::tiled_attention;
#[cfg(test)]
pub(crate) use tiled::{TILES, tiled_among};
