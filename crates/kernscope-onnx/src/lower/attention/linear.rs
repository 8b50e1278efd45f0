//! The layers of models that keep a state of fixed size in place of a cache of keys.

use kernscope_graph::{Tensor, Window};
use kernscope_tensor::{DType, Result, ensure};

use super::heads::{self, Heads};
use super::scores::scale;
use crate::lower::OnnxNode;
use crate::lower::activation::swish;
use crate::lower::checks::{check_steps, count, dims, shaped};
use crate::lower::positions::filled;

/// Each token fades a `[depth, width]` state, writes its value under its key, and reads with its query.
pub(super) fn linear_attention(node: &OnnxNode) -> Result<Vec<Tensor>> {
    // The size of chunks is advice on speed.
    node.ignore(&["chunk_size"]);
    let [decay, rate] = gates(node)?;
    let own = count(node, "q_num_heads")?;
    let shared = count(node, "kv_num_heads")?;
    let split = |x: &Tensor, count| heads::split(&x.cast(DType::F32)?, count);
    let query = node.input(0)?;
    let past = node.optional_input(3);
    let Heads { q, k, v } = Heads::new(
        split(query, own)?,
        split(node.input(1)?, shared)?,
        split(node.input(2)?, shared)?,
    )?;
    let [batch, _, steps, depth] = dims("the query", &q)?;
    check_steps(steps)?;
    ensure!(
        k.shape()[2] == steps,
        "the query {} and the key {} differ in length",
        q.ty(),
        k.ty()
    );
    let fading = decay
        .map(|decay| split(decay, shared)?.exp()?.broadcast_to(k.shape()))
        .transpose()?;
    let rate = rate
        .map(|rate| split(&rate.broadcast_to([batch, steps, shared])?, shared))
        .transpose()?;

    let shape = [batch, shared, depth, v.shape()[3]];
    let mut state = match past {
        Some(past) => shaped("past_state", past, &shape)?.cast(DType::F32)?,
        None => filled(query, 0, DType::F32, shape)?,
    };
    // An empty start gives the result its shape, even if there are no steps.
    let mut reads = vec![filled(query, 0, DType::F32, [batch, own, 0, shape[3]])?];
    for step in 0..steps {
        let row = |x: &Tensor| x.slice(2, step..=step);
        if let Some(fading) = &fading {
            state = state.mul(row(fading)?.transpose(2, 3)?)?;
        }
        let written = match &rate {
            Some(rate) => row(&v)?.sub(row(&k)?.matmul(&state)?)?.mul(row(rate)?)?,
            None => row(&v)?,
        };
        state = state.add(row(&k)?.transpose(2, 3)?.mul(written)?)?;
        reads.push(heads::grouped_matmul(&row(&q)?, &state)?);
    }
    let y = Tensor::concat(&reads.iter().collect::<Vec<_>>(), 2)?.mul(scale(node, depth)?)?;
    Ok(vec![
        heads::merge(&y.cast(query.dtype())?)?,
        state.cast(past.unwrap_or(query).dtype())?,
    ])
}

/// The logarithm of the decay and the rate of the delta rule, each if and only if the rule has it.
fn gates<'a>(node: &OnnxNode<'a>) -> Result<[Option<&'a Tensor>; 2]> {
    let rules = [
        ("gated_delta", [true, true]),
        ("gated", [true, false]),
        ("delta", [false, true]),
        ("linear", [false, false]),
    ];
    let needed = node.choice("update_rule", &rules)?;
    let gates = [node.optional_input(4), node.optional_input(5)];
    for ((name, gate), needed) in ["decay", "beta"].into_iter().zip(gates).zip(needed) {
        let verb = if needed { "needs" } else { "takes no" };
        ensure!(gate.is_some() == needed, "its update_rule {verb} {name}");
    }
    Ok(gates)
}

/// A convolution of each channel that continues from the last inputs of the call before.
pub(super) fn causal_conv_with_state(node: &OnnxNode) -> Result<Vec<Tensor>> {
    let x = node.input(0)?;
    let filter = node.input(1)?;
    let [batch, channels, length] = dims("the input", x)?;
    let [_, _, taps] = dims("the weight", filter)?;
    let filter = shaped("the weight", filter, &[channels, 1, taps])?;
    let kept = [batch, channels, taps.saturating_sub(1)];
    let past = match node.optional_input(3) {
        Some(past) => shaped("past_state", past, &kept)?.clone(),
        None => filled(x, 0, x.dtype(), kept)?,
    };
    let joined = Tensor::concat(&[&past, x], 2)?;
    let y = joined.conv(filter, node.optional_input(2), &Window::new())?;
    let gated = node.choice(
        "activation",
        &[("none", false), ("silu", true), ("swish", true)],
    )?;
    let y = if gated { swish(&y, 1.0)? } else { y };
    Ok(vec![y, joined.slice(2, length..)?])
}
