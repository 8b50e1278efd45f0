//! The heavy ops of neural networks.

use kernscope_tensor::{DType, Result, ensure};

use super::Tensor;
use crate::ops::{self, Arg, Expr, Function, Op, Pooling, Scoring, Slide, Window};

/// The settings of [`Tensor::attention`]. By default all keys count, and the scale is `1 / √depth`.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Attention {
    mask: Option<Tensor>,
    scale: Option<f64>,
    causal: bool,
}

impl Attention {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets a mask that broadcasts to `[..., queries, keys]`. A float mask is added to the scores, and a
    /// boolean one is true where a key counts. If none does, all count equally. Beside 16-bit floats, a
    /// float mask may be `f32`.
    pub fn mask(self, mask: &Tensor) -> Self {
        Self {
            mask: Some(mask.clone()),
            ..self
        }
    }

    /// Sets the factor on the scores.
    pub fn scale(self, scale: f64) -> Self {
        Self {
            scale: Some(scale),
            ..self
        }
    }

    /// Lets query `i` see only the keys up to `i`.
    pub fn causal(self, causal: bool) -> Self {
        Self { causal, ..self }
    }
}

/// Matrix multiplication, convolution, pooling and normalisation. 16-bit floats are accumulated in `f32`.
impl Tensor {
    /// The matrix product, by the rules of NumPy's `matmul`: leading axes broadcast, and a vector is a
    /// row on the left or a column on the right.
    #[track_caller]
    pub fn matmul(&self, other: &Self) -> Result<Self> {
        match (self.rank(), other.rank()) {
            (1, 1) => self.unsqueeze(0)?.matmul(other)?.squeeze(-1),
            (1, 2..) => self.unsqueeze(0)?.matmul(other)?.squeeze(-2),
            (2.., 1) => self.matmul(&other.unsqueeze(1)?)?.squeeze(-1),
            _ => Self::single(ops::MatMul, &[self, other]),
        }
    }

    /// The product of `[..., k]` with `n` columns of `k` weights that have 2, 4 or 8 `bits` each.
    ///
    /// A column is cut into blocks, of which the last may be partly used. `weights` is `u8[n, blocks, bytes]`,
    /// filled from the low bits of each byte, and stands for `(weight - zero point) × scale`. `scales` is
    /// `[n, blocks]`, of this tensor's type. `zero_points` is either like `scales`, or `u8[n, bytes]` and
    /// packed like the weights. Without it, zero is `2^(bits - 1)`.
    #[track_caller]
    pub fn quantised_matmul(
        &self,
        weights: &Self,
        scales: &Self,
        zero_points: Option<&Self>,
        bits: usize,
    ) -> Result<Self> {
        let op = ops::QuantisedMatMul {
            bits,
            zero_points: zero_points.is_some(),
            coding: ops::WeightCoding::Uniform,
        };
        let mut inputs = vec![self, weights, scales];
        inputs.extend(zero_points);
        Self::single(op, &inputs)
    }

    /// Convolves `[batch, channels, ...]` with `[filters, channels / groups, ...]` over any number of
    /// spatial axes, and adds a bias of shape `[filters]`. The filter's shape sets the number of groups.
    /// Integers wrap, as in a matmul.
    #[track_caller]
    pub fn conv(&self, filter: &Self, bias: Option<&Self>, window: &Window) -> Result<Self> {
        let op = ops::Conv {
            slides: filter_slides(filter, window)?,
            channels_last: false,
        };
        let filters = filter.shape().first().copied();
        self.convolve(op.into(), filter, bias, filters)
    }

    /// The transpose of [`Tensor::conv`]: each element of `[batch, channels, ...]` adds a multiple of
    /// `[channels, filters / groups, ...]` to the result, from which the window's padding is then cut.
    #[track_caller]
    pub fn conv_transpose(
        &self,
        filter: &Self,
        bias: Option<&Self>,
        groups: usize,
        window: &Window,
    ) -> Result<Self> {
        let op = ops::ConvTranspose {
            slides: filter_slides(filter, window)?,
            groups,
            channels_last: false,
        };
        let filters = filter
            .shape()
            .get(1)
            .map(|per_group| per_group.saturating_mul(groups));
        self.convolve(op.into(), filter, bias, filters)
    }

    /// Combines the elements under a window of the given size that moves over `[batch, channels, ...]`.
    #[track_caller]
    pub fn pool(
        &self,
        pooling: Pooling,
        size: impl AsRef<[usize]>,
        window: &Window,
    ) -> Result<Self> {
        Self::single(
            ops::Pool {
                pooling,
                slides: Slide::of_window(window, size.as_ref())?,
                channels_last: false,
            },
            &[self],
        )
    }

    /// Exponentials scaled to sum to one along an axis. A row of only `-inf` gives NaN.
    #[track_caller]
    pub fn softmax(&self, axis: isize) -> Result<Self> {
        Self::single(
            ops::Softmax {
                axis: self.shape().axis(axis)?,
            },
            &[self],
        )
    }

    /// Normalises the axes from `axis` on to mean 0 and variance 1, then scales and shifts.
    #[track_caller]
    pub fn layer_norm(
        &self,
        axis: isize,
        scale: Option<&Self>,
        bias: Option<&Self>,
        epsilon: f64,
    ) -> Result<Self> {
        self.norm(axis, true, scale, bias, epsilon)
    }

    /// Normalises the axes from `axis` on to a root mean square of 1, then scales.
    #[track_caller]
    pub fn rms_norm(&self, axis: isize, scale: Option<&Self>, epsilon: f64) -> Result<Self> {
        self.norm(axis, false, scale, None, epsilon)
    }

    /// Scaled dot-product attention of these queries `[..., queries, depth]` over the keys
    /// `[..., keys, depth]` and the values `[..., keys, width]`.
    #[track_caller]
    pub fn attention(&self, keys: &Self, values: &Self, settings: &Attention) -> Result<Self> {
        let depth = self.shape().last().map_or(1, |&depth| depth.max(1));
        let mut scoring = Scoring::scaled(settings.scale.unwrap_or((depth as f64).sqrt().recip()));
        scoring.causal = settings.causal;
        if let Some(mask) = &settings.mask {
            scoring.adjustment = masking(mask, self.dtype())?;
        }
        let mut inputs = vec![self, keys, values];
        inputs.extend(&settings.mask);
        Self::single(ops::Attention { scoring, heads: 0 }, &inputs)
    }

    /// Applies a convolution, with the bias as its epilogue. `filters` is the number of its output channels.
    #[track_caller]
    fn convolve(
        &self,
        op: Op,
        filter: &Self,
        bias: Option<&Self>,
        filters: Option<usize>,
    ) -> Result<Self> {
        let Some(bias) = bias else {
            return Self::single(op, &[self, filter]);
        };
        ensure!(
            filters.is_some_and(|filters| *bias.shape() == [filters]),
            "{}: the bias {} is not one value per filter of {}",
            op.name(),
            bias.ty(),
            filter.ty()
        );
        let spatial_ones = vec![1; filter.rank().saturating_sub(2)];
        let bias = bias.reshape([&bias.shape()[..], &spatial_ones].concat())?;
        let add_bias = Expr::IDENTITY.then(Function::Add, Arg::Input(1));
        Self::single(
            op.with_epilogue(add_bias).unwrap_or(op),
            &[self, filter, &bias],
        )
    }

    #[track_caller]
    fn norm(
        &self,
        axis: isize,
        centered: bool,
        scale: Option<&Self>,
        bias: Option<&Self>,
        epsilon: f64,
    ) -> Result<Self> {
        let mut inputs = vec![self];
        let mut epilogue = Expr::IDENTITY;
        for (function, operand) in [(Function::Mul, scale), (Function::Add, bias)] {
            if let Some(operand) = operand {
                epilogue = epilogue.then(function, Arg::Input(inputs.len()));
                inputs.push(operand);
            }
        }
        let norm = Op::from(ops::Norm {
            axis: self.shape().axis(axis)?,
            centered,
            epsilon: epsilon.into(),
        });
        Self::single(norm.with_epilogue(epilogue).unwrap_or(norm), &inputs)
    }
}

/// The movement of a filter, whose spatial axes follow its first two.
fn filter_slides(filter: &Tensor, window: &Window) -> Result<Vec<Slide>> {
    Slide::of_window(window, filter.shape().get(2..).unwrap_or_default())
}

/// The expression that applies a mask to scores of `dtype`.
fn masking(mask: &Tensor, dtype: DType) -> Result<Expr> {
    if mask.dtype() == DType::Bool {
        // A finite value, so that debug mode has nothing to find in a healthy attention.
        let hidden = Arg::Constant(f32::MIN.into(), dtype);
        return Ok(Expr::new(
            Function::Select,
            [Arg::Input(1), Arg::Input(0), hidden],
        ));
    }
    let add_mask = Expr::IDENTITY.then(Function::Add, Arg::Input(1));
    if mask.dtype() == dtype {
        return Ok(add_mask);
    }
    ensure!(
        mask.dtype() == dtype.arithmetic(),
        "Attention: the mask {} is neither bool nor {dtype}",
        mask.ty()
    );
    Ok(add_mask.after(Expr::unary(Function::Cast(mask.dtype()))))
}
