//! Follows data from the step that writes it to the steps that read it.

use kernscope_registry::Buffer;

/// A note on each buffer that a run still uses, about what was last written to it.
pub(crate) struct BufferNotes<T>(Vec<(Buffer, T)>);

impl<T> Default for BufferNotes<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> BufferNotes<T> {
    /// The note on a buffer. An input or a weight has none, since no step wrote it.
    pub(crate) fn get(&self, buffer: &Buffer) -> Option<&T> {
        let (_, note) = self.0.iter().find(|(other, _)| other.is_same(buffer))?;
        Some(note)
    }

    /// Replaces the note on a buffer, and drops the buffers that only these notes still hold.
    pub(crate) fn set(&mut self, buffer: &Buffer, note: T) {
        self.0
            .retain(|(other, _)| !other.is_same(buffer) && !other.is_unique());
        self.0.push((buffer.clone(), note));
    }
}
