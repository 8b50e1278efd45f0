//! How a front end hands over a model's nodes: to a recorder, or to a debugger that runs them one by one.

use std::sync::{Arc, LazyLock};

use kernscope_tensor::{HostTensor, Result};

use crate::details::NodeDetails;
use crate::loops::Repetition;
use crate::tensor::Tensor;
use crate::value::Value;

/// Applies a node's ops to some inputs, and makes its constants through the visitor that it is given.
///
/// With the flag, it computes in `f32` what the model declares in a 16-bit float, and leaves the results so.
pub type Lowering<'a> = &'a dyn Fn(&dyn Visitor, &[Value], bool) -> Result<Vec<Value>>;

static NO_DETAILS: LazyLock<Arc<NodeDetails>> = LazyLock::new(Arc::default);

/// A node of a source model.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Visit<'a> {
    /// Its name.
    pub name: &'a str,
    /// Its operator, in the model's own terms.
    pub operator: &'a str,
    /// Its module, its line of code and its tensors.
    pub details: &'a Arc<NodeDetails>,
    /// A number that no other node of the model's file has. A step that the file does not list has none.
    pub id: Option<usize>,
    /// Its inputs.
    pub inputs: &'a [Value],
    /// What the model calls its inputs, as far as it has names for them.
    pub input_names: &'a [String],
    /// What the model calls its outputs. No other value of a run has such a name, even in a loop.
    pub output_names: &'a [String],
    /// Computes it. A visitor may call this several times, on other values of the inputs.
    pub lower: Lowering<'a>,
}

impl<'a> Visit<'a> {
    /// A node whose inputs and outputs have no names.
    pub fn new(name: &'a str, operator: &'a str, inputs: &'a [Value], lower: Lowering<'a>) -> Self {
        Self {
            name,
            operator,
            details: &NO_DETAILS,
            id: None,
            inputs,
            input_names: &[],
            output_names: &[],
            lower,
        }
    }

    /// How an error names the node, with its line of code if that is known.
    pub(crate) fn place(&self) -> String {
        let node = format!(
            "node '{}' ({})",
            self.name.escape_debug(),
            self.operator.escape_debug()
        );
        match self.details.location.as_str() {
            "" => node,
            location => format!("{node} from {}", location.escape_debug()),
        }
    }

    /// Says where the node comes from.
    #[must_use]
    pub fn with_details(self, details: &'a Arc<NodeDetails>) -> Self {
        Self { details, ..self }
    }

    /// Says which node of the model's file it is.
    #[must_use]
    pub fn with_id(self, id: usize) -> Self {
        let id = Some(id);
        Self { id, ..self }
    }

    /// Names the inputs and the outputs.
    #[must_use]
    pub fn named(self, input_names: &'a [String], output_names: &'a [String]) -> Self {
        Self {
            input_names,
            output_names,
            ..self
        }
    }
}

/// Takes a model's weights and nodes, in an order in which they can run.
pub trait Visitor {
    /// Makes a tensor of a constant. The name is empty for one that the model does not name.
    fn weight(&self, name: &str, value: HostTensor) -> Result<Tensor>;

    /// Two `u32`s of random bits, which differ from run to run and from call to call.
    fn entropy(&self) -> Result<Tensor>;

    /// Computes a node, and names it in errors.
    fn node(&self, visit: &Visit<'_>) -> Result<Vec<Value>>;

    /// Computes a node that has others inside it, as a loop has. It is lowered once, on this same visitor.
    fn group(&self, visit: &Visit<'_>) -> Result<Vec<Value>>;

    /// Computes a loop from one pass over its body, and gives its results.
    ///
    /// A visitor that cannot, or that would rather see each trip, gives `None`. The caller then unrolls the loop.
    fn repeat(&self, _: &Repetition<'_>) -> Result<Option<Vec<Tensor>>> {
        Ok(None)
    }
}
