//! The op that finds a tensor's NaNs, infinities and range, and the eight words in which a kernel gives them.
//!
//! The words are a count and a first index for NaN, for +Inf and for -Inf, then the keys of the greatest and the
//! least finite value. Where there is nothing, an even word is 0 and an odd one `u32::MAX`. A *key* is a
//! value's top 32 bits, changed so that keys are in the order of their values: the sign is flipped, and for a
//! negative value all the other bits too. A float of at most 8 bits has the key of the `f32` that it stands for.

use kernscope_tensor::{DType, Result, Scalar, TensorType, bail, f16};

use super::attributes::Attributes;
use super::checks::{ensure_floats, exactly};
use super::cost::{self, Cost};
use super::definition::{Definition, InputAxes, OpKind, Rounding, Signature};

const SIGN: u32 = 1 << 31;

/// Gives the `u32[8]` that [`TensorStatistics::from_words`] reads.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ComputeStatistics;

impl Definition for ComputeStatistics {
    /// The debugger must be able to trust this op.
    fn replaceable_names() -> Vec<&'static str> {
        Vec::new()
    }

    fn signature(&self) -> Signature<'_> {
        Signature::new("TensorStatistics", OpKind::Other, &["x"])
    }

    fn attributes(&self) -> Attributes {
        Attributes::new()
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let [x] = exactly("TensorStatistics", inputs)?;
        ensure_floats(x)?;
        Ok(vec![TensorType::new(DType::U32, [8])])
    }

    fn cost(&self, inputs: &[TensorType], outputs: &[TensorType]) -> Cost {
        cost::touching_all(0, inputs, outputs)
    }

    fn rounding(&self, _: &[TensorType]) -> Rounding {
        Rounding::Exact
    }

    fn cut(&self, _: &[TensorType], _: usize, _: usize) -> Option<InputAxes> {
        None
    }
}

/// What a tensor of floats holds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct TensorStatistics {
    /// Its NaNs.
    pub nans: Tally,
    /// Its positive infinities.
    pub positive: Tally,
    /// Its negative infinities.
    pub negative: Tally,
    /// Its least and its greatest finite value. Those of an `f64` are cut to six digits.
    pub range: Option<(f64, f64)>,
}

/// The elements of one kind, such as the NaNs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tally {
    /// How many there are.
    pub count: u32,
    /// The row-major index of the first, or `u32::MAX`.
    pub first: u32,
}

impl Default for Tally {
    fn default() -> Self {
        Self {
            count: 0,
            first: u32::MAX,
        }
    }
}

impl Tally {
    fn and(self, other: Self) -> Self {
        Self {
            count: self.count.saturating_add(other.count),
            first: self.first.min(other.first),
        }
    }
}

impl TensorStatistics {
    /// Takes in the element at an index.
    #[inline]
    pub fn add(&mut self, index: usize, value: f64) {
        let tally = match value {
            _ if value.is_nan() => &mut self.nans,
            f64::INFINITY => &mut self.positive,
            f64::NEG_INFINITY => &mut self.negative,
            _ => {
                let (least, greatest) = self.range.unwrap_or((value, value));
                let order = f64::total_cmp;
                self.range = Some((
                    std::cmp::min_by(least, value, order),
                    std::cmp::max_by(greatest, value, order),
                ));
                return;
            }
        };
        *tally = tally.and(Tally {
            count: 1,
            first: index as u32,
        });
    }

    /// The infinities of both signs.
    pub fn infinities(&self) -> Tally {
        self.positive.and(self.negative)
    }

    /// Whether there is no NaN and no infinity.
    pub fn is_finite(&self) -> bool {
        self.nans.count == 0 && self.infinities().count == 0
    }

    /// Reads the words for a tensor of `dtype`.
    pub fn from_words(words: &[u32], dtype: DType) -> Result<Self> {
        let &[nans, positive, negative, [greatest, least]] = words.as_chunks().0 else {
            bail!(
                Device,
                "tensor statistics have eight words, not {}",
                words.len()
            );
        };
        let value = |key: u32| {
            let bits = if key & SIGN == 0 { !key } else { key ^ SIGN };
            match dtype {
                DType::F16 => f16::from_bits((bits >> 16) as u16).to_f64(),
                DType::F64 => f64::from_bits(u64::from(bits) << 32),
                _ => f32::from_bits(bits).into(),
            }
        };
        let tally = |[count, first]: [u32; 2]| Tally { count, first };
        Ok(Self {
            nans: tally(nans),
            positive: tally(positive),
            negative: tally(negative),
            range: (least <= greatest).then(|| (value(least), value(greatest))),
        })
    }

    /// The words for a tensor of `dtype`.
    pub fn to_words(&self, dtype: DType) -> Vec<u32> {
        let dtype = if dtype.is_narrow() { DType::F32 } else { dtype };
        let key = |value: f64| {
            let left_aligned = Scalar::Float(value).to_bits(dtype) << (64 - 8 * dtype.size());
            let bits = (left_aligned >> 32) as u32;
            if bits & SIGN == 0 { bits ^ SIGN } else { !bits }
        };
        let keys = self.range.map_or([0, u32::MAX], |(least, greatest)| {
            [key(greatest), key(least)]
        });
        let tallies =
            [self.nans, self.positive, self.negative].map(|tally| [tally.count, tally.first]);
        [tallies.as_flattened(), &keys].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_words_hold_the_statistics_of_any_float_type() {
        let mut statistics = TensorStatistics::default();
        for (index, value) in [0.5, f64::NEG_INFINITY, -3.0, f64::NAN, f64::NAN, -0.0]
            .into_iter()
            .enumerate()
        {
            statistics.add(index, value);
        }
        assert_eq!(
            (statistics.nans, statistics.range),
            (Tally { count: 2, first: 3 }, Some((-3.0, 0.5)))
        );
        for dtype in [DType::F16, DType::BF16, DType::F32, DType::F64] {
            for statistics in [statistics, TensorStatistics::default()] {
                assert_eq!(
                    TensorStatistics::from_words(&statistics.to_words(dtype), dtype),
                    Ok(statistics)
                );
            }
        }
    }
}
