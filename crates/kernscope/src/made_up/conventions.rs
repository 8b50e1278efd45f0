//! What an open axis most likely counts, by the names and layouts that exporters have in common.
//!
//! All of this is a first guess, which the search then holds against the model.

use kernscope_onnx::{Dim, Port};
use kernscope_tensor::DType;

const LENGTH_WORDS: &[&str] = &["sequence", "seq", "length", "len", "time"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum AxisMeaning {
    Batch,
    Channels,
    Height,
    Width,
    /// The last axis of a row of floats: a waveform's samples, or else features.
    Samples,
    /// The tokens in a decoder's cache, which may be none.
    Past,
    Length,
}

/// An axis of one of a list of ports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct PortAxis {
    pub(super) port: usize,
    pub(super) axis: usize,
}

/// The axes that count tokens in a decoder with a cache. The mask covers the past tokens and the new ones.
#[derive(Clone, Copy)]
pub(super) struct TokenAxes {
    pub(super) past: PortAxis,
    pub(super) new: PortAxis,
    pub(super) mask: PortAxis,
}

/// Whether one of `words` is a run of letters in the name, in any case.
pub(super) fn has_word(name: &str, words: &[&str]) -> bool {
    name.split(|character: char| !character.is_alphabetic())
        .any(|part| words.iter().any(|word| part.eq_ignore_ascii_case(word)))
}

pub(super) fn holds_positions(port: &Port) -> bool {
    has_word(&port.name, &["position", "positions"])
}

pub(super) fn dims(port: &Port) -> &[Dim] {
    port.dims.as_deref().unwrap_or_default()
}

pub(super) fn is_open(dim: &Dim) -> bool {
    !matches!(dim, Dim::Fixed(_))
}

pub(super) fn dim_name(dim: &Dim) -> Option<&str> {
    match dim {
        Dim::Named(name) => Some(name),
        _ => None,
    }
}

impl AxisMeaning {
    pub(super) fn of(port: &Port, axis: usize) -> Self {
        let name = dim_name(&dims(port)[axis]).unwrap_or_default();
        if let Some(meaning) = Self::of_name(name) {
            return meaning;
        }
        let is_called_a_length = has_word(name, LENGTH_WORDS);
        if axis == 0 && !is_called_a_length {
            return Self::Batch;
        }
        if cache_axis(port) == Some(axis) {
            return Self::Past;
        }
        // Integers of three axes are several sequences for each item of the batch, such as a question's choices.
        let holds_sequences = port.dtype.is_some_and(DType::is_integer)
            && matches!(dims(port), [_, _, last] if is_open(last));
        if holds_sequences && axis == 1 && has_word(name, &["num", "n"]) {
            return Self::Batch;
        }
        let holds_data = port.dtype.is_some_and(DType::is_float)
            && !has_word(&port.name, &["mask", "past", "cache"]);
        if !holds_data {
            return Self::Length;
        }
        match (dims(port), axis) {
            ([_, _], 1) | ([_, Dim::Fixed(1), _], 2) => Self::Samples,
            _ if is_called_a_length => Self::Length,
            _ => Self::of_layout(dims(port), axis),
        }
    }

    pub(super) fn of_name(name: &str) -> Option<Self> {
        let meanings: [(&[&str], Self); 5] = [
            (&["batch", "batchsize"], Self::Batch),
            (&["past"], Self::Past),
            (&["channel", "channels"], Self::Channels),
            (&["height"], Self::Height),
            (&["width"], Self::Width),
        ];
        let found = meanings.iter().find(|(words, _)| has_word(name, words));
        found.map(|&(_, meaning)| meaning)
    }

    /// The meaning of an axis of floats, by where it stands among those of fixed size.
    fn of_layout(dims: &[Dim], axis: usize) -> Self {
        use AxisMeaning::{Batch, Channels, Height, Length, Width};
        let layout: &[Self] = match dims {
            [_, Dim::Fixed(1 | 3), _, _] => &[Batch, Channels, Height, Width],
            [_, _, _, Dim::Fixed(1 | 3)] => &[Batch, Height, Width, Channels],
            [_, _, height, width] if is_open(height) && is_open(width) => {
                &[Batch, Channels, Height, Width]
            }
            [Dim::Fixed(3), _, width] if is_open(width) => &[Channels, Height, Width],
            // The state of a recurrent layer is [layers, batch, features].
            [Dim::Fixed(2..), Dim::Unknown, Dim::Fixed(_)] => &[Length, Batch, Length],
            _ => &[],
        };
        layout.get(axis).copied().unwrap_or(Length)
    }

    /// The least size that makes sense.
    pub(super) fn least_size(self) -> usize {
        if self == Self::Past { 0 } else { 1 }
    }
}

/// The open axis that counts tokens, if the port is a part of a decoder's own cache.
fn cache_axis(port: &Port) -> Option<usize> {
    if !has_word(&port.name, &["past"]) || has_word(&port.name, &["encoder", "cross"]) {
        return None;
    }
    let dims = dims(port);
    let is_called_past = |dim| dim_name(dim).is_some_and(|name| has_word(name, &["past"]));
    if let Some(axis) = dims.iter().position(is_called_past) {
        return Some(axis);
    }
    // The usual layout is [batch, heads, tokens, head size].
    let axis = dims.len().checked_sub(2)?;
    Some(axis).filter(|&axis| axis > 0 && is_open(&dims[axis]))
}

impl TokenAxes {
    /// Finds them by the names that Hugging Face's models give their inputs, if the mask's is open.
    pub(super) fn find(ports: &[&Port]) -> Option<Self> {
        let second_axis = |name: &str| {
            let port = ports.iter().position(|port| port.name == name)?;
            (dims(ports[port]).len() >= 2).then_some(PortAxis { port, axis: 1 })
        };
        // In a model that also has an encoder, the plain names are the encoder's.
        let (new, mask) = match second_axis("decoder_input_ids") {
            Some(new) => (new, second_axis("decoder_attention_mask")?),
            None => {
                let new = second_axis("input_ids").or_else(|| second_axis("inputs_embeds"))?;
                (new, second_axis("attention_mask")?)
            }
        };
        if !matches!(dims(ports[mask.port]), [_, length] if is_open(length)) {
            return None;
        }
        let past = ports.iter().enumerate().find_map(|(position, port)| {
            Some(PortAxis {
                port: position,
                axis: cache_axis(port)?,
            })
        })?;
        Some(Self { past, new, mask })
    }
}
