//! Attributes that name one of a few alternatives.

use kernscope_tensor::{Result, error};

use super::Node;

/// What the text attribute `name` stands for. The first alternative is the default.
pub(super) fn choice<T: Copy>(node: &Node, name: &str, alternatives: &[(&str, T)]) -> Result<T> {
    let text = node.text(name)?;
    let found = alternatives.iter().find(|alternative| text.is_none_or(|text| text == alternative.0));
    found.map(|alternative| alternative.1).ok_or_else(|| {
        let known: Vec<_> = alternatives.iter().map(|alternative| alternative.0).collect();
        let text = text.unwrap_or_default().escape_debug();
        error!(Unsupported, "{name} = '{text}' is not one of {}", known.join(", "))
    })
}
