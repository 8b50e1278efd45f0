//! The primitive operations.

mod cost;
mod custom;
mod expr;
mod infer;
mod scoring;
mod statistics;
mod window;

pub use cost::Cost;
pub use custom::{Attribute, Attributes, CustomOp};
pub use expr::{Arg, Expr, Function, Term};
use kernscope_tensor::{DType, Layout, Result, Scalar, Shape};
pub use scoring::Scoring;
pub use statistics::{Tally, TensorStatistics};
pub use window::{Slide, Window};

/// A primitive operation with its attributes. Axes count from zero, and sizes are concrete.
///
/// An *epilogue* is an expression that is applied to each element of an op's result before it is
/// stored. Its input 0 is that element, not yet rounded to a 16-bit float. Its other inputs follow the
/// op's own, and are broadcast to the result's shape.
///
/// Later releases add variants, but no fields to these.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Op {
    /// Another layout of the same data. No kernel runs, unless a reshape needs a copy.
    View(View),
    /// A scalar expression applied to each element of the inputs, which are broadcast together.
    Map(Expr),
    /// The bits of each element as this type, which has the same size.
    Bitcast(DType),
    /// The vector `start + i × delta`, from two inputs of one element each.
    Range {
        /// The length of the vector.
        count: usize,
    },
    /// Joins the inputs.
    Concat {
        /// The one axis in which the inputs may differ.
        axis: usize,
    },
    /// Picks entries of the first input by the indices in the second. Negative ones count from the end.
    Gather {
        /// The axis that the shape of the indices replaces.
        axis: usize,
    },
    /// The first input, with the third put where [`Op::Gather`] would pick it by the indices in the second.
    Scatter {
        /// The axis along which the indices count.
        axis: usize,
        /// How an entry is combined with its updates. With none, the last update replaces it.
        reduction: Option<Reduction>,
    },
    /// The first input, with a stretch of one axis replaced by the second, as [`Tensor::dynamic_update_slice`](crate::Tensor::dynamic_update_slice) has it.
    DynamicUpdateSlice {
        /// The axis.
        axis: usize,
    },
    /// Combines the elements along some axes.
    Reduce {
        /// How elements are combined.
        reduction: Reduction,
        /// The axes, in increasing order.
        axes: Vec<usize>,
        /// Whether those axes stay, with size one.
        keep_dims: bool,
    },
    /// The `i64` position of the first extreme element along an axis. NaN counts as most extreme.
    ArgReduce {
        /// The axis, which the result lacks.
        axis: usize,
        /// Whether the greatest element is wanted, or the least.
        greatest: bool,
    },
    /// Combines each element with all that come before it along an axis.
    Scan {
        /// How elements are combined. It cannot be the mean.
        reduction: Reduction,
        /// The axis.
        axis: usize,
    },
    /// The `i64` positions that put an axis in order. Equal elements keep theirs, and NaN is greatest.
    ArgSort {
        /// The axis.
        axis: usize,
        /// Whether the greatest element comes first.
        descending: bool,
    },
    /// The products of `[..., m, k]` and `[..., k, n]`, whose leading axes are broadcast.
    MatMul {
        /// Applied to each element of the result.
        epilogue: Expr,
    },
    /// A product with packed weights, as [`Tensor::quantised_matmul`](crate::Tensor::quantised_matmul) has it.
    QuantisedMatMul {
        /// The width of a weight.
        bits: usize,
        /// Whether zero points follow the activations, the weights and the scales.
        zero_points: bool,
        /// Applied to each element of the result.
        epilogue: Expr,
    },
    /// Cross-correlation of `[batch, channels, ...]` with `[filters, channels / groups, ...]`.
    Conv {
        /// The movement of the filter along each spatial axis.
        slides: Vec<Slide>,
        /// Whether the result is `[batch, ..., channels]`.
        channels_last: bool,
        /// Applied to each element of the result.
        epilogue: Expr,
    },
    /// The transpose of [`Op::Conv`], of `[batch, channels, ...]` with `[channels, filters / groups, ...]`.
    ConvTranspose {
        /// The movement of the filter along each spatial axis of the result.
        slides: Vec<Slide>,
        /// The number of equal parts into which channels and filters are split.
        groups: usize,
        /// Whether the result is `[batch, ..., channels]`.
        channels_last: bool,
        /// Applied to each element of the result.
        epilogue: Expr,
    },
    /// Combines the elements under a window that moves over `[batch, channels, ...]`.
    Pool {
        /// How elements are combined.
        pooling: Pooling,
        /// The movement of the window along each spatial axis.
        slides: Vec<Slide>,
        /// Whether the result is `[batch, ..., channels]`.
        channels_last: bool,
    },
    /// `exp(x) / Σ exp(x)`, computed without overflow.
    Softmax {
        /// The axis that sums to one.
        axis: usize,
    },
    /// `x / sqrt(mean(x²) + epsilon)` over the trailing axes.
    Norm {
        /// The first of the trailing axes.
        axis: usize,
        /// Whether the mean is subtracted first: layer norm if so, RMS norm if not.
        centered: bool,
        /// Keeps the divisor from zero.
        epsilon: Scalar,
        /// Computes `x` from the first inputs, as [`Op::Map`] would.
        prologue: Expr,
        /// Applied to each element of the result. Scale and bias go here.
        epilogue: Expr,
    },
    /// `softmax(scoring(q kᵀ)) v`, whose leading axes are broadcast.
    Attention {
        /// How products become weights.
        scoring: Scoring,
        /// How many of the last leading axes come after the queries in the result. With one, the result is
        /// `[batch, queries, heads, width]`, whose heads can be merged without a copy.
        heads: usize,
        /// Applied to each element of the result.
        epilogue: Expr,
    },
    /// Two ops as one step. The result of the first is input 0 of the second, whose other inputs follow the first's.
    #[doc(hidden)]
    Chain {
        /// The two ops.
        ops: Box<[Op; 2]>,
        /// How many inputs the first has.
        inputs: usize,
    },
    /// Non-maximum suppression, as [`Tensor::non_max_suppression`](crate::Tensor::non_max_suppression) has it.
    NonMaxSuppression {
        /// The most boxes that are kept from each row of candidates.
        limit: usize,
    },
    /// Eight `u32`s that tell of a tensor's NaNs, its infinities and its range.
    #[doc(hidden)]
    TensorStatistics,
    /// An op that a user defined, with the attributes of this use.
    Custom(CustomOp, Attributes),
}

/// A way to look at the same data through another layout.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum View {
    /// The same elements in the same order, under this shape.
    Reshape(Shape),
    /// The axes in this order.
    Permute(Vec<usize>),
    /// Evenly spaced entries along one axis.
    Slice {
        /// The axis.
        axis: usize,
        /// The first entry.
        start: usize,
        /// The number of entries.
        size: usize,
        /// The distance between entries.
        step: isize,
    },
    /// The elements repeated to fill this shape.
    Broadcast(Shape),
}

impl View {
    /// The permutation of `rank` axes that takes one axis to another position.
    #[doc(hidden)]
    pub fn moving(from: usize, to: usize, rank: usize) -> Self {
        let mut order: Vec<_> = (0..rank).filter(|&axis| axis != from).collect();
        order.insert(to, from);
        Self::Permute(order)
    }

    /// The layout of the view, or `None` if the data must first be made contiguous.
    pub fn apply(&self, layout: &Layout) -> Result<Option<Layout>> {
        match self {
            Self::Reshape(shape) => layout.reshape(shape),
            Self::Permute(order) => layout.permute(order).map(Some),
            Self::Slice {
                axis,
                start,
                size,
                step,
            } => layout.slice(*axis, *start, *size, *step).map(Some),
            Self::Broadcast(shape) => layout.broadcast(shape).map(Some),
        }
    }
}

/// How a reduction, a scan or a scatter combines elements. A NaN among them gives NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reduction {
    /// The sum; 0 for no elements.
    Sum,
    /// The product; 1 for no elements.
    Prod,
    /// The sum divided by the count. For no elements that is NaN, or 0 for integers.
    Mean,
    /// The greatest; the type's least value for no elements.
    Max,
    /// The least; the type's greatest value for no elements.
    Min,
}

impl Reduction {
    /// The function that combines two elements of `dtype`, and the value that it leaves unchanged.
    #[doc(hidden)]
    pub fn monoid(self, dtype: DType) -> (Function, Scalar) {
        match self {
            Self::Sum | Self::Mean => (Function::Add, Scalar::Int(0).cast(dtype)),
            Self::Prod => (Function::Mul, Scalar::Int(1).cast(dtype)),
            Self::Max => (Function::Maximum, dtype.range().0),
            Self::Min => (Function::Minimum, dtype.range().1),
        }
    }
}

/// How a pooling combines the elements under its window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Pooling {
    /// The greatest element. Padding never wins.
    Max,
    /// The `i64` position in its channel of the first greatest element or NaN; -1 over nothing but padding.
    ArgMax,
    /// The sum of the elements.
    Sum,
    /// The mean of the elements, without the padding.
    Average,
    /// The mean, with the padding counted as zeros.
    AverageWithPadding,
}

/// The pattern of every op that has an epilogue.
macro_rules! has_epilogue {
    ($epilogue:ident) => {
        Op::MatMul { $epilogue }
            | Op::QuantisedMatMul { $epilogue, .. }
            | Op::Conv { $epilogue, .. }
            | Op::ConvTranspose { $epilogue, .. }
            | Op::Norm { $epilogue, .. }
            | Op::Attention { $epilogue, .. }
    };
}

/// The pattern of every op that has a choice of where its result's channels go.
macro_rules! has_window {
    ($last:pat) => {
        Op::Conv {
            channels_last: $last,
            ..
        } | Op::ConvTranspose {
            channels_last: $last,
            ..
        } | Op::Pool {
            channels_last: $last,
            ..
        }
    };
}

impl Op {
    /// The op that stores its input densely.
    pub const COPY: Self = Self::Map(Expr::IDENTITY);

    /// The operator's name, such as `MatMul` or `Log`. An expression of several functions is a `Map`.
    pub fn name(&self) -> &str {
        match self {
            Self::View(View::Reshape(_)) => "Reshape",
            Self::View(View::Permute(_)) => "Transpose",
            Self::View(View::Slice { .. }) => "Slice",
            Self::View(View::Broadcast(_)) => "Broadcast",
            Self::Map(expr) => match expr.terms() {
                [] => "Copy",
                [term] => term.function.name(),
                _ => "Map",
            },
            Self::Concat { .. } => "Concat",
            Self::Bitcast(_) => "Bitcast",
            Self::Range { .. } => "Range",
            Self::Gather { .. } => "Gather",
            Self::Scatter { .. } => "Scatter",
            Self::DynamicUpdateSlice { .. } => "DynamicUpdateSlice",
            Self::Reduce {
                reduction: Reduction::Sum,
                ..
            } => "Sum",
            Self::Reduce {
                reduction: Reduction::Prod,
                ..
            } => "Prod",
            Self::Reduce {
                reduction: Reduction::Mean,
                ..
            } => "Mean",
            Self::Reduce {
                reduction: Reduction::Max,
                ..
            } => "Max",
            Self::Reduce {
                reduction: Reduction::Min,
                ..
            } => "Min",
            Self::ArgReduce { greatest: true, .. } => "ArgMax",
            Self::ArgReduce { .. } => "ArgMin",
            Self::Scan { .. } => "Scan",
            Self::ArgSort { .. } => "ArgSort",
            Self::MatMul { .. } => "MatMul",
            Self::QuantisedMatMul { .. } => "QuantisedMatMul",
            Self::Conv { .. } => "Conv",
            Self::ConvTranspose { .. } => "ConvTranspose",
            Self::Pool {
                pooling: Pooling::ArgMax,
                ..
            } => "ArgMaxPool",
            Self::Pool {
                pooling: Pooling::Max,
                ..
            } => "MaxPool",
            Self::Pool {
                pooling: Pooling::Sum,
                ..
            } => "SumPool",
            Self::Pool { .. } => "AveragePool",
            Self::Softmax { .. } => "Softmax",
            Self::Norm { centered: true, .. } => "LayerNorm",
            Self::Norm { .. } => "RmsNorm",
            Self::Attention { .. } => "Attention",
            Self::Chain { ops, .. } => ops[1].name(),
            Self::NonMaxSuppression { .. } => "NonMaxSuppression",
            Self::TensorStatistics => "TensorStatistics",
            Self::Custom(custom, _) => custom.name(),
        }
    }

    /// The [names](Op::name) of the ops that a user's kernel can take the place of. Views run no kernel, and
    /// copies and fused expressions are the planner's own.
    #[doc(hidden)]
    pub fn replaceable_names() -> impl Iterator<Item = &'static str> {
        let ops = "Bitcast Range Concat Gather Scatter DynamicUpdateSlice Sum Prod Mean Max Min ArgMax ArgMin Scan ArgSort \
                   MatMul QuantisedMatMul Conv ConvTranspose MaxPool ArgMaxPool SumPool AveragePool Softmax \
                   LayerNorm RmsNorm Attention NonMaxSuppression";
        ops.split_whitespace()
            .chain(Function::NAMES.iter().copied())
    }

    /// The name with every function that is fused into the op, such as `MatMul+Add+Gelu`.
    pub fn fused_name(&self) -> String {
        let names = |expr: &Expr| {
            expr.terms()
                .iter()
                .map(|term| term.function.name())
                .collect::<Vec<_>>()
        };
        let before = match self {
            Self::Map(expr) if expr.terms().len() > 1 => return names(expr).join("+"),
            Self::Chain { ops, .. } => return ops.each_ref().map(Self::fused_name).join("+"),
            Self::Norm { prologue, .. } => names(prologue),
            _ => Vec::new(),
        };
        [
            before,
            vec![self.name()],
            self.epilogue().map(names).unwrap_or_default(),
        ]
        .concat()
        .join("+")
    }

    /// The name by which profiles and logs call input `index` of `count`.
    #[doc(hidden)]
    pub fn input_name(&self, index: usize, count: usize) -> String {
        let names: &[&str] = match self {
            Self::Custom(custom, _) if index < custom.input_names().len() => {
                return custom.input_names()[index].clone();
            }
            Self::MatMul { .. } => &["a", "b"],
            Self::QuantisedMatMul {
                zero_points: true, ..
            } => &["a", "weights", "scales", "zero_points"],
            Self::QuantisedMatMul { .. } => &["a", "weights", "scales"],
            Self::Conv { .. } | Self::ConvTranspose { .. } => &["x", "filter"],
            Self::Range { .. } => &["start", "delta"],
            Self::Scatter { .. } => &["x", "indices", "updates"],
            Self::DynamicUpdateSlice { .. } => &["x", "update", "starts"],
            Self::Gather { .. } => &["x", "indices"],
            Self::NonMaxSuppression { .. } => &["boxes", "candidates", "threshold"],
            Self::Attention { scoring, .. } if scoring.adjustment.arity() > 1 => {
                &["q", "k", "v", "mask"]
            }
            Self::Attention { .. } => &["q", "k", "v"],
            Self::Map(_) if count > 1 => &["a", "b", "c"],
            Self::Concat { .. } | Self::Chain { .. } => &[],
            _ => &["x"],
        };
        names
            .get(index)
            .map_or_else(|| format!("x{index}"), |&name| name.to_owned())
    }

    /// The op's epilogue, if it is of a kind that has one.
    pub fn epilogue(&self) -> Option<&Expr> {
        match self {
            has_epilogue!(epilogue) => Some(epilogue),
            _ => None,
        }
    }

    /// Whether the op has an epilogue that does anything.
    #[doc(hidden)]
    pub fn is_fused(&self) -> bool {
        self.epilogue()
            .is_some_and(|epilogue| !epilogue.terms().is_empty())
    }

    /// This op with another epilogue, if it is of a kind that has one.
    #[doc(hidden)]
    pub fn with_epilogue(&self, expr: Expr) -> Option<Self> {
        let mut op = self.clone();
        let has_epilogue!(epilogue) = &mut op else {
            return None;
        };
        *epilogue = expr;
        Some(op)
    }

    /// Whether this is a convolution or a pooling that has the channels of its result last.
    #[doc(hidden)]
    pub fn has_channels_last(&self) -> bool {
        matches!(self, has_window!(true))
    }

    /// This convolution or pooling with the channels of its result last, or not.
    #[doc(hidden)]
    pub fn with_channels_last(&self, last: bool) -> Option<Self> {
        let mut op = self.clone();
        let has_window!(channels_last) = &mut op else {
            return None;
        };
        *channels_last = last;
        Some(op)
    }

    /// Splits an op's inputs, or anything that is listed per input, into its own and its epilogue's.
    pub fn split_inputs<'a, T>(&self, inputs: &'a [T]) -> (&'a [T], &'a [T]) {
        let own = match self {
            Self::MatMul { .. } | Self::Conv { .. } | Self::ConvTranspose { .. } => 2,
            Self::QuantisedMatMul { zero_points, .. } => 3 + usize::from(*zero_points),
            Self::Norm { prologue, .. } => prologue.arity(),
            Self::Attention { scoring, .. } => 2 + scoring.adjustment.arity(),
            _ => inputs.len(),
        };
        inputs.split_at(own.min(inputs.len()))
    }
}
