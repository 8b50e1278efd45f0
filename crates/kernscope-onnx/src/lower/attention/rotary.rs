//! Rotary position embedding.

use kernscope_graph::Tensor;
use kernscope_tensor::{DType, HostTensor, Result, bail, ensure};

use super::heads;
use crate::lower::Node;
use crate::lower::checks::{count, dims, shaped};
use crate::lower::positions::positions;

/// The angles by which each token turns pairs of its first features.
pub(super) struct Rotation {
    /// The cosines and the sines, as `[batch or 1, tokens, pairs]`.
    angles: [Tensor; 2],
    /// Whether a pair is two neighbours, rather than one feature from each half.
    interleaved: bool,
}

impl Rotation {
    /// Looks up places `[batch or 1, tokens]` in tables of cosines and sines.
    pub(super) fn at(places: &Tensor, [cos, sin]: [&Tensor; 2], interleaved: bool) -> Result<Self> {
        Ok(Self {
            angles: [cos.gather(places, 0)?, sin.gather(places, 0)?],
            interleaved,
        })
    }

    /// Rotates `[batch, heads, tokens, depth]`. A view swaps each pair, so it takes one kernel.
    pub(super) fn apply(&self, x: &Tensor) -> Result<Tensor> {
        let [batch, heads, tokens, depth] = dims("the input", x)?;
        let [cos, sin] = &self.angles;
        let [own_batch, own_tokens, pairs] = dims("the table of cosines, at the positions,", cos)?;
        let suits = [1, batch].contains(&own_batch) && own_tokens == tokens && 2 * pairs <= depth;
        ensure!(suits, "the cosines {} do not suit {}", cos.ty(), x.ty());
        shaped("the table of sines, at the positions,", sin, cos.shape())?;

        let (axis, split, signs) = if self.interleaved {
            (4, [pairs, 2], [1, 2])
        } else {
            (3, [2, pairs], [2, 1])
        };
        let spread = |angles: &Tensor| angles.cast(x.dtype())?.unsqueeze(1)?.unsqueeze(axis);
        let signs = x.beside(HostTensor::new(&[-1.0_f32, 1.0], signs)?.cast(x.dtype())?)?;
        let paired = x
            .slice(3, ..2 * pairs)?
            .reshape([batch, heads, tokens, split[0], split[1]])?;
        let crossed = paired
            .slice_by(axis, .., -1)?
            .mul(spread(sin)?)?
            .mul(signs)?;
        let turned =
            paired
                .mul(spread(cos)?)?
                .add(crossed)?
                .reshape([batch, heads, tokens, 2 * pairs])?;
        if 2 * pairs == depth {
            Ok(turned)
        } else {
            Tensor::concat(&[&turned, &x.slice(3, 2 * pairs..)?], 3)
        }
    }

    /// Rotates a node's input, which may have its `heads` merged, as far as `rotary_embedding_dim` says.
    fn apply_to_input(
        mut self,
        node: &Node,
        heads: impl FnOnce() -> Result<usize>,
    ) -> Result<Tensor> {
        let x = node.input(0)?;
        node.disregard(&["num_heads"]);
        let split = if x.rank() == 4 {
            x.clone()
        } else {
            heads::split(x, heads()?)?
        };
        let width = rotated_width(node)?.unwrap_or(split.shape()[3]);
        ensure!(
            width.is_multiple_of(2),
            "it cannot rotate {width} features, which is an odd number"
        );
        for angles in &mut self.angles {
            *angles = angles.slice(-1, ..width / 2)?;
        }
        if x.rank() == 4 {
            self.apply(&split)
        } else {
            heads::merge(&self.apply(&split)?)
        }
    }
}

fn rotated_width(node: &Node) -> Result<Option<usize>> {
    let given = node
        .int("rotary_embedding_dim")?
        .is_some_and(|width| width != 0);
    given
        .then(|| count(node, "rotary_embedding_dim"))
        .transpose()
}

pub(super) fn standard(node: &Node) -> Result<Tensor> {
    let tables = [node.input(1)?, node.input(2)?];
    let interleaved = node.flag("interleaved")?.unwrap_or(false);
    let rotation = match node.optional_input(3) {
        Some(places) => Rotation::at(places, tables, interleaved)?,
        None => Rotation {
            angles: tables.map(Tensor::clone),
            interleaved,
        },
    };
    rotation.apply_to_input(node, || count(node, "num_heads"))
}

pub(super) fn microsoft(node: &Node) -> Result<Tensor> {
    node.supports_only("is_packed_batching", 0)?;
    if let Some(scale) = node.float("scale")?.filter(|&scale| scale != 1.0) {
        bail!(Unsupported, "scale = {scale} is not supported");
    }
    let x = node.input(0)?;
    let ids = node.input(1)?;
    let tables = [node.input(2)?, node.input(3)?];
    let ([.., tokens, width], [_, pairs]) = (&x.shape()[..], dims("cos_cache", tables[0])?) else {
        bail!(Invalid, "the input {} has no tokens", x.ty());
    };
    // A single number is the place of the first token.
    let places = match ids.rank() {
        0 | 1 => ids
            .reshape([1, 1])?
            .add(positions(ids, *tokens, DType::I64)?)?,
        _ => ids.clone(),
    };
    let rotation = Rotation::at(&places, tables, node.flag("interleaved")?.unwrap_or(false))?;
    rotation.apply_to_input(node, || match rotated_width(node)? {
        Some(_) => count(node, "num_heads"),
        None => Ok(width / (2 * pairs).max(1)),
    })
}
