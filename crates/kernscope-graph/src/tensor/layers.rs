//! The heavy ops of neural networks.

use kernscope_tensor::{Result, Scalar, ensure};

use super::Tensor;
use crate::{Arg, Expr, Function, Op, Pooling, Window};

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
    /// boolean one is true where a key counts. If none does, all count equally.
    pub fn mask(self, mask: &Tensor) -> Self {
        Self { mask: Some(mask.clone()), ..self }
    }

    /// Sets the factor on the scores.
    pub fn scale(self, scale: f64) -> Self {
        Self { scale: Some(scale), ..self }
    }

    /// Lets query `i` see only the keys up to `i`.
    pub fn causal(self, causal: bool) -> Self {
        Self { causal, ..self }
    }
}

/// Products, convolution, pooling and normalisation. 16-bit floats are accumulated in `f32`.
impl Tensor {
    /// The matrix product, by the rules of NumPy's `matmul`: leading axes broadcast, and a vector is a
    /// row on the left or a column on the right.
    #[track_caller]
    pub fn matmul(&self, other: &Self) -> Result<Self> {
        match (self.rank(), other.rank()) {
            (1, 1..) => self.unsqueeze(0)?.matmul(other)?.squeeze(if other.rank() == 1 { -1 } else { -2 }),
            (2.., 1) => self.matmul(&other.unsqueeze(1)?)?.squeeze(-1),
            _ => Self::single(Op::MatMul { epilogue: Expr::IDENTITY }, &[self, other]),
        }
    }

    /// Convolves `[batch, channels, ...]` with `[filters, channels / groups, ...]` over any number of
    /// spatial axes, and adds a bias of shape `[filters]`. The filter's shape sets the number of groups.
    #[track_caller]
    pub fn conv(&self, filter: &Self, bias: Option<&Self>, window: &Window) -> Result<Self> {
        let taps = filter.shape().get(2..).unwrap_or_default();
        let slides = window.slides(taps)?;
        let Some(bias) = bias else {
            return Self::single(Op::Conv { slides, epilogue: Expr::IDENTITY }, &[self, filter]);
        };
        let per_filter = bias.rank() == 1 && bias.shape().first() == filter.shape().first();
        ensure!(per_filter, "Conv: the bias {} is not one value per filter of {}", bias.ty(), filter.ty());
        let bias = bias.reshape([&bias.shape()[..], &vec![1; taps.len()]].concat())?;
        let epilogue = Expr::IDENTITY.then(Function::Add, Arg::Input(1));
        Self::single(Op::Conv { slides, epilogue }, &[self, filter, &bias])
    }

    /// Combines the elements under a window of the given size that moves over `[batch, channels, ...]`.
    #[track_caller]
    pub fn pool(&self, pooling: Pooling, size: impl AsRef<[usize]>, window: &Window) -> Result<Self> {
        Self::single(Op::Pool { pooling, slides: window.slides(size.as_ref())? }, &[self])
    }

    /// Exponentials scaled to sum to one along an axis. A row of only `-inf` gives NaN.
    #[track_caller]
    pub fn softmax(&self, axis: isize) -> Result<Self> {
        Self::single(Op::Softmax { axis: self.shape().axis(axis)? }, &[self])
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
        self.norm(axis, true, [scale, bias], epsilon)
    }

    /// Normalises the axes from `axis` on to a root mean square of 1, then scales.
    #[track_caller]
    pub fn rms_norm(&self, axis: isize, scale: Option<&Self>, epsilon: f64) -> Result<Self> {
        self.norm(axis, false, [scale, None], epsilon)
    }

    /// Scaled dot-product attention of these queries `[..., queries, depth]` over the keys
    /// `[..., keys, depth]` and the values `[..., keys, width]`.
    #[track_caller]
    pub fn attention(&self, keys: &Self, values: &Self, settings: &Attention) -> Result<Self> {
        let depth = self.shape().last().map_or(1, |&depth| depth.max(1));
        let scale = Scalar::Float(settings.scale.unwrap_or((depth as f64).sqrt().recip()));
        let inputs: Vec<_> = [self, keys, values].into_iter().chain(&settings.mask).collect();
        Self::single(Op::Attention { scale, causal: settings.causal }, &inputs)
    }

    #[track_caller]
    fn norm(&self, axis: isize, centered: bool, affine: [Option<&Self>; 2], epsilon: f64) -> Result<Self> {
        let (mut inputs, mut epilogue) = (vec![self], Expr::IDENTITY);
        for (function, operand) in [Function::Mul, Function::Add].into_iter().zip(affine) {
            if let Some(operand) = operand {
                epilogue = epilogue.then(function, Arg::Input(inputs.len()));
                inputs.push(operand);
            }
        }
        let axis = self.shape().axis(axis)?;
        Self::single(Op::Norm { axis, centered, epsilon: epsilon.into(), epilogue }, &inputs)
    }
}
