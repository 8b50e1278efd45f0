//! Activation functions.

use std::f64::consts::PI;

use kernscope_graph::{Function, Operand, Tensor};
use kernscope_tensor::{Result, Scalar, bail};

use super::LoweringFn::{Map, One};
use super::{OnnxNode, Table, in_wide_floats};

pub(super) const OPERATORS: Table = &[
    (
        "Celu",
        One(|node| celu(node.input(0)?, node.float("alpha")?.unwrap_or(1.0))),
    ),
    ("Clip", One(clip)),
    (
        "Elu",
        One(|node| scaled_elu(node.input(0)?, node.float("alpha")?.unwrap_or(1.0))),
    ),
    ("GeGLU", One(|node| gelu(node)?.mul(node.input(1)?))),
    ("Gelu", One(gelu)),
    ("HardSigmoid", One(hard_sigmoid)),
    ("HardSwish", One(|node| hard_swish(node.input(0)?))),
    (
        "LeakyRelu",
        One(|node| leaky(node.input(0)?, node.float("alpha")?.unwrap_or(0.01))),
    ),
    (
        "Mish",
        One(|node| in_wide_floats(node.input(0)?, |x| softplus(x)?.tanh()?.mul(x))),
    ),
    ("PRelu", One(prelu)),
    ("Relu", Map(Function::Relu)),
    ("Selu", One(selu)),
    ("Shrink", One(shrink)),
    ("Sigmoid", Map(Function::Sigmoid)),
    (
        "Softplus",
        One(|node| in_wide_floats(node.input(0)?, softplus)),
    ),
    (
        "Softsign",
        One(|node| in_wide_floats(node.input(0)?, |x| x.div(x.abs()?.add(1)?))),
    ),
    ("SwiGLU", One(swiglu)),
    (
        "Swish",
        One(|node| swish(node.input(0)?, node.float("alpha")?.unwrap_or(1.0))),
    ),
    ("Tanh", Map(Function::Tanh)),
    ("ThresholdedRelu", One(thresholded_relu)),
];

pub(super) fn celu(x: &Tensor, alpha: f32) -> Result<Tensor> {
    in_wide_floats(x, |x| {
        x.lt(0)?.select(x.div(alpha)?.expm1()?.mul(alpha)?, x)
    })
}

pub(super) fn hard_swish(x: &Tensor) -> Result<Tensor> {
    in_wide_floats(x, |x| x.div(6)?.add(0.5)?.clamp(0, 1)?.mul(x))
}

/// The limits were attributes before opset 11, and are inputs since.
fn clip(node: &OnnxNode) -> Result<Tensor> {
    let mut x = node.input(0)?.clone();
    let dtype = x.dtype();
    let limit = |name: &str, index: usize| -> Result<Option<Operand>> {
        if node.opset() >= 11 {
            return Ok(node.optional_scalar(index)?.map(Operand::from));
        }
        // The cast turns a limit that is too large for a 16-bit float into an infinity.
        Ok(node
            .float(name)?
            .map(|limit| Scalar::from(limit).cast(dtype).into()))
    };
    if let Some(low) = limit("min", 1)? {
        x = x.maximum(low)?;
    }
    if let Some(high) = limit("max", 2)? {
        x = x.minimum(high)?;
    }
    Ok(x)
}

pub(super) fn scaled_elu(x: &Tensor, alpha: f32) -> Result<Tensor> {
    in_wide_floats(x, |x| x.lt(0)?.select(x.expm1()?.mul(alpha)?, x))
}

fn selu(node: &OnnxNode) -> Result<Tensor> {
    let alpha = node.float("alpha")?.unwrap_or(1.673_263_2);
    let gamma = node.float("gamma")?.unwrap_or(1.050_701);
    in_wide_floats(node.input(0)?, |x| scaled_elu(x, alpha)?.mul(gamma))
}

fn gelu(node: &OnnxNode) -> Result<Tensor> {
    let x = node.input(0)?;
    if node.choice("approximate", &[("none", false), ("tanh", true)])? {
        in_wide_floats(x, tanh_gelu)
    } else {
        x.gelu()
    }
}

pub(super) fn tanh_gelu(x: &Tensor) -> Result<Tensor> {
    let inner = x
        .mul(x)?
        .mul(x)?
        .mul(0.044_715)?
        .add(x)?
        .mul((2.0 / PI).sqrt())?;
    // This is (1 + tanh(inner)) / 2, but does not cancel where that is tiny.
    inner.mul(2)?.sigmoid()?.mul(x)
}

fn swiglu(node: &OnnxNode) -> Result<Tensor> {
    let alpha = node.float("alpha")?.unwrap_or(1.0);
    swish(node.input(0)?, alpha)?.mul(node.input(1)?)
}

fn hard_sigmoid(node: &OnnxNode) -> Result<Tensor> {
    let alpha = node.float("alpha")?.unwrap_or(0.2);
    let beta = node.float("beta")?.unwrap_or(0.5);
    in_wide_floats(node.input(0)?, |x| x.mul(alpha)?.add(beta)?.clamp(0, 1))
}

pub(super) fn leaky(x: &Tensor, slope: impl Into<Operand>) -> Result<Tensor> {
    x.lt(0)?.select(x.mul(slope)?, x)
}

fn prelu(node: &OnnxNode) -> Result<Tensor> {
    if node.opset() < 7 {
        bail!(
            Unsupported,
            "its slope broadcasts by other rules before opset 7, which are not supported"
        );
    }
    leaky(node.input(0)?, node.input(1)?)
}

fn shrink(node: &OnnxNode) -> Result<Tensor> {
    let bias = node.float("bias")?.unwrap_or(0.0);
    let threshold = node.float("lambd")?.unwrap_or(0.5);
    in_wide_floats(node.input(0)?, |x| {
        let above_or_zero = x.gt(threshold)?.select(x.sub(bias)?, 0)?;
        x.lt(-threshold)?.select(x.add(bias)?, above_or_zero)
    })
}

/// `log(1 + exp(x))`, arranged so that the exponential cannot overflow.
pub(super) fn softplus(x: &Tensor) -> Result<Tensor> {
    x.abs()?.neg()?.exp()?.log1p()?.add(x.relu()?)
}

pub(super) fn swish(x: &Tensor, alpha: f32) -> Result<Tensor> {
    in_wide_floats(x, |x| x.mul(alpha)?.sigmoid()?.mul(x))
}

fn thresholded_relu(node: &OnnxNode) -> Result<Tensor> {
    let alpha = node.float("alpha")?.unwrap_or(1.0);
    in_wide_floats(node.input(0)?, |x| x.gt(alpha)?.select(x, 0))
}

#[cfg(test)]
mod tests {
    use crate::fixture::{assert_errors, assert_results};

    #[test]
    fn results() {
        assert_results(&[
            (
                "Celu-12 alpha=2.0",
                "f32[3] -1000 -2 1000",
                "f32[3] -2 -1.264241 1000",
            ),
            ("Clip-7 min=0.0 max=3.4e38", "f16[2] -1 7", "f16[2] 0 7"),
            ("Clip-13", "i32[2] -1 7, _, i32[] 6", "i32[2] -1 6"),
            ("Clip-13", "f32[2] -1 7, f32[] 2, f32[] 1", "f32[2] 1 1"),
            ("Elu-7 alpha=2.0", "f32[2] -1 1000", "f32[2] -1.264241 1000"),
            ("Gelu-20", "f32[2] -1 1", "f32[2] -0.158655 0.841345"),
            (
                "Gelu-20 approximate=tanh",
                "f32[2] -1 1",
                "f32[2] -0.158808 0.841192",
            ),
            ("HardSigmoid-7", "f32[3] -9 1 9", "f32[3] 0 0.7 1"),
            ("HardSwish-14", "f32[3] -4 1 4", "f32[3] 0 0.666667 4"),
            ("LeakyRelu-16", "f32[2] -100 3", "f32[2] -1 3"),
            ("Mish-18", "f32[1] 1", "f32[1] 0.865098"),
            (
                "PRelu-16",
                "f32[2,2] -1 2 -3 4, f32[2,1] 0.5 2",
                "f32[2,2] -0.5 2 -6 4",
            ),
            ("Selu-7", "f32[2] -1 1", "f32[2] -1.111331 1.050701"),
            (
                "Shrink-9 bias=1.5 lambd=2.0",
                "i8[3] -5 2 5",
                "i8[3] -3 0 3",
            ),
            (
                "Softplus-7",
                "f32[3] -1000 0 1000",
                "f32[3] 0 0.693147 1000",
            ),
            ("Softsign-7", "f32[2] -3 1", "f32[2] -0.75 0.5"),
            ("Swish-24", "f32[1] 1", "f32[1] 0.731059"),
            ("ThresholdedRelu-10", "f32[2] 1 1.5", "f32[2] 0 1.5"),
        ]);
    }

    #[test]
    fn errors() {
        assert_errors(&[(
            "Gelu-20 approximate=fast",
            "f32[] 1",
            "approximate = 'fast' is not one of none, tanh",
        )]);
    }
}
