//! Mixtures of experts. Each token goes through the few small networks that a router chooses for it.
//!
//! The choices stay on the device, where [`ExpertMatMul`](kernscope_graph::ops::ExpertMatMul) reads only the weights
//! that they name.

mod grouped;
mod projection;
mod routing;

use kernscope_graph::Tensor;
use kernscope_tensor::{Result, bail, ensure};
use projection::{Projection, weight_bits};
use routing::{Routes, Ties};

use super::LoweringFn::{Many, One};
use super::activation::{swish, tanh_gelu};
use super::checks::{dims, refuse_inputs};
use super::gates::{SwiGlu, features, halves};
use super::{OnnxNode, Table};

pub(super) const OPERATORS: Table = &[
    ("GroupedMatMul", One(grouped::grouped_matmul)),
    ("com.microsoft::MoE", One(float_experts)),
    ("com.microsoft::MoEGroupRouter", Many(routing::group_router)),
    ("com.microsoft::QMoE", One(quantised_experts)),
];

const ROUTER_WEIGHTS: usize = 14;

fn float_experts(node: &OnnxNode) -> Result<Tensor> {
    let mut routes = Routes::new(node, Ties::Last)?;
    if node.flag("normalize_routing_weights")?.unwrap_or(false) {
        routes.normalise()?;
    }
    mix(node, &routes, |layer| Projection::of_floats(node, layer))
}

fn quantised_experts(node: &OnnxNode) -> Result<Tensor> {
    // The level permits less precision, but never asks for it.
    node.ignore(&["accuracy_level"]);
    node.choice("quant_type", &[("int", ())])?;
    if node.int("weights_prepacked")? == Some(1) {
        bail!(
            Unsupported,
            "weights_prepacked = 1 is not supported: the layout is that of one execution provider"
        );
    }
    let float_scales = [
        "fc1_global_scale",
        "fc2_global_scale",
        "fc1_act_scale",
        "fc2_act_scale",
        "fc1_act_block_scale",
        "fc2_act_block_scale",
    ];
    refuse_inputs(node, ROUTER_WEIGHTS + 1, &float_scales)?;

    mix(node, &quantised_routes(node)?, |layer| {
        Projection::of_codes(node, layer)
    })
}

/// ONNX Runtime's CPU provider has one kernel for weights of 3 bits and another for the rest, and they route differently.
fn quantised_routes(node: &OnnxNode) -> Result<Routes> {
    let normalises = node.flag("normalize_routing_weights")?.unwrap_or(false);
    let has_three_bits = weight_bits(node, 1)? == 3 || weight_bits(node, 2)? == 3;
    let ties = if has_three_bits {
        Ties::First
    } else {
        Ties::Last
    };
    let mut routes = Routes::new(node, ties)?;
    match node.optional_input(ROUTER_WEIGHTS) {
        Some(table) if has_three_bits => routes.weigh_by(table)?,
        Some(table) => {
            routes.weigh_by(table)?;
            if normalises {
                routes.divide_by_total()?;
            }
            // An expert whose weight is negative is left out.
            routes.weights = routes.weights.relu()?;
        }
        // The other kernel takes the softmax of the chosen logits, whatever the attribute says.
        None if normalises || !has_three_bits => routes.normalise()?,
        None => {}
    }
    Ok(routes)
}

/// Takes each token through its experts, and adds up their weighted results.
///
/// `projection` finds a layer by ONNX Runtime's number: 1 comes first, 2 last, and 3 is multiplied with the first.
fn mix<'a>(
    node: &OnnxNode<'a>,
    routes: &Routes,
    projection: impl Fn(usize) -> Result<Option<Projection<'a>>>,
) -> Result<Tensor> {
    let x = node.input(0)?;
    let hidden = features(x)?;
    let [tokens, slots] = dims("the choices", &routes.choices)?;
    ensure!(
        hidden > 0 && x.shape().elements() / hidden == tokens,
        "the input is {}, but router_probs has {tokens} rows",
        x.ty()
    );
    let (Some(first), Some(last)) = (projection(1)?, projection(2)?) else {
        bail!(Invalid, "it needs the weights of both fc1 and fc2");
    };
    let third = projection(3)?;
    let activation = ExpertActivation::new(node)?;
    let is_fused = third.is_none() && activation.needs_linear_half();
    let inner = last.weights_per_expert() / hidden;
    let first_width = if is_fused { 2 * inner } else { inner };

    let rows = x
        .reshape([tokens, 1, hidden])?
        .broadcast_to([tokens, slots, hidden])?;
    let projected = first.apply(&rows, routes, first_width)?;
    // Files from before `swiglu_fusion` interleave the halves too.
    let is_concatenated = node.int("swiglu_fusion")? == Some(2);
    let activated = if let Some(third) = third {
        activation.apply(&projected, Some(&third.apply(&rows, routes, inner)?))?
    } else if !is_fused {
        activation.apply(&projected, None)?
    } else if is_concatenated {
        let [gate, linear] = halves(&projected)?;
        activation.apply(&gate, Some(&linear))?
    } else {
        let linear = projected.slice_by(-1, 1.., 2)?;
        activation.apply(&projected.slice_by(-1, .., 2)?, Some(&linear))?
    };

    let results = last.apply(&activated.cast(x.dtype())?, routes, hidden)?;
    let weights = routes.weights.cast(results.dtype())?.unsqueeze(1)?;
    let sum = weights.matmul(&results)?;
    sum.cast(x.dtype())?.reshape(x.shape())
}

#[derive(Clone, Copy)]
enum ExpertActivation {
    /// A function of one projection. If there is a second, it multiplies the result.
    Plain(fn(&Tensor) -> Result<Tensor>),
    GeGlu,
    SwiGlu(SwiGlu),
}

impl ExpertActivation {
    fn new(node: &OnnxNode) -> Result<Self> {
        let mut swiglu = SwiGlu::new(node, node.float("swiglu_limit")?)?;
        swiglu.limits_activation = node.flag("swiglu_limit_after_activation")?.unwrap_or(false);
        let activations = [
            ("relu", Self::Plain(Tensor::relu)),
            ("relu2", Self::Plain(|x| x.relu()?.mul(x.relu()?))),
            ("gelu", Self::Plain(tanh_gelu)),
            ("silu", Self::Plain(|x| swish(x, 1.0))),
            ("identity", Self::Plain(|x| Ok(x.clone()))),
            ("geglu", Self::GeGlu),
            ("swiglu", Self::SwiGlu(swiglu)),
        ];
        node.choice("activation_type", &activations)
    }

    fn needs_linear_half(self) -> bool {
        !matches!(self, Self::Plain(_))
    }

    fn apply(self, gate: &Tensor, linear: Option<&Tensor>) -> Result<Tensor> {
        match (self, linear) {
            (Self::Plain(function), None) => function(gate),
            (Self::Plain(function), Some(linear)) => function(gate)?.mul(linear),
            (Self::GeGlu, Some(linear)) => tanh_gelu(gate)?.mul(linear),
            (Self::SwiGlu(swiglu), Some(linear)) => swiglu.apply(gate, linear),
            (Self::GeGlu | Self::SwiGlu(_), None) => {
                bail!(Invalid, "its activation needs two projections")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::fixture::{assert_errors, assert_results};

    const LAYERS: &str = "f32[2,1,1] 2 3, _, f32[2,1,1] 10 100";
    const CODES: &str = "f32[1,2] 1 1, f32[1,1] 0, u8[1,2,1] 0 0";

    #[test]
    fn results() {
        assert_results(&[
            // The expert that is not chosen is never read.
            (
                "com.microsoft::MoE-21 normalize_routing_weights=1",
                "f32[1,1] 1, f32[1,2] 0 1, f32[2,1,1] NaN 3, _, f32[2,1,1] NaN 100",
                "f32[1,1] 300",
            ),
            (
                "com.microsoft::MoE-21",
                &format!("f32[0,1], f32[0,2], {LAYERS}"),
                "f32[0,1]",
            ),
        ]);
    }

    #[test]
    fn errors() {
        assert_errors(&[
            (
                "com.microsoft::MoE-21 k=3",
                &format!("f32[1,1] 1, f32[1,2] 0 1, {LAYERS}"),
                "k is 3, but there are 2 experts",
            ),
            (
                "com.microsoft::MoE-21",
                &format!("f32[2,1] 1 1, f32[1,2] 0 1, {LAYERS}"),
                "router_probs has 1 rows",
            ),
            (
                "com.microsoft::MoE-21 activation_type=swiglu",
                &format!("f32[1,1] 1, f32[1,2] 0 1, {LAYERS}"),
                "fc1: the weight is f32[2, 1, 1], but must have the shape [2, 2, 1]",
            ),
            (
                "com.microsoft::QMoE-21",
                &format!("{CODES}, f32[1,3] 1 1 1, _, u8[1,2,1] 0 0, f32[1,2] 1 1"),
                "fc1: the scale is f32[1, 3], but must have the shape [1, 2]",
            ),
            (
                "com.microsoft::QMoE-21 weights_prepacked=1",
                CODES,
                "weights_prepacked = 1 is not supported",
            ),
            (
                "GroupedMatMul-29",
                "f32[1,1] 1, f32[2,1,1] 2 3, i64[1,1] -1",
                "out of range",
            ),
        ]);
    }
}
