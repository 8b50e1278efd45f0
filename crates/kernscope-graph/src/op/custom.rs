//! Ops that users define.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::{fmt, sync::Arc};

use kernscope_tensor::{HostTensor, Result, TensorType, bail, error};

use super::Cost;

type Rule<In, Out> = Arc<dyn Fn(&[In], &Attributes) -> Out + Send + Sync>;

/// The definition of a new op: its name, its shape rule, and optionally a CPU reference and a cost.
///
/// Clones are the same op. Two definitions are different ops even if they have one name.
#[derive(Clone)]
#[must_use]
pub struct CustomOp {
    name: Arc<str>,
    input_names: Arc<[String]>,
    infer: Rule<TensorType, Result<Vec<TensorType>>>,
    reference: Option<Rule<HostTensor, Result<Vec<HostTensor>>>>,
    cost: Option<Rule<TensorType, Cost>>,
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

    /// Whether the op has a CPU reference.
    #[doc(hidden)]
    pub fn has_reference(&self) -> bool {
        self.reference.is_some()
    }

    /// Runs the CPU reference.
    #[doc(hidden)]
    pub fn run_reference(
        &self,
        inputs: &[HostTensor],
        attributes: &Attributes,
    ) -> Result<Vec<HostTensor>> {
        let reference = self
            .reference
            .as_ref()
            .ok_or_else(|| error!(Unsupported, "it has no CPU reference"))?;
        reference(inputs, attributes)
    }

    pub(super) fn input_names(&self) -> &[String] {
        &self.input_names
    }

    pub(super) fn infer(
        &self,
        inputs: &[TensorType],
        attributes: &Attributes,
    ) -> Result<Vec<TensorType>> {
        (self.infer)(inputs, attributes)
    }

    pub(super) fn cost(&self, inputs: &[TensorType], attributes: &Attributes) -> Option<Cost> {
        self.cost.as_ref().map(|cost| cost(inputs, attributes))
    }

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

/// The value of one attribute. A single number is a list of one.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Attribute {
    /// Integers.
    Ints(Vec<i64>),
    /// Floats.
    Floats(Vec<f32>),
    /// Text.
    Text(String),
}

impl Attribute {
    fn identity(&self) -> (u8, Vec<u8>) {
        match self {
            Self::Ints(values) => (
                0,
                values
                    .iter()
                    .flat_map(|value| value.to_le_bytes())
                    .collect(),
            ),
            Self::Floats(values) => (
                1,
                values
                    .iter()
                    .flat_map(|value| value.to_le_bytes())
                    .collect(),
            ),
            Self::Text(text) => (2, text.clone().into_bytes()),
        }
    }
}

impl PartialEq for Attribute {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Attribute {}

impl Hash for Attribute {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

impl From<i64> for Attribute {
    fn from(value: i64) -> Self {
        Self::Ints(vec![value])
    }
}

impl From<f32> for Attribute {
    fn from(value: f32) -> Self {
        Self::Floats(vec![value])
    }
}

impl From<&str> for Attribute {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

/// The named settings of one use of an op. Each getter gives `None` for an absent name, and an error
/// for a value of another kind.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Attributes(BTreeMap<String, Attribute>);

impl Attributes {
    /// No attributes.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets an attribute.
    #[must_use]
    pub fn with(mut self, name: &str, value: impl Into<Attribute>) -> Self {
        self.0.insert(name.to_owned(), value.into());
        self
    }

    /// A list of integers.
    pub fn ints(&self, name: &str) -> Result<Option<&[i64]>> {
        self.get(name, "a list of integers", |value| match value {
            Attribute::Ints(values) => Some(&values[..]),
            _ => None,
        })
    }

    /// A list of floats.
    pub fn floats(&self, name: &str) -> Result<Option<&[f32]>> {
        self.get(name, "a list of floats", |value| match value {
            Attribute::Floats(values) => Some(&values[..]),
            _ => None,
        })
    }

    /// One integer.
    pub fn int(&self, name: &str) -> Result<Option<i64>> {
        self.get(name, "one integer", |value| match value {
            Attribute::Ints(values) if values.len() == 1 => Some(values[0]),
            _ => None,
        })
    }

    /// One float.
    pub fn float(&self, name: &str) -> Result<Option<f32>> {
        self.get(name, "one float", |value| match value {
            Attribute::Floats(values) if values.len() == 1 => Some(values[0]),
            _ => None,
        })
    }

    /// Text.
    pub fn text(&self, name: &str) -> Result<Option<&str>> {
        self.get(name, "text", |value| match value {
            Attribute::Text(text) => Some(text.as_str()),
            _ => None,
        })
    }

    fn get<'a, T>(
        &'a self,
        name: &str,
        kind: &str,
        pick: fn(&'a Attribute) -> Option<T>,
    ) -> Result<Option<T>> {
        match self.0.get(name).map(pick) {
            Some(None) => bail!(Invalid, "the attribute '{name}' is not {kind}"),
            found => Ok(found.flatten()),
        }
    }
}
