//! Follows data from the step that writes it to the steps that read it.

use kernscope_registry::Buffer;

/// A note on each buffer that a run still uses, about what was last written to it.
pub(crate) struct Ledger<Note>(Vec<(Buffer, Note)>);

impl<Note> Ledger<Note> {
    pub(crate) fn new() -> Self {
        Self(Vec::new())
    }

    /// There is none for an input or a weight.
    pub(crate) fn get(&self, buffer: &Buffer) -> Option<&Note> {
        self.0
            .iter()
            .find(|entry| entry.0.is_same(buffer))
            .map(|entry| &entry.1)
    }

    /// Also lets go of the buffers that the run is done with.
    pub(crate) fn set(&mut self, buffer: &Buffer, note: Note) {
        self.0
            .retain(|(other, _)| !other.is_same(buffer) && !other.is_unique());
        self.0.push((buffer.clone(), note));
    }
}
