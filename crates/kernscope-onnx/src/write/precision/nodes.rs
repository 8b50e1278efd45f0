//! Converts a node that has no others inside it.

use kernscope_tensor::{DType, HostTensor, Result, bail};

use super::graphs::{GraphConversion, cast_target, new_attribute};
use super::operators::BoundOperator;
use super::values::{Arithmetic, ConvertedValue, Provenance, ValueType};
use super::{ConvertedNode, NodePrecision};
use crate::graph::{AttributeValue, NodeDef};
use crate::lower::is_built_in;
use crate::proto::{AttributeType, TensorProto};
use crate::write::message::RawMessage;
use crate::write::tags::{attribute, node};

/// The inputs of a node. One that is left out is `None`.
pub(super) type NodeInputs = [Option<ConvertedValue>];

impl<'a> GraphConversion<'a> {
    pub(super) fn convert_node(
        &mut self,
        definition: &'a NodeDef,
        mut message: RawMessage,
    ) -> Result<()> {
        // A node without a name is called by its position, which the casts change.
        message.set_text(node::NAME, &definition.name);
        let mut inputs = Vec::new();
        for name in &definition.inputs {
            let is_given = !name.is_empty();
            inputs.push(is_given.then(|| self.look_up(name)).transpose()?);
        }
        let operator = self.bind(definition);
        let has_subgraph = |value: &&AttributeValue| matches!(value, AttributeValue::Graph(_));
        let called = self.call.conversion.converter.model.function(definition);

        let results = if operator.attributes.values().any(has_subgraph) {
            self.convert_control_flow(definition, &inputs, &mut message)
        } else if let Some(called) = called {
            self.convert_call(definition, called, operator, &inputs, &mut message)
        } else if definition.is_any_of(&["Constant"]) {
            self.convert_constant(definition, &operator, &mut message)
        } else if is_built_in(definition) {
            self.convert_operator(definition, &operator, &inputs, &mut message)
        } else {
            self.convert_custom_op(definition, &inputs, &mut message)
        };
        let place = format_args!("node '{}'", definition.name.escape_debug());
        self.add_node(message, results.map_err(|error| error.at(place))?)
    }

    /// The node's operator. An attribute that refers to one which its function was not given is left out.
    fn bind(&self, definition: &'a NodeDef) -> BoundOperator<'a> {
        let bound = |(name, value): (&'a String, &'a AttributeValue)| match value {
            AttributeValue::Reference(target) => {
                Some((name.as_str(), *self.call.arguments.get(target.as_str())?))
            }
            _ => Some((name.as_str(), value)),
        };
        BoundOperator {
            name: &definition.op,
            opset: self.call.opset.unwrap_or_default(),
            attributes: definition.attributes.iter().filter_map(bound).collect(),
        }
    }

    fn convert_constant(
        &mut self,
        definition: &NodeDef,
        operator: &BoundOperator<'_>,
        message: &mut RawMessage,
    ) -> Result<Vec<ConvertedValue>> {
        let [name] = &definition.outputs[..] else {
            bail!(Invalid, "a constant has one output");
        };
        let value = match operator.attributes.values().next() {
            Some(AttributeValue::Tensor(value)) => value.clone(),
            Some(AttributeValue::Float(value)) => HostTensor::new(&[*value], [])?,
            Some(AttributeValue::Floats(values)) => HostTensor::new(values, [values.len()])?,
            Some(AttributeValue::Unreadable(error)) => return Err(error.clone()),
            _ => return Ok(vec![ConvertedValue::unchanged(name, ValueType::OTHER)]),
        };
        let conversion = self.call.conversion;
        let constant = conversion.constant(name, &value);
        if constant.held != constant.declared {
            let mut stored = RawMessage::of(&TensorProto {
                dims: value.shape().iter().map(|&size| size as i64).collect(),
                ..TensorProto::default()
            })?;
            conversion.store_half(&mut stored, &value)?;
            let mut value = new_attribute("value", AttributeType::Tensor);
            value.set_messages(attribute::TENSOR, [stored]);
            message.set_messages(node::ATTRIBUTE, [value]);
        }
        Ok(vec![constant])
    }

    /// Nothing is known of a custom op, so it keeps its types.
    fn convert_custom_op(
        &mut self,
        definition: &NodeDef,
        inputs: &NodeInputs,
        message: &mut RawMessage,
    ) -> Result<Vec<ConvertedValue>> {
        self.pass_inputs(inputs, Arithmetic::Declared, message)?;
        let mut results = Vec::new();
        for name in &definition.outputs {
            let ty = match name.as_str() {
                "" => ValueType::OTHER,
                _ => self.stated_type(name)?,
            };
            results.push(ConvertedValue::unchanged(name, ty));
        }
        Ok(results)
    }

    /// Gives a node all its inputs in one arithmetic, and any constants among them exactly.
    pub(super) fn pass_inputs(
        &mut self,
        inputs: &NodeInputs,
        arithmetic: Arithmetic,
        message: &mut RawMessage,
    ) -> Result<()> {
        let mut names = vec![String::new(); inputs.len()];
        for (name, input) in names.iter_mut().zip(inputs) {
            if let Some(input) = input {
                self.call.conversion.note_exact_read(input);
                *name = self.in_type(input, arithmetic.of(input.declared))?;
            }
        }
        message.set_texts(node::INPUT, &names);
        Ok(())
    }

    fn convert_operator(
        &mut self,
        definition: &NodeDef,
        operator: &BoundOperator<'_>,
        inputs: &NodeInputs,
        message: &mut RawMessage,
    ) -> Result<Vec<ConvertedValue>> {
        let conversion = self.call.conversion;
        let name = [self.call.names.prefix.as_str(), &definition.name].concat();
        let details = self.call.names.details(definition, None);
        let precision = (conversion.choose)(&name, operator.name, &details);

        let declared_inputs: Vec<_> = inputs
            .iter()
            .map(|input| Some(input.as_ref()?.declared))
            .collect();
        let declared_results: Vec<_> = (0..definition.outputs.len())
            .map(|index| operator.result_type(index, &declared_inputs))
            .collect();
        let provenances: Vec<_> = inputs.iter().map(float_provenance).collect();
        let declared_types = declared_inputs.iter().flatten().chain(&declared_results);
        let mut declared_floats = declared_types.clone().filter_map(|ty| ty.float);
        let is_declared_half = declared_floats.any(|dtype| dtype != DType::F32);
        let arithmetic = if declared_types.clone().any(|ty| ty.is_container()) {
            Arithmetic::Declared
        } else if precision != NodePrecision::Half || operator.is_unsafe_in_half() {
            Arithmetic::Widened
        } else if conversion.converter.narrows && can_be_narrowed(operator, &provenances) {
            Arithmetic::Narrowed
        } else {
            Arithmetic::Declared
        };

        let mut names = vec![String::new(); inputs.len()];
        let mut held_inputs = vec![None; inputs.len()];
        for (index, input) in inputs.iter().enumerate() {
            let Some(input) = input else { continue };
            let mut ty = arithmetic.of(input.declared);
            if operator.has_fixed_type(index) {
                ty = input.declared;
            }
            if !operator.reads_only_shapes() {
                if ty.float == Some(DType::F16) {
                    conversion.note_half_read(input);
                } else if precision != NodePrecision::SingleOnSharedWeights {
                    conversion.note_exact_read(input);
                }
            }
            if operator.takes_any_type() {
                ty = input.held;
            }
            names[index] = self.in_type(input, ty)?;
            held_inputs[index] = Some(ty);
        }
        message.set_texts(node::INPUT, &names);

        let provenance = operator.result_provenance(&provenances);
        let mut results = Vec::new();
        for (index, declared) in declared_results.into_iter().enumerate() {
            let held = match operator.name {
                "Cast" => retarget_cast(message, declared, arithmetic)?,
                _ => operator.result_type(index, &held_inputs),
            };
            let name = &definition.outputs[index];
            results.push(ConvertedValue::computed(name, declared, held, provenance));
        }

        // A cast takes any type, so only its result tells in which it computes.
        let mut held_types: Vec<_> = results.iter().map(|result| result.held).collect();
        if !operator.takes_any_type() {
            held_types.extend(held_inputs.into_iter().flatten());
        }
        let floats: Vec<_> = held_types.iter().filter_map(|ty| ty.float).collect();
        if !floats.is_empty() {
            conversion.nodes.borrow_mut().push(ConvertedNode {
                name,
                operator: definition.op.clone(),
                details,
                is_declared_half,
                half: floats.into_iter().find(|&dtype| dtype != DType::F32),
            });
        }
        Ok(results)
    }
}

fn float_provenance(input: &Option<ConvertedValue>) -> Option<Provenance> {
    let input = input.as_ref()?;
    input.declared.float.map(|_| input.provenance)
}

/// A node is narrowed only if it works on data, and on no constant that `f16` cannot hold.
fn can_be_narrowed(operator: &BoundOperator<'_>, provenances: &[Option<Provenance>]) -> bool {
    let greatest = provenances.iter().flatten().max();
    operator.can_be_narrowed() && greatest == Some(&Provenance::Data)
}

/// Makes a `Cast` give the type that takes the place of its declared one, and returns that.
fn retarget_cast(
    message: &mut RawMessage,
    declared: ValueType,
    arithmetic: Arithmetic,
) -> Result<ValueType> {
    let held = arithmetic.of(declared);
    if let Some(dtype) = held.float.filter(|_| held != declared) {
        for stored in message.open(node::ATTRIBUTE)? {
            if stored.text(attribute::NAME) == "to" {
                *stored = cast_target(dtype);
            }
        }
    }
    Ok(held)
}
