//! How graphs are planned.

use crate::selection::Selection;

/// The arithmetic in which a graph runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Precision {
    /// Every op runs in the type that it was given.
    #[default]
    Declared,
    /// Matmuls, convolutions and attention of `f32` round their operands to `f16`. They still accumulate in `f32`,
    /// and everything else stays as declared.
    F16,
}

/// How graphs are planned.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct PlanOptions {
    /// The arithmetic.
    pub precision: Precision,
    /// The nodes of a source model that run in `f32`, whatever the precision and their declared types.
    pub keep_f32: Selection,
}
