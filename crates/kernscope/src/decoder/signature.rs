//! What each input and output of a decoder is for, and whether padding its cache leaves its results alone.

use kernscope_onnx::{Dim, Port};
use kernscope_tensor::{Result, TensorType, bail, error};

use crate::model::Model;

/// The axis of a cache that counts tokens, in `[batch, heads, tokens, head size]`.
pub(super) const TOKEN_AXIS: isize = 2;

/// What an input is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum InputRole {
    Ids,
    Mask,
    Positions,
    /// The tensor at this index of [`Signature::cache`].
    Past(usize),
}

/// Where the unused rows of a cache are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum PaddingSide {
    /// Before the tokens, as in a padded batch. The model appends to the cache, and as many rows drop off its front.
    Left,
    /// After the tokens. `GroupQueryAttention` writes new ones into a cache that keeps its size.
    Right,
}

/// The keys or the values of one layer.
pub(super) struct CacheTensor {
    /// Its type while it holds no tokens.
    pub(super) empty: TensorType,
    /// The position of its `present` among the outputs.
    pub(super) output: usize,
}

/// How a decoder drives a model.
pub(super) struct Signature {
    /// One for each of the model's inputs.
    pub(super) roles: Vec<InputRole>,
    pub(super) cache: Vec<CacheTensor>,
    /// The position of the logits among the outputs.
    pub(super) logits: usize,
    pub(super) padding: PaddingSide,
}

impl Signature {
    pub(super) fn of(model: &Model) -> Result<Self> {
        let mut roles = Vec::new();
        let mut cache = Vec::new();
        for port in model.inputs() {
            let role = match port.name.as_str() {
                "input_ids" => InputRole::Ids,
                "attention_mask" => InputRole::Mask,
                "position_ids" => InputRole::Positions,
                name => {
                    let Some(suffix) = name.strip_prefix("past_key_values") else {
                        bail!(
                            Unsupported,
                            "its input '{}' has no known meaning",
                            name.escape_debug()
                        );
                    };
                    cache.push(CacheTensor {
                        empty: empty(port)?,
                        output: output(model, &format!("present{suffix}"))?,
                    });
                    InputRole::Past(cache.len() - 1)
                }
            };
            roles.push(role);
        }
        let needed = [
            (InputRole::Ids, "input_ids"),
            (InputRole::Past(0), "past_key_values.*"),
            (InputRole::Mask, "attention_mask"),
        ];
        if let Some((_, name)) = needed.iter().find(|(role, _)| !roles.contains(role)) {
            bail!(Unsupported, "it has no input '{name}'");
        }
        let padding = padding(model, roles.contains(&InputRole::Positions))?;
        Ok(Self {
            roles,
            cache,
            logits: output(model, "logits")?,
            padding,
        })
    }
}

/// The side on which the cache can be padded, or why it cannot be.
///
/// A model must learn the length of its sequence from the mask and the positions, since its shapes count the padding.
fn padding(model: &Model, takes_positions: bool) -> Result<PaddingSide> {
    let nodes = model.nodes();
    let find = |operators: &[&str]| {
        nodes
            .iter()
            .find(|node| operators.contains(&node.operator.as_str()))
    };
    if let Some(node) = find(&["If"]) {
        bail!(
            Unsupported,
            "its node '{}' may branch on the padded length",
            node.name.escape_debug()
        );
    }
    let is_grouped = find(&["com.microsoft::GroupQueryAttention"]).is_some();
    let counts_elsewhere =
        find(&["Range", "RotaryEmbedding", "com.microsoft::RotaryEmbedding"]).is_some();
    if !takes_positions && (counts_elsewhere || !is_grouped) {
        bail!(
            Unsupported,
            "it has no input 'position_ids', so it may count padding as tokens"
        );
    }
    Ok(if is_grouped {
        PaddingSide::Right
    } else {
        PaddingSide::Left
    })
}

/// The type of a past input while it holds no tokens.
fn empty(port: &Port) -> Result<TensorType> {
    if let Some(dtype) = port.dtype
        && dtype.is_float()
        && let Some([_, Dim::Fixed(heads), tokens, Dim::Fixed(head_size)]) = port.dims.as_deref()
        && !matches!(tokens, Dim::Fixed(_))
    {
        return Ok(TensorType::new(dtype, [1, *heads, 0, *head_size]));
    }
    bail!(
        Unsupported,
        "its input '{}' is {port}, not floats as [batch, heads, any length, head size]",
        port.name.escape_debug()
    )
}

fn output(model: &Model, name: &str) -> Result<usize> {
    let position = model.outputs().iter().position(|port| port.name == name);
    position.ok_or_else(|| error!(Unsupported, "it has no output '{}'", name.escape_debug()))
}
