//! How far a tensor is from its reference.
//!
//! A difference counts as a share of the largest magnitude in the reference. A share of the element itself
//! would blame every sum that happens to come out near zero.

use kernscope_tensor::{DType, HostTensor, Scalar, f16};

/// Values below this are taken for masked positions, and do not count as the largest. It is half of the
/// mildest mask in use, since scores are added to that.
const MASKED: f64 = -5e3;

/// The error of each element, from 0 to 1. The shapes must be equal, but the types need not be.
pub(super) fn errors<'a>(
    actual: &'a HostTensor,
    reference: &'a HostTensor,
) -> impl Iterator<Item = f64> + 'a {
    // GPUs may flush what is below the least normal `f32` to zero.
    let (flushed, least_normal) = match reference.dtype() {
        DType::F64 => (0.0, f64::MIN_POSITIVE),
        DType::F16 => (0.0, f16::MIN_POSITIVE.to_f64()),
        _ => (f32::MIN_POSITIVE.into(), f32::MIN_POSITIVE.into()),
    };
    let unmasked = reference
        .scalars()
        .map(Scalar::to_f64)
        .filter(|&x| x.is_finite() && x > MASKED);
    let peak = unmasked.fold(least_normal, |peak, x| x.abs().max(peak));
    actual.scalars().zip(reference.scalars()).map(move |pair| {
        let actual = pair.0.to_f64();
        let expected = pair.1.to_f64();
        let difference = match pair {
            (Scalar::Int(actual), Scalar::Int(expected)) => actual.abs_diff(expected) as f64,
            _ if actual.is_finite() && expected.is_finite() => (actual - expected).abs(),
            // The order of a sum decides between an infinity and NaN, so only opposite infinities differ.
            _ => {
                return f64::from(
                    actual.is_finite() || expected.is_finite() || actual == -expected,
                );
            }
        };
        if difference <= flushed {
            0.0
        } else {
            (difference / peak.max(expected.abs())).min(1.0)
        }
    })
}

/// The largest error and its index. Tensors of different shapes are as far apart as can be.
pub(super) fn worst(actual: &HostTensor, reference: &HostTensor) -> (f64, usize) {
    if actual.shape() != reference.shape() {
        return (1.0, 0);
    }
    if actual == reference {
        return (0.0, 0);
    }
    errors(actual, reference).zip(0..).fold(
        (0.0, 0),
        |worst, next| if next.0 > worst.0 { next } else { worst },
    )
}

/// The largest error.
pub(super) fn distance(actual: &HostTensor, reference: &HostTensor) -> f64 {
    worst(actual, reference).0
}

/// Says how the tensors differ at an index, and gives its coordinates.
pub(super) fn describe(
    actual: &HostTensor,
    reference: &HostTensor,
    index: usize,
) -> (String, Option<Vec<usize>>) {
    match actual
        .get(index)
        .zip(reference.get(index))
        .filter(|_| actual.shape() == reference.shape())
    {
        Some((got, wanted)) => {
            let at = actual.shape().coordinates(index);
            (
                format!(
                    "At {at:?} of {} it gives {got}, and the reference {wanted}",
                    actual.ty()
                ),
                Some(at),
            )
        }
        None => (
            format!(
                "It gives {}, and the reference {}",
                actual.ty(),
                reference.ty()
            ),
            None,
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn masked_positions_neither_differ_nor_hide_the_others() {
        let between = |a: [f32; 3], b: [f32; 3]| {
            worst(
                &HostTensor::new(&a, [3]).unwrap(),
                &HostTensor::new(&b, [3]).unwrap(),
            )
        };
        for mask in [-9990.0, f32::MIN, f32::NEG_INFINITY] {
            assert_eq!(between([mask, 2.0, 1.5], [mask, 2.0, 1.0]), (0.25, 2));
            assert_eq!(between([0.0, 2.0, 1.0], [mask, 2.0, 1.0]), (1.0, 0));
        }
        assert_eq!(
            between([f32::NAN, 1.0, f32::NAN], [f32::NAN, 1.0, 1.0]),
            (1.0, 2)
        );
    }

    #[test]
    fn large_integers_that_differ_by_one_are_not_equal() {
        let [a, b] = [0, 1].map(|last| HostTensor::new(&[(1_i64 << 60) + last], [1]).unwrap());
        assert!(distance(&a, &b) > 0.0);
    }
}
