//! A view of a tensor that may lie in any of its chunks, or across several.

use kernscope_registry::Input;
use kernscope_tensor::{Layout, Result};

use crate::shader::CallBuffer;

#[derive(Clone)]
pub(super) struct Part {
    pub(super) buffer: CallBuffer,
    pub(super) view: Input,
    /// Where along each axis it starts in the view that it was cut from.
    pub(super) corner: Vec<usize>,
}

impl Part {
    pub(super) fn new(buffer: CallBuffer, view: Input) -> Self {
        Self {
            buffer,
            corner: vec![0; view.shape().rank()],
            view,
        }
    }

    /// Another view of the same buffer.
    pub(super) fn seen_as(&self, layout: Layout) -> Self {
        Self::new(self.buffer, Input::new(self.view.dtype, layout))
    }

    pub(super) fn slice(&self, axis: usize, start: usize, size: usize) -> Result<Self> {
        let mut part = self.clone();
        part.view.layout = self.view.layout.slice(axis, start, size, 1)?;
        part.corner[axis] += start;
        Ok(part)
    }

    /// The chunk of the element that comes first in memory.
    pub(super) fn chunk(&self, chunk_bytes: usize) -> usize {
        self.view.layout.lowest() * self.view.dtype.size() / chunk_bytes
    }

    pub(super) fn is_in_one_chunk(&self, chunk_bytes: usize) -> bool {
        self.view.layout.span() * self.view.dtype.size()
            <= (self.chunk(chunk_bytes) + 1) * chunk_bytes
    }

    /// The view as a kernel sees it that binds only its chunk.
    pub(super) fn in_its_chunk(&self, chunk_bytes: usize) -> Result<Input> {
        let before = self.chunk(chunk_bytes) * chunk_bytes / self.view.dtype.size();
        Ok(Input::new(
            self.view.dtype,
            self.view.layout.rebase(before)?,
        ))
    }

    /// The axis whose entries lie furthest apart. They do not interleave, so it is the one to cut between chunks.
    pub(super) fn outermost_axis(&self) -> Option<usize> {
        let shape = self.view.shape();
        let strides = self.view.layout.strides();
        (0..shape.rank())
            .filter(|&axis| shape[axis] > 1)
            .max_by_key(|&axis| strides[axis].unsigned_abs())
    }

    /// How many entries of the outermost axis lie in one chunk with the first, for a part that leaves that chunk.
    pub(super) fn entries_in_chunk(&self, axis: usize, chunk_bytes: usize) -> Result<usize> {
        let first = self.slice(axis, 0, 1)?;
        if !first.is_in_one_chunk(chunk_bytes) {
            return Ok(0);
        }
        let layout = first.in_its_chunk(chunk_bytes)?.layout;
        let stride = self.view.layout.strides()[axis];
        let room = if stride < 0 {
            layout.lowest()
        } else {
            chunk_bytes / self.view.dtype.size() - layout.span()
        };
        Ok(1 + room / stride.unsigned_abs())
    }
}
