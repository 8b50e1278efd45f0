//! What a caller can say about the inputs that are made up.

use std::collections::BTreeMap;

use kernscope_tensor::{Scalar, Shape};

use crate::spelling::Spelling;

/// Steers [`Model::make_up_inputs`](crate::Model::make_up_inputs).
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct MakeUpOptions {
    pub(super) dims: Vec<(String, usize)>,
    pub(super) shapes: BTreeMap<String, Shape>,
    pub(super) values: BTreeMap<String, Vec<Scalar>>,
    pub(super) config: Option<String>,
    pub(super) preprocessor_config: Option<String>,
    pub(super) spelling: Spelling,
}

impl MakeUpOptions {
    /// The default options, which leave every choice to Kernscope.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the size of a named dimension, in all the inputs that have it.
    pub fn dim(mut self, name: &str, size: usize) -> Self {
        self.dims.push((name.to_owned(), size));
        self
    }

    /// Sets the whole shape of an input, whether or not its axes have names. Other inputs follow those that do.
    pub fn shape(mut self, input: &str, shape: impl Into<Shape>) -> Self {
        self.shapes.insert(input.to_owned(), shape.into());
        self
    }

    /// Sets every element of an input.
    pub fn value(self, input: &str, value: impl Into<Scalar>) -> Self {
        self.values(input, [value])
    }

    /// Sets the elements along the last axis of an input. They repeat along the other axes.
    pub fn values(
        mut self,
        input: &str,
        values: impl IntoIterator<Item = impl Into<Scalar>>,
    ) -> Self {
        let values = values.into_iter().map(Into::into).collect();
        self.values.insert(input.to_owned(), values);
        self
    }

    /// Gives the text of the `config.json` that comes with the model.
    pub fn config(mut self, text: impl Into<String>) -> Self {
        self.config = Some(text.into());
        self
    }

    /// Gives the text of the `preprocessor_config.json` that comes with the model.
    pub fn preprocessor_config(mut self, text: impl Into<String>) -> Self {
        self.preprocessor_config = Some(text.into());
        self
    }

    /// Sets how notices and errors write these settings. The default is as the command's flags.
    pub fn spelling(mut self, spelling: Spelling) -> Self {
        self.spelling = spelling;
        self
    }

    /// Whether the options set the shape or the value of this input, so that it must not be given too.
    pub fn sets_input(&self, input: &str) -> bool {
        self.shapes.contains_key(input) || self.values.contains_key(input)
    }
}
