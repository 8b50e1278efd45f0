//! Which buffer of a call a shader finds at each binding.

/// One of the buffers of a call, by its role and its position among those of that role.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CallBuffer {
    Input(usize),
    Output(usize),
    /// Working memory that a program borrows for one dispatch.
    Scratch(usize),
}

/// The first `size` bytes of a buffer, at a binding number of group 0.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Binding {
    pub(crate) number: u32,
    pub(crate) buffer: CallBuffer,
    pub(crate) size: u64,
}
