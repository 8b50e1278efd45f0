//! An op's settings by name, as users' kernels and users' ops read them.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};

use kernscope_tensor::{Result, bail};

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

/// Floats are compared by their bits, so that attributes can be part of a cache key.
impl PartialEq for Attribute {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Ints(a), Self::Ints(b)) => a == b,
            (Self::Floats(a), Self::Floats(b)) => bits(a).eq(bits(b)),
            (Self::Text(a), Self::Text(b)) => a == b,
            _ => false,
        }
    }
}

impl Eq for Attribute {}

impl Hash for Attribute {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::Ints(values) => values.hash(state),
            Self::Floats(values) => bits(values).for_each(|bits| bits.hash(state)),
            Self::Text(text) => text.hash(state),
        }
    }
}

fn bits(values: &[f32]) -> impl Iterator<Item = u32> {
    values.iter().map(|value| value.to_bits())
}

pub(super) fn int_list(values: impl Iterator<Item = usize>) -> Attribute {
    Attribute::Ints(values.map(|value| value as i64).collect())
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

    /// Each attribute with its name, in the order of the names.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Attribute)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value))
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
