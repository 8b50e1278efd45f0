//! A tensor as a kernel indexes it.

use kernscope_registry::Input;
use kernscope_tensor::{DType, Result, StridedAxis};

use crate::shader::CallBuffer;

/// A view of a buffer whose axes are split into groups. A kernel indexes each group with one coordinate.
///
/// A matmul, for example, sees `[batch, row, column]` whatever the ranks and strides of its tensors.
#[derive(Clone, Debug)]
pub(crate) struct ShaderTensor {
    pub(super) buffer: CallBuffer,
    pub(crate) dtype: DType,
    /// The index of the first element in the buffer.
    pub(super) offset: usize,
    /// For each coordinate, the sizes and strides of its axes, outermost first. Axes that can be merged are.
    pub(super) groups: Vec<Vec<StridedAxis>>,
    /// How much of the buffer the view reaches.
    pub(super) bytes: usize,
    /// Whether `f16` elements stay `f16`, and are not widened to `f32`.
    pub(super) native_half: bool,
    /// Whether the elements just past the view belong to another view, so that a last vec4 must not overhang.
    has_neighbours: bool,
}

/// How four neighbours along the last coordinate, starting at a multiple of four, lie in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Vec4Layout {
    /// As one aligned vector.
    Aligned,
    /// As one element, repeated.
    Broadcast,
    /// As four elements that need a load each.
    Scattered,
}

impl ShaderTensor {
    /// `group_starts` are the axes at which the second and later groups begin. A group may have no axes.
    pub(crate) fn new(buffer: CallBuffer, view: &Input, group_starts: &[usize]) -> Self {
        let layout = &view.layout;
        let bounds = [&[0], group_starts, &[layout.shape().rank()]].concat();
        Self {
            buffer,
            dtype: view.dtype,
            offset: layout.offset(),
            groups: bounds
                .windows(2)
                .map(|group| layout.coalesced(group[0]..group[1]))
                .collect(),
            bytes: layout.span() * view.dtype.size(),
            native_half: false,
            has_neighbours: false,
        }
    }

    /// The view as a matrix: `axes` are the second coordinate, and the other axes the first.
    pub(crate) fn rows(buffer: CallBuffer, view: &Input, axes: &[usize]) -> Result<Self> {
        let moved = Input::new(view.dtype, view.layout.move_to_end(axes)?);
        Ok(Self::new(
            buffer,
            &moved,
            &[view.shape().rank() - axes.len()],
        ))
    }

    /// The view's words, [as bits](as_bits), under one coordinate.
    pub(crate) fn bits(buffer: CallBuffer, view: &Input) -> Self {
        Self::new(buffer, &as_bits(view), &[])
    }

    /// The same view as a part of a larger output, so that no store reaches past it.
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

    /// The same view with 16-bit floats as integers. A copy has no need to widen them and round them again.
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

    /// Keeps `f16` elements in that type, for a shader that has `enable f16`. It changes nothing for another type.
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
            .fold(1, |product, axis| product.saturating_mul(axis.size))
    }

    /// The extents of the first `N` coordinates.
    pub(crate) fn extents<const N: usize>(&self) -> [usize; N] {
        std::array::from_fn(|group| self.extent(group))
    }

    /// The width of an element, if several are packed into a word.
    pub(super) fn packed_bits(&self) -> Option<usize> {
        let bits = 8 * self.dtype.size();
        (bits < 32 && !self.native_half).then_some(bits)
    }

    pub(crate) fn vec4_bytes(&self) -> usize {
        4 * self.dtype.size()
    }

    /// Whether a step in this coordinate is mostly a step to the next element in memory.
    pub(crate) fn is_dense_along(&self, group: usize) -> bool {
        self.groups[group]
            .last()
            .is_some_and(|axis| axis.stride == 1)
    }

    /// Whether each vec4 takes one load.
    pub(crate) fn has_aligned_vec4s(&self) -> bool {
        self.vec4_layout() != Vec4Layout::Scattered
    }

    pub(super) fn vec4_layout(&self) -> Vec4Layout {
        let last = &self.groups[self.groups.len() - 1];
        let Some(innermost) = last.last() else {
            return Vec4Layout::Broadcast;
        };
        // A last, partial vec4 may overhang if no further axis follows in the same coordinate.
        let may_overhang = last.len() == 1 && !self.has_neighbours;
        if !innermost.size.is_multiple_of(4) && !may_overhang {
            return Vec4Layout::Scattered;
        }
        let mut outer_axes = self.groups.iter().flatten().rev().skip(1);
        let is_aligned =
            self.offset.is_multiple_of(4) && outer_axes.all(|axis| axis.stride % 4 == 0);
        match innermost.stride {
            0 => Vec4Layout::Broadcast,
            1 if is_aligned => Vec4Layout::Aligned,
            _ => Vec4Layout::Scattered,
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
    fn a_vec4_is_one_load_only_if_every_one_is_aligned() {
        let vec4_layout = |layout, group_starts: &[usize]| {
            ShaderTensor::new(
                CallBuffer::Input(0),
                &Input::new(DType::F32, layout),
                group_starts,
            )
            .vec4_layout()
        };
        let matrix = |columns: usize| Layout::contiguous([3, columns]);
        assert_eq!(vec4_layout(matrix(7), &[]), Vec4Layout::Aligned);
        assert_eq!(vec4_layout(matrix(7), &[1]), Vec4Layout::Scattered);
        assert_eq!(
            vec4_layout(matrix(8).slice(1, 0, 7, 1).unwrap(), &[1]),
            Vec4Layout::Aligned
        );
        assert_eq!(
            vec4_layout(matrix(8).slice(1, 0, 7, 1).unwrap(), &[]),
            Vec4Layout::Scattered
        );
        assert_eq!(
            vec4_layout(matrix(8).slice(1, 2, 4, 1).unwrap(), &[1]),
            Vec4Layout::Scattered
        );
        assert_eq!(
            vec4_layout(matrix(1).broadcast(&[3, 8].into()).unwrap(), &[]),
            Vec4Layout::Broadcast
        );
        assert_eq!(
            vec4_layout(matrix(1).broadcast(&[3, 6].into()).unwrap(), &[]),
            Vec4Layout::Scattered
        );
    }
}
