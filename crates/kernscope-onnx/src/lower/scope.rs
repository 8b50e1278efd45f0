//! Walks a graph's nodes, and keeps the values that its names stand for.
//!
//! Functions, branches and loop bodies are lowered in place, each in a scope of its own. So a plan has no
//! control flow, and fusion sees across all of them.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};

use kernscope_graph::{
    CustomOp, LoopBody, LoopCondition, Repetition, Tensor, Value, Visit, Visitor, check_visits,
};
use kernscope_platform::interruption;
use kernscope_tensor::{Result, bail, ensure, error};

use super::inner_tensors::InnerTensors;
use super::widening::{self, DeclaredValue, half_type, narrow};
use super::{Implementation, OnnxNode};
use crate::graph::{AttributeValue, CallNames, FunctionDef, GraphDef, ModelDef, NodeDef};
use crate::limits::{MAX_DEPTH, too_deep};
use crate::port::Port;

/// An attribute's value, and the scope in which it was written. If it is a graph, it captures that scope's values.
#[derive(Clone, Copy)]
pub(super) struct BoundAttribute<'a> {
    pub(super) value: &'a AttributeValue,
    pub(super) scope: &'a Scope<'a>,
}

/// The attributes of a node or of a function call, by name.
pub(super) type BoundAttributes<'a> = BTreeMap<&'a str, BoundAttribute<'a>>;

/// Copying this many tensors, or this many bytes of a name, counts as one more node against the limit of a run.
const TENSORS_PER_VISIT: usize = 64;
const NAME_BYTES_PER_VISIT: usize = 1024;

/// A node, with the prefix of the function call that it is in. A call stands for a copy of the function's body, so
/// each has nodes of its own, while all iterations of a loop share theirs.
type NodeInstance = (*const NodeDef, String);

/// What all the scopes of one lowering share.
struct GraphWalk<'a> {
    model: &'a ModelDef,
    visitor: &'a dyn Visitor,
    custom_ops: &'a [CustomOp],
    /// How many times each node with a `seed` has been visited.
    draws: RefCell<HashMap<NodeInstance, u32>>,
    /// The nodes and iterations so far.
    visits: Cell<usize>,
    /// The functions and subgraphs that are open.
    depth: Cell<usize>,
    inner_tensors: InnerTensors,
}

/// The main graph or one call of a function: what its subgraphs have in common.
#[derive(Clone, Copy)]
struct CallFrame<'a> {
    walk: &'a GraphWalk<'a>,
    opset: Option<i64>,
    arguments: &'a BoundAttributes<'a>,
    /// Tells one call's nodes and tensors from another's.
    names: &'a CallNames,
}

/// One pass over a graph, with the values of its names.
pub(super) struct Scope<'a> {
    call: CallFrame<'a>,
    graph: &'a GraphDef,
    outer: Option<&'a Scope<'a>>,
    /// Only those that are still to be read, since a plan must keep each live value across a wait for the host.
    values: HashMap<&'a str, DeclaredValue>,
}

/// A graph that is an attribute of a node.
pub(super) struct Subgraph<'a> {
    pub(super) graph: &'a GraphDef,
    pub(super) outer: &'a Scope<'a>,
}

/// Shows a model to a visitor, on one value for each of its inputs, and returns its outputs.
pub(crate) fn record(
    model: &ModelDef,
    visitor: &dyn Visitor,
    inputs: &[Value],
    custom_ops: &[CustomOp],
) -> Result<Vec<Value>> {
    let walk = &GraphWalk {
        model,
        visitor,
        custom_ops,
        draws: RefCell::default(),
        visits: Cell::new(0),
        depth: Cell::new(0),
        inner_tensors: InnerTensors::default(),
    };
    let call = CallFrame {
        walk,
        opset: model.opset,
        arguments: &BoundAttributes::new(),
        names: &CallNames::main(),
    };
    call.lower(&model.graph, None, inputs.to_vec())
}

impl GraphWalk<'_> {
    fn count_visits(&self, count: usize) -> Result<()> {
        self.visits.set(self.visits.get() + count);
        check_visits(self.visits.get())
    }
}

impl<'a> CallFrame<'a> {
    fn lower(
        self,
        graph: &'a GraphDef,
        outer: Option<&'a Scope<'a>>,
        inputs: Vec<Value>,
    ) -> Result<Vec<Value>> {
        let wanted = graph.inputs.len();
        let given = inputs.len();
        ensure!(
            (wanted..=wanted + graph.overridable.len()).contains(&given),
            "its graph takes {wanted} inputs, but gets {given}"
        );
        let depth = self.walk.depth.get();
        if depth > MAX_DEPTH {
            return Err(too_deep());
        }
        self.walk
            .count_visits(1 + (given + graph.outputs.len()) / TENSORS_PER_VISIT)?;

        let mut values = HashMap::new();
        for (port, value) in graph.ports().zip(inputs) {
            let takes_default =
                matches!(value, Value::Absent) && graph.initializers.contains_key(&port.name);
            if !takes_default {
                values.insert(port.name.as_str(), value.into());
            }
        }
        let scope = Scope {
            call: self,
            graph,
            outer,
            values,
        };
        self.walk.depth.set(depth + 1);
        let outputs = scope.lower();
        self.walk.depth.set(depth);
        outputs
    }
}

impl<'a> Scope<'a> {
    pub(super) fn opset(&self) -> i64 {
        self.call.opset.unwrap_or_default()
    }

    /// How many visits of a node with a `seed` are complete. The visitor may lower it several times in one visit.
    pub(super) fn earlier_draws(&self, node: &NodeDef) -> u32 {
        let draws = self.call.walk.draws.borrow();
        draws.get(&self.instance(node)).copied().unwrap_or(0)
    }

    fn instance(&self, node: &NodeDef) -> NodeInstance {
        (std::ptr::from_ref(node), self.call.names.prefix.clone())
    }

    pub(super) fn is_read(&self, name: &str) -> bool {
        self.graph.is_read_from(0, name)
    }

    /// Lowers a function's body on behalf of the node `caller`. Missing inputs are absent.
    pub(super) fn call(
        &self,
        caller: &NodeDef,
        function: &FunctionDef,
        inputs: &[Value],
        given: &BoundAttributes<'_>,
    ) -> Result<Vec<Value>> {
        let defaults = function
            .defaults
            .iter()
            .map(|(name, value)| (name.as_str(), BoundAttribute { value, scope: self }));
        let arguments = defaults.chain(given.clone()).collect();
        let names = self.call.names.enter(caller, &function.body);
        let mut inputs = inputs.to_vec();
        inputs.resize(inputs.len().max(function.body.inputs.len()), Value::Absent);
        let call = CallFrame {
            opset: function.opset,
            arguments: &arguments,
            names: &names,
            ..self.call
        };
        call.lower(&function.body, None, inputs)
    }

    fn lower(mut self) -> Result<Vec<Value>> {
        for (position, node) in self.graph.nodes.iter().enumerate() {
            interruption::check()?;
            let outputs = self.visit(node)?;
            let output_names = node.outputs.iter().map(String::as_str);
            self.values.extend(output_names.clone().zip(outputs));
            self.collect_kept(node)?;
            for name in node.reads().chain(output_names) {
                if !self.graph.is_read_from(position + 1, name) {
                    self.values.remove(name);
                }
            }
        }
        self.graph
            .outputs
            .iter()
            .map(|output| self.output(output))
            .collect()
    }

    fn is_main(&self) -> bool {
        std::ptr::eq(self.graph, &self.call.walk.model.graph)
    }

    fn output(&self, port: &Port) -> Result<Value> {
        let walk = self.call.walk;
        if self.is_main() && walk.model.kept_inside.contains(&port.name) {
            return Ok(walk.inner_tensors.take(&port.name, port.is_sequence));
        }
        self.look_up_declared(&port.name)
    }

    fn inner_name(&self, node: &NodeDef, result: &str) -> String {
        let model = self.call.walk.model;
        model.inner_tensor_name(&self.call.names.prefix, node, result)
    }

    /// Sets aside those results of an inner node that the model returns.
    fn collect_kept(&self, node: &NodeDef) -> Result<()> {
        let walk = self.call.walk;
        if walk.model.kept_inside.is_empty() || self.is_main() {
            return Ok(());
        }
        for result in &node.outputs {
            let name = self.inner_name(node, result);
            if walk.model.kept_inside.contains(&name) && self.values.contains_key(result.as_str()) {
                walk.inner_tensors
                    .keep(name, self.look_up_declared(result)?);
            }
        }
        Ok(())
    }

    /// The names of the values that a node is about to compute, which differ for each call and each iteration.
    fn result_names<'n>(&self, node: &'n NodeDef) -> Cow<'n, [String]> {
        if self.is_main() {
            return Cow::Borrowed(&node.outputs);
        }
        let inner_tensors = &self.call.walk.inner_tensors;
        let name = |result: &String| match result.as_str() {
            "" => String::new(),
            _ => inner_tensors.next_name(self.inner_name(node, result)),
        };
        node.outputs.iter().map(name).collect()
    }

    /// Hands one node to the visitor, together with a function that lowers it, and returns its outputs.
    fn visit(&self, node: &NodeDef) -> Result<Vec<DeclaredValue>> {
        let walk = self.call.walk;
        let name = [self.call.names.prefix.as_str(), &node.name].concat();
        let called = walk.model.function(node).map(|function| &function.body);
        let details = self.call.names.details(node, called);
        let attributes = self.bind_attributes(node);
        let has_subgraph = attributes
            .values()
            .any(|bound| matches!(bound.value, AttributeValue::Graph(_)));
        let is_group = has_subgraph || called.is_some();

        let mut inputs = Vec::new();
        let mut input_halves = Vec::new();
        for input_name in &node.inputs {
            let input = if input_name.is_empty() {
                Value::Absent.into()
            } else if is_group {
                self.look_up_declared(input_name)?.into()
            } else {
                self.look_up(input_name)?
            };
            inputs.push(input.value);
            input_halves.push(input.half);
        }
        let tensors: usize = inputs
            .iter()
            .map(|input| input.tensors().len().max(1))
            .sum();
        walk.count_visits(1 + tensors / TENSORS_PER_VISIT + name.len() / NAME_BYTES_PER_VISIT)?;

        // The node is always lowered in its declared types, which alone tells which outputs are 16-bit floats.
        let output_halves = RefCell::new(Vec::new());
        let lower = |visitor: &dyn Visitor, inputs: &[Value], in_f32: bool| {
            let apply = |inputs: &[Value], is_widened| {
                let onnx_node = OnnxNode::new(self, visitor, node, inputs, &attributes, is_widened);
                self.apply(node, &onnx_node)
            };
            let mut narrowed = Vec::new();
            for (input, &half) in inputs.iter().zip(&input_halves) {
                narrowed.push(narrow(input, half)?);
            }
            let declared = apply(&narrowed, false)?;
            output_halves.replace(declared.iter().map(half_type).collect());
            if !in_f32 || is_group {
                return Ok(declared);
            }
            let has_half_input = input_halves.iter().any(Option::is_some);
            widening::widen(inputs, has_half_input, declared, |wide| apply(wide, true))
        };
        let result_names = self.result_names(node);
        let visit = Visit::new(&name, &node.op, &inputs, &lower)
            .named(&node.inputs, &result_names)
            .with_id(node.id)
            .with_details(&details);
        let outputs = if is_group {
            let open_loops = &walk.inner_tensors.open_loops;
            let outer_loops = open_loops.replace(open_loops.get() + usize::from(node.is_loop()));
            let outputs = walk.visitor.group(&visit);
            open_loops.set(outer_loops);
            outputs?
        } else {
            walk.visitor.node(&visit)?
        };
        if attributes.contains_key("seed") {
            let mut draws = walk.draws.borrow_mut();
            *draws.entry(self.instance(node)).or_default() += 1;
        }
        let outputs = outputs.into_iter().zip(output_halves.take());
        Ok(outputs
            .map(|(value, half)| DeclaredValue { value, half })
            .collect())
    }

    fn apply(&self, definition: &NodeDef, node: &OnnxNode<'_>) -> Result<Vec<Value>> {
        let walk = self.call.walk;
        let implementation = Implementation::find(definition, walk.model, walk.custom_ops);
        let outputs = implementation
            .ok_or_else(|| error!(Unsupported, "it is not supported"))?
            .apply(node)?;
        node.check_all_was_read()?;
        // Exporters name optional outputs that nothing reads, so only one that is read has to exist.
        let mut not_given = outputs.len()..node.output_count();
        if let Some(missing) = not_given.find(|&index| node.wants_output(index)) {
            bail!(
                Unsupported,
                "its output '{}' is not supported",
                definition.outputs[missing].escape_debug()
            );
        }
        Ok(outputs)
    }

    /// A node's attributes. One that refers to an attribute which the function was not given is left out.
    fn bind_attributes<'s>(&'s self, node: &'s NodeDef) -> BoundAttributes<'s> {
        let mut attributes = BoundAttributes::new();
        for (name, value) in &node.attributes {
            let bound = match value {
                AttributeValue::Reference(target) => {
                    self.call.arguments.get(target.as_str()).copied()
                }
                _ => Some(BoundAttribute { value, scope: self }),
            };
            if let Some(bound) = bound {
                attributes.insert(name.as_str(), bound);
            }
        }
        attributes
    }

    /// A value in the type that the file gives it. A cast that this takes is a node with the value's name.
    fn look_up_declared(&self, name: &str) -> Result<Value> {
        let defined = self.look_up(name)?;
        if !defined.is_widened() {
            return Ok(defined.value);
        }
        let lower = |_: &dyn Visitor, wide: &[Value], _| Ok(vec![narrow(&wide[0], defined.half)?]);
        let inputs = [defined.value.clone()];
        let names = [name.to_owned()];
        let visit = Visit::new(name, "Cast", &inputs, &lower).named(&names, &[]);
        Ok(self.call.walk.visitor.node(&visit)?.swap_remove(0))
    }

    fn look_up(&self, name: &str) -> Result<DeclaredValue> {
        if let Some(value) = self.values.get(name) {
            return Ok(value.clone());
        }
        if let Some(weight) = self.graph.initializers.get(name) {
            let tensor = self.call.walk.visitor.weight(name, weight.clone()?)?;
            return Ok(Value::from(tensor).into());
        }
        match self.outer {
            Some(outer) => outer.look_up(name),
            None => bail!(Invalid, "nothing defines '{}'", name.escape_debug()),
        }
    }
}

impl Subgraph<'_> {
    pub(super) fn outputs(&self) -> &[Port] {
        &self.graph.outputs
    }

    /// Refuses at once a number of iterations that would pass the limit of a run.
    pub(super) fn check_iterations(&self, count: usize) -> Result<()> {
        let visits = count.saturating_mul(1 + self.graph.nodes.len());
        check_visits(visits.saturating_add(self.outer.call.walk.visits.get()))
    }

    /// Offers the visitor a loop whose `body` calls this graph. See [`Visitor::repeat`].
    pub(super) fn repeat(
        &self,
        max_trips: Option<&Tensor>,
        condition: LoopCondition,
        carried: &[Tensor],
        body: LoopBody<'_>,
    ) -> Result<Option<Vec<Tensor>>> {
        let walk = self.outer.call.walk;
        // A kept tensor may be inside the body, and is then wanted from each trip.
        if !walk.model.kept_inside.is_empty() {
            return Ok(None);
        }
        let body_without_draws = |number: &Tensor, carried: &[Tensor]| {
            let draws_before = walk.draws.borrow().clone();
            let outputs = body(number, carried);
            let draws_after = walk.draws.replace(draws_before);
            ensure!(
                draws_after == *walk.draws.borrow(),
                "a node with a seed draws other numbers in each trip"
            );
            outputs
        };
        walk.visitor.repeat(&Repetition {
            max_trips,
            condition,
            carried,
            body_nodes: self.graph.nodes.len(),
            body: &body_without_draws,
        })
    }

    /// Lowers the graph once, on one value for each of its inputs.
    pub(super) fn call_values(&self, inputs: Vec<Value>) -> Result<Vec<Value>> {
        self.outer.call.lower(self.graph, Some(self.outer), inputs)
    }

    /// Like [`Subgraph::call_values`], for a graph that takes and gives only tensors.
    pub(super) fn call(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let outputs = self.call_values(inputs.iter().cloned().map(Value::from).collect())?;
        outputs.into_iter().map(Value::into_tensor).collect()
    }
}
