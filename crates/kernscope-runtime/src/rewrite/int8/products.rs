//! Recognises a matmul or a convolution of widened codes, with the scales and the bias that follow it.

use std::collections::HashMap;

use kernscope_graph::ops::{self, CODES_PER_WORD};
use kernscope_graph::{Expr, Function, NodeId, Op, Slide, ValueId};
use kernscope_tensor::DType;

use super::operands::{
    ConstantWeights, WidenedCodes, along_axis, constant_view, is_one_number, to_f32s,
};
use crate::rewrite::matcher::Argument::{self, Number, Value};
use crate::rewrite::matcher::Matcher;

/// A longer sum of products of two 8-bit differences could wrap in `i32`, where a sum of floats would not.
const MAX_FLOAT_DEPTH: usize = 1 << 15;
/// A convolution with fewer filters would leave most of a tile empty, and has kernels that suit it better.
const MIN_FILTERS: usize = 9;

/// `(left × weights) × scale + bias`, of which the last two are optional.
pub(super) struct QuantisedProduct {
    /// The last of the nodes that it stands for.
    pub(super) last_node: NodeId,
    /// The window of a convolution. A matmul has none.
    pub(super) slides: Option<Vec<Slide>>,
    pub(super) left: WidenedCodes,
    pub(super) weights: ConstantWeights,
    pub(super) bias: Option<Vec<f32>>,
    /// What the node itself goes on to do with the product, as a convolution does that adds its bias.
    pub(super) epilogue: Option<OwnEpilogue>,
    /// Whether more elementwise work follows, which could be its epilogue.
    pub(super) has_follower: bool,
    /// Whether its result can be a slice of a wider one.
    can_be_slice: bool,
}

pub(super) struct OwnEpilogue {
    pub(super) expr: Expr,
    /// Its inputs from input 1 on.
    pub(super) others: Vec<ValueId>,
}

/// The elementwise node that alone uses a value, for each value that has one.
pub(super) struct SoleUsers(HashMap<ValueId, NodeId>);

impl SoleUsers {
    pub(super) fn new(matcher: Matcher<'_>, schedule: &[NodeId]) -> Self {
        let mut users = HashMap::new();
        for &id in schedule {
            let node = &matcher.graph[id];
            for &input in &node.inputs {
                if matches!(node.op, Op::Map(_)) && matcher.is_only_user(node, input) {
                    users.insert(input, id);
                }
            }
        }
        Self(users)
    }

    /// The sole user of a node's result, if its own result has the same shape.
    fn after(&self, matcher: Matcher<'_>, id: NodeId) -> Option<NodeId> {
        let user = *self.0.get(&output(matcher, id))?;
        let shape = |id| matcher.shape(output(matcher, id));
        (shape(user) == shape(id)).then_some(user)
    }
}

impl QuantisedProduct {
    pub(super) fn at(matcher: Matcher<'_>, users: &SoleUsers, id: NodeId) -> Option<Self> {
        let result = output(matcher, id);
        let node = matcher.producer(result)?;
        let inputs = node.op.group_inputs(&node.inputs);
        let &[left, right] = inputs.core else {
            return None;
        };
        let right_shape = matcher.shape(right);
        let (slides, column_axis, packed_axis) = match node.op.core() {
            Op::MatMul(_) if right_shape.rank() == 2 => (None, 1, 0),
            Op::Conv(conv) if suits_tiles(matcher, conv, left, right) => {
                (Some(conv.slides.clone()), 0, 1)
            }
            _ => return None,
        };
        let is_empty = matcher.shape(left).elements() == 0 || right_shape.elements() == 0;
        if is_empty || !right_shape[packed_axis].is_multiple_of(CODES_PER_WORD) {
            return None;
        }
        let left = WidenedCodes::behind(matcher, left)?;
        let weights = WidenedCodes::behind(matcher, right)?.as_weights(matcher, column_axis)?;
        let columns = right_shape[column_axis];
        let could_wrap = left.scale.is_some() && right_shape.elements() / columns > MAX_FLOAT_DEPTH;
        if could_wrap || !left.is_per_tensor(matcher) {
            return None;
        }

        let mut product = Self {
            last_node: id,
            slides,
            left,
            weights,
            bias: None,
            epilogue: None,
            has_follower: false,
            can_be_slice: false,
        };
        if node.op != *node.op.core() {
            product.epilogue = Some(OwnEpilogue {
                expr: node.op.epilogue().clone(),
                others: inputs.epilogue.to_vec(),
            });
            return Some(product);
        }
        if product.left.scale.is_none() {
            product.absorb_scales(matcher, users);
        }
        if product.left.scale.is_some() {
            product.absorb_bias(matcher, users);
        }
        product.has_follower = users.after(matcher, product.last_node).is_some();
        // Kernels move four elements at once only from a multiple of four, and an output must be dense.
        let last_result = output(matcher, product.last_node);
        product.can_be_slice = product.slides.is_none()
            && columns.is_multiple_of(4)
            && !matcher.graph.outputs().contains(&last_result);
        Some(product)
    }

    pub(super) fn can_join(&self, other: &Self) -> bool {
        self.can_be_slice && other.can_be_slice && self.left == other.left
    }

    pub(super) fn columns(&self) -> usize {
        self.weights.zero_points.len()
    }

    /// Takes in `f32(sums) × (scale of the codes × scales of the columns)`, as dynamic quantisation writes it.
    fn absorb_scales(&mut self, matcher: Matcher<'_>, users: &SoleUsers) -> Option<()> {
        let cast = users.after(matcher, self.last_node)?;
        let floats = Value(output(matcher, cast));
        let [_] = matcher.arguments(Function::Cast(DType::F32), floats)?;
        let multiply = users.after(matcher, cast)?;
        let factor = other_argument(matcher, Function::Mul, multiply, floats)?;
        let (scale, scales) =
            matcher.in_either_order(Function::Mul, factor, |single, columns| {
                let scales = self.per_column(matcher, columns)?;
                is_one_number(matcher, single).then_some((single, scales))
            })?;
        self.left.scale = Some(scale);
        self.weights.scales = Some(scales);
        self.last_node = multiply;
        Some(())
    }

    fn absorb_bias(&mut self, matcher: Matcher<'_>, users: &SoleUsers) -> Option<()> {
        let add = users.after(matcher, self.last_node)?;
        let scaled = Value(output(matcher, self.last_node));
        let bias = other_argument(matcher, Function::Add, add, scaled)?;
        self.bias = Some(self.per_column(matcher, bias)?);
        self.last_node = add;
        Some(())
    }

    /// The value for each column, if the argument is a constant that varies over the result only by column.
    fn per_column(&self, matcher: Matcher<'_>, argument: Argument) -> Option<Vec<f32>> {
        let value = match argument {
            Number(number) => return Some(vec![number as f32; self.columns()]),
            Value(value) => value,
        };
        let shape = matcher.shape(output(matcher, self.last_node));
        let column_axis = match self.slides {
            Some(_) => 1,
            None => shape.rank() - 1,
        };
        let (constant, layout) = constant_view(matcher, value)?;
        let spread = layout.broadcast(shape).ok()?;
        Some(to_f32s(&along_axis(constant, &spread, column_axis)?))
    }
}

fn suits_tiles(matcher: Matcher<'_>, conv: &ops::Conv, x: ValueId, filter: ValueId) -> bool {
    let filter = matcher.shape(filter);
    let has_one_group = filter[1] == matcher.shape(x)[1];
    let overhangs = conv.slides.iter().any(|slide| slide.ceil);
    has_one_group && filter[0] >= MIN_FILTERS && !overhangs
}

fn output(matcher: Matcher<'_>, id: NodeId) -> ValueId {
    matcher.graph[id].outputs[0]
}

/// If the node applies a commutative function to `known`, its other argument.
fn other_argument(
    matcher: Matcher<'_>,
    function: Function,
    id: NodeId,
    known: Argument,
) -> Option<Argument> {
    let result = Value(output(matcher, id));
    matcher.in_either_order(function, result, |first, second| {
        (first == known).then_some(second)
    })
}
