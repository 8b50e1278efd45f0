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
    /// Its name.
    pub name: String,
    /// The [ids](kernscope_graph::Visit::id) of the groups that it is inside, outermost first, and then its own.
    pub path: Vec<usize>,
    /// Its inputs. One that is left out has an empty name.
    pub inputs: Vec<String>,
    /// Its outputs, likewise.
    pub outputs: Vec<String>,
    /// What it reads besides, as its subgraphs do from around them.
    pub captures: Vec<String>,
}

impl Link {
    /// A node that reads only its inputs.
    pub fn new(name: String, path: Vec<usize>, inputs: Vec<String>, outputs: Vec<String>) -> Self {
        Self {
            name,
            path,
            inputs,
            outputs,
            captures: Vec::new(),
        }
    }

    pub(super) fn reads(&self) -> impl Iterator<Item = &String> {
        let given = self.inputs.iter().filter(|name| !name.is_empty());
        given.chain(&self.captures)
    }

    pub(super) fn writes(&self) -> impl Iterator<Item = &String> {
        self.outputs.iter().filter(|name| !name.is_empty())
    }
}

/// Some nodes of a model, with values for all that they read from the others.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Excerpt {
    /// The nodes, each after those that it depends on. The iterations of a loop share their names.
    pub nodes: Vec<Link>,
    /// What was computed at run time.
    pub inputs: Vec<(String, HostTensor)>,
    /// What was constant.
    pub weights: Vec<(String, HostTensor)>,
    /// The results that none of the nodes reads.
    pub outputs: Vec<String>,
}
