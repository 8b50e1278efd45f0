//! Rotary position embedding.

use kernscope_graph::Tensor;
use kernscope_tensor::{DType, HostTensor, Result, bail, ensure};

use super::heads;
use crate::lower::OnnxNode;
use crate::lower::checks::{as_unsigned_indices, count, dims, optional_count, shaped, switch};
use crate::lower::node::{required, sizes};
use crate::lower::positions::positions;
use crate::lower::tabulate::tabulate;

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

    /// The rotation of GPT-NeoX, which needs no tables, for the tokens of `x` from position `first` on.
    pub(super) fn from_position(node: &OnnxNode, x: &Tensor, first: usize) -> Result<Self> {
        let [_, _, tokens, head_size] = dims("the query", x)?;
        let pairs = rotated_pairs(node, head_size)?;
        let table = |function: fn(f64) -> f64| {
            tabulate(node, DType::F32, [1, tokens, pairs], |at| {
                let wavelength = 10_000_f64.powf((at % pairs) as f64 / pairs as f64);
                function((first + at / pairs) as f64 / wavelength)
            })
        };
        Ok(Self {
            cos: table(f64::cos)?,
            sin: table(f64::sin)?,
            interleaved: false,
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

/// What Microsoft's rotary operators share: all but the positions.
struct RotaryInput<'a> {
    x: &'a Tensor,
    head_count: usize,
    tokens: usize,
    /// As `[positions, pairs]`.
    cos_cache: Tensor,
    sin_cache: Tensor,
    interleaved: bool,
}

impl<'a> RotaryInput<'a> {
    fn new(node: &OnnxNode<'a>) -> Result<Self> {
        // It only lets a packed batch have more tokens than the tables have positions.
        node.ignore(&["is_packed_batching"]);
        let x = node.input(0)?;
        let [rows, cached_pairs] = dims("cos_cache", node.input(2)?)?;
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
        let table = |name: &str, index: usize| {
            let table = shaped(name, node.input(index)?, &[rows, cached_pairs])?;
            if cached_pairs == pairs {
                return Ok(table.clone());
            }
            ensure!(
                cached_pairs == head_size / 2 && pairs < cached_pairs,
                "{name} is {}, but must have a column for each of the {pairs} pairs that rotate",
                table.ty()
            );
            // ONNX Runtime takes a table that is as wide as a whole head, and reads narrower rows from its start.
            let flat = table.reshape([rows * cached_pairs])?;
            flat.slice(0, ..rows * pairs)?.reshape([rows, pairs])
        };
        Ok(Self {
            x,
            head_count,
            tokens,
            cos_cache: table("cos_cache", 2)?,
            sin_cache: table("sin_cache", 3)?,
            interleaved: switch(node, "interleaved")?.unwrap_or(false),
        })
    }

    fn look_up(&self, position_ids: &Tensor) -> Result<Rotation> {
        let indices = as_unsigned_indices(position_ids)?;
        Rotation::look_up(&indices, &self.cos_cache, &self.sin_cache, self.interleaved)
    }
}

pub(super) fn microsoft(node: &OnnxNode) -> Result<Tensor> {
    // No kernel of ONNX Runtime applies it.
    node.ignore(&["scale"]);
    let input = RotaryInput::new(node)?;
    let ids = node.input(1)?;
    let position_ids = if ids.rank() < 2 {
        // A single number is the position of the first token.
        let first = node.scalar(1)?.reshape([1, 1])?;
        first.add(positions(ids, input.tokens, DType::I64)?)?
    } else {
        ids.clone()
    };
    input
        .look_up(&position_ids)?
        .apply_to_input(input.x, input.head_count)
}

/// `MRotaryEmbedding`: a token has a position in time, in height and in width, and each pair turns by one of them.
pub(super) fn multimodal(node: &OnnxNode) -> Result<Tensor> {
    let input = RotaryInput::new(node)?;
    let pairs = input.cos_cache.shape()[1];
    let ids = node.input(1)?;
    let [_, batch, tokens] = dims("position_ids", ids)?;
    shaped("position_ids", ids, &[3, batch, tokens])?;
    let sections = required("mrope_section", node.ints("mrope_section")?)?;
    let sections = sizes("mrope_section", sections)?;
    ensure!(
        sections.len() == 3 && sections.iter().copied().fold(0, usize::saturating_add) == pairs,
        "mrope_section is {sections:?}, but must be three numbers that add up to {pairs}"
    );
    let takes_turns = switch(node, "mrope_layout")?.unwrap_or(false);
    let stream_of = |pair: usize| {
        if !takes_turns {
            usize::from(pair >= sections[0]) + usize::from(pair >= sections[0] + sections[1])
        } else if pair < 3 * sections[pair % 3] {
            pair % 3
        } else {
            0
        }
    };
    let streams = tabulate(node, DType::I32, [pairs], |pair| stream_of(pair) as f64)?;

    let scale = node.float("scale")?.unwrap_or(1.0);
    let mut rotation = input.look_up(&ids.reshape([3 * batch, tokens])?)?;
    for angles in [&mut rotation.cos, &mut rotation.sin] {
        let of_stream = |stream: usize| angles.slice(0, stream * batch..(stream + 1) * batch);
        let spatial = streams.eq(1)?.select(of_stream(1)?, of_stream(2)?)?;
        *angles = streams.eq(0)?.select(of_stream(0)?, spatial)?.mul(scale)?;
    }
    rotation.apply_to_input(input.x, input.head_count)
}

/// `GemmaRotaryEmbedding` takes the angles themselves, and the queries and keys each with their halves swapped.
pub(super) fn gemma(node: &OnnxNode) -> Result<Vec<Tensor>> {
    let angles = node.input(0)?;
    let [batch, tokens, head_size] = dims("emb", angles)?;
    let rotate = |name: &str, index: usize| {
        let x = node.input(index)?;
        let [_, head_count, _, _] = dims(name, x)?;
        shaped(name, x, &[batch, head_count, tokens, head_size])?;
        let swapped = shaped(&format!("{name}_rot"), node.input(index + 1)?, x.shape())?;
        let cos = angles.cos()?.cast(x.dtype())?.unsqueeze(1)?;
        let sin = angles.sin()?.cast(x.dtype())?.unsqueeze(1)?;
        x.mul(cos)?.add(swapped.mul(sin)?)
    };
    Ok(vec![rotate("q", 1)?, rotate("k", 3)?])
}
