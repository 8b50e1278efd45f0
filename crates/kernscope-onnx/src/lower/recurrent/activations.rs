//! The activations of a recurrent layer, which may differ between its directions.

use std::collections::HashMap;

use kernscope_graph::{Arg, Expr, Op, Recorder, Tensor};
use kernscope_tensor::{DType, Result, TensorType, bail, ensure};

use crate::lower::OnnxNode;
use crate::lower::named_activation::Activation;

/// The layer clips what enters its gates and its candidate, whose activations come first, but not a cell state.
const CLIPPED_ACTIVATIONS: usize = 2;

/// The activations of each direction, as functions of `dtype`. `defaults` names those of one direction.
pub(super) fn activations(
    node: &OnnxNode,
    directions: usize,
    defaults: &[&str],
    dtype: DType,
) -> Result<Vec<Vec<Expr>>> {
    let roles = defaults.len();
    let given = node
        .texts("activations")?
        .map(|names| names.iter().map(String::as_str).collect());
    let names: Vec<_> = given.unwrap_or_else(|| defaults.repeat(directions));
    // RNN's default names both directions, and files repeat it for a layer that has one.
    let suits = [roles * directions, roles * 2].contains(&names.len());
    ensure!(
        suits,
        "it has {} activations, but takes {}",
        names.len(),
        roles * directions
    );

    let list = |name| {
        node.floats(name)
            .map(|factors| factors.unwrap_or_default().iter().copied())
    };
    let mut factors = [list("activation_alpha")?, list("activation_beta")?];
    let clip = node.float("clip")?;
    let mut all = Vec::new();
    for (position, name) in names.into_iter().enumerate() {
        // Each activation takes the next alpha and the next beta, if it needs them.
        let activation = Activation::new(name, |index| factors[index].next())?;
        all.push(as_expression(dtype, |x| match clip {
            Some(clip) if position % roles < CLIPPED_ACTIVATIONS => {
                activation.apply(&x.clamp(-clip, clip)?)
            }
            _ => activation.apply(x),
        })?);
    }
    Ok(all.chunks(roles).take(directions).map(Vec::from).collect())
}

/// Records an elementwise formula, and joins its ops into one expression.
fn as_expression(dtype: DType, formula: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Expr> {
    let recorder = Recorder::without_folding();
    let x = recorder.input(TensorType::new(dtype, []))?;
    let graph = recorder.finish(&[formula(&x)?])?;
    let mut whole = Expr::IDENTITY;
    let mut args = HashMap::from([(graph.inputs()[0], Arg::Input(0))]);
    for id in graph.schedule() {
        let node = &graph[id];
        let Op::Map(part) = &node.op else {
            bail!(Unsupported, "an activation is not elementwise");
        };
        let result = whole.append(part, |input| args[&node.inputs[input]]);
        args.insert(node.outputs[0], result);
    }
    Ok(whole)
}
