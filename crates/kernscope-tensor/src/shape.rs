//! Shapes, and shapes paired with an element type.

use std::{fmt, ops::Deref};

use smallvec::SmallVec;

use crate::{DType, Result, ensure, error};

/// The size of each axis of a tensor, outermost first. It dereferences to a slice.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Shape(SmallVec<[usize; 5]>);

impl Shape {
    /// A shape describes fewer elements than 2 to this power, counting an empty axis as one. In WebAssembly, a stride
    /// must fit 31 bits.
    const ELEMENT_BITS: u32 = if usize::BITS < 64 { 31 } else { 40 };

    /// The most axes that a shape may have, as in NumPy.
    const MAX_RANK: usize = 64;

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.len()
    }

    /// The number of elements, saturating at `usize::MAX`.
    pub fn elements(&self) -> usize {
        self.iter()
            .fold(1, |product, &size| product.saturating_mul(size))
    }

    /// Refuses a shape of 2^40 elements or more, or of over 64 axes. Otherwise no stride or byte count overflows.
    pub fn check(&self) -> Result<()> {
        ensure!(
            self.rank() <= Self::MAX_RANK,
            "a shape of {} axes is past the limit of 64",
            self.rank()
        );
        let extent = self.iter().fold(1_u64, |product, &size| {
            product.saturating_mul(size.max(1) as u64)
        });
        ensure!(
            extent < 1 << Self::ELEMENT_BITS,
            "the shape {self} is past the limit of 2^{} elements",
            Self::ELEMENT_BITS
        );
        Ok(())
    }

    /// Resolves an axis that counts from the end when it is negative.
    pub fn axis(&self, axis: isize) -> Result<usize> {
        let resolved = if axis < 0 {
            self.rank().checked_add_signed(axis)
        } else {
            Some(axis as usize)
        };
        resolved
            .filter(|&resolved| resolved < self.rank())
            .ok_or_else(|| error!(Invalid, "axis {axis} is out of range for the shape {self}"))
    }

    /// The shape to which NumPy's rules broadcast both shapes.
    pub fn broadcast(&self, other: &Self) -> Result<Self> {
        let (long, short) = if self.rank() >= other.rank() {
            (self, other)
        } else {
            (other, self)
        };
        let mut result = long.clone();
        for (size, &paired) in result.0.iter_mut().rev().zip(short.iter().rev()) {
            ensure!(
                *size == paired || *size == 1 || paired == 1,
                "shapes {self} and {other} do not broadcast"
            );
            if *size == 1 {
                *size = paired;
            }
        }
        Ok(result)
    }

    /// This shape with another size along `axis`. An axis out of range changes nothing.
    #[must_use]
    pub fn with(&self, axis: usize, size: usize) -> Self {
        self.iter()
            .enumerate()
            .map(|(at, &old)| if at == axis { size } else { old })
            .collect()
    }

    /// The coordinates of the element at `index` in row-major order.
    pub fn coordinates(&self, mut index: usize) -> Vec<usize> {
        let mut coordinates = vec![0; self.rank()];
        for (coordinate, &size) in coordinates.iter_mut().zip(self.iter()).rev() {
            *coordinate = index % size.max(1);
            index /= size.max(1);
        }
        coordinates
    }
}

impl Deref for Shape {
    type Target = [usize];

    fn deref(&self) -> &[usize] {
        &self.0
    }
}

impl FromIterator<usize> for Shape {
    fn from_iter<I: IntoIterator<Item = usize>>(sizes: I) -> Self {
        Self(sizes.into_iter().collect())
    }
}

impl From<&[usize]> for Shape {
    fn from(sizes: &[usize]) -> Self {
        Self(SmallVec::from_slice(sizes))
    }
}

impl<const RANK: usize> From<[usize; RANK]> for Shape {
    fn from(sizes: [usize; RANK]) -> Self {
        sizes[..].into()
    }
}

impl From<Vec<usize>> for Shape {
    fn from(sizes: Vec<usize>) -> Self {
        sizes[..].into()
    }
}

impl From<&Shape> for Shape {
    fn from(shape: &Shape) -> Self {
        shape.clone()
    }
}

impl<const RANK: usize> PartialEq<[usize; RANK]> for Shape {
    fn eq(&self, sizes: &[usize; RANK]) -> bool {
        self[..] == sizes[..]
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", &self[..])
    }
}

impl fmt::Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// An element type and a shape. It prints as `f32[2, 3]`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TensorType {
    /// The type of the elements.
    pub dtype: DType,
    /// The size of each axis.
    pub shape: Shape,
}

impl TensorType {
    /// Pairs an element type with a shape.
    pub fn new(dtype: DType, shape: impl Into<Shape>) -> Self {
        Self {
            dtype,
            shape: shape.into(),
        }
    }

    /// The size of the elements when stored densely, saturating at `usize::MAX`.
    pub fn bytes(&self) -> usize {
        self.shape.elements().saturating_mul(self.dtype.size())
    }

    /// The size in bytes when elements of fewer than eight bits are packed.
    pub fn packed_bytes(&self) -> usize {
        match self.dtype.bits() {
            bits @ ..8 => (self.shape.elements() as u64)
                .saturating_mul(bits as u64)
                .div_ceil(8) as usize,
            _ => self.bytes(),
        }
    }
}

impl fmt::Display for TensorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.dtype, self.shape)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn broadcasting_follows_numpy() {
        assert_eq!(
            Shape::from([4, 1, 0]).broadcast(&[3, 1].into()).unwrap(),
            [4, 3, 0]
        );
        let error = Shape::from([2, 3]).broadcast(&[2].into()).unwrap_err();
        assert_eq!(error.to_string(), "shapes [2, 3] and [2] do not broadcast");
    }

    #[test]
    fn an_empty_axis_does_not_hide_a_huge_one() {
        assert!(Shape::from([0, usize::MAX, usize::MAX]).check().is_err());
        assert!(Shape::from([0, 1 << 20]).check().is_ok());
    }

    #[test]
    fn axes_are_limited_even_if_they_add_no_elements() {
        assert!(Shape::from([1; 64]).check().is_ok() && Shape::from([1; 65]).check().is_err());
    }
}
