//! The gated activations and norms that ONNX Runtime's model builder writes into language models.

use kernscope_graph::Tensor;
use kernscope_tensor::{DType, Result, bail, ensure};

use super::LoweringFn::{Many, One};
use super::activation::{softplus, swish};
use super::checks::{dims, refuse_inputs, shaped};
use super::fused::per_feature;
use super::normalisation::epsilon;
use super::{OnnxNode, Table, in_wide_floats};

pub(super) const OPERATORS: Table = &[
    ("com.microsoft::GatedAdd", One(gated_add)),
    ("com.microsoft::GatedRMSNorm", One(gated_rms_norm)),
    (
        "com.microsoft::LinearAttentionGate",
        Many(linear_attention_gate),
    ),
    ("com.microsoft::ScaledSiLU", One(scaled_silu)),
    ("com.microsoft::SwiGLU", One(swiglu)),
];

/// The size of the last axis.
pub(super) fn features(x: &Tensor) -> Result<usize> {
    Ok(x.shape()[x.shape().axis(-1)?])
}

/// Views of the two halves of the last axis.
pub(super) fn halves(x: &Tensor) -> Result<[Tensor; 2]> {
    let features = features(x)?;
    ensure!(
        features.is_multiple_of(2),
        "the last axis of {} cannot be halved",
        x.ty()
    );
    let middle = features / 2;
    Ok([x.slice(-1, ..middle)?, x.slice(-1, middle..)?])
}

/// A view with the last axis split into `groups` of `size` entries.
pub(super) fn split_features(x: &Tensor, groups: usize, size: usize) -> Result<Tensor> {
    ensure!(
        groups.checked_mul(size) == Some(features(x)?),
        "the last axis of {} is not {groups} groups of {size}",
        x.ty()
    );
    x.reshape([&x.shape()[..x.rank() - 1], &[groups, size]].concat())
}

/// `gate × sigmoid(alpha × gate) × (linear + beta)`, with a limit on both factors.
#[derive(Clone, Copy)]
pub(super) struct SwiGlu {
    alpha: f32,
    beta: f32,
    limit: Option<f32>,
    /// Whether the limit applies to the activated gate, and not to the gate itself.
    pub(super) limits_activation: bool,
}

impl SwiGlu {
    pub(super) fn new(node: &OnnxNode, limit: Option<f32>) -> Result<Self> {
        Ok(Self {
            alpha: node.float("activation_alpha")?.unwrap_or(1.0),
            beta: node.float("activation_beta")?.unwrap_or(0.0),
            limit: limit.filter(|limit| limit.is_finite()),
            limits_activation: false,
        })
    }

    pub(super) fn apply(self, gate: &Tensor, linear: &Tensor) -> Result<Tensor> {
        self.activate(gate)?.mul(self.shift(linear)?)
    }

    fn activate(self, gate: &Tensor) -> Result<Tensor> {
        match self.limit {
            None => swish(gate, self.alpha),
            Some(limit) if self.limits_activation => swish(gate, self.alpha)?.minimum(limit),
            Some(limit) => swish(&gate.minimum(limit)?, self.alpha),
        }
    }

    fn shift(self, linear: &Tensor) -> Result<Tensor> {
        match self.limit {
            None => linear.add(self.beta),
            Some(limit) => linear.clamp(-limit, limit)?.add(self.beta),
        }
    }
}

/// Without a second input, the first holds the gate and then the linear half.
fn swiglu(node: &OnnxNode) -> Result<Tensor> {
    let x = node.input(0)?;
    let [gate, linear] = match node.optional_input(1) {
        Some(linear) => [x.clone(), shaped("up", linear, x.shape())?.clone()],
        None => halves(x)?,
    };
    let wide = x.dtype().arithmetic();
    let swiglu = SwiGlu::new(node, node.float("limit")?.filter(|&limit| limit > 0.0))?;
    let mut activated = swiglu.activate(&gate.cast(wide)?)?;
    if node.flag("round_activation")?.unwrap_or(false) {
        activated = activated.cast(x.dtype())?.cast(wide)?;
    }
    let shifted = swiglu.shift(&linear.cast(wide)?)?;
    activated.mul(shifted)?.cast(x.dtype())
}

fn gated_add(node: &OnnxNode) -> Result<Tensor> {
    refuse_inputs(node, 3, &["gate_weight"])?;
    let x = node.input(0)?;
    let y = shaped("Y", node.input(1)?, x.shape())?;
    let per_row = x.shape().with(x.shape().axis(-1)?, 1);
    x.add(y.mul(shaped("the gate", node.input(2)?, &per_row)?)?)
}

/// Each group of as many features as the scale has is normalised on its own.
fn gated_rms_norm(node: &OnnxNode) -> Result<Tensor> {
    let x = node.input(0)?;
    let scale = node.input(1)?;
    let [size] = dims("the scale", scale)?;
    let groups = features(x)? / size.max(1);
    let wide = x.dtype().arithmetic();
    let gate = shaped("the gate", node.input(2)?, x.shape())?;
    let gate = split_features(gate, groups, size)?.cast(wide)?;
    let activations = [("silu", true), ("swish", true), ("sigmoid", false)];
    let activated = if node.choice("activation", &activations)? {
        swish(&gate, 1.0)?
    } else {
        gate.sigmoid()?
    };
    let gated = in_wide_floats(&split_features(x, groups, size)?, |x| {
        let normalised = x.rms_norm(-1, Some(&scale.cast(wide)?), epsilon(node)?)?;
        normalised.mul(activated)
    })?;
    gated.reshape(x.shape())
}

/// The logarithm of the decay, and the rate of the delta rule.
fn linear_attention_gate(node: &OnnxNode) -> Result<Vec<Tensor>> {
    let a = node.input(0)?;
    let bias = per_feature("dt_bias", node.input(1)?, a)?;
    let scale = per_feature("decay_scale", node.input(2)?, a)?;
    let decay = softplus(&a.cast(DType::F32)?.add(bias)?)?.mul(scale)?;
    let mut outputs = vec![decay.cast(a.dtype())?];
    match node.optional_input(3) {
        Some(b) => outputs.push(shaped("b", b, a.shape())?.sigmoid()?),
        None if node.wants_output(1) => bail!(Invalid, "the output 'beta' needs the input 'b'"),
        None => {}
    }
    Ok(outputs)
}

/// Each step is rounded to the type of the input.
fn scaled_silu(node: &OnnxNode) -> Result<Tensor> {
    let alpha = node.float("alpha")?.unwrap_or(1.0);
    let scale = node.optional_scalar(1)?;
    let scaled = in_wide_floats(node.input(0)?, |x| match scale {
        Some(scale) => x.mul(scale.cast(x.dtype())?),
        None => x.mul(alpha),
    })?;
    scaled.sigmoid()?.mul(&scaled)
}
