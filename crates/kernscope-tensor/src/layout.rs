//! Strided views of a flat array of elements.

use std::ops::Range;

use smallvec::SmallVec;

use crate::{Result, Shape, ensure};

/// Where each element of a tensor lies in its storage: at `offset + Σ coordinate × stride`.
///
/// Offsets and strides count elements. A stride is zero along a broadcast axis and negative along a
/// reversed one. Every layout derives from a contiguous one, so it stays within that one's storage.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    shape: Shape,
    strides: SmallVec<[isize; 5]>,
    offset: usize,
}

/// One axis of a layout, or several that are coalesced because they behave as one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StridedAxis {
    /// The number of steps.
    pub size: usize,
    /// The distance between steps, in elements.
    pub stride: isize,
}

impl Layout {
    /// The row-major layout of a shape.
    pub fn contiguous(shape: impl Into<Shape>) -> Self {
        let shape = shape.into();
        let mut strides: SmallVec<[isize; 5]> = SmallVec::from_elem(1, shape.rank());
        for axis in (1..shape.rank()).rev() {
            strides[axis - 1] = strides[axis].wrapping_mul(shape[axis] as isize);
        }
        Self {
            shape,
            strides,
            offset: 0,
        }
    }

    /// The size of each axis.
    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    /// The distance between neighbours along each axis.
    pub fn strides(&self) -> &[isize] {
        &self.strides
    }

    /// The position of the first element.
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// Whether the elements follow each other in row-major order from the start of the storage.
    pub fn is_contiguous(&self) -> bool {
        if self.shape.elements() == 0 {
            return true;
        }
        let axes = self.coalesced(0..self.shape.rank());
        self.offset == 0 && matches!(axes[..], [] | [StridedAxis { stride: 1, .. }])
    }

    /// The number of elements that the storage must have.
    pub fn span(&self) -> usize {
        if self.shape.elements() == 0 {
            return 0;
        }
        let reach = |axis: StridedAxis| (axis.size - 1).saturating_mul(axis.stride.max(0) as usize);
        self.axes()
            .map(reach)
            .fold(self.offset + 1, usize::saturating_add)
    }

    /// The position of the element that comes first in the storage, or 0 if there is none.
    pub fn lowest(&self) -> usize {
        let reach = |axis: StridedAxis| (axis.size - 1) * axis.stride.min(0).unsigned_abs();
        if self.shape.elements() == 0 {
            0
        } else {
            self.offset - self.axes().map(reach).sum::<usize>()
        }
    }

    /// The same elements in a storage that lacks the first `count`, which must not be past [`Layout::lowest`].
    pub fn rebase(&self, count: usize) -> Result<Self> {
        ensure!(
            count <= self.lowest(),
            "a view of {} starts before element {count}",
            self.shape
        );
        Ok(Self {
            offset: self.offset - count,
            ..self.clone()
        })
    }

    /// The fewest strided axes, outermost first, that visit the elements of the given axes in row-major order.
    pub fn coalesced(&self, axes: Range<usize>) -> Vec<StridedAxis> {
        let mut coalesced: Vec<StridedAxis> = Vec::new();
        for axis in self.axes().take(axes.end).skip(axes.start) {
            if axis.size == 1 {
                continue;
            }
            match coalesced.last_mut() {
                Some(outer) if outer.stride == axis.stride.wrapping_mul(axis.size as isize) => {
                    outer.size = outer.size.saturating_mul(axis.size);
                    outer.stride = axis.stride;
                }
                _ => coalesced.push(axis),
            }
        }
        coalesced
    }

    /// Reorders the axes: axis `i` of the result is axis `order[i]` of this layout.
    pub fn permute(&self, order: &[usize]) -> Result<Self> {
        let rank = self.shape.rank();
        let complete = order.len() == rank && (0..rank).all(|axis| order.contains(&axis));
        ensure!(
            complete,
            "{order:?} is not a permutation of the axes of {}",
            self.shape
        );
        Ok(Self {
            shape: order.iter().map(|&axis| self.shape[axis]).collect(),
            strides: order.iter().map(|&axis| self.strides[axis]).collect(),
            offset: self.offset,
        })
    }

    /// Moves the given axes behind the others, which keep their order.
    pub fn move_to_end(&self, axes: &[usize]) -> Result<Self> {
        let others = (0..self.shape.rank()).filter(|axis| !axes.contains(axis));
        self.permute(&others.chain(axes.iter().copied()).collect::<Vec<_>>())
    }

    /// Keeps `size` elements along `axis`: those at `start`, `start + step` and so on.
    pub fn slice(&self, axis: usize, start: usize, size: usize, step: isize) -> Result<Self> {
        ensure!(
            axis < self.shape.rank(),
            "axis {axis} is out of range for the shape {}",
            self.shape
        );
        let mut sliced = Self {
            shape: self.shape.with(axis, size),
            ..self.clone()
        };
        if size > 0 {
            let last = (size as i128 - 1)
                .saturating_mul(step as i128)
                .saturating_add(start as i128);
            ensure!(
                start < self.shape[axis] && (0..self.shape[axis] as i128).contains(&last),
                "elements {start} to {last} are out of range for axis {axis} of {}",
                self.shape
            );
            sliced.offset = self
                .offset
                .wrapping_add_signed(self.strides[axis].wrapping_mul(start as isize));
        }
        if size > 1 {
            sliced.strides[axis] = self.strides[axis].wrapping_mul(step);
        }
        Ok(sliced)
    }

    /// Repeats the elements along new leading axes and along axes of size one.
    pub fn broadcast(&self, shape: &Shape) -> Result<Self> {
        let fits = self.shape.broadcast(shape).is_ok_and(|both| both == *shape);
        ensure!(
            fits,
            "the shape {} does not broadcast to {shape}",
            self.shape
        );
        let mut strides = SmallVec::from_elem(0, shape.rank() - self.shape.rank());
        strides.extend(
            self.axes()
                .map(|axis| if axis.size == 1 { 0 } else { axis.stride }),
        );
        Ok(Self {
            shape: shape.clone(),
            strides,
            offset: self.offset,
        })
    }

    /// The same elements in the same order under another shape, or `None` if that takes a copy.
    pub fn reshape(&self, shape: &Shape) -> Result<Option<Self>> {
        let elements = self.shape.elements();
        ensure!(
            shape.elements() == elements,
            "cannot reshape {} ({elements} elements) to {shape}",
            self.shape
        );
        let mut reshaped = Self::contiguous(shape);
        if elements == 0 {
            return Ok(Some(reshaped));
        }
        // Each new axis, innermost first, must take a whole factor of the innermost coalesced axis that is left.
        let mut remaining = self.coalesced(0..self.shape.rank());
        for (stride, &size) in reshaped.strides.iter_mut().zip(shape.iter()).rev() {
            if size == 1 {
                continue;
            }
            let Some(axis) = remaining.pop().filter(|axis| axis.size % size == 0) else {
                return Ok(None);
            };
            *stride = axis.stride;
            if axis.size > size {
                remaining.push(StridedAxis {
                    size: axis.size / size,
                    stride: axis.stride.wrapping_mul(size as isize),
                });
            }
        }
        Ok(Some(Self {
            offset: self.offset,
            ..reshaped
        }))
    }

    /// The layout of the parts when each element is split in `parts`, which become a new last axis.
    #[must_use]
    pub fn split_elements(&self, parts: usize) -> Self {
        Self {
            shape: self.shape.iter().copied().chain([parts]).collect(),
            strides: self
                .strides
                .iter()
                .map(|stride| stride.wrapping_mul(parts as isize))
                .chain([1])
                .collect(),
            offset: self.offset.wrapping_mul(parts),
        }
    }

    /// The layout of wider elements, each made of `parts` neighbours along the last axis, if they are all aligned.
    pub fn merge_elements(&self, parts: usize) -> Option<Self> {
        let last = self.shape.rank().checked_sub(1)?;
        let mut outer_axes = self.axes().take(last);
        let is_aligned = self.offset.is_multiple_of(parts)
            && outer_axes.all(|axis| axis.size == 1 || axis.stride % parts as isize == 0);
        if !is_aligned || self.strides[last] != 1 || !self.shape[last].is_multiple_of(parts) {
            return None;
        }
        let outer_strides = self.strides[..last].iter();
        Some(Self {
            shape: self.shape.with(last, self.shape[last] / parts),
            strides: outer_strides
                .map(|stride| stride / parts as isize)
                .chain([1])
                .collect(),
            offset: self.offset / parts,
        })
    }

    fn axes(&self) -> impl Iterator<Item = StridedAxis> {
        self.shape
            .iter()
            .zip(&self.strides)
            .map(|(&size, &stride)| StridedAxis { size, stride })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reshape_is_a_view_only_where_strides_allow() {
        let heads = Layout::contiguous([2, 6, 4]).permute(&[0, 2, 1]).unwrap();
        assert_eq!(
            heads
                .reshape(&[2, 4, 2, 3].into())
                .unwrap()
                .unwrap()
                .strides(),
            [24, 1, 12, 4]
        );
        assert_eq!(heads.reshape(&[2, 24].into()).unwrap(), None);
        assert!(heads.reshape(&[47].into()).is_err());
    }

    #[test]
    fn a_reversed_slice_starts_at_its_far_end() {
        let reversed = Layout::contiguous([3, 5]).slice(1, 4, 3, -2).unwrap();
        assert_eq!(
            (reversed.offset(), reversed.strides(), reversed.span()),
            (4, &[5, -2][..], 15)
        );
        assert!(Layout::contiguous([3, 5]).slice(1, 4, 4, -2).is_err());
    }

    #[test]
    fn dense_axes_and_broadcast_axes_coalesce() {
        let bias = Layout::contiguous([4, 5])
            .broadcast(&[2, 3, 4, 5].into())
            .unwrap();
        assert_eq!(
            bias.coalesced(0..4),
            [
                StridedAxis { size: 6, stride: 0 },
                StridedAxis {
                    size: 20,
                    stride: 1
                }
            ]
        );
    }
}
