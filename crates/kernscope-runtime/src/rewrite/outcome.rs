//! What a rule answers.

use std::collections::HashMap;

use kernscope_graph::{Op, ValueId};
use kernscope_tensor::Error;

/// A rule's result, or why it has none.
pub(super) type Outcome<T> = Result<T, Decline>;

/// Why a rule left a node as it was.
pub(super) enum Decline {
    /// The node is not what the rule looks for.
    NoMatch,
    /// The node could have been fused but for this reason, which its kernel shows in a profile.
    Because(String),
    /// Planning cannot go on.
    Failed(Error),
}

impl From<Error> for Decline {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// Another way to compute a node's outputs.
pub(super) struct Replacement {
    pub(super) op: Op,
    pub(super) inputs: Vec<ValueId>,
}

impl Replacement {
    pub(super) fn new(op: impl Into<Op>, inputs: Vec<ValueId>) -> Self {
        Self {
            op: op.into(),
            inputs,
        }
    }
}

/// The last reason that a rule gave for each node, by the node's first output.
pub(crate) type Reasons = HashMap<ValueId, String>;
