//! The primitive operations.
//!
//! Each op is a struct of its attributes. Beside it, an implementation of `Definition` states all that other
//! crates need to know of it: its name, its result's type, its cost, how it rounds and where it can be cut.
//! Kernels are elsewhere, in the backends.

mod attention;
mod attributes;
mod checks;
mod convolution;
mod cost;
mod custom;
mod definition;
mod detection;
mod draw;
mod elementwise;
mod experts;
mod expr;
mod function;
mod fused;
mod int8;
mod linear_attention;
mod matmul;
mod movement;
mod normalisation;
mod pool;
mod recurrence;
mod reduction;
mod resample;
mod statistics;
#[cfg(test)]
mod tests;
mod view;
mod window;

pub use attention::{Attention, Scoring};
pub use attributes::{Attribute, Attributes};
pub use convolution::{Conv, ConvTranspose};
pub use cost::Cost;
pub use custom::{Custom, CustomOp};
use definition::Definition;
pub use definition::{InputAxes, OpKind, Rounding};
pub use detection::NonMaxSuppression;
pub use draw::Draw;
pub use elementwise::{Bitcast, Range};
pub use experts::ExpertMatMul;
pub use expr::{Arg, Expr, Term};
pub use function::Function;
pub use fused::{Fused, InputGroups, Prologue};
pub use int8::{CODES_PER_WORD, DynamicQuantise, Int8Conv, Int8MatMul};
use kernscope_tensor::{Result, Shape, TensorType};
pub use linear_attention::LinearAttention;
pub use matmul::{MatMul, QuantisedMatMul, WeightCoding};
pub use movement::{Concat, DynamicUpdateSlice, Gather, Scatter, TakeAlong, index_error};
pub use normalisation::{GroupNorm, Norm, Softmax};
pub use pool::{Pool, Pooling};
pub use recurrence::{Recurrence, RecurrentCell, RecurrentPass};
pub use reduction::{ArgReduce, ArgSort, Reduce, Reduction, Scan, TopK};
pub use resample::Resample;
pub use statistics::{ComputeStatistics, Tally, TensorStatistics};
pub use view::View;
pub use window::{Slide, Window};

/// Declares [`Op`] with a variant for each row, whose payload implements `Definition`.
macro_rules! ops {
    ($($(#[$doc:meta])* $variant:ident($payload:ty),)*) => {
        /// A primitive operation with its attributes. Axes count from zero, and sizes are concrete.
        #[derive(Clone, Debug, PartialEq, Eq, Hash)]
        pub enum Op {
            $($(#[$doc])* $variant($payload),)*
        }

        $(impl From<$payload> for Op {
            fn from(op: $payload) -> Self {
                Self::$variant(op)
            }
        })*

        impl Op {
            fn definition(&self) -> &dyn Definition {
                match self {
                    $(Self::$variant(op) => op,)*
                }
            }

            /// The [names](Op::name) of the ops that a user's kernel can take the place of.
            pub fn replaceable_names() -> Vec<&'static str> {
                [$(<$payload>::replaceable_names(),)*].concat()
            }
        }
    };
}

ops! {
    /// Another layout of the same data. No kernel runs, unless a reshape needs a copy.
    View(View),
    /// A scalar expression applied to each element of the inputs, which are broadcast together.
    Map(Expr),
    /// The bits of each element as another type.
    Bitcast(Bitcast),
    /// Evenly spaced numbers.
    Range(Range),
    /// Joins the inputs.
    Concat(Concat),
    /// Picks entries by their indices.
    Gather(Gather),
    /// Picks the elements of each row at positions of its own.
    TakeAlong(TakeAlong),
    /// Copies or blends entries by tables, as in padding and resizing.
    Resample(Resample),
    /// Updates entries by their indices.
    Scatter(Scatter),
    /// Replaces a slice whose position is data.
    DynamicUpdateSlice(DynamicUpdateSlice),
    /// Combines the elements along some axes.
    Reduce(Reduce),
    /// Finds the greatest or the least element along an axis.
    ArgReduce(ArgReduce),
    /// A running total along an axis.
    Scan(Scan),
    /// The order of the elements along an axis.
    ArgSort(ArgSort),
    /// The start of that order.
    TopK(TopK),
    /// A random position in each row of scores.
    Draw(Draw),
    /// Matrix multiplication.
    MatMul(MatMul),
    /// Matrix multiplication with packed weights.
    QuantisedMatMul(QuantisedMatMul),
    /// Matrix multiplication by the weights that were chosen for each row.
    ExpertMatMul(ExpertMatMul),
    /// Matrix multiplication of 8-bit codes.
    Int8MatMul(Int8MatMul),
    /// Convolution of 8-bit codes.
    Int8Conv(Int8Conv),
    /// Quantises to eight bits by the range of the data.
    DynamicQuantise(DynamicQuantise),
    /// Convolution.
    Conv(Conv),
    /// Transposed convolution.
    ConvTranspose(ConvTranspose),
    /// Pooling.
    Pool(Pool),
    /// Softmax.
    Softmax(Softmax),
    /// Layer norm or RMS norm.
    Norm(Norm),
    /// Group norm or instance norm, on images whose channels are last.
    GroupNorm(GroupNorm),
    /// Scaled dot-product attention.
    Attention(Attention),
    /// The loop of linear attention.
    LinearAttention(LinearAttention),
    /// The loop of a recurrent layer.
    Recurrence(Recurrence),
    /// Non-maximum suppression of boxes.
    NonMaxSuppression(NonMaxSuppression),
    /// A tensor's NaNs, infinities and range.
    TensorStatistics(ComputeStatistics),
    /// An op that a user defined.
    Custom(Custom),
    /// A core op with a prologue, an epilogue or both, as one kernel.
    Fused(Fused),
}

impl Op {
    /// The op that stores its input densely.
    pub const COPY: Self = Self::Map(Expr::IDENTITY);

    /// The operator's name, such as `MatMul` or `Log`. An expression of several functions is a `Map`, and a
    /// fused op has the name of its core.
    pub fn name(&self) -> &str {
        self.definition().signature().name
    }

    /// What the op does with the elements of its inputs. A fused op has the kind of its core.
    pub fn kind(&self) -> OpKind {
        self.definition().signature().kind
    }

    /// The name by which profiles and logs call an input.
    pub fn input_name(&self, index: usize) -> String {
        let name = match self {
            Self::Custom(custom) => custom.input_name(index),
            _ => self.definition().signature().inputs.get(index).copied(),
        };
        name.map_or_else(|| format!("x{index}"), str::to_owned)
    }

    /// The op's attributes by name, as a user's kernel reads them.
    pub fn attributes(&self) -> Attributes {
        self.definition().attributes()
    }

    /// Validates the inputs, and gives the types of the outputs. A kernel may rely on all that this accepts.
    pub fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        for input in inputs {
            input.shape.check()?;
        }
        let outputs = self.definition().infer(inputs)?;
        for output in &outputs {
            output.shape.check()?;
        }
        Ok(outputs)
    }

    /// The cost for inputs that [`Op::infer`] accepted, and the outputs that it gave.
    pub fn cost(&self, inputs: &[TensorType], outputs: &[TensorType]) -> Cost {
        self.definition().cost(inputs, outputs)
    }

    /// How rounding enters the result, for inputs that [`Op::infer`] accepted.
    pub fn rounding(&self, inputs: &[TensorType]) -> Rounding {
        self.definition().rounding(inputs)
    }

    /// How to cut the inputs so that the same op computes a slice of its output along `axis`, or `None` if it
    /// cannot be cut there. The inputs must be ones that [`Op::infer`] accepted.
    pub fn cut(&self, inputs: &[TensorType], output: &Shape, axis: usize) -> Option<InputAxes> {
        self.definition().cut(inputs, output.rank(), axis)
    }

    /// Whether the core is a convolution or a pooling that stores the channels of its result last.
    pub fn has_channels_last(&self) -> bool {
        match self.core() {
            Self::Conv(conv) | Self::Int8Conv(Int8Conv(conv)) => conv.channels_last,
            Self::ConvTranspose(conv) => conv.channels_last,
            Self::Pool(pool) => pool.channels_last,
            _ => false,
        }
    }

    /// This op with the channels of its result last, if its core is a convolution or a pooling.
    pub fn with_channels_last(&self) -> Option<Self> {
        let mut core = self.core().clone();
        match &mut core {
            Self::Conv(conv) | Self::Int8Conv(Int8Conv(conv)) => conv.channels_last = true,
            Self::ConvTranspose(conv) => conv.channels_last = true,
            Self::Pool(pool) => pool.channels_last = true,
            _ => return None,
        }
        Some(self.with_core(core))
    }
}
