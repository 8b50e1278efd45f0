//! What the reducer asks of a model's format, and the parts of a model that it tries.

use kernscope_tensor::{HostTensor, Result};

use crate::case::Subject;

/// A model from which some nodes can be taken to make another.
pub trait Divisible {
    /// The nodes of the main graph, each after those that it depends on.
    fn links(&self) -> Vec<Link>;

    /// The model of an excerpt, which takes its inputs in their order.
    fn excerpt(&self, excerpt: &Excerpt) -> Result<Box<dyn Subject>>;
}

/// A node, with the names of the tensors that it reads and writes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Link {
    pub(super) name: String,
    pub(super) reads: Vec<String>,
    pub(super) writes: Vec<String>,
}

impl Link {
    /// `reads` includes what the node's subgraphs take from around them.
    pub fn new(name: String, reads: Vec<String>, writes: Vec<String>) -> Self {
        Self {
            name,
            reads,
            writes,
        }
    }
}

/// Some nodes of a model, with values for all that they read from the others.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Excerpt {
    /// Positions in [`Divisible::links`], in increasing order.
    pub nodes: Vec<usize>,
    /// What was computed at run time.
    pub inputs: Vec<(String, HostTensor)>,
    /// What was constant.
    pub weights: Vec<(String, HostTensor)>,
    /// The results that none of the nodes reads.
    pub outputs: Vec<String>,
}
