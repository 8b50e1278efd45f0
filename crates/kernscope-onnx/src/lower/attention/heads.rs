//! Ways to arrange `[batch, heads, tokens, depth]`.

use kernscope_graph::Tensor;
use kernscope_tensor::{Result, bail, ensure};

use crate::lower::Node;
use crate::lower::checks::dims;

/// A view of `[batch, tokens, heads × depth]` by heads. A tensor that has them already stays as it is.
pub(super) fn split(x: &Tensor, heads: usize) -> Result<Tensor> {
    match x.shape()[..] {
        [batch, tokens, width] if heads > 0 && width.is_multiple_of(heads) => x
            .reshape([batch, tokens, heads, width / heads])?
            .transpose(1, 2),
        [_, own, _, _] if own == heads => Ok(x.clone()),
        _ => bail!(Invalid, "{} does not have {heads} heads", x.ty()),
    }
}

/// The inverse of [`split`].
pub(super) fn merge(x: &Tensor) -> Result<Tensor> {
    let [batch, heads, tokens, depth] = dims("the result", x)?;
    x.transpose(1, 2)?.reshape([batch, tokens, heads * depth])
}

/// A view as `[batch, groups, heads / groups, tokens, depth]`, where each group shares one head of keys.
pub(super) fn group(x: &Tensor, groups: usize) -> Result<Tensor> {
    let [batch, heads, tokens, depth] = dims("an operand", x)?;
    let shared = groups > 0 && heads.is_multiple_of(groups);
    ensure!(
        shared,
        "{heads} heads of queries cannot share {groups} heads of keys"
    );
    x.reshape([batch, groups, heads / groups, tokens, depth])
}

/// The inverse of [`group`].
pub(super) fn ungroup(x: &Tensor) -> Result<Tensor> {
    let [batch, groups, members, tokens, depth] = dims("the result", x)?;
    x.reshape([batch, groups * members, tokens, depth])
}

/// The past keys and values, which are input `first` and the next, and come together or not at all.
pub(super) fn past<'a>(node: &Node<'a>, first: usize) -> Result<Option<[&'a Tensor; 2]>> {
    match [first, first + 1].map(|index| node.optional_input(index)) {
        [None, None] => Ok(None),
        _ => Ok(Some([node.input(first)?, node.input(first + 1)?])),
    }
}

/// The operands of attention. There may be fewer heads of keys and values than of queries.
pub(super) struct Heads {
    pub(super) q: Tensor,
    pub(super) k: Tensor,
    pub(super) v: Tensor,
}

impl Heads {
    pub(super) fn new(q: Tensor, k: Tensor, v: Tensor) -> Result<Self> {
        let [batch, _, _, depth] = dims("the query", &q)?;
        let [_, heads, keys, _] = dims("the key", &k)?;
        let suit = *k.shape() == [batch, heads, keys, depth]
            && dims::<4>("the value", &v)?[..3] == k.shape()[..3];
        ensure!(
            suit,
            "the query {}, the key {} and the value {} do not suit each other",
            q.ty(),
            k.ty(),
            v.ty()
        );
        Ok(Self { q, k, v })
    }

    /// Puts past keys and values before the present ones, and returns how many there were.
    pub(super) fn prepend(&mut self, past: Option<[&Tensor; 2]>) -> Result<usize> {
        let Some([k, v]) = past else { return Ok(0) };
        *self = Self::new(
            self.q.clone(),
            Tensor::concat(&[k, &self.k], 2)?,
            Tensor::concat(&[v, &self.v], 2)?,
        )?;
        Ok(k.shape()[2])
    }

    /// The shape of the scores: `[batch, heads, queries, keys]`.
    pub(super) fn scores_shape(&self) -> [usize; 4] {
        let q = self.q.shape();
        [q[0], q[1], q[2], self.k.shape()[2]]
    }

    /// Multiplies each head of `x` by the head of `shared` that its group has, without copying either.
    pub(super) fn product(x: &Tensor, shared: &Tensor) -> Result<Tensor> {
        ungroup(&group(x, shared.shape()[1])?.matmul(&shared.cast(x.dtype())?.unsqueeze(2)?)?)
    }
}
