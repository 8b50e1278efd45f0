//! The operands of attention, arranged as `[batch, heads, tokens, head size]`.

use kernscope_graph::Tensor;
use kernscope_tensor::{Result, bail, ensure};

use crate::lower::OnnxNode;
use crate::lower::checks::{dims, shaped};

/// A view of `[batch, tokens, heads × head size]` as `[batch, heads, tokens, head size]`.
pub(super) fn split(x: &Tensor, heads: usize) -> Result<Tensor> {
    match x.shape()[..] {
        [batch, tokens, width] if heads > 0 && width.is_multiple_of(heads) => x
            .reshape([batch, tokens, heads, width / heads])?
            .transpose(1, 2),
        _ => bail!(
            Invalid,
            "{} is not [batch, tokens, {heads} heads × head size]",
            x.ty()
        ),
    }
}

/// Like [`split`], but a tensor that is split already stays as it is.
pub(super) fn split_if_merged(x: &Tensor, heads: usize) -> Result<Tensor> {
    if x.rank() != 4 {
        return split(x, heads);
    }
    ensure!(
        x.shape()[1] == heads,
        "{} does not have {heads} heads",
        x.ty()
    );
    Ok(x.clone())
}

/// The inverse of [`split`].
pub(super) fn merge(x: &Tensor) -> Result<Tensor> {
    let [batch, heads, tokens, head_size] = dims("the result", x)?;
    x.transpose(1, 2)?
        .reshape([batch, tokens, heads * head_size])
}

/// A view as `[batch, groups, heads / groups, tokens, head size]`, where each group shares one head of keys.
pub(super) fn group(x: &Tensor, groups: usize) -> Result<Tensor> {
    let [batch, heads, tokens, head_size] = dims("an operand", x)?;
    ensure!(
        groups > 0 && heads.is_multiple_of(groups),
        "{heads} heads of queries cannot share {groups} heads of keys"
    );
    x.reshape([batch, groups, heads / groups, tokens, head_size])
}

/// The inverse of [`group`].
pub(super) fn ungroup(x: &Tensor) -> Result<Tensor> {
    let [batch, groups, members, tokens, head_size] = dims("the result", x)?;
    x.reshape([batch, groups * members, tokens, head_size])
}

/// Multiplies each head of `x` by the head of `shared` that its group has, without copying either.
pub(super) fn grouped_matmul(x: &Tensor, shared: &Tensor) -> Result<Tensor> {
    let groups = group(x, shared.shape()[1])?;
    let shared = shared.cast(x.dtype())?.unsqueeze(2)?;
    ungroup(&groups.matmul(&shared)?)
}

/// The two halves of a key-value cache.
pub(super) struct KeyValue {
    pub(super) key: Tensor,
    pub(super) value: Tensor,
}

/// The past keys and values, which are input `first` and the next, and come together or not at all.
pub(super) fn past(node: &OnnxNode, first: usize) -> Result<Option<KeyValue>> {
    if node.optional_input(first).is_none() && node.optional_input(first + 1).is_none() {
        return Ok(None);
    }
    Ok(Some(KeyValue {
        key: node.input(first)?.clone(),
        value: node.input(first + 1)?.clone(),
    }))
}

/// The queries, keys and values. There may be fewer heads of keys and values than of queries.
pub(super) struct Heads {
    pub(super) q: Tensor,
    pub(super) k: Tensor,
    pub(super) v: Tensor,
}

impl Heads {
    pub(super) fn new(q: Tensor, k: Tensor, v: Tensor) -> Result<Self> {
        let [batch, _, _, head_size] = dims("the query", &q)?;
        let [_, kv_heads, keys, _] = dims("the key", &k)?;
        let [_, _, _, value_size] = dims("the value", &v)?;
        ensure!(
            *k.shape() == [batch, kv_heads, keys, head_size]
                && *v.shape() == [batch, kv_heads, keys, value_size],
            "the query {}, the key {} and the value {} do not suit each other",
            q.ty(),
            k.ty(),
            v.ty()
        );
        Ok(Self { q, k, v })
    }

    /// The number of rows in a cache, which must be like these keys and values in all else.
    pub(super) fn past_length(&self, past: &KeyValue) -> Result<usize> {
        let [_, _, rows, _] = dims("past_key", &past.key)?;
        let halves = [
            ("past_key", &past.key, &self.k),
            ("past_value", &past.value, &self.v),
        ];
        for (name, past, new) in halves {
            shaped(name, past, &new.shape().with(2, rows))?;
            if past.dtype() != new.dtype() {
                bail!(
                    Unsupported,
                    "{name} is {}, but only a cache of {} is supported",
                    past.ty(),
                    new.dtype()
                );
            }
        }
        Ok(rows)
    }

    /// Puts past keys and values before the new ones, and returns how many there were.
    pub(super) fn prepend(&mut self, past: Option<KeyValue>) -> Result<usize> {
        let Some(past) = past else { return Ok(0) };
        let past_length = self.past_length(&past)?;
        self.k = Tensor::concat(&[&past.key, &self.k], 2)?;
        self.v = Tensor::concat(&[&past.value, &self.v], 2)?;
        Ok(past_length)
    }

    pub(super) fn keys_and_values(&self) -> KeyValue {
        KeyValue {
            key: self.k.clone(),
            value: self.v.clone(),
        }
    }

    /// The shape of the scores: `[batch, heads, queries, keys]`.
    pub(super) fn scores_shape(&self) -> [usize; 4] {
        let q = self.q.shape();
        [q[0], q[1], q[2], self.k.shape()[2]]
    }
}
