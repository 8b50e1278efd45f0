//! A value for one of a model's inputs.

use std::{collections::HashMap, fmt};

use kernscope::HostTensor;

/// A value for one of a model's inputs. It prints as its name and type.
#[derive(Clone)]
pub struct Input {
    /// The input's name in the model.
    pub name: String,
    /// Its value.
    pub value: HostTensor,
}

pub(super) fn by_name(inputs: &[Input]) -> HashMap<&str, &HostTensor> {
    inputs
        .iter()
        .map(|input| (input.name.as_str(), &input.value))
        .collect()
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "'{}' {}", self.name.escape_debug(), self.value.ty())
    }
}
