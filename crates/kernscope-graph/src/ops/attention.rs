//! Attention.

use kernscope_tensor::{DType, Layout, Result, Scalar, TensorType, bail, ensure};

use super::attributes::Attributes;
use super::checks::{ensure_floats, wrong_count};
use super::cost::{self, Cost};
use super::definition::{Definition, InputAxes, OpKind, Rounding, Signature, cut_broadcast};
use super::expr::{Arg, Expr};
use super::function::Function;
use super::matmul::matmul_type;

/// `softmax(scoring(q kᵀ)) v`, whose leading axes are broadcast.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Attention {
    /// How the queries and the keys give the weights.
    pub scoring: Scoring,
    /// How many of the last leading axes come after the queries in the result. With one, the result is
    /// `[batch, queries, heads, width]`, whose heads can be merged without a copy.
    pub heads: usize,
}

/// The steps from a query and a key to the weight of a value, in order.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Scoring {
    /// The factor on each query. It is not merged into `scale`, since a dot product of unscaled operands can overflow.
    pub query_scale: Scalar,
    /// The factor on each key.
    pub key_scale: Scalar,
    /// The factor on each dot product.
    pub scale: Scalar,
    /// Applied to each scaled dot product, as an epilogue would be. Masks and biases go here. Its other inputs
    /// follow the values, and are broadcast to `[..., queries, keys]`.
    pub adjustment: Expr,
    /// Whether query `i` sees only the keys up to `i`. Beside a mask, the later keys get the least finite `f32` as
    /// their score, so they count in a row that is masked whole. Without one they take no part.
    pub causal: bool,
    /// Whether the last input is `i32[..., queries, 2]`: for each query its first key, and the key after its
    /// last. Other keys take no part, and a query with none gives zeros. Neither bound may fall from one query to the
    /// next. Ranges take the place of `causal`.
    pub has_ranges: bool,
    /// Whether a row whose softmax is NaN has weights of zero instead.
    pub zero_nan: bool,
}

impl Scoring {
    /// Scales the dot products, and hides no key.
    pub fn scaled(scale: f64) -> Self {
        Self {
            query_scale: 1.0.into(),
            key_scale: 1.0.into(),
            scale: scale.into(),
            adjustment: Expr::IDENTITY,
            causal: false,
            has_ranges: false,
            zero_nan: false,
        }
    }

    /// Whether an input besides the dot products decides the scores.
    pub fn has_masks(&self) -> bool {
        self.adjustment.arity() > 1
    }

    /// Whether the keys after each query take no part, so that a kernel may skip them.
    pub fn skips_later_keys(&self) -> bool {
        self.causal && !self.has_masks()
    }

    /// Whether the queries or the keys have a factor of their own.
    pub fn scales_operands(&self) -> bool {
        self.query_scale.to_f64() != 1.0 || self.key_scale.to_f64() != 1.0
    }

    /// The same scoring with one factor in place of three, unless their product is no normal `f32`.
    ///
    /// This is sound only for operands of `f16`, whose dot products cannot leave the range of `f32`.
    pub fn with_one_scale(&self) -> Option<Self> {
        let scale = self.query_scale.to_f64() * self.key_scale.to_f64() * self.scale.to_f64();
        (scale as f32).is_normal().then(|| Self {
            query_scale: 1.0.into(),
            key_scale: 1.0.into(),
            scale: scale.into(),
            ..self.clone()
        })
    }

    /// `scale` and the adjustment as one expression, for dot products of `dtype`.
    pub fn expr(&self, dtype: DType) -> Expr {
        let scaled = Expr::IDENTITY.then(Function::Mul, Arg::Constant(self.scale, dtype));
        self.adjustment.after(scaled)
    }
}

/// Checks that there is a pair of bounds for each row of the scores.
fn check_ranges(ranges: &TensorType, scores: &TensorType) -> Result<()> {
    ensure!(
        ranges.dtype == DType::I32 && ranges.shape.last() == Some(&2),
        "the ranges of keys {ranges} are not pairs of i32"
    );
    Layout::contiguous(&ranges.shape)
        .broadcast(&scores.shape.with(scores.shape.rank() - 1, 2))
        .map_err(|error| error.at("the ranges of keys"))?;
    Ok(())
}

impl Definition for Attention {
    fn replaceable_names() -> Vec<&'static str> {
        vec!["Attention"]
    }

    fn signature(&self) -> Signature<'_> {
        let inputs: &[&str] = if self.scoring.has_masks() && self.scoring.has_ranges {
            &["q", "k", "v", "mask", "ranges"]
        } else if self.scoring.has_masks() {
            &["q", "k", "v", "mask"]
        } else if self.scoring.has_ranges {
            &["q", "k", "v", "ranges"]
        } else {
            &["q", "k", "v"]
        };
        let arity = 2 + self.scoring.adjustment.arity() + usize::from(self.scoring.has_ranges);
        Signature::new("Attention", OpKind::Other, inputs)
            .fusable(arity)
            .with_expression(&self.scoring.adjustment)
    }

    fn attributes(&self) -> Attributes {
        Attributes::new()
            .with("scale", self.scoring.scale.to_f64() as f32)
            .with("causal", i64::from(self.scoring.causal))
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let [q, k, v, rest @ ..] = inputs else {
            return Err(wrong_count("Attention", inputs));
        };
        let [batch @ .., keys, depth] = &k.shape[..] else {
            bail!(Invalid, "the keys {k} need two axes");
        };
        ensure_floats(q)?;
        let transposed_keys = TensorType::new(k.dtype, [batch, &[*depth, *keys]].concat());
        let scores = matmul_type(q, &transposed_keys)
            .map_err(|error| error.at("queries × transposed keys"))?;
        let masks = if self.scoring.has_ranges {
            let [masks @ .., ranges] = rest else {
                return Err(wrong_count("Attention", inputs));
            };
            ensure!(!self.scoring.causal, "it is causal and has ranges of keys");
            check_ranges(ranges, &scores)?;
            masks
        } else {
            rest
        };
        let adjusted = self
            .scoring
            .adjustment
            .infer_on(scores.clone(), masks)
            .map_err(|error| error.at("the mask"))?;
        ensure!(
            adjusted.dtype.arithmetic() == q.dtype.arithmetic(),
            "the scores of {q} cannot be {adjusted}"
        );
        let result = matmul_type(&scores, v).map_err(|error| error.at("scores × values"))?;

        let heads = self.heads;
        let query_axis = result.shape.rank() - 2;
        ensure!(
            heads <= query_axis,
            "{result} does not have {heads} axes of heads"
        );
        let mut shape = result.shape.to_vec();
        shape[query_axis - heads..=query_axis].rotate_right(1);
        Ok(vec![TensorType::new(result.dtype, shape)])
    }

    fn cost(&self, inputs: &[TensorType], outputs: &[TensorType]) -> Cost {
        let q = &inputs[0].shape;
        let v = &inputs[2].shape;
        let depth = q[q.rank() - 1] as u64;
        let keys = v[v.rank() - 2] as u64;
        let width = v[v.rank() - 1] as u64;
        let queries = outputs[0].shape.elements() as u64 / width.max(1);
        // Each score takes a dot product, a scale, a softmax and a multiple of a value.
        let per_score = 2 * depth + 6 + 2 * width;
        let mut scores = queries.saturating_mul(keys);
        if self.scoring.skips_later_keys() {
            let rows = q[q.rank() - 2] as u64;
            let side = rows.min(keys);
            let triangle = side.saturating_mul(side + 1) / 2;
            let per_matrix = triangle.saturating_add((rows - side).saturating_mul(keys));
            scores = (queries / rows.max(1)).saturating_mul(per_matrix);
        }
        let flops = scores.saturating_mul(per_score);
        cost::touching_all(flops, inputs, outputs)
    }

    fn rounding(&self, _: &[TensorType]) -> Rounding {
        Rounding::PerElement
    }

    fn cut(&self, inputs: &[TensorType], rank: usize, axis: usize) -> Option<InputAxes> {
        let query_axis = rank - 2 - self.heads;
        if axis == query_axis || axis == rank - 1 {
            return None;
        }
        // The axes of heads follow the queries in the result, and precede them in the inputs.
        let input_axis = if axis < query_axis { axis } else { axis - 1 };
        Some(cut_broadcast(inputs, rank, input_axis))
    }
}
