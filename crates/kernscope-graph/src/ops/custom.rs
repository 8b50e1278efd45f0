//! Ops that users define.

use std::hash::{Hash, Hasher};
use std::{fmt, sync::Arc};

use kernscope_tensor::{HostTensor, Result, TensorType, ensure, error};

use super::attributes::Attributes;
use super::cost::{self, Cost};
use super::definition::{Definition, InputAxes, OpKind, Rounding, Signature};

type CustomRule<In, Out> = Arc<dyn Fn(&[In], &Attributes) -> Out + Send + Sync>;

/// The definition of a new op: its name, its shape rule, and optionally a CPU reference and a cost.
///
/// Clones are the same op. Two definitions are different ops even if they have one name.
#[derive(Clone)]
#[must_use]
pub struct CustomOp {
    name: Arc<str>,
    input_names: Arc<[String]>,
    infer: CustomRule<TensorType, Result<Vec<TensorType>>>,
    reference: Option<CustomRule<HostTensor, Result<Vec<HostTensor>>>>,
    cost: Option<CustomRule<TensorType, Cost>>,
}

impl CustomOp {
    /// Defines an op with named inputs, and a rule that gives the outputs' types or refuses the inputs.
    ///
    /// The rule always gets one type per name. A model's node uses the op if it is outside ONNX's own
    /// domain and its type is `name`, or its domain and type are `name` as in `com.example::Scale`.
    pub fn new(
        name: &str,
        inputs: &[&str],
        rule: impl Fn(&[TensorType], &Attributes) -> Result<Vec<TensorType>> + Send + Sync + 'static,
    ) -> Self {
        let input_names = inputs.iter().map(|&name| name.to_owned()).collect();
        Self {
            name: name.into(),
            input_names,
            infer: Arc::new(rule),
            reference: None,
            cost: None,
        }
    }

    /// Adds the implementation that the CPU backend runs.
    pub fn with_reference(
        self,
        reference: impl Fn(&[HostTensor], &Attributes) -> Result<Vec<HostTensor>>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        Self {
            reference: Some(Arc::new(reference)),
            ..self
        }
    }

    /// Adds the cost that profiles show. Without it they count no FLOPs, and each tensor's bytes once.
    pub fn with_cost(
        self,
        cost: impl Fn(&[TensorType], &Attributes) -> Cost + Send + Sync + 'static,
    ) -> Self {
        Self {
            cost: Some(Arc::new(cost)),
            ..self
        }
    }

    /// The op's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The addresses of its rules, which clones share.
    fn identity(&self) -> [*const (); 3] {
        [
            Arc::as_ptr(&self.infer).cast(),
            self.reference
                .as_ref()
                .map_or(std::ptr::null(), |rule| Arc::as_ptr(rule).cast()),
            self.cost
                .as_ref()
                .map_or(std::ptr::null(), |rule| Arc::as_ptr(rule).cast()),
        ]
    }
}

impl PartialEq for CustomOp {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for CustomOp {}

impl Hash for CustomOp {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

impl fmt::Debug for CustomOp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("CustomOp").field(&self.name).finish()
    }
}

/// One use of a [`CustomOp`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Custom {
    /// The user's definition.
    pub op: CustomOp,
    /// The attributes of this use.
    pub attributes: Attributes,
}

impl Custom {
    /// Whether the op has a CPU reference.
    pub fn has_reference(&self) -> bool {
        self.op.reference.is_some()
    }

    /// Runs the CPU reference.
    pub fn run_reference(&self, inputs: &[HostTensor]) -> Result<Vec<HostTensor>> {
        match &self.op.reference {
            Some(reference) => reference(inputs, &self.attributes),
            None => Err(error!(Unsupported, "it has no CPU reference")),
        }
    }

    pub(super) fn input_name(&self, index: usize) -> Option<&str> {
        self.op.input_names.get(index).map(String::as_str)
    }
}

impl Definition for Custom {
    fn replaceable_names() -> Vec<&'static str> {
        Vec::new()
    }

    fn signature(&self) -> Signature<'_> {
        Signature::new(self.op.name(), OpKind::Other, &[])
    }

    fn attributes(&self) -> Attributes {
        self.attributes.clone()
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let names = &self.op.input_names;
        ensure!(
            inputs.len() == names.len(),
            "it takes the inputs {names:?}, but got {}",
            inputs.len()
        );
        let outputs = (self.op.infer)(inputs, &self.attributes)?;
        ensure!(!outputs.is_empty(), "its shape rule gave no output");
        Ok(outputs)
    }

    fn cost(&self, inputs: &[TensorType], outputs: &[TensorType]) -> Cost {
        match &self.op.cost {
            Some(rule) => rule(inputs, &self.attributes),
            None => cost::touching_all(0, inputs, outputs),
        }
    }

    /// Nothing tells how much a user's op sums, so it may be all of its first input.
    fn rounding(&self, inputs: &[TensorType]) -> Rounding {
        Rounding::SharedSum(inputs.first().map_or(1, |input| input.shape.elements()))
    }

    fn cut(&self, _: &[TensorType], _: usize, _: usize) -> Option<InputAxes> {
        None
    }
}
