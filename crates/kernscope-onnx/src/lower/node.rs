//! A node as its lowering sees it: tensors for inputs, and attributes by name.

use std::cell::{Cell, RefCell};

use kernscope_graph::{Tensor, Value, Visitor};
use kernscope_tensor::{HostTensor, Result, bail, ensure, error};

use super::scope::{BoundAttributes, Scope, Subgraph};
use crate::graph::{AttributeValue, FunctionDef, NodeDef};

/// The longest list of sizes or axes, and the longest sequence that a split may make.
pub(super) const MAX_LIST: usize = 1 << 20;

/// A node with its inputs as tensors, which is all that an operator's lowering is given.
///
/// It notes what the lowering asks for, and any other input or attribute that the file gives it is then refused.
/// So no lowering can give a wrong answer by overlooking an input or an attribute.
///
/// The getter of an attribute gives `None` if it is absent, and an error if it is of another kind.
pub(super) struct OnnxNode<'a> {
    scope: &'a Scope<'a>,
    visitor: &'a dyn Visitor,
    definition: &'a NodeDef,
    inputs: &'a [Value],
    attributes: &'a BoundAttributes<'a>,
    is_widened: bool,
    /// One more than the greatest index of an input that the lowering has asked for.
    inputs_read: Cell<usize>,
    unread_attributes: RefCell<Vec<&'a str>>,
}

impl<'a> OnnxNode<'a> {
    pub(super) fn new(
        scope: &'a Scope<'a>,
        visitor: &'a dyn Visitor,
        definition: &'a NodeDef,
        inputs: &'a [Value],
        attributes: &'a BoundAttributes<'a>,
        is_widened: bool,
    ) -> Self {
        let unread_attributes = RefCell::new(attributes.keys().copied().collect());
        Self {
            scope,
            visitor,
            definition,
            inputs,
            attributes,
            is_widened,
            inputs_read: Cell::new(0),
            unread_attributes,
        }
    }

    /// The version of ONNX's operators that the model uses.
    pub(super) fn opset(&self) -> i64 {
        self.scope.opset()
    }

    /// The number of outputs that the file lists.
    pub(super) fn output_count(&self) -> usize {
        self.definition.outputs.len()
    }

    /// Whether anything reads an output.
    pub(super) fn wants_output(&self, index: usize) -> bool {
        self.definition
            .outputs
            .get(index)
            .is_some_and(|name| self.scope.is_read(name))
    }

    /// For a node with a `seed`, how many times the run has reached it before, as it does in a loop's body.
    pub(super) fn earlier_draws(&self) -> u32 {
        self.scope.earlier_draws(self.definition)
    }

    /// Whether it runs in `f32` though the file declares a 16-bit float. An attribute that names such a type then
    /// stands for `f32`.
    pub(super) fn is_widened(&self) -> bool {
        self.is_widened
    }

    /// Adds a constant to the recording.
    pub(super) fn constant(&self, value: HostTensor) -> Result<Tensor> {
        self.visitor.weight("", value)
    }

    /// Two `u32`s of random bits, which differ from run to run and from call to call.
    pub(super) fn entropy(&self) -> Result<Tensor> {
        self.visitor.entropy()
    }

    /// All the inputs, whatever their kind. One that is left out is absent.
    pub(super) fn values(&self) -> &'a [Value] {
        self.inputs_read.set(self.inputs.len());
        self.inputs
    }

    /// An input of any kind.
    pub(super) fn value(&self, index: usize) -> &'a Value {
        self.inputs_read.set(self.inputs_read.get().max(index + 1));
        self.inputs.get(index).unwrap_or(&Value::Absent)
    }

    pub(super) fn refuse_sequences(&self) -> Result<()> {
        match self
            .inputs
            .iter()
            .position(|input| matches!(input, Value::Sequence(_)))
        {
            Some(index) => bail!(Invalid, "input {index} is a sequence, but must be a tensor"),
            None => Ok(()),
        }
    }

    pub(super) fn input(&self, index: usize) -> Result<&'a Tensor> {
        self.optional_input(index)
            .ok_or_else(|| error!(Invalid, "input {index} is missing"))
    }

    pub(super) fn optional_input(&self, index: usize) -> Option<&'a Tensor> {
        if let Value::Tensor(tensor) = self.value(index) {
            Some(tensor)
        } else {
            None
        }
    }

    /// All the inputs, of which there is at least one, and none is left out.
    pub(super) fn inputs(&self) -> Result<Vec<&'a Tensor>> {
        (0..self.inputs.len().max(1))
            .map(|index| self.input(index))
            .collect()
    }

    /// An input that is one number, as a scalar. Exporters often give it the shape `[1]`.
    pub(super) fn scalar(&self, index: usize) -> Result<Tensor> {
        let input = self.input(index)?;
        ensure!(
            input.shape().elements() == 1,
            "input {index} is {}, but must be one number",
            input.ty()
        );
        if input.rank() == 0 {
            Ok(input.clone())
        } else {
            input.reshape([])
        }
    }

    pub(super) fn optional_scalar(&self, index: usize) -> Result<Option<Tensor>> {
        self.optional_input(index)
            .map(|_| self.scalar(index))
            .transpose()
    }

    /// Reads to the host an input that decides a shape.
    ///
    /// Unless it is constant, each run waits for it, and the plan holds only for these values. So use this for sizes
    /// and axes, and never for data.
    pub(super) fn input_ints(&self, index: usize) -> Result<Vec<i64>> {
        let input = self.input(index)?;
        ensure!(
            input.dtype().is_integer(),
            "input {index} is {}, but must hold integers",
            input.ty()
        );
        let is_short = input.shape().elements() <= MAX_LIST;
        ensure!(
            is_short,
            "input {index} is {}, which is past the limit of 2^20 sizes or axes",
            input.ty()
        );
        Ok(input
            .to_host()?
            .scalars()
            .map(|value| value.to_i128() as i64)
            .collect())
    }

    /// Like [`OnnxNode::input_ints`], for an input that may be left out.
    pub(super) fn optional_input_ints(&self, index: usize) -> Result<Option<Vec<i64>>> {
        self.optional_input(index)
            .map(|_| self.input_ints(index))
            .transpose()
    }

    /// Like [`OnnxNode::optional_input_ints`], for an input that is one integer.
    pub(super) fn input_int(&self, index: usize) -> Result<Option<i64>> {
        match self.optional_input_ints(index)?.as_deref() {
            None => Ok(None),
            Some(&[value]) => Ok(Some(value)),
            Some(_) => bail!(
                Invalid,
                "input {index} is {}, but must be one number",
                self.input(index)?.ty()
            ),
        }
    }

    /// Integers that were the attribute `name` before opset `since`, and are input `index` from then on.
    pub(super) fn attribute_or_input_ints(
        &self,
        name: &str,
        index: usize,
        since: i64,
    ) -> Result<Option<Vec<i64>>> {
        if self.opset() < since {
            Ok(self.ints(name)?.map(<[i64]>::to_vec))
        } else {
            self.optional_input_ints(index)
        }
    }

    pub(super) fn int(&self, name: &str) -> Result<Option<i64>> {
        self.attribute(name, "an integer", |value| match value {
            AttributeValue::Int(value) => Some(*value),
            _ => None,
        })
    }

    /// An integer attribute that is true unless it is zero.
    pub(super) fn flag(&self, name: &str) -> Result<Option<bool>> {
        Ok(self.int(name)?.map(|value| value != 0))
    }

    /// The attribute `axis`, which counts from the end when it is negative.
    pub(super) fn axis(&self) -> Result<Option<isize>> {
        Ok(self.int("axis")?.map(|axis| axis as isize))
    }

    pub(super) fn float(&self, name: &str) -> Result<Option<f32>> {
        self.attribute(name, "a float", |value| match value {
            AttributeValue::Float(value) => Some(*value),
            _ => None,
        })
    }

    pub(super) fn text(&self, name: &str) -> Result<Option<&'a str>> {
        self.attribute(name, "text", |value| match value {
            AttributeValue::Text(text) => Some(text.as_str()),
            _ => None,
        })
    }

    /// What a text attribute stands for. The first alternative is the default.
    pub(super) fn choice<T: Copy>(&self, name: &str, alternatives: &[(&str, T)]) -> Result<T> {
        let (default, _) = alternatives[0];
        let text = self.text(name)?.unwrap_or(default);
        if let Some(&(_, value)) = alternatives.iter().find(|&&(known, _)| known == text) {
            return Ok(value);
        }
        let known: Vec<_> = alternatives.iter().map(|&(known, _)| known).collect();
        bail!(
            Unsupported,
            "{name} = '{}' is not one of {}",
            text.escape_debug(),
            known.join(", ")
        )
    }

    pub(super) fn ints(&self, name: &str) -> Result<Option<&'a [i64]>> {
        self.attribute(name, "a list of integers", |value| match value {
            AttributeValue::Ints(values) => Some(&values[..]),
            _ => None,
        })
    }

    pub(super) fn floats(&self, name: &str) -> Result<Option<&'a [f32]>> {
        self.attribute(name, "a list of floats", |value| match value {
            AttributeValue::Floats(values) => Some(&values[..]),
            _ => None,
        })
    }

    pub(super) fn tensor(&self, name: &str) -> Result<Option<&'a HostTensor>> {
        self.attribute(name, "a tensor", |value| match value {
            AttributeValue::Tensor(value) => Some(value),
            _ => None,
        })
    }

    pub(super) fn texts(&self, name: &str) -> Result<Option<&'a [String]>> {
        self.attribute(name, "a list of texts", |value| match value {
            AttributeValue::Texts(texts) => Some(&texts[..]),
            _ => None,
        })
    }

    pub(super) fn subgraph(&self, name: &str) -> Result<Option<Subgraph<'a>>> {
        let graph = self.attribute(name, "a graph", |value| match value {
            AttributeValue::Graph(graph) => Some(graph),
            _ => None,
        })?;
        Ok(graph.map(|graph| Subgraph {
            graph,
            outer: self.attributes[name].scope,
        }))
    }

    /// All the attributes, whatever their kind.
    pub(super) fn attributes(&self) -> impl Iterator<Item = (&'a str, &'a AttributeValue)> {
        self.unread_attributes.borrow_mut().clear();
        self.attributes
            .iter()
            .map(|(&name, bound)| (name, bound.value))
    }

    /// Lowers the node as a call of one of the model's functions.
    pub(super) fn call(&self, function: &FunctionDef) -> Result<Vec<Value>> {
        self.unread_attributes
            .borrow_mut()
            .retain(|name| !function.declares(name));
        self.scope
            .call(self.definition, function, self.values(), self.attributes)
    }

    /// Lowers the node as if `first` were its input 0.
    pub(super) fn with_first_input<T>(
        &self,
        first: Tensor,
        lower: impl FnOnce(&OnnxNode) -> Result<T>,
    ) -> Result<T> {
        let mut inputs = vec![Value::from(first)];
        inputs.extend(self.inputs.iter().skip(1).cloned());
        let changed = OnnxNode::new(
            self.scope,
            self.visitor,
            self.definition,
            &inputs,
            self.attributes,
            self.is_widened,
        );
        let result = lower(&changed)?;
        let inputs_read = self.inputs_read.get().max(changed.inputs_read.get());
        self.inputs_read.set(inputs_read);
        let still_unread = changed.unread_attributes.borrow();
        self.unread_attributes
            .borrow_mut()
            .retain(|name| still_unread.contains(name));
        Ok(result)
    }

    /// Refuses an integer attribute that has any value but the one that is supported.
    pub(super) fn supports_only(&self, name: &str, supported: i64) -> Result<()> {
        match self.int(name)? {
            Some(value) if value != supported => {
                bail!(Unsupported, "{name} = {value} is not supported")
            }
            _ => Ok(()),
        }
    }

    /// Accepts attributes that cannot change the result.
    pub(super) fn ignore(&self, names: &[&str]) {
        self.unread_attributes
            .borrow_mut()
            .retain(|unread| !names.contains(unread));
    }

    /// Refuses any attribute or input that the lowering has not asked for.
    pub(super) fn check_all_was_read(&self) -> Result<()> {
        let opset = self.opset();
        if let Some(name) = self.unread_attributes.borrow().first() {
            bail!(
                Unsupported,
                "the attribute '{}' is not supported in opset {opset}",
                name.escape_debug()
            );
        }
        let given = self.inputs.len();
        let read = self.inputs_read.get();
        let all_read = self
            .inputs
            .iter()
            .skip(read)
            .all(|input| matches!(input, Value::Absent));
        ensure!(
            all_read,
            "it has {given} inputs, but takes at most {read} in opset {opset}"
        );
        Ok(())
    }

    fn attribute<T>(
        &self,
        name: &str,
        kind: &str,
        pick: fn(&'a AttributeValue) -> Option<T>,
    ) -> Result<Option<T>> {
        self.ignore(&[name]);
        match self.attributes.get(name).map(|bound| bound.value) {
            None => Ok(None),
            Some(AttributeValue::Unreadable(error)) => {
                Err(error.clone().at(format_args!("the attribute '{name}'")))
            }
            Some(value) => pick(value)
                .map(Some)
                .ok_or_else(|| error!(Invalid, "the attribute '{name}' is not {kind}")),
        }
    }
}

/// The value of a setting that has no default.
pub(super) fn required<T>(name: &str, value: Option<T>) -> Result<T> {
    value.ok_or_else(|| error!(Invalid, "it needs '{name}', which is missing"))
}

/// The value of a setting that counts something, and so cannot be negative.
pub(super) fn size(name: &str, value: i64) -> Result<usize> {
    usize::try_from(value)
        .map_err(|_| error!(Invalid, "'{name}' is {value}, but cannot be negative"))
}

/// Like [`size`], for a list.
pub(super) fn sizes(name: &str, values: &[i64]) -> Result<Vec<usize>> {
    let sizes: Result<_, _> = values.iter().map(|&value| usize::try_from(value)).collect();
    sizes.map_err(|_| error!(Invalid, "'{name}' is {values:?}, but cannot be negative"))
}

#[cfg(test)]
mod tests {
    use crate::fixture::assert_errors;

    #[test]
    fn nothing_in_a_node_is_overlooked() {
        assert_errors(&[
            (
                "Add-6 broadcast=1",
                "f32[] 1, f32[] 2",
                "the attribute 'broadcast' is not supported in opset 6",
            ),
            (
                "Squeeze-13 axes=[0]",
                "f32[1] 1",
                "the attribute 'axes' is not supported in opset 13",
            ),
            (
                "Squeeze-11",
                "f32[1] 1, i64[1] 0",
                "it has 2 inputs, but takes at most 1 in opset 11",
            ),
            (
                "Softmax-13 axis=0.5",
                "f32[1] 1",
                "the attribute 'axis' is not an integer",
            ),
            (
                "MatMul-13",
                "f32[1] 1",
                "node 'MatMul#0' (MatMul): input 1 is missing",
            ),
            (
                "Reshape-13",
                "f32[1] 1, f32[1] 1",
                "input 1 is f32[1], but must hold integers",
            ),
        ]);
    }
}
