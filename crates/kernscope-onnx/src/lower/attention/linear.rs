//! The layers of models that keep a state of fixed size in place of a cache of keys.

use kernscope_graph::{Tensor, Window};
use kernscope_tensor::{DType, Result, ensure};

use super::heads::{self, Heads};
use super::scores::scale;
use crate::lower::OnnxNode;
use crate::lower::activation::swish;
use crate::lower::checks::{check_steps, count, dims, shaped};
use crate::lower::positions::filled;

/// Each token decays a `[key size, value size]` state, writes its value under its key, and reads with its query.
pub(super) fn linear_attention(node: &OnnxNode) -> Result<Vec<Tensor>> {
    // The size of chunks is advice on speed.
    node.ignore(&["chunk_size"]);
    let [decay, rate] = gates(node)?;
    let query_heads = count(node, "q_num_heads")?;
    let kv_heads = count(node, "kv_num_heads")?;
    let split = |x: &Tensor, count| heads::split(&x.cast(DType::F32)?, count);
    let query = node.input(0)?;
    let past = node.optional_input(3);
    let Heads { q, k, v } = Heads::new(
        split(query, query_heads)?,
        split(node.input(1)?, kv_heads)?,
        split(node.input(2)?, kv_heads)?,
    )?;
    let [batch, _, steps, head_size] = dims("the query", &q)?;
    check_steps(steps)?;
    ensure!(
        k.shape()[2] == steps,
        "the query {} and the key {} differ in length",
        q.ty(),
        k.ty()
    );
    let decay_factor = decay
        .map(|decay| split(decay, kv_heads)?.exp()?.broadcast_to(k.shape()))
        .transpose()?;
    let rate = rate
        .map(|rate| split(&rate.broadcast_to([batch, steps, kv_heads])?, kv_heads))
        .transpose()?;

    let shape = [batch, kv_heads, head_size, v.shape()[3]];
    let mut state = match past {
        Some(past) => shaped("past_state", past, &shape)?.cast(DType::F32)?,
        None => filled(query, 0, DType::F32, shape)?,
    };
    // An empty start gives the result its shape, even if there are no steps.
    let mut reads = vec![filled(
        query,
        0,
        DType::F32,
        [batch, query_heads, 0, shape[3]],
    )?];
    for step in 0..steps {
        let row = |x: &Tensor| x.slice(2, step..=step);
        if let Some(decay_factor) = &decay_factor {
            state = state.mul(row(decay_factor)?.transpose(2, 3)?)?;
        }
        let written = match &rate {
            Some(rate) => row(&v)?.sub(row(&k)?.matmul(&state)?)?.mul(row(rate)?)?,
            None => row(&v)?,
        };
        state = state.add(row(&k)?.transpose(2, 3)?.mul(written)?)?;
        reads.push(heads::grouped_matmul(&row(&q)?, &state)?);
    }
    let y = Tensor::concat(&reads.iter().collect::<Vec<_>>(), 2)?.mul(scale(node, head_size)?)?;
    Ok(vec![
        heads::merge(&y.cast(query.dtype())?)?,
        state.cast(past.unwrap_or(query).dtype())?,
    ])
}

/// The inputs `decay`, which is a logarithm, and `beta`, which is the rate of the delta rule. Each must be given
/// if and only if the update rule uses it.
fn gates<'a>(node: &OnnxNode<'a>) -> Result<[Option<&'a Tensor>; 2]> {
    let rules = [
        ("gated_delta", (true, true)),
        ("gated", (true, false)),
        ("delta", (false, true)),
        ("linear", (false, false)),
    ];
    let (uses_decay, uses_beta) = node.choice("update_rule", &rules)?;
    let gate = |name: &str, index: usize, is_used: bool| {
        let input = node.optional_input(index);
        let verb = if is_used { "needs" } else { "takes no" };
        ensure!(input.is_some() == is_used, "its update_rule {verb} {name}");
        Ok(input)
    };
    Ok([gate("decay", 4, uses_decay)?, gate("beta", 5, uses_beta)?])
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
