//! What each input and output of a decoder is for, and whether padding its cache leaves its results alone.

use kernscope_onnx::{Dim, Port};
use kernscope_tensor::{DType, Result, TensorType, bail, error};

use crate::Model;

/// The axis of a cache that counts tokens, in `[batch, heads, tokens, depth]`.
pub(super) const TOKENS: isize = 2;

/// What an input is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Ids,
    Mask,
    Positions,
    /// The part of the cache with this index.
    Past(usize),
}

/// Where the unused rows of a cache are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Padding {
    /// Before the tokens, as in a padded batch. The model appends to the cache, and as many rows drop off its front.
    Left,
    /// After the tokens. `GroupQueryAttention` writes new ones into a cache that keeps its size.
    Right,
}

/// The keys or the values of one layer.
pub(super) struct Part {
    /// Its type while it holds no tokens.
    pub(super) empty: TensorType,
    /// The position of its `present` among the outputs.
    pub(super) output: usize,
}

pub(super) struct Signature {
    pub(super) roles: Vec<Role>,
    pub(super) parts: Vec<Part>,
    /// The position of the logits among the outputs.
    pub(super) logits: usize,
    pub(super) padding: Padding,
}

impl Signature {
    pub(super) fn of(model: &Model) -> Result<Self> {
        let mut roles = Vec::new();
        let mut parts = Vec::new();
        for port in model.inputs() {
            roles.push(
                match (
                    port.name.as_str(),
                    port.name.strip_prefix("past_key_values"),
                ) {
                    ("input_ids", _) => Role::Ids,
                    ("attention_mask", _) => Role::Mask,
                    ("position_ids", _) => Role::Positions,
                    (_, Some(suffix)) => {
                        parts.push(Part {
                            empty: empty(port)?,
                            output: output(model, &format!("present{suffix}"))?,
                        });
                        Role::Past(parts.len() - 1)
                    }
                    (name, None) => {
                        bail!(
                            Unsupported,
                            "its input '{}' has no known meaning",
                            name.escape_debug()
                        )
                    }
                },
            );
        }
        let needed = [
            (Role::Ids, "input_ids"),
            (Role::Past(0), "past_key_values.*"),
            (Role::Mask, "attention_mask"),
        ];
        if let Some((_, name)) = needed.iter().find(|(role, _)| !roles.contains(role)) {
            bail!(Unsupported, "it has no input '{name}'");
        }
        let padding = padding(model, roles.contains(&Role::Positions))?;
        Ok(Self {
            roles,
            parts,
            logits: output(model, "logits")?,
            padding,
        })
    }
}

/// A model must learn the length of its sequence from the mask and the positions, since its shapes count the padding.
fn padding(model: &Model, takes_positions: bool) -> Result<Padding> {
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
        Padding::Right
    } else {
        Padding::Left
    })
}

fn empty(port: &Port) -> Result<TensorType> {
    match (
        port.dtype.filter(|dtype: &DType| dtype.is_float()),
        port.dims.as_deref(),
    ) {
        (
            Some(dtype),
            Some(
                &[
                    _,
                    Dim::Fixed(heads),
                    Dim::Named(_) | Dim::Unknown,
                    Dim::Fixed(depth),
                ],
            ),
        ) => Ok(TensorType::new(dtype, [1, heads, 0, depth])),
        _ => bail!(
            Unsupported,
            "its input '{}' is {port}, not floats as [batch, heads, any length, depth]",
            port.name.escape_debug()
        ),
    }
}

fn output(model: &Model, name: &str) -> Result<usize> {
    let position = model.outputs().iter().position(|port| port.name == name);
    position.ok_or_else(|| error!(Unsupported, "it has no output '{}'", name.escape_debug()))
}
