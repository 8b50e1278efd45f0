//! Converts branches, loops and calls of functions, so that a value which needs `f32` can cross their borders.

use std::cell::RefCell;

use kernscope_tensor::{Result, bail, ensure};

use super::graphs::{ConvertedCall, GraphConversion, set_port_type};
use super::nodes::NodeInputs;
use super::operators::BoundOperator;
use super::values::{Arithmetic, ConvertedValue, Provenance, ValueType};
use crate::graph::{AttributeValue, FunctionDef, GraphDef, NodeDef, non_standard_domain};
use crate::write::message::RawMessage;
use crate::write::tags::{attribute, function, graph, node, opset, port};

impl<'a> GraphConversion<'a> {
    pub(super) fn convert_control_flow(
        &mut self,
        definition: &'a NodeDef,
        inputs: &NodeInputs,
        message: &mut RawMessage,
    ) -> Result<Vec<ConvertedValue>> {
        let is_old_scan = self.call.opset.is_some_and(|opset| opset < 9);
        let mut results = match definition.operator().as_str() {
            "If" => self.convert_branches(definition, message)?,
            "Loop" => {
                let mut results = self.convert_loop(definition, inputs, 0, message)?;
                // The body's first result is its condition.
                results.remove(0);
                results
            }
            "Scan" => self.convert_loop(definition, inputs, usize::from(is_old_scan), message)?,
            "SequenceMap" => self.convert_sequence_map(definition, inputs, message)?,
            _ => bail!(Unsupported, "it takes a graph, and cannot be converted"),
        };
        name_results(&mut results, definition)?;
        Ok(results)
    }

    /// Both branches must give the same types, so a result is `f32` if it is in either.
    fn convert_branches(
        &self,
        definition: &NodeDef,
        message: &mut RawMessage,
    ) -> Result<Vec<ConvertedValue>> {
        let then = ConvertedBody::convert(self, definition, "then_branch", message, Vec::new())?;
        let otherwise =
            ConvertedBody::convert(self, definition, "else_branch", message, Vec::new())?;
        let mut results = Vec::new();
        for (first, second) in then.results.iter().zip(&otherwise.results) {
            let held = if first.held == second.held {
                first.held
            } else {
                Arithmetic::Widened.of(first.declared)
            };
            let provenance = first.provenance.max(second.provenance);
            results.push(ConvertedValue::computed(
                "",
                first.declared,
                held,
                provenance,
            ));
        }
        then.finish(&results, message)?;
        otherwise.finish(&results, message)?;
        Ok(results)
    }

    /// A loop takes and gives floats in `f32`, since what it carries may grow with the number of iterations.
    /// The body does not get the first `skipped` inputs.
    fn convert_loop(
        &mut self,
        definition: &NodeDef,
        inputs: &NodeInputs,
        skipped: usize,
        message: &mut RawMessage,
    ) -> Result<Vec<ConvertedValue>> {
        self.pass_inputs(inputs, Arithmetic::Widened, message)?;
        let widened = |value: &ConvertedValue| {
            let held = Arithmetic::Widened.of(value.declared);
            let provenance = value.provenance.max(Provenance::Data);
            ConvertedValue::computed("", value.declared, held, provenance)
        };
        let mut parameters = Vec::new();
        for input in inputs.iter().skip(skipped) {
            parameters.push(input.as_ref().map_or_else(absent, widened));
        }
        let body = ConvertedBody::convert(self, definition, "body", message, parameters)?;
        let results: Vec<_> = body.results.iter().map(widened).collect();
        body.finish(&results, message)?;
        Ok(results)
    }

    /// A sequence cannot be cast, so its elements enter and leave the body in their declared types.
    fn convert_sequence_map(
        &mut self,
        definition: &NodeDef,
        inputs: &NodeInputs,
        message: &mut RawMessage,
    ) -> Result<Vec<ConvertedValue>> {
        self.pass_inputs(inputs, Arithmetic::Declared, message)?;
        let element =
            |value: &ConvertedValue| ConvertedValue::unchanged("", value.declared.element());
        let parameters = inputs.iter().flatten().map(element).collect();
        let body = ConvertedBody::convert(self, definition, "body", message, parameters)?;
        let elements: Vec<_> = body.results.iter().map(element).collect();
        body.finish(&elements, message)?;
        let sequence =
            |value: &ConvertedValue| ConvertedValue::unchanged("", value.declared.in_sequence());
        Ok(elements.iter().map(sequence).collect())
    }

    /// A function states no types, so it takes and gives values as they are held. The call gets a copy of the
    /// function that is converted for it, and that it shares with the calls which need the same.
    pub(super) fn convert_call(
        &self,
        definition: &NodeDef,
        called: &'a FunctionDef,
        operator: BoundOperator<'a>,
        inputs: &NodeInputs,
        message: &mut RawMessage,
    ) -> Result<Vec<ConvertedValue>> {
        let conversion = self.call.conversion;
        let defaults = called.defaults.iter();
        let defaults = defaults.map(|(name, value)| (name.as_str(), value));
        let call = ConvertedCall {
            conversion,
            opset: called.opset,
            arguments: defaults.chain(operator.attributes).collect(),
            names: self.call.names.enter(definition, &called.body),
            new_names: RefCell::default(),
        };
        let mut body = GraphConversion::new(&call, &called.body, None);
        for (index, parameter) in called.body.inputs.iter().enumerate() {
            let mut value = inputs.get(index).cloned().flatten().unwrap_or_else(absent);
            value.name.clone_from(&parameter.name);
            body.define(&parameter.name, value);
        }

        let mut copy = conversion.functions.borrow()[called.position]
            .original
            .clone();
        body.note_stated_types(copy.open(function::VALUE_INFO)?)?;
        body.convert_nodes(copy.take_all(function::NODE)?)?;
        body.correct_types(copy.open(function::VALUE_INFO)?)?;
        let mut results = body.results()?;
        copy.set_messages(function::NODE, body.nodes);
        import_standard_opset(&mut copy, called.opset)?;

        let held_names: Vec<_> = inputs
            .iter()
            .map(|input| input.clone().unwrap_or_else(absent).name)
            .collect();
        message.set_texts(node::INPUT, &held_names);
        message.set_text(node::OP_TYPE, &self.add_copy(called, copy));
        name_results(&mut results, definition)?;
        Ok(results)
    }

    /// Adds a converted function to the file unless it has an equal one, and returns the name to call it by.
    fn add_copy(&self, called: &FunctionDef, copy: RawMessage) -> String {
        let mut functions = self.call.conversion.functions.borrow_mut();
        let earlier_copies = &functions[called.position].copies;
        if let Some((name, _)) = earlier_copies.iter().find(|(_, other)| *other == copy) {
            return name.clone();
        }
        let mut name = copy.text(function::NAME);
        if !earlier_copies.is_empty() {
            name = format!("{name}_{}", earlier_copies.len() + 1);
            let model = self.call.conversion.converter.model;
            while model.has_function_named(&name) {
                name.push('_');
            }
        }
        functions[called.position].copies.push((name.clone(), copy));
        name
    }
}

/// A branch or a loop's body whose nodes are converted, and whose results have yet to get their types.
struct ConvertedBody<'a> {
    attribute: &'static str,
    graph: GraphConversion<'a>,
    message: RawMessage,
    results: Vec<ConvertedValue>,
}

impl<'a> ConvertedBody<'a> {
    /// Takes the graph in an attribute out of a node's message, and converts it for these values of its inputs.
    fn convert(
        outer: &'a GraphConversion<'a>,
        owner: &'a NodeDef,
        attribute: &'static str,
        owner_message: &mut RawMessage,
        parameters: Vec<ConvertedValue>,
    ) -> Result<Self> {
        let definition = subgraph(owner, attribute)?;
        let mut message = RawMessage::default();
        for stored in owner_message.open(node::ATTRIBUTE)? {
            if stored.text(attribute::NAME) == attribute {
                message = stored.take(attribute::GRAPH)?;
            }
        }
        let mut graph = GraphConversion::new(outer.call, definition, Some(outer));
        graph.convert_weights(&mut message)?;
        for (input, mut value) in definition.ports().zip(parameters) {
            value.name.clone_from(&input.name);
            graph.define(&input.name, value);
        }
        graph.convert_body(&mut message)?;
        Ok(Self {
            attribute,
            results: graph.results()?,
            graph,
            message,
        })
    }

    /// Casts the results to the types in which `wanted` are held, and puts the graph back in its node's message.
    fn finish(mut self, wanted: &[ConvertedValue], owner_message: &mut RawMessage) -> Result<()> {
        let outputs = self.message.open(graph::OUTPUT)?;
        for ((output, value), wanted) in outputs.into_iter().zip(&self.results).zip(wanted) {
            self.graph.call.conversion.note_exact_read(value);
            output.set_text(port::NAME, &self.graph.in_type(value, wanted.held)?);
            set_port_type(output, wanted.held)?;
        }
        self.graph.finish(&mut self.message)?;
        for stored in owner_message.open(node::ATTRIBUTE)? {
            if stored.text(attribute::NAME) == self.attribute {
                stored.set_messages(attribute::GRAPH, [self.message.clone()]);
            }
        }
        Ok(())
    }
}

fn subgraph<'a>(owner: &'a NodeDef, attribute: &str) -> Result<&'a GraphDef> {
    match owner.attributes.get(attribute) {
        Some(AttributeValue::Graph(graph)) => Ok(graph),
        _ => bail!(Unsupported, "'{attribute}' is not a graph of its own"),
    }
}

/// Stands for an input that is left out.
fn absent() -> ConvertedValue {
    ConvertedValue::unchanged("", ValueType::OTHER)
}

/// Gives a group's results the names of its outputs, and drops those that it does not list.
fn name_results(results: &mut Vec<ConvertedValue>, group: &NodeDef) -> Result<()> {
    ensure!(
        results.len() >= group.outputs.len(),
        "it has {} outputs, but its body gives {}",
        group.outputs.len(),
        results.len()
    );
    results.truncate(group.outputs.len());
    for (value, name) in results.iter_mut().zip(&group.outputs) {
        value.name.clone_from(name);
    }
    Ok(())
}

/// A function that used none of ONNX's own operators may now have casts.
fn import_standard_opset(copy: &mut RawMessage, version: Option<i64>) -> Result<()> {
    let mut imports = copy.take_all(function::OPSET_IMPORT)?;
    let is_standard =
        |import: &RawMessage| non_standard_domain(import.text(opset::DOMAIN)).is_none();
    if let Some(version) = version.filter(|_| !imports.iter().any(is_standard)) {
        let mut import = RawMessage::default();
        import.set_text(opset::DOMAIN, "");
        import.set_int(opset::VERSION, version);
        imports.push(import);
    }
    copy.set_messages(function::OPSET_IMPORT, imports);
    Ok(())
}
