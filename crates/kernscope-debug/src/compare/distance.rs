//! How far each element of a tensor is from its reference.
//!
//! A difference counts as a share of a *scale*. The element's own magnitude would blame every sum that happens to come
//! out near zero, and the tensor's greatest would let one outlier hide all else. So the scale is that of the element's
//! row, without its outliers, unless the element itself is greater.
//!
//! Padding can fill most of a row, and then sets its scale. So an element far below its row's scale gets only a
//! [share](Yardstick::share) of the row's tolerance, and needs a nudged rerun to excuse more.

use kernscope_tensor::{DType, HostTensor, Scalar, Shape, f16};

use crate::masks::MASKED;

/// An element of more than this many times its row's median magnitude is an outlier. For normally distributed
/// values that is beyond five standard deviations.
const OUTLIER_RATIO: f64 = 8.0;
/// Shorter rows share a scale with their neighbours, since all their few elements may be near zero by chance.
const SHORTEST_ROW: usize = 8;
/// A scale of more than this many times an element's magnitude may stem from values that have nothing to do with it.
const UNRELATED_RATIO: f64 = 32.0;
/// One element in this many may be near zero by chance, up to [`MOST_BY_CHANCE`] in a row.
const ONE_BY_CHANCE_IN: usize = 16;
const MOST_BY_CHANCE: usize = 2;

/// The scales by which a result is measured against its reference.
pub(super) struct Yardstick<'a> {
    actual: &'a HostTensor,
    reference: &'a HostTensor,
    /// How many consecutive elements share each of `scales`.
    group_length: usize,
    scales: Vec<f64>,
    /// For each scale, the least magnitude among its elements that is not small by mere chance.
    floors: Vec<f64>,
    /// The reference's greatest magnitude, without infinities and masked positions.
    pub(super) peak: f64,
}

impl<'a> Yardstick<'a> {
    pub(super) fn new(actual: &'a HostTensor, reference: &'a HostTensor) -> Self {
        let group_length = SHORTEST_ROW.next_multiple_of(row_length(reference.shape()));
        let elements = reference.shape().elements();
        let groups = (elements / group_length).max(1);
        let mut scales = Vec::with_capacity(groups);
        let mut floors = Vec::with_capacity(groups);
        let mut peak = 0.0_f64;
        for group in 0..groups {
            let start = group * group_length;
            // The last group takes the rows that are left over.
            let is_last = group + 1 == groups;
            let end = if is_last {
                elements
            } else {
                start + group_length
            };
            let mut magnitudes: Vec<_> = (start..end)
                .filter_map(|at| ordinary_magnitude(reference, at))
                .collect();
            let row_peak = greatest(&magnitudes);
            // Among zeros a lone outlier would be the median, so there the result's own values count.
            for at in start..end {
                if reference.get(at).is_some_and(|value| value.to_f64() == 0.0) {
                    magnitudes.extend(ordinary_magnitude(actual, at));
                }
            }
            scales.push(greatest_without_outliers(&mut magnitudes, OUTLIER_RATIO).min(row_peak));
            peak = peak.max(row_peak);
            let larger = (start..end).map(|at| magnitude(actual, at).max(magnitude(reference, at)));
            floors.push(least_beyond_chance(larger));
        }

        // A row of nothing but zeros and masks has no scale of its own.
        let mut known: Vec<_> = scales
            .iter()
            .copied()
            .filter(|&scale| scale > 0.0)
            .collect();
        let typical = median(&mut known);
        for scale in &mut scales {
            let own = if *scale > 0.0 { *scale } else { typical };
            *scale = own.max(least_normal(reference));
        }
        // Below this, one of the two types has no relative precision left.
        let least_floor = least_normal(actual).max(least_normal(reference));
        for floor in &mut floors {
            *floor = floor.max(least_floor);
        }
        Self {
            actual,
            reference,
            group_length,
            scales,
            floors,
            peak,
        }
    }

    /// What the difference at an index is a share of.
    pub(super) fn scale(&self, index: usize) -> f64 {
        // A result that dwarfs its reference has the greatest error on either scale. On the reference's scale, its
        // rounding would seem as large as that error.
        self.scales[self.group(index)]
            .max(magnitude(self.reference, index))
            .max(magnitude(self.actual, index) / OUTLIER_RATIO)
    }

    /// How much of the scale at an index the element's own magnitude accounts for, from 0 to 1.
    pub(super) fn share(&self, index: usize) -> f64 {
        if !self.reference.dtype().is_float() {
            return 1.0;
        }
        let own = self.floors[self.group(index)]
            .max(magnitude(self.reference, index))
            .max(magnitude(self.actual, index));
        (UNRELATED_RATIO * own / self.scale(index)).min(1.0)
    }

    fn group(&self, index: usize) -> usize {
        (index / self.group_length).min(self.scales.len() - 1)
    }

    /// The error of each element of the result, from 0 to 1.
    pub(super) fn errors(&self) -> Vec<f64> {
        self.differences(self.actual, self.reference)
    }

    /// The differences between any two tensors of the reference's shape, on the same scales as the errors.
    /// Tensors of different shapes are as far apart as can be, and have at least one difference.
    pub(super) fn differences(&self, first: &HostTensor, second: &HostTensor) -> Vec<f64> {
        if first.shape() != second.shape() {
            return vec![1.0; self.reference.shape().elements().max(1)];
        }
        let pairs = first.scalars().zip(second.scalars());
        pairs
            .enumerate()
            .map(|(index, (first, second))| self.error(index, first, second))
            .collect()
    }

    fn error(&self, index: usize, actual: Scalar, expected: Scalar) -> f64 {
        let difference = if let (Scalar::Int(actual), Scalar::Int(expected)) = (actual, expected) {
            actual.abs_diff(expected) as f64
        } else {
            let actual = actual.to_f64();
            let expected = expected.to_f64();
            if !actual.is_finite() && !expected.is_finite() {
                // The order of a sum decides between an infinity and NaN, so only opposite infinities differ.
                return f64::from(actual == -expected);
            }
            if !actual.is_finite() || !expected.is_finite() {
                return 1.0;
            }
            (actual - expected).abs()
        };
        // GPUs may flush what is below the least normal `f32` to zero.
        if self.reference.dtype() != DType::F64 && difference <= f32::MIN_POSITIVE.into() {
            return 0.0;
        }
        (difference / self.scale(index)).min(1.0)
    }
}

/// The first element that is finite in the reference, and not in the result.
pub(super) fn first_newly_non_finite(actual: &HostTensor, reference: &HostTensor) -> Option<usize> {
    if actual.shape() != reference.shape() {
        return None;
    }
    let mut pairs = actual.scalars().zip(reference.scalars());
    pairs.position(|(given, expected)| !given.to_f64().is_finite() && expected.to_f64().is_finite())
}

fn least_normal(tensor: &HostTensor) -> f64 {
    match tensor.dtype() {
        DType::F64 => f64::MIN_POSITIVE,
        DType::F16 => f16::MIN_POSITIVE.to_f64(),
        _ => f32::MIN_POSITIVE.into(),
    }
}

/// The magnitude of an element, or 0 if it is not finite.
fn magnitude(tensor: &HostTensor, index: usize) -> f64 {
    match tensor.get(index).map(Scalar::to_f64) {
        Some(number) if number.is_finite() => number.abs(),
        _ => 0.0,
    }
}

/// The least of a row's magnitudes, without zeros and the few that chance may have brought near zero.
fn least_beyond_chance(magnitudes: impl Iterator<Item = f64>) -> f64 {
    let mut nonzero: Vec<_> = magnitudes.filter(|&magnitude| magnitude > 0.0).collect();
    if nonzero.is_empty() {
        return 0.0;
    }
    let by_chance = (nonzero.len() / ONE_BY_CHANCE_IN).min(MOST_BY_CHANCE);
    *nonzero.select_nth_unstable_by(by_chance, f64::total_cmp).1
}

/// The magnitude of an element that may set a scale: it is finite, and neither zero nor masked.
fn ordinary_magnitude(tensor: &HostTensor, index: usize) -> Option<f64> {
    let number = tensor.get(index)?.to_f64();
    let is_ordinary = number.is_finite() && number != 0.0 && number > -MASKED;
    is_ordinary.then(|| number.abs())
}

/// The length of a tensor's rows, which lie along its last axis of more than one element.
pub(super) fn row_length(shape: &Shape) -> usize {
    shape.iter().copied().rfind(|&size| size > 1).unwrap_or(1)
}

/// The greatest of some magnitudes, or 0 if there are none.
pub(super) fn greatest(magnitudes: &[f64]) -> f64 {
    magnitudes.iter().copied().fold(0.0, f64::max)
}

/// The greatest of some magnitudes, but at most `ratio` times their median. It reorders them.
pub(super) fn greatest_without_outliers(magnitudes: &mut [f64], ratio: f64) -> f64 {
    greatest(magnitudes).min(ratio * median(magnitudes))
}

/// The lower median, or 0 if there are no values. It reorders them.
fn median(values: &mut [f64]) -> f64 {
    if values.is_empty() {
        return 0.0;
    }
    let middle = (values.len() - 1) / 2;
    *values.select_nth_unstable_by(middle, f64::total_cmp).1
}

/// The greatest error of any element of a result that has its reference's shape.
///
/// An error is relative to the size of its row in the reference, and at most 1.
pub fn distance(actual: &HostTensor, reference: &HostTensor) -> f64 {
    if actual == reference {
        return 0.0;
    }
    greatest(&Yardstick::new(actual, reference).errors())
}

/// One element of a result, with its error and the greatest error that rounding explains there.
#[derive(Clone, Copy, Default)]
pub(super) struct Deviation {
    pub(super) index: usize,
    pub(super) error: f64,
    pub(super) tolerance: f64,
}

impl Deviation {
    /// The element that stands for a result: the furthest off among those that are wrong, or else among all.
    pub(super) fn worst(errors: &[f64], tolerances: &[f64]) -> Self {
        let mut worst = Self::default();
        for (index, (&error, &tolerance)) in errors.iter().zip(tolerances).enumerate() {
            let next = Self {
                index,
                error,
                tolerance,
            };
            if index == 0 || (next.is_wrong(), next.error) > (worst.is_wrong(), worst.error) {
                worst = next;
            }
        }
        worst
    }

    pub(super) fn is_wrong(&self) -> bool {
        self.error > self.tolerance
    }
}

/// How two tensors differ at one index.
#[derive(Clone)]
pub(super) struct Description {
    /// A sentence.
    pub(super) text: String,
    /// There are none if the shapes differ.
    pub(super) coordinates: Option<Vec<usize>>,
}

pub(super) fn describe(actual: &HostTensor, reference: &HostTensor, index: usize) -> Description {
    let ty = actual.ty();
    if actual.shape() == reference.shape()
        && let Some(given) = actual.get(index)
        && let Some(expected) = reference.get(index)
    {
        let at = actual.shape().coordinates(index);
        return Description {
            text: format!("At {at:?} of {ty} it gives {given}, and the reference {expected}."),
            coordinates: Some(at),
        };
    }
    Description {
        text: format!("It gives {ty}, and the reference {}.", reference.ty()),
        coordinates: None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn errors(actual: &[f32], reference: &[f32], shape: &[usize]) -> Vec<f64> {
        let actual = HostTensor::new(actual, shape).unwrap();
        let reference = HostTensor::new(reference, shape).unwrap();
        Yardstick::new(&actual, &reference).errors()
    }

    #[test]
    fn masked_positions_neither_differ_nor_hide_the_others() {
        for mask in [-9990.0, f32::MIN, f32::NEG_INFINITY] {
            let reference = [mask, 2.0, 1.0];
            assert_eq!(
                errors(&[mask, 2.0, 1.5], &reference, &[3]),
                [0.0, 0.0, 0.25]
            );
            assert_eq!(errors(&[0.0, 2.0, 1.0], &reference, &[3]), [1.0, 0.0, 0.0]);
        }
        let nan = f32::NAN;
        assert_eq!(
            errors(&[nan, 1.0, nan], &[nan, 1.0, 1.0], &[3]),
            [0.0, 0.0, 1.0]
        );
    }

    #[test]
    fn neither_an_outlier_nor_a_large_row_hides_an_error() {
        assert_eq!(
            errors(&[3e3, 1.0, 0.0], &[3e3, 1.0, 1.0], &[3]),
            [0.0, 0.0, 0.125]
        );

        assert_eq!(
            errors(&[3e3, 1.0, 1.0], &[3e3, 0.0, 0.0], &[3]),
            [0.0, 0.125, 0.125]
        );

        let reference = [[1e6; 8], [1e6; 8], [2.0; 8]].concat();
        let actual = [[1e6; 8], [1e6; 8], [1.0; 8]].concat();
        assert_eq!(errors(&actual, &reference, &[3, 8])[16..], [0.5; 8]);
    }

    #[test]
    fn a_row_of_zeros_has_the_scale_of_the_others() {
        let reference = [[0.0; 8], [4.0; 8]].concat();
        let actual = [[0.5; 8], [4.0; 8]].concat();
        assert_eq!(errors(&actual, &reference, &[2, 8])[..8], [0.125; 8]);
    }

    #[test]
    fn large_integers_that_differ_by_one_are_not_equal() {
        let reference = HostTensor::new(&[1_i64 << 60], [1]).unwrap();
        let actual = HostTensor::new(&[(1_i64 << 60) + 1], [1]).unwrap();
        assert!(distance(&actual, &reference) > 0.0);
    }
}
