//! The random choice of a language model's next token.

use kernscope_tensor::{DType, Result, TensorType, bail, ensure};

use super::attributes::Attributes;
use super::cost::{self, Cost};
use super::definition::{Definition, InputAxes, OpKind, Rounding, Signature};

/// Draws a position from each row of scores, by the softmax of the scores over a temperature.
///
/// The inputs are:
/// 1. The scores, `[rows, length]` in `f16` or `f32`.
/// 2. The seeds of the noise, `u32[rows, 2]`.
/// 3. The temperature and the logarithm of min-p, `f32[2]`.
/// 4. With `top_k`, its `u32[]`.
/// 5. With `top_p`, its `f32[]`.
///
/// Top-k, top-p and min-p leave out the least scores, in that order. Each keeps all that tie with its last. Of the
/// rest, the position wins whose scaled score plus Gumbel noise is the greatest. The noise is a hash of the position
/// and the row's seeds.
///
/// The result is `i32[rows]`. It is [`Draw::NO_POSITION`] for a row with NaN or `+inf`, or with only `-inf`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Draw {
    /// Whether only a number of the greatest scores take part.
    pub top_k: bool,
    /// Whether only the fewest scores take part that together have a given probability.
    pub top_p: bool,
}

impl Draw {
    /// The result for a row that has no distribution.
    pub const NO_POSITION: i32 = -1;
    /// An `f32` holds every position of such a row.
    const MAX_LENGTH: usize = 1 << 24;
}

impl Definition for Draw {
    fn replaceable_names() -> Vec<&'static str> {
        Vec::new()
    }

    fn signature(&self) -> Signature<'_> {
        Signature::new("Draw", OpKind::Other, &["scores", "seeds", "scaling"])
    }

    fn attributes(&self) -> Attributes {
        Attributes::new()
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let [scores, settings @ ..] = inputs else {
            bail!(Invalid, "Draw has no inputs");
        };
        let (DType::F16 | DType::F32, &[rows, 1..=Self::MAX_LENGTH]) =
            (scores.dtype, &scores.shape[..])
        else {
            bail!(
                Invalid,
                "the scores {scores} are not rows of 1 to {} floats in f16 or f32",
                Self::MAX_LENGTH
            );
        };
        let mut expected = vec![
            TensorType::new(DType::U32, [rows, 2]),
            TensorType::new(DType::F32, [2]),
        ];
        if self.top_k {
            expected.push(TensorType::new(DType::U32, []));
        }
        if self.top_p {
            expected.push(TensorType::new(DType::F32, []));
        }
        ensure!(
            settings.len() == expected.len(),
            "this Draw takes {} inputs, not {}",
            1 + expected.len(),
            inputs.len()
        );
        for (setting, expected) in settings.iter().zip(&expected) {
            ensure!(setting == expected, "{setting} is not {expected}");
        }
        Ok(vec![TensorType::new(DType::I32, [rows])])
    }

    fn cost(&self, inputs: &[TensorType], outputs: &[TensorType]) -> Cost {
        cost::touching_all(cost::per_element(&inputs[0], 1), inputs, outputs)
    }

    fn rounding(&self, inputs: &[TensorType]) -> Rounding {
        Rounding::SharedSum(inputs[0].shape[1])
    }

    fn cut(&self, inputs: &[TensorType], _: usize, _: usize) -> Option<InputAxes> {
        let mut axes = vec![None; inputs.len()];
        axes[..2].fill(Some(0));
        Some(axes)
    }
}
