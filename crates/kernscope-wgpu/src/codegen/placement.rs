//! Where an expression stands in its shader.

/// Where an expression stands in its shader. That decides which of its values need an [optimisation
/// barrier](super::barriers), and which must keep [subnormal numbers](super::subnormals).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Placement {
    /// It is a whole elementwise kernel: its inputs are loaded, and its result is stored.
    Map,
    /// The kernel goes on to compute with its result.
    Prologue,
    /// Input 0 is the result of the kernel's arithmetic, which a compiler could merge with the expression's.
    Epilogue,
    /// Nothing can be merged with it, or that would do no harm. An example is the epilogue of a sum that comes out of
    /// a loop whose length is known only at run time.
    Isolated,
}
