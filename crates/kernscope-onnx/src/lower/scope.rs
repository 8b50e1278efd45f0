//! Walks a graph's nodes, and keeps the values that its names stand for.
//!
//! Functions, branches and loop bodies are lowered in place, each in a scope of its own. So a plan has no
//! control flow, shapes may differ from one iteration to the next, and fusion sees across all of them.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};

use kernscope_graph::{CustomOp, Tensor, Value, Visit, Visitor};
use kernscope_tensor::{Result, bail, ensure, error};

use super::widening::{self, Defined, half_type, narrow};
use super::{Implementation, OnnxNode};
use crate::Port;
use crate::attribute::Attribute;
use crate::graph::{GraphDef, NodeDef};
use crate::limits::{MAX_DEPTH, check_visits, too_deep};
use crate::program::{FunctionDef, Program};

/// A node's attributes, each with the scope in which it was written, whose values a graph may capture.
pub(super) type Arguments<'a> = BTreeMap<&'a str, (&'a Attribute, &'a Scope<'a>)>;

/// A node, with the prefix of the function call that it is in. A call stands for a copy of the function's body, so
/// each has nodes of its own, while all iterations of a loop share theirs.
type NodeInstance = (*const NodeDef, String);

/// What all the scopes of one lowering share.
struct Context<'a> {
    program: &'a Program,
    visitor: &'a dyn Visitor,
    custom_ops: &'a [CustomOp],
    /// How many times each node with a `seed` has been visited.
    draws: RefCell<HashMap<NodeInstance, u32>>,
    visits: Cell<usize>,
    depth: Cell<usize>,
}

/// The main graph or one call of a function: what its subgraphs have in common.
#[derive(Clone, Copy)]
struct Call<'a> {
    context: &'a Context<'a>,
    opset: Option<i64>,
    arguments: &'a Arguments<'a>,
    /// Starts the names of the nodes, to tell one call's from another's.
    prefix: &'a str,
}

pub(super) struct Scope<'a> {
    call: Call<'a>,
    graph: &'a GraphDef,
    outer: Option<&'a Scope<'a>>,
    /// Only those that are still to be read, since a value that is alive is kept across a wait.
    values: HashMap<&'a str, Defined>,
}

/// A graph that is an attribute of a node.
pub(super) struct Subgraph<'a> {
    pub(super) graph: &'a GraphDef,
    pub(super) outer: &'a Scope<'a>,
}

/// Shows a model to a visitor, on one value for each of its inputs, and returns its outputs.
pub(crate) fn record(
    program: &Program,
    visitor: &dyn Visitor,
    inputs: &[Value],
    custom_ops: &[CustomOp],
) -> Result<Vec<Value>> {
    let context = &Context {
        program,
        visitor,
        custom_ops,
        draws: RefCell::default(),
        visits: Cell::new(0),
        depth: Cell::new(0),
    };
    let call = Call {
        context,
        opset: program.opset,
        arguments: &Arguments::new(),
        prefix: "",
    };
    call.lower(&program.graph, None, inputs.to_vec())
}

impl Context<'_> {
    fn count_visits(&self, count: usize) -> Result<()> {
        self.visits.set(self.visits.get() + count);
        check_visits(self.visits.get())
    }
}

impl<'a> Call<'a> {
    fn lower(
        self,
        graph: &'a GraphDef,
        outer: Option<&'a Scope<'a>>,
        inputs: Vec<Value>,
    ) -> Result<Vec<Value>> {
        let wanted = graph.inputs.len();
        let given = inputs.len();
        let depth = self.context.depth.get();
        let allowed = wanted..=wanted + graph.overridable.len();
        ensure!(
            allowed.contains(&given),
            "its graph takes {wanted} inputs, but gets {given}"
        );
        if depth > MAX_DEPTH {
            return Err(too_deep());
        }
        self.context
            .count_visits(1 + (given + graph.outputs.len()) / 64)?;
        let given = graph.ports().map(|input| input.name.as_str()).zip(inputs);
        let given = given.filter(|(name, value)| {
            !matches!(value, Value::Absent) || !graph.initializers.contains_key(*name)
        });
        let values = given.map(|(name, value)| (name, value.into())).collect();
        self.context.depth.set(depth + 1);
        let outputs = Scope {
            call: self,
            graph,
            outer,
            values,
        }
        .lower();
        self.context.depth.set(depth);
        outputs
    }
}

impl<'a> Scope<'a> {
    pub(super) fn opset(&self) -> i64 {
        self.call.opset.unwrap_or_default()
    }

    /// How many visits of a node with a `seed` are complete. The visitor may lower it several times in one visit.
    pub(super) fn earlier_draws(&self, node: &NodeDef) -> u32 {
        let draws = self.call.context.draws.borrow();
        draws.get(&self.instance(node)).copied().unwrap_or(0)
    }

    fn instance(&self, node: &NodeDef) -> NodeInstance {
        (std::ptr::from_ref(node), self.call.prefix.to_owned())
    }

    pub(super) fn is_read(&self, name: &str) -> bool {
        self.graph.is_read_from(0, name)
    }

    /// Lowers a function's body on behalf of the node called `caller`. Missing inputs are absent.
    pub(super) fn call(
        &self,
        caller: &str,
        function: &FunctionDef,
        inputs: &[Value],
        given: &Arguments<'_>,
    ) -> Result<Vec<Value>> {
        let defaults = function
            .defaults
            .iter()
            .map(|(name, value)| (name.as_str(), (value, self)));
        let arguments = defaults.chain(given.clone()).collect();
        let prefix = format!("{}{caller}/", self.call.prefix);
        let mut inputs = inputs.to_vec();
        inputs.resize(inputs.len().max(function.body.inputs.len()), Value::Absent);
        let call = Call {
            opset: function.opset,
            arguments: &arguments,
            prefix: &prefix,
            ..self.call
        };
        call.lower(&function.body, None, inputs)
    }

    fn lower(mut self) -> Result<Vec<Value>> {
        for (position, node) in self.graph.nodes.iter().enumerate() {
            let outputs = self.visit(node)?;
            let defined = node.outputs.iter().map(String::as_str);
            self.values.extend(defined.clone().zip(outputs));
            for name in node
                .reads()
                .chain(defined)
                .filter(|name| !self.graph.is_read_from(position + 1, name))
            {
                self.values.remove(name);
            }
        }
        self.graph
            .outputs
            .iter()
            .map(|output| self.look_up_declared(&output.name))
            .collect()
    }

    fn visit(&self, node: &NodeDef) -> Result<Vec<Defined>> {
        let context = self.call.context;
        let name = [self.call.prefix, &node.name].concat();
        let attributes = self.resolve(node);
        let is_group = context.program.function(node).is_some()
            || attributes
                .values()
                .any(|(attribute, _)| matches!(attribute, Attribute::Graph(_)));
        let input = |name: &String| {
            let Defined { value, half } = match name.as_str() {
                "" => Value::Absent.into(),
                _ if is_group => self.look_up_declared(name)?.into(),
                _ => self.look_up(name)?,
            };
            Ok((value, half))
        };
        let (inputs, halves): (Vec<_>, Vec<_>) =
            node.inputs.iter().map(input).collect::<Result<_>>()?;
        // Long lists and names are copied at each visit, so they count as more nodes.
        let tensors: usize = inputs
            .iter()
            .map(|input| input.tensors().len().max(1))
            .sum();
        context.count_visits(1 + tensors / 64 + name.len() / 1024)?;

        let declared_halves = RefCell::new(Vec::new());
        let lower = |visitor: &dyn Visitor, inputs: &[Value], in_f32: bool| {
            let apply = |inputs: &[Value], is_widened| {
                self.apply(
                    node,
                    &OnnxNode::new(self, visitor, node, inputs, &attributes, is_widened),
                )
            };
            let narrowed = inputs
                .iter()
                .zip(&halves)
                .map(|(input, &half)| narrow(input, half));
            let declared = apply(&narrowed.collect::<Result<Vec<_>>>()?, false)?;
            declared_halves.replace(declared.iter().map(half_type).collect());
            if !in_f32 || is_group {
                return Ok(declared);
            }
            widening::widen(
                inputs,
                halves.iter().any(Option::is_some),
                declared,
                |inputs| apply(inputs, true),
            )
        };
        let visit = Visit::new(&name, &node.op, &inputs, &lower).named(&node.inputs, &node.outputs);
        let outputs = if is_group {
            context.visitor.group(&visit)
        } else {
            context.visitor.node(&visit)
        }?;
        if attributes.contains_key("seed") {
            *context
                .draws
                .borrow_mut()
                .entry(self.instance(node))
                .or_default() += 1;
        }
        Ok(outputs
            .into_iter()
            .zip(declared_halves.take())
            .map(|(value, half)| Defined { value, half })
            .collect())
    }

    fn apply(&self, definition: &NodeDef, node: &OnnxNode<'_>) -> Result<Vec<Value>> {
        let context = self.call.context;
        let implementation = Implementation::find(definition, context.program, context.custom_ops);
        let outputs = implementation
            .ok_or_else(|| error!(Unsupported, "it is not supported"))?
            .apply(node)?;
        node.check_all_was_read()?;
        // Exporters name optional outputs that nothing reads, so only one that is read has to exist.
        if let Some(missing) =
            (outputs.len()..node.output_count()).find(|&index| node.wants_output(index))
        {
            bail!(
                Unsupported,
                "its output '{}' is not supported",
                definition.outputs[missing].escape_debug()
            );
        }
        Ok(outputs)
    }

    /// A node's attributes. One that refers to an attribute which the function was not given is left out.
    fn resolve<'s>(&'s self, node: &'s NodeDef) -> Arguments<'s> {
        let resolve = |(name, value): (&'s String, &'s Attribute)| match value {
            Attribute::Reference(target) => {
                Some((name.as_str(), *self.call.arguments.get(target.as_str())?))
            }
            _ => Some((name.as_str(), (value, self))),
        };
        node.attributes.iter().filter_map(resolve).collect()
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
        Ok(self.call.context.visitor.node(&visit)?.swap_remove(0))
    }

    fn look_up(&self, name: &str) -> Result<Defined> {
        match (
            self.values.get(name),
            self.graph.initializers.get(name),
            self.outer,
        ) {
            (Some(value), ..) => Ok(value.clone()),
            (_, Some(weight), _) => {
                Ok(Value::from(self.call.context.visitor.weight(name, weight.clone()?)?).into())
            }
            (.., Some(outer)) => outer.look_up(name),
            _ => bail!(Invalid, "nothing defines '{}'", name.escape_debug()),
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
        check_visits(visits.saturating_add(self.outer.call.context.visits.get()))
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
