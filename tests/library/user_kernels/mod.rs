//! Users' WGSL, as new ops and in place of built-in ones.

mod errors;
mod new_ops;
mod replacements;

use kernscope::{Attributes, CustomOp, Dispatch, Result, Tensor, Wgsl, WgslKernel};

/// Multiplies its input by a uniform.
const SCALE: &str = include_str!("scale.wgsl");

/// An op whose output has the type of its input.
fn unary(name: &str) -> CustomOp {
    CustomOp::new(name, &["x"], |types, _| Ok(types.to_vec()))
}

fn factor(attributes: &Attributes) -> Result<f32> {
    Ok(attributes.float("factor")?.unwrap_or(2.0))
}

/// Launches `text`, which has the bindings of [`SCALE`], with the attribute `factor` as its uniform.
fn scaling(op: &CustomOp, text: &str) -> WgslKernel {
    WgslKernel::new(op, Wgsl::new("shaders/scale.wgsl", text)).dispatch(|call| {
        Ok(Dispatch::threads([call.outputs[0].shape.elements(), 1, 1])
            .uniform(&[factor(call.attributes)?]))
    })
}

#[track_caller]
fn apply(op: &CustomOp, x: &Tensor) -> Result<Tensor> {
    Ok(Tensor::custom(op, &[x], Attributes::new())?.remove(0))
}
