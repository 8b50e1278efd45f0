//! Linear attention, which keeps a state of fixed size in place of a cache of keys.
//!
//! Each token decays a `[key size, value size]` state, writes its value under its key, and reads with its query.

use std::ops::{Range, RangeInclusive};

use kernscope_graph::{Op, Reduction, Tensor, ops};
use kernscope_tensor::{DType, Result, bail, ensure};

use super::heads;
use super::scores::scale;
use super::stateful::{StateWindow, packed_sequences};
use crate::lower::OnnxNode;
use crate::lower::activation::softplus;
use crate::lower::checks::{check_steps, count, dims, optional_count, refuse_inputs, shaped};
use crate::lower::gates::{features, split_features};
use crate::lower::positions::filled;

/// One op reads and writes its state up to this many times, since drivers end a dispatch that runs long.
const MAX_ACCESSES: usize = 4096;
/// Where the op has the state among its inputs. Only the rates of the delta rule come after it.
const STATE_INPUT: usize = 4;

/// The inputs `decay` and `beta` of all three operators.
const DECAY: usize = 4;
const BETA: usize = 5;

/// The operands of the recurrence, as `f32[batch, heads, tokens, size]`.
struct Tokens {
    q: Tensor,
    k: Tensor,
    /// There is a state for each of its heads. Neighbouring ones may share a head of the keys or of the queries.
    v: Tensor,
    /// The logarithm of the decay, for each head or for each row of its state.
    decay: Option<Tensor>,
    /// The rate of the delta rule, with a size of 1.
    rate: Option<Tensor>,
}

impl Tokens {
    /// The operands of `LinearAttention`, which come as `[batch, tokens, heads × size]`.
    fn from_merged_heads(node: &OnnxNode, key_heads: usize, value_heads: usize) -> Result<Self> {
        // The size of chunks is advice on speed.
        node.ignore(&["chunk_size"]);
        let [decay, beta] = gates(node)?;
        let split = |x: &Tensor, count| heads::split(&x.cast(DType::F32)?, count);
        let q = split(node.input(0)?, count(node, "q_num_heads")?)?;
        let [batch, _, steps, _] = dims("the query", &q)?;
        let per_head = |beta: &Tensor| {
            split(
                &beta.broadcast_to([batch, steps, value_heads])?,
                value_heads,
            )
        };
        Ok(Self {
            q,
            k: split(node.input(1)?, key_heads)?,
            v: split(node.input(2)?, value_heads)?,
            decay: decay.map(|decay| split(decay, value_heads)).transpose()?,
            rate: beta.map(per_head).transpose()?,
        })
    }

    /// The result of `LinearAttention`, and its states: the past one, and then that after each of `ends` tokens.
    fn run(
        &self,
        node: &OnnxNode,
        window: StateWindow,
        ends: RangeInclusive<usize>,
    ) -> Result<(Tensor, Vec<Tensor>)> {
        let past = node.optional_input(3);
        let state_type = past.unwrap_or(node.input(0)?).dtype();
        let mut state = match past {
            Some(past) => window.last(past, &self.state_shape())?.cast(DType::F32)?,
            None => filled(&self.v, 0, DType::F32, self.state_shape())?,
        };
        let operands = self.operands()?;
        let mut reads = Vec::new();
        let mut states = vec![state.cast(state_type)?];
        let mut start = 0;
        for end in ends {
            state = advance(&operands, state, start..end, &mut reads)?;
            states.push(state.cast(state_type)?);
            start = end;
        }
        let output = self.output(node, &reads)?;
        let [batch, steps, head_count, width] = dims("the result", &output)?;
        Ok((output.reshape([batch, steps, head_count * width])?, states))
    }

    fn state_shape(&self) -> [usize; 4] {
        let v = self.v.shape();
        [v[0], v[1], self.q.shape()[3], v[3]]
    }

    /// The inputs of the op that have an axis of steps.
    fn operands(&self) -> Result<Vec<Tensor>> {
        let [batch, head_count, steps, _] = dims("the value", &self.v)?;
        check_steps(steps)?;
        let depth = self.q.shape()[3];
        let query_heads = self.q.shape()[1];
        let q = if query_heads < head_count {
            share(&self.q, head_count)?
        } else {
            self.q.clone()
        };
        let k = share(&self.k, head_count)?;
        let per_row = [batch, head_count, steps, depth];
        ensure!(
            *k.shape() == per_row && q.shape()[0] == batch && q.shape()[2] == steps,
            "the query {}, the key {} and the value {} do not suit each other",
            self.q.ty(),
            self.k.ty(),
            self.v.ty()
        );
        let decay = match &self.decay {
            Some(logarithm) => logarithm.exp()?.broadcast_to(per_row)?,
            None => filled(&k, 1, DType::F32, per_row)?,
        };
        let queries = heads::group(&q, head_count)?.transpose(2, 3)?;
        let mut operands = vec![queries, k, self.v.clone(), decay];
        if let Some(rate) = &self.rate {
            operands.push(rate.squeeze(3)?.broadcast_to([batch, head_count, steps])?);
        }
        Ok(operands)
    }

    /// The result from all the reads, in the type of the node's first input.
    fn output(&self, node: &OnnxNode, reads: &[Tensor]) -> Result<Tensor> {
        let [batch, head_count, depth, width] = self.state_shape();
        let joined = match reads {
            [] => {
                let shape = [batch, 0, head_count.max(self.q.shape()[1]), width];
                filled(&self.v, 0, DType::F32, shape)?
            }
            [all] => all.clone(),
            _ => Tensor::concat(&reads.iter().collect::<Vec<_>>(), 1)?,
        };
        joined
            .mul(scale(node, depth)?)?
            .cast(node.input(0)?.dtype())
    }
}

/// Takes a state through some steps of the [operands](Tokens::operands). It adds what they read to `reads`, as
/// `[batch, tokens, heads, size]`.
fn advance(
    operands: &[Tensor],
    mut state: Tensor,
    steps: Range<usize>,
    reads: &mut Vec<Tensor>,
) -> Result<Tensor> {
    let [batch, head_count, _, width] = dims("the state", &state)?;
    let queries = operands[0].shape()[3];
    let op = ops::LinearAttention {
        delta_rule: operands.len() > STATE_INPUT,
    };
    let most_steps = (MAX_ACCESSES / (1 + queries)).max(1);
    for start in steps.clone().step_by(most_steps) {
        let length = most_steps.min(steps.end - start);
        let mut inputs = Vec::new();
        for operand in operands {
            inputs.push(operand.slice(2, start..start + length)?);
        }
        inputs.insert(STATE_INPUT, state);
        let inputs: Vec<_> = inputs.iter().collect();
        let result = Op::from(op.clone()).apply(&inputs)?.swap_remove(0);
        let by_token = result
            .slice(2, ..length * queries)?
            .reshape([batch, head_count, length, queries, width])?
            .transpose(1, 2)?;
        reads.push(by_token.reshape([batch, length, head_count * queries, width])?);
        state = result.slice(2, length * queries..)?;
    }
    Ok(state)
}

/// Repeats each head for its neighbours, so that there are `head_count`.
fn share(x: &Tensor, head_count: usize) -> Result<Tensor> {
    let [batch, own_heads, tokens, size] = dims("an operand", x)?;
    if own_heads == head_count {
        return Ok(x.clone());
    }
    ensure!(
        own_heads > 0 && head_count.is_multiple_of(own_heads),
        "{head_count} heads of values cannot share the {own_heads} heads of {}",
        x.ty()
    );
    x.unsqueeze(2)?
        .broadcast_to([batch, own_heads, head_count / own_heads, tokens, size])?
        .reshape([batch, head_count, tokens, size])
}

/// The inputs `decay` and `beta`, each if the update rule uses it.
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
        ensure!(input.is_some() || !is_used, "its update_rule needs {name}");
        Ok(input.filter(|_| is_used))
    };
    Ok([
        gate("decay", DECAY, uses_decay)?,
        gate("beta", BETA, uses_beta)?,
    ])
}

/// The standard forbids a gate that the update rule does not use, where Microsoft's operator overlooks it.
pub(super) fn standard(node: &OnnxNode) -> Result<Vec<Tensor>> {
    let [decay, beta] = gates(node)?;
    for (name, index, gate) in [("decay", DECAY, decay), ("beta", BETA, beta)] {
        let is_unused = gate.is_none() && node.optional_input(index).is_some();
        ensure!(!is_unused, "its update_rule takes no {name}");
    }
    let key_heads = count(node, "kv_num_heads")?;
    let value_heads = if node.opset() < 29 {
        None
    } else {
        optional_count(node, "v_num_heads")?
    };
    let tokens = Tokens::from_merged_heads(node, key_heads, value_heads.unwrap_or(key_heads))?;
    let steps = tokens.v.shape()[2];
    if node.opset() < 29 || !node.wants_output(2) {
        let (output, states) = tokens.run(node, StateWindow::NONE, steps..=steps)?;
        return Ok(vec![output, states[1].clone()]);
    }
    let (output, states) = tokens.run(node, StateWindow::NONE, 1..=steps)?;
    // The first state only gives the shape, should there be no tokens.
    let mut trajectory = vec![states[0].unsqueeze(1)?.slice(1, ..0)?];
    for state in &states[1..] {
        trajectory.push(state.unsqueeze(1)?);
    }
    let trajectory = Tensor::concat(&trajectory.iter().collect::<Vec<_>>(), 1)?;
    Ok(vec![output, states[steps].clone(), trajectory])
}

/// Its `kv_num_heads` counts the heads of the values. The keys have as many as their width holds.
pub(super) fn microsoft(node: &OnnxNode) -> Result<Vec<Tensor>> {
    let depth = features(node.input(0)?)? / count(node, "q_num_heads")?;
    let key_heads = features(node.input(1)?)? / depth.max(1);
    let tokens = Tokens::from_merged_heads(node, key_heads, count(node, "kv_num_heads")?)?;
    let window = StateWindow::of(node)?;
    let (output, states) = tokens.run(node, window, window.ends(tokens.v.shape()[2]))?;
    let present = window.stack(&states[1..], &states[states.len() - 1])?;
    Ok(vec![output, present])
}

/// `GatedDeltaNet`: the same recurrence on tokens that are packed end to end, with a transposed state.
pub(super) fn gated_delta_net(node: &OnnxNode) -> Result<Vec<Tensor>> {
    node.ignore(&["chunk_size"]);
    node.supports_only("state_update_capacity", 0)?;
    refuse_inputs(node, 9, &["capture_count"])?;
    // With no capacity, there are no updates for this input to switch off.
    node.optional_input(10);
    let initial = node.optional_input(6);
    let [q, k, v] = packed_operands(node, initial)?;
    let token_axes = &v.shape()[..v.rank() - 2];
    let total: usize = token_axes.iter().product();
    let is_ragged = node.optional_input(3).is_some();
    let batch = match (token_axes, initial) {
        _ if is_ragged => 1,
        (&[batch, _], _) => batch,
        (_, Some(initial)) => dims::<4>("initial_state", initial)?[0],
        (_, None) => bail!(Invalid, "it needs cu_seqlens or initial_state"),
    };
    let steps = total / batch.max(1);
    let arrange = |x: &Tensor| {
        let Some((&head_count, size)) = x
            .shape()
            .get(token_axes.len()..)
            .and_then(<[_]>::split_first)
        else {
            bail!(Invalid, "{} has no axis of heads", x.ty());
        };
        let shape = [batch, steps, head_count, size.iter().product()];
        x.cast(DType::F32)?.reshape(shape)?.transpose(1, 2)
    };
    let [decay, beta] = gates(node)?;
    let mut tokens = Tokens {
        q: arrange(&q)?,
        k: arrange(&k)?,
        v: arrange(&v)?,
        decay: decay.map(arrange).transpose()?,
        rate: beta.map(arrange).transpose()?,
    };
    activate(node, &mut tokens)?;

    let sequences = if is_ragged {
        packed_sequences(node, 3, total)?
    } else {
        std::iter::once(0..steps).collect()
    };
    let [_, head_count, depth, width] = tokens.state_shape();
    let state_shape = [batch * sequences.len(), head_count, width, depth];
    let initial = match initial {
        Some(initial) => shaped("initial_state", initial, &state_shape)?.clone(),
        None => filled(&v, 0, DType::F32, state_shape)?,
    };
    let operands = tokens.operands()?;
    let mut reads = Vec::new();
    let mut states = Vec::new();
    for (index, steps) in sequences.into_iter().enumerate() {
        let state = initial.slice(0, index * batch..(index + 1) * batch)?;
        let state = advance(&operands, state.transpose(2, 3)?, steps, &mut reads)?;
        states.push(state.transpose(2, 3)?);
    }
    Ok(vec![
        tokens.output(node, &reads)?.reshape(v.shape())?,
        Tensor::concat(&states.iter().collect::<Vec<_>>(), 0)?,
        filled(&v, 0, DType::F32, [state_shape[0], 0])?,
    ])
}

/// The queries, keys and values of `GatedDeltaNet`, as `[..., heads, size]`. They may come side by side in one input.
fn packed_operands(node: &OnnxNode, initial: Option<&Tensor>) -> Result<[Tensor; 3]> {
    let query = node.input(0)?;
    if node.optional_input(1).is_some() || node.optional_input(2).is_some() {
        let value = node.input(2)?;
        ensure!(
            matches!(value.rank(), 3 | 4),
            "the value {} must have 3 or 4 axes",
            value.ty()
        );
        return Ok([query.clone(), node.input(1)?.clone(), value.clone()]);
    }
    let Some(initial) = initial else {
        bail!(
            Invalid,
            "packed queries, keys and values need initial_state"
        );
    };
    let [_, value_heads, width, depth] = dims("initial_state", initial)?;
    let key_heads = features(query)?.saturating_sub(value_heads * width) / (2 * depth).max(1);
    let key_start = key_heads * depth;
    Ok([
        split_features(&query.slice(-1, ..key_start)?, key_heads, depth)?,
        split_features(
            &query.slice(-1, key_start..2 * key_start)?,
            key_heads,
            depth,
        )?,
        split_features(&query.slice(-1, 2 * key_start..)?, value_heads, width)?,
    ])
}

/// Applies the norms and the activations that `GatedDeltaNet` includes.
fn activate(node: &OnnxNode, tokens: &mut Tokens) -> Result<()> {
    if node.flag("qk_l2_norm")?.unwrap_or(false) {
        for x in [&mut tokens.q, &mut tokens.k] {
            let squares = x.mul(&*x)?.reduce(Reduction::Sum, 3, true)?;
            *x = x.div(squares.add(1e-12)?.sqrt()?)?;
        }
    }
    if node.choice("beta_activation", &[("none", false), ("sigmoid", true)])? {
        tokens.rate = tokens.rate.as_ref().map(Tensor::sigmoid).transpose()?;
    }

    let activations = [
        ("none", None),
        ("softplus", Some(DecayGate::Softplus)),
        ("qwen", Some(DecayGate::Softplus)),
        ("sigmoid", Some(DecayGate::Sigmoid)),
        ("kda", Some(DecayGate::Sigmoid)),
    ];
    let lower_bound = node.float("gate_lower_bound")?.unwrap_or(-5.0);
    let (Some(gate), Some(raw)) = (node.choice("gate_activation", &activations)?, &tokens.decay)
    else {
        return Ok(());
    };
    let head_count = tokens.v.shape()[1];
    let log_speeds = shaped("a_log", node.input(7)?, &[head_count])?;
    let speeds = log_speeds.exp()?.reshape([head_count, 1, 1])?;
    let bias = node.input(8)?;
    let per_head = bias.shape().elements() / head_count.max(1);
    let biased = raw.add(bias.reshape([head_count, 1, per_head])?)?;
    tokens.decay = Some(match gate {
        DecayGate::Softplus => softplus(&biased)?.mul(speeds)?.neg()?,
        DecayGate::Sigmoid => biased.mul(speeds)?.sigmoid()?.mul(lower_bound)?,
    });
    Ok(())
}

/// How a projection becomes the logarithm of a decay.
#[derive(Clone, Copy)]
enum DecayGate {
    Softplus,
    Sigmoid,
}
