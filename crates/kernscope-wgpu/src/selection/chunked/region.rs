//! A view of a tensor that may lie in any of its chunks, or across several.

use kernscope_registry::Input;
use kernscope_tensor::{Layout, Result, Shape};

use crate::shader::CallBuffer;

/// One operand of a call, or a slice of one.
#[derive(Clone)]
pub(super) struct Region {
    pub(super) buffer: CallBuffer,
    /// Its offsets count from the start of the first chunk.
    pub(super) view: Input,
    /// Where along each axis it starts in the view that it was sliced from.
    pub(super) origin: Vec<usize>,
}

impl Region {
    pub(super) fn new(buffer: CallBuffer, view: Input) -> Self {
        Self {
            buffer,
            origin: vec![0; view.shape().rank()],
            view,
        }
    }

    pub(super) fn shape(&self) -> &Shape {
        self.view.shape()
    }

    /// Another view of the same buffer.
    pub(super) fn with_layout(&self, layout: Layout) -> Self {
        Self::new(self.buffer, Input::new(self.view.dtype, layout))
    }

    pub(super) fn slice(&self, axis: usize, start: usize, size: usize) -> Result<Self> {
        let mut slice = self.clone();
        slice.view.layout = self.view.layout.slice(axis, start, size, 1)?;
        slice.origin[axis] += start;
        Ok(slice)
    }

    /// The index of the chunk that holds the region's first element in memory.
    pub(super) fn first_chunk(&self, chunk_bytes: usize) -> usize {
        self.view.layout.lowest() * self.view.dtype.size() / chunk_bytes
    }

    pub(super) fn is_in_one_chunk(&self, chunk_bytes: usize) -> bool {
        let end = self.view.layout.span() * self.view.dtype.size();
        let end_of_first_chunk = (self.first_chunk(chunk_bytes) + 1) * chunk_bytes;
        end <= end_of_first_chunk
    }

    /// The view for a kernel that binds only the region's chunk.
    pub(super) fn view_in_chunk(&self, chunk_bytes: usize) -> Result<Input> {
        let elements_before = self.first_chunk(chunk_bytes) * chunk_bytes / self.view.dtype.size();
        let layout = self.view.layout.rebase(elements_before)?;
        Ok(Input::new(self.view.dtype, layout))
    }

    /// The axis with the longest stride. Its entries do not interleave, so it is the one to split between chunks.
    pub(super) fn outermost_axis(&self) -> Option<usize> {
        let shape = self.shape();
        let strides = self.view.layout.strides();
        (0..shape.rank())
            .filter(|&axis| shape[axis] > 1)
            .max_by_key(|&axis| strides[axis].unsigned_abs())
    }

    /// How many entries of the outermost axis lie in one chunk with the first, for a region that leaves that chunk.
    pub(super) fn entries_in_first_chunk(&self, axis: usize, chunk_bytes: usize) -> Result<usize> {
        let first_entry = self.slice(axis, 0, 1)?;
        if !first_entry.is_in_one_chunk(chunk_bytes) {
            return Ok(0);
        }
        let layout = first_entry.view_in_chunk(chunk_bytes)?.layout;
        let stride = self.view.layout.strides()[axis];
        // The elements between the first entry and the end of the chunk towards which the axis runs.
        let room = if stride < 0 {
            layout.lowest()
        } else {
            chunk_bytes / self.view.dtype.size() - layout.span()
        };
        Ok(1 + room / stride.unsigned_abs())
    }
}
