//! Comparison of tensors within a tolerance.

use crate::{HostTensor, Result, Scalar, bail, ensure};

/// How far a float may lie from the expected one: `absolute + relative × |expected|`.
///
/// NaN matches only NaN, and an infinity only itself. Integers and booleans must be equal.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tolerance {
    /// The difference that is allowed whatever the value.
    pub absolute: f64,
    /// The further difference that is allowed, as a share of the expected value.
    pub relative: f64,
}

impl Tolerance {
    /// Allows no difference.
    pub const EXACT: Self = Self {
        absolute: 0.0,
        relative: 0.0,
    };

    /// Returns the largest difference if all are allowed, and otherwise an error about the first that is not.
    pub fn check(self, actual: &HostTensor, expected: &HostTensor) -> Result<f64> {
        ensure!(
            actual.ty() == expected.ty(),
            "got {}, expected {}",
            actual.ty(),
            expected.ty()
        );
        let mut largest = 0.0_f64;
        let mut first_mismatch = None;
        let mut count = 0_usize;
        for (index, (got, wanted)) in actual.scalars().zip(expected.scalars()).enumerate() {
            match self.allowed_difference(got, wanted) {
                Some(difference) => largest = largest.max(difference),
                None => {
                    first_mismatch.get_or_insert((index, got, wanted));
                    count += 1;
                }
            }
        }
        let Some((index, got, wanted)) = first_mismatch else {
            return Ok(largest);
        };
        let at = actual.shape().coordinates(index);
        bail!(
            Invalid,
            "{count} elements of {} differ; at {at:?}, got {got}, expected {wanted}",
            actual.ty()
        )
    }

    /// The difference, or `None` if it is not allowed.
    fn allowed_difference(self, actual: Scalar, expected: Scalar) -> Option<f64> {
        match (actual, expected) {
            (Scalar::Float(actual), Scalar::Float(expected)) if expected.is_finite() => {
                let allowed = self.absolute + self.relative * expected.abs();
                Some((actual - expected).abs()).filter(|&difference| difference <= allowed)
            }
            (Scalar::Float(actual), Scalar::Float(expected)) if expected.is_nan() => {
                actual.is_nan().then_some(0.0)
            }
            (actual, expected) => (actual == expected).then_some(0.0),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_finite_floats_get_slack() {
        let loose = Tolerance {
            absolute: 0.5,
            relative: 0.5,
        };
        let check = |a: f32, b: f32| {
            loose.check(&HostTensor::new(&[a], [1])?, &HostTensor::new(&[b], [1])?)
        };
        assert_eq!(check(3.5, 2.0), Ok(1.5));
        assert_eq!(check(f32::NAN, f32::NAN), Ok(0.0));
        for (actual, expected) in [
            (3.6, 2.0),
            (f32::NAN, 2.0),
            (2.0, f32::NAN),
            (f32::MAX, f32::INFINITY),
        ] {
            assert!(
                check(actual, expected).is_err(),
                "{actual} matched {expected}"
            );
        }
        let integer = |value: i64| HostTensor::new(&[value], [1]).unwrap();
        assert!(
            loose
                .check(&integer(1 << 60), &integer((1 << 60) + 1))
                .is_err()
        );
    }
}
