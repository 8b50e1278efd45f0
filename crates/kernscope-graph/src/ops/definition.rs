//! What each op must state about itself. No method has a default, so the compiler lists what a new op lacks.

use kernscope_tensor::{Result, TensorType};

use super::attributes::Attributes;
use super::cost::Cost;
use super::expr::Expr;

/// The properties of one op. Only `infer` may be given inputs that it has not accepted.
pub(super) trait Definition {
    /// The names under which a user's kernel can replace an op of this kind.
    fn replaceable_names() -> Vec<&'static str>
    where
        Self: Sized;

    /// The properties that do not depend on the inputs.
    fn signature(&self) -> Signature<'_>;

    /// The attributes that a user's kernel can read. The docs of `WgslKernel::replacing` list them.
    fn attributes(&self) -> Attributes;

    /// Validates the inputs and the attributes, and gives the types of the outputs.
    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>>;

    /// The work that any kernel must do, for the profiler's roofline.
    fn cost(&self, inputs: &[TensorType], outputs: &[TensorType]) -> Cost;

    /// How rounding enters the result, for the debugger's tolerances.
    fn rounding(&self, inputs: &[TensorType]) -> Rounding;

    /// How to cut the inputs for a slice along `axis` of an output of `rank` axes, or `None` if the op cannot be
    /// cut there. A backend uses this for tensors that are too large for one dispatch.
    fn cut(&self, inputs: &[TensorType], rank: usize, axis: usize) -> Option<InputAxes>;
}

pub(super) struct Signature<'a> {
    /// What profiles call the op.
    pub(super) name: &'a str,
    /// What it does with the elements of its inputs.
    pub(super) kind: OpKind,
    /// What profiles call its first inputs. The others are numbered.
    pub(super) inputs: &'static [&'static str],
    /// The number of its inputs, if it can be the core of a fused op.
    pub(super) fusable_inputs: Option<usize>,
    /// A scalar expression that is part of the op itself.
    pub(super) expression: Option<&'a Expr>,
}

impl<'a> Signature<'a> {
    /// The signature of an op that has no expression, and that nothing is fused into.
    pub(super) fn new(name: &'a str, kind: OpKind, inputs: &'static [&'static str]) -> Self {
        Self {
            name,
            kind,
            inputs,
            fusable_inputs: None,
            expression: None,
        }
    }

    /// Lets the op, which has this many inputs, be the core of a fused op.
    pub(super) fn fusable(mut self, inputs: usize) -> Self {
        self.fusable_inputs = Some(inputs);
        self
    }

    pub(super) fn with_expression(mut self, expression: &'a Expr) -> Self {
        self.expression = Some(expression);
        self
    }
}

/// What an op does with the elements of its inputs. The debugger follows masks and bad values by this.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OpKind {
    /// Each element of the result is a copy of an element of an input.
    Movement,
    /// Each element is computed from the elements at the same index.
    Elementwise,
    /// Each element is that at the same index, scaled by a sum over its row.
    Normalisation,
    /// It only compares elements, and gives the greatest or the least, or their positions.
    Ranking,
    /// It sums products of its operands, so that one element spreads over a row of the result.
    Contraction,
    /// Any other arithmetic.
    Other,
}

/// How rounding enters an op's result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    /// Every correct kernel gives the same bits.
    Exact,
    /// Each element has arithmetic of its own: its share of the op's FLOPs.
    PerElement,
    /// Each element also depends on a sum of this many values, which it shares with other elements.
    SharedSum(usize),
}

/// For each input, the axis along which it is cut. With `None`, every slice of the output needs all of it.
pub type InputAxes = Vec<Option<usize>>;

/// The axis of an input that is broadcast to `axis` of `rank` axes, unless the input is repeated along that.
pub(super) fn broadcast_axis(input: &TensorType, rank: usize, axis: usize) -> Option<usize> {
    let own_axis = (axis + input.shape.rank()).checked_sub(rank)?;
    (input.shape[own_axis] > 1).then_some(own_axis)
}

/// Cuts inputs that are all broadcast to the output.
pub(super) fn cut_broadcast(inputs: &[TensorType], rank: usize, axis: usize) -> InputAxes {
    let cut = |input| broadcast_axis(input, rank, axis);
    inputs.iter().map(cut).collect()
}

/// Cuts the first input along `axis`, and leaves the others whole.
pub(super) fn cut_first(inputs: &[TensorType], axis: usize) -> InputAxes {
    let mut axes = vec![None; inputs.len()];
    axes[0] = Some(axis);
    axes
}
