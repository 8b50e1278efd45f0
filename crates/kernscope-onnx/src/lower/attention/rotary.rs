//! Rotary position embedding.

use kernscope_graph::Tensor;
use kernscope_tensor::{DType, HostTensor, Result, bail, ensure};

use super::heads;
use crate::lower::OnnxNode;
use crate::lower::checks::{as_unsigned_indices, count, dims, shaped, switch};
use crate::lower::positions::positions;

/// The angles by which each token rotates pairs of the first features of each head.
pub(super) struct Rotation {
    /// As `[batch or 1, tokens, pairs]`.
    cos: Tensor,
    sin: Tensor,
    /// Whether a pair is two neighbours, rather than one feature from each half.
    interleaved: bool,
}

impl Rotation {
    /// Looks up positions `[batch or 1, tokens]` in tables of cosines and sines.
    pub(super) fn look_up(
        position_ids: &Tensor,
        cos_cache: &Tensor,
        sin_cache: &Tensor,
        interleaved: bool,
    ) -> Result<Self> {
        dims::<2>("position_ids", position_ids)?;
        dims::<2>("cos_cache", cos_cache)?;
        Ok(Self {
            cos: cos_cache.gather(position_ids, 0)?,
            sin: sin_cache.gather(position_ids, 0)?,
            interleaved,
        })
    }

    /// Rotates `[batch, heads, tokens, head size]`. A view swaps each pair, so it takes one kernel.
    pub(super) fn apply(&self, x: &Tensor) -> Result<Tensor> {
        let [batch, heads, tokens, head_size] = dims("the input", x)?;
        let [angle_batch, angle_tokens, pairs] =
            dims("the table of cosines, at the positions,", &self.cos)?;
        let rotated_size = 2 * pairs;
        ensure!(
            [1, batch].contains(&angle_batch)
                && angle_tokens == tokens
                && rotated_size <= head_size,
            "the cosines {} do not suit {}",
            self.cos.ty(),
            x.ty()
        );
        shaped(
            "the table of sines, at the positions,",
            &self.sin,
            self.cos.shape(),
        )?;

        // The two members of a pair get an axis of their own.
        let (member_axis, paired_shape, signs_shape) = if self.interleaved {
            (4, [batch, heads, tokens, pairs, 2], [1, 2])
        } else {
            (3, [batch, heads, tokens, 2, pairs], [2, 1])
        };
        let per_pair =
            |angles: &Tensor| angles.cast(x.dtype())?.unsqueeze(1)?.unsqueeze(member_axis);
        let signs = x.beside(HostTensor::new(&[-1.0_f32, 1.0], signs_shape)?.cast(x.dtype())?)?;
        let paired = x.slice(3, ..rotated_size)?.reshape(paired_shape)?;
        let swapped = paired.slice_by(member_axis, .., -1)?;
        let sine_terms = swapped.mul(per_pair(&self.sin)?)?.mul(signs)?;
        let cosine_terms = paired.mul(per_pair(&self.cos)?)?;
        let rotated =
            cosine_terms
                .add(sine_terms)?
                .reshape([batch, heads, tokens, rotated_size])?;
        if rotated_size == head_size {
            Ok(rotated)
        } else {
            Tensor::concat(&[&rotated, &x.slice(3, rotated_size..)?], 3)
        }
    }

    /// Like [`Rotation::apply`], for an input that may have `head_count` heads merged in its last axis.
    fn apply_to_input(&self, x: &Tensor, head_count: usize) -> Result<Tensor> {
        if x.rank() == 4 {
            self.apply(x)
        } else {
            heads::merge(&self.apply(&heads::split(x, head_count)?)?)
        }
    }
}

/// A size that an attribute gives, unless it is absent or zero.
fn optional_count(node: &OnnxNode, name: &str) -> Result<Option<usize>> {
    match node.int(name)? {
        None | Some(0) => Ok(None),
        Some(_) => count(node, name).map(Some),
    }
}

/// The number of pairs that each head rotates.
fn rotated_pairs(node: &OnnxNode, head_size: usize) -> Result<usize> {
    let features = optional_count(node, "rotary_embedding_dim")?.unwrap_or(head_size);
    ensure!(
        features.is_multiple_of(2),
        "it cannot rotate {features} features, which is an odd number"
    );
    Ok(features / 2)
}

pub(super) fn standard(node: &OnnxNode) -> Result<Tensor> {
    let x = node.input(0)?;
    node.ignore(&["num_heads"]);
    let split = if x.rank() == 4 {
        x.clone()
    } else {
        heads::split(x, count(node, "num_heads")?)?
    };
    let [_, head_count, _, head_size] = dims("the input", &split)?;

    let cos = node.input(1)?;
    let sin = node.input(2)?;
    let interleaved = node.flag("interleaved")?.unwrap_or(false);
    let mut rotation = match node.optional_input(3) {
        Some(position_ids) => Rotation::look_up(position_ids, cos, sin, interleaved)?,
        None => Rotation {
            cos: cos.clone(),
            sin: sin.clone(),
            interleaved,
        },
    };
    let pairs = rotated_pairs(node, head_size)?;
    rotation.cos = rotation.cos.slice(-1, ..pairs)?;
    rotation.sin = rotation.sin.slice(-1, ..pairs)?;
    rotation.apply_to_input(x, head_count)
}

pub(super) fn microsoft(node: &OnnxNode) -> Result<Tensor> {
    node.supports_only("is_packed_batching", 0)?;
    if let Some(scale) = node.float("scale")?.filter(|&scale| scale != 1.0) {
        bail!(Unsupported, "scale = {scale} is not supported");
    }
    let x = node.input(0)?;
    let cos_cache = node.input(2)?;
    let sin_cache = node.input(3)?;
    let [_, cached_pairs] = dims("cos_cache", cos_cache)?;
    let declared_heads = optional_count(node, "num_heads")?;
    let is_partial = optional_count(node, "rotary_embedding_dim")?.is_some();

    let (head_count, tokens, head_size) = match x.shape()[..] {
        [_, head_count, tokens, head_size] => (head_count, tokens, head_size),
        [_, tokens, width] => {
            // Where whole heads rotate, the width of the tables tells their size.
            let head_count = match declared_heads {
                Some(head_count) => head_count,
                None if is_partial => count(node, "num_heads")?,
                None => width / (2 * cached_pairs).max(1),
            };
            (head_count, tokens, heads::split(x, head_count)?.shape()[3])
        }
        _ => bail!(Invalid, "the input {} must have 3 or 4 axes", x.ty()),
    };
    let pairs = rotated_pairs(node, head_size)?;
    if pairs != cached_pairs {
        bail!(
            Unsupported,
            "cos_cache is {}, but must have a column for each of the {pairs} pairs that rotate",
            cos_cache.ty()
        );
    }

    let ids = node.input(1)?;
    let position_ids = if ids.rank() < 2 {
        // A single number is the position of the first token.
        let first = node.scalar(1)?.reshape([1, 1])?;
        first.add(positions(ids, tokens, DType::I64)?)?
    } else {
        ids.clone()
    };
    let position_ids = as_unsigned_indices(&position_ids)?;
    let interleaved = switch(node, "interleaved")?.unwrap_or(false);
    Rotation::look_up(&position_ids, cos_cache, sin_cache, interleaved)?
        .apply_to_input(x, head_count)
}
