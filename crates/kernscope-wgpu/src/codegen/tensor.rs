//! A tensor as a kernel indexes it.

use kernscope_registry::Input;
use kernscope_tensor::{DType, Run};

use crate::shader::CallBuffer;

/// A view whose axes are split into groups, each of which a kernel indexes with one coordinate.
///
/// A product, for one, sees `[batch, row, column]` whatever the ranks and strides of its tensors.
#[derive(Clone, Debug)]
pub(crate) struct ShaderTensor {
    pub(super) buffer: CallBuffer,
    pub(crate) dtype: DType,
    pub(super) offset: usize,
    pub(super) groups: Vec<Vec<Run>>,
    pub(super) bytes: usize,
    /// Whether `f16` elements stay `f16`, and are not widened to `f32`.
    pub(super) native_half: bool,
    /// Whether what lies just past the view belongs to someone else.
    has_neighbours: bool,
}

/// How four neighbours along the last coordinate, starting at a multiple of four, lie in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Quads {
    /// As one aligned vector.
    Aligned,
    /// As one element that is broadcast.
    Repeated,
    Scattered,
}

impl ShaderTensor {
    /// `cuts` are the axes at which the second and later groups begin. A group may have no axes.
    pub(crate) fn new(buffer: CallBuffer, view: &Input, cuts: &[usize]) -> Self {
        let layout = &view.layout;
        let bounds = [&[0], cuts, &[layout.shape().rank()]].concat();
        Self {
            buffer,
            dtype: view.dtype,
            offset: layout.offset(),
            groups: bounds
                .windows(2)
                .map(|group| layout.runs(group[0]..group[1]))
                .collect(),
            bytes: layout.span() * view.dtype.size(),
            native_half: false,
            has_neighbours: false,
        }
    }

    /// The view's words, [as bits](as_bits), under one coordinate.
    pub(crate) fn bits(buffer: CallBuffer, view: &Input) -> Self {
        Self::new(buffer, &as_bits(view), &[])
    }

    /// For a part of an output, so that no store reaches past it.
    pub(crate) fn with_neighbours(self) -> Self {
        Self {
            has_neighbours: true,
            ..self
        }
    }

    /// The same elements, with two of the coordinates exchanged.
    pub(crate) fn swap_groups(mut self, first: usize, second: usize) -> Self {
        self.groups.swap(first, second);
        self
    }

    /// For a copy, which has no need to widen 16-bit floats and round them again.
    pub(crate) fn unconverted(self) -> Self {
        Self {
            dtype: if self.dtype.size() == 2 {
                DType::U16
            } else {
                self.dtype
            },
            ..self
        }
    }

    /// For a shader that has `enable f16`. It changes nothing for another type.
    pub(crate) fn with_native_half(self, native_half: bool) -> Self {
        Self {
            native_half: native_half && self.dtype == DType::F16,
            ..self
        }
    }

    /// The number of values of a coordinate.
    pub(crate) fn extent(&self, group: usize) -> usize {
        self.groups[group]
            .iter()
            .fold(1, |product, run| product.saturating_mul(run.size))
    }

    pub(crate) fn quad_bytes(&self) -> usize {
        4 * self.dtype.size()
    }

    /// Whether a step in this coordinate is mostly a step to the next element in memory.
    pub(crate) fn is_dense_along(&self, group: usize) -> bool {
        self.groups[group].last().is_some_and(|run| run.stride == 1)
    }

    /// Whether a quad takes one load.
    pub(crate) fn has_aligned_quads(&self) -> bool {
        self.quads() != Quads::Scattered
    }

    pub(super) fn quads(&self) -> Quads {
        let last = &self.groups[self.groups.len() - 1];
        let Some(innermost) = last.last() else {
            return Quads::Repeated;
        };
        // A last, partial quad may overhang if no further run follows in the same coordinate.
        let whole = innermost.size.is_multiple_of(4) || last.len() == 1 && !self.has_neighbours;
        let mut others = self.groups.iter().flatten().rev().skip(1);
        match innermost.stride {
            0 if whole => Quads::Repeated,
            1 if whole
                && self.offset.is_multiple_of(4)
                && others.all(|run| run.stride % 4 == 0) =>
            {
                Quads::Aligned
            }
            _ => Quads::Scattered,
        }
    }
}

/// The view as unsigned integers of at most 32 bits, with a new last axis for the words of an element.
/// Kernels that only move data use it, so they serve every type on every device, and change no bit.
pub(crate) fn as_bits(view: &Input) -> Input {
    let (dtype, words) = match view.dtype.size() {
        1 => (DType::U8, 1),
        2 => (DType::U16, 1),
        size => (DType::U32, size / 4),
    };
    Input::new(dtype, view.layout.split_elements(words))
}

#[cfg(test)]
mod tests {
    use kernscope_tensor::Layout;

    use super::*;

    #[test]
    fn quads_are_vectors_only_where_every_one_is_aligned() {
        let quads = |layout, cuts: &[usize]| {
            ShaderTensor::new(CallBuffer::Input(0), &Input::new(DType::F32, layout), cuts).quads()
        };
        let matrix = |columns: usize| Layout::contiguous([3, columns]);
        assert_eq!(quads(matrix(7), &[]), Quads::Aligned);
        assert_eq!(quads(matrix(7), &[1]), Quads::Scattered);
        assert_eq!(
            quads(matrix(8).slice(1, 0, 7, 1).unwrap(), &[1]),
            Quads::Aligned
        );
        assert_eq!(
            quads(matrix(8).slice(1, 0, 7, 1).unwrap(), &[]),
            Quads::Scattered
        );
        assert_eq!(
            quads(matrix(8).slice(1, 2, 4, 1).unwrap(), &[1]),
            Quads::Scattered
        );
        assert_eq!(
            quads(matrix(1).broadcast(&[3, 8].into()).unwrap(), &[]),
            Quads::Repeated
        );
        assert_eq!(
            quads(matrix(1).broadcast(&[3, 6].into()).unwrap(), &[]),
            Quads::Scattered
        );
    }
}
