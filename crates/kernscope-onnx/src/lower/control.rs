//! Branches and loops. Only the branch that is taken is lowered. A loop's body is lowered once if the visitor will
//! replay it, and otherwise once for each iteration.

use std::collections::HashSet;

use kernscope_graph::{LoopCondition, Tensor, Value};
use kernscope_tensor::{HostTensor, Result, Shape, TensorType, bail, ensure, error};

use super::LoweringFn::{Many, Values};
use super::node::{required, sizes};
use super::padding::with_length;
use super::scope::Subgraph;
use super::sequence::stack;
use super::{OnnxNode, Table};
use crate::graph::GraphDef;
use crate::port::{Dim, Port};

pub(super) const OPERATORS: Table = &[
    ("If", Values(branch)),
    ("Loop", Values(repeat)),
    ("Scan", Many(scan)),
];

/// Operators whose result depends on nothing but their inputs, and of which a condition may be made.
const PURE_OPERATORS: &[&str] = &[
    "And", "Cast", "Constant", "Equal", "Greater", "Identity", "Less", "Not", "Or",
];
/// A scan output joins this many entries at a time, since each live tensor adds to the cost of every wait for the host.
const ENTRIES_PER_CONCAT: usize = 100;

fn branch(node: &OnnxNode) -> Result<Vec<Value>> {
    let then = node.subgraph("then_branch")?;
    let otherwise = node.subgraph("else_branch")?;
    let then = required("then_branch", then)?;
    let otherwise = required("else_branch", otherwise)?;
    let taken = if node.input(0)?.item()? {
        then
    } else {
        otherwise
    };
    taken.call_values(Vec::new())
}

/// The body takes the iteration's number, the condition and the carried values. It gives the next condition,
/// the next carried values, and one entry of each stacked output.
fn repeat(node: &OnnxNode) -> Result<Vec<Value>> {
    let body = required("body", node.subgraph("body")?)?;
    let has_condition = node.optional_input(1).is_some();
    let mut condition = match node.optional_input(1) {
        Some(condition) => condition.clone(),
        None => node.constant(HostTensor::new(&[true], [])?)?,
    };
    let mut carried = node.values().get(2..).unwrap_or_default().to_vec();
    let carried_count = carried.len();
    let mut scan_outputs = ScanOutputs::new(&body, 1 + carried_count)?;

    let use_of_condition = if !has_condition {
        LoopCondition::Ignored
    } else if condition_may_change(body.graph) {
        LoopCondition::Changing
    } else {
        LoopCondition::Settled
    };
    let max_trips = node.optional_input(0);
    if let Some(results) = replay_loop(&body, max_trips, use_of_condition, &condition, &carried)? {
        return Ok(results);
    }

    let trip_count = match max_trips {
        Some(count) => count.item()?,
        None => i64::MAX,
    };
    for iteration in 0..trip_count {
        // A loop that is given no condition ignores the one that its body computes.
        if has_condition && !condition.item::<bool>()? {
            break;
        }
        // If nothing can stop it from here on, a loop that is too long is refused at once.
        if iteration == 1 && use_of_condition != LoopCondition::Changing {
            let cause = if trip_count == i64::MAX {
                "it never ends".into()
            } else {
                format!("it runs {trip_count} times")
            };
            body.check_iterations(usize::try_from(trip_count - 1).unwrap_or(usize::MAX))
                .map_err(|error| error.at(cause))?;
        }
        let number = node.constant(HostTensor::new(&[iteration], [])?)?;
        let mut inputs = vec![number.into(), condition.into()];
        inputs.append(&mut carried);
        let mut outputs = body.call_values(inputs)?;
        let entries = outputs.drain(1 + carried_count..).map(Value::into_tensor);
        scan_outputs.push(entries.collect::<Result<_>>()?)?;
        condition = outputs.remove(0).into_tensor()?;
        carried = outputs;
    }
    for index in 0..scan_outputs.ports.len() {
        carried.push(scan_outputs.finish(node, index)?.into());
    }
    Ok(carried)
}

/// The outputs of a `Loop`, if the visitor replays it. A loop that carries a sequence or an absent value is unrolled.
fn replay_loop(
    body: &Subgraph<'_>,
    max_trips: Option<&Tensor>,
    use_of_condition: LoopCondition,
    condition: &Tensor,
    values: &[Value],
) -> Result<Option<Vec<Value>>> {
    let mut carried = vec![condition.clone()];
    for value in values {
        let Value::Tensor(tensor) = value else {
            return Ok(None);
        };
        carried.push(tensor.clone());
    }
    let trip = |number: &Tensor, carried: &[Tensor]| {
        body.call(&[std::slice::from_ref(number), carried].concat())
    };
    let Some(results) = body.repeat(max_trips, use_of_condition, &carried, &trip)? else {
        return Ok(None);
    };
    // The last condition is no output.
    Ok(Some(results.into_iter().skip(1).map(Value::from).collect()))
}

/// Whether a loop's body that has once turned a true condition into a true one may ever give a false one.
fn condition_may_change(body: &GraphDef) -> bool {
    let changing_inputs = body
        .ports()
        .enumerate()
        .filter(|&(position, _)| position != 1);
    let mut changing: HashSet<_> = changing_inputs
        .map(|(_, port)| port.name.as_str())
        .collect();
    for node in &body.nodes {
        if !node.is_any_of(PURE_OPERATORS) || node.reads().any(|name| changing.contains(name)) {
            changing.extend(node.outputs.iter().map(String::as_str));
        }
    }
    changing.contains(body.outputs[0].name.as_str())
}

/// The outputs that get one entry from each iteration, and stack them. They are the body's last outputs.
struct ScanOutputs<'a> {
    ports: &'a [Port],
    /// The new axis of each stack.
    axes: Vec<isize>,
    /// For each stack, the entries that are already joined and then the single ones, all with that axis.
    parts: Vec<Vec<Tensor>>,
    length: usize,
}

impl<'a> ScanOutputs<'a> {
    fn new(body: &'a Subgraph<'_>, carried: usize) -> Result<Self> {
        let Some(ports) = body.outputs().get(carried..) else {
            bail!(
                Invalid,
                "its body has {} outputs, but must carry {carried}",
                body.outputs().len()
            );
        };
        Ok(Self {
            ports,
            axes: vec![0; ports.len()],
            parts: vec![Vec::new(); ports.len()],
            length: 0,
        })
    }

    fn push(&mut self, entries: Vec<Tensor>) -> Result<()> {
        self.length += 1;
        for ((parts, &axis), entry) in self.parts.iter_mut().zip(&self.axes).zip(entries) {
            parts.push(entry.unsqueeze(axis)?);
            if self.length.is_multiple_of(ENTRIES_PER_CONCAT) {
                let singles = parts.split_off(parts.len() - ENTRIES_PER_CONCAT);
                parts.push(Tensor::concat(&singles.iter().collect::<Vec<_>>(), axis)?);
            }
        }
        Ok(())
    }

    /// With no iteration, only the file tells an entry's type. A size that it leaves open counts as zero.
    fn finish(&self, node: &OnnxNode, index: usize) -> Result<Tensor> {
        let port = &self.ports[index];
        let parts = &self.parts[index];
        let axis = self.axes[index];
        if !parts.is_empty() {
            return Tensor::concat(&parts.iter().collect::<Vec<_>>(), axis);
        }
        let untyped = || {
            error!(
                Invalid,
                "it makes no iteration, and '{}' has no type",
                port.name.escape_debug()
            )
        };
        let mut shape: Vec<_> = port.dims.iter().flatten().map(Dim::fixed_or_zero).collect();
        let axis = Shape::from(vec![0; shape.len() + 1]).axis(axis)?;
        shape.insert(axis, 0);
        let ty = TensorType::new(port.dtype.ok_or_else(untyped)?, shape);
        node.constant(HostTensor::from_bytes(ty, Vec::new())?)
    }
}

/// The axis along which a tensor is scanned or stacked, and whether that goes from its end.
#[derive(Clone, Copy)]
struct ScanAxis {
    axis: isize,
    reversed: bool,
}

impl ScanAxis {
    /// One for each of `count` tensors, from a pair of attributes whose values default to zero.
    fn list(node: &OnnxNode, [axes, directions]: [&str; 2], count: usize) -> Result<Vec<Self>> {
        let values = |name| {
            let values = node
                .ints(name)?
                .map_or_else(|| vec![0; count], <[i64]>::to_vec);
            ensure!(
                values.len() == count,
                "'{name}' is {values:?}, but must have {count} values"
            );
            Ok(values)
        };
        let scan_axis = |(axis, direction)| Self {
            axis: axis as isize,
            reversed: direction != 0,
        };
        Ok(values(axes)?
            .into_iter()
            .zip(values(directions)?)
            .map(scan_axis)
            .collect())
    }

    fn orient(self, x: &Tensor) -> Result<Tensor> {
        if self.reversed {
            x.slice_by(self.axis, .., -1)
        } else {
            Ok(x.clone())
        }
    }

    /// The output for a stack that has its entries along its first axis.
    fn arrange(self, stack: &Tensor) -> Result<Tensor> {
        let mut order: Vec<_> = (1..stack.rank()).collect();
        order.insert(stack.shape().axis(self.axis)?, 0);
        self.orient(&stack.permute(order)?)
    }
}

fn scan(node: &OnnxNode) -> Result<Vec<Tensor>> {
    // In opset 8 the first input holds the lengths of the sequences.
    let first = if node.opset() < 9 { 1 } else { 0 };
    let inputs = (first..node.values().len())
        .map(|index| node.input(index).cloned())
        .collect::<Result<Vec<_>>>()?;
    let count = required("num_scan_inputs", node.int("num_scan_inputs")?)?;
    ensure!(
        (1..=inputs.len() as i64).contains(&count),
        "it cannot scan {count} of {} inputs",
        inputs.len()
    );
    let (states, scanned) = inputs.split_at(inputs.len() - count as usize);
    if node.opset() < 9 {
        scan_batch(node, states, scanned)
    } else {
        scan_once(node, states, scanned)
    }
}

/// The body takes the states and one entry of each scanned input. It gives the next states, and one entry of
/// each stacked output.
fn scan_once(node: &OnnxNode, states: &[Tensor], scanned: &[Tensor]) -> Result<Vec<Tensor>> {
    let body = required("body", node.subgraph("body")?)?;
    let mut scan_outputs = ScanOutputs::new(&body, states.len())?;
    let mut states = states.to_vec();
    let directions = if node.opset() < 9 {
        "directions"
    } else {
        "scan_input_directions"
    };
    let input_axes = ScanAxis::list(node, ["scan_input_axes", directions], scanned.len())?;
    let output_axes = ScanAxis::list(
        node,
        ["scan_output_axes", "scan_output_directions"],
        scan_outputs.ports.len(),
    )?;
    scan_outputs.axes = output_axes.iter().map(|scan_axis| scan_axis.axis).collect();

    let length =
        |(x, scan_axis): (&Tensor, &ScanAxis)| Ok(x.shape()[x.shape().axis(scan_axis.axis)?]);
    let lengths = scanned
        .iter()
        .zip(&input_axes)
        .map(length)
        .collect::<Result<Vec<_>>>()?;
    ensure!(
        lengths.iter().all(|&length| length == lengths[0]),
        "the scanned lengths {lengths:?} differ"
    );
    body.check_iterations(lengths[0])
        .map_err(|error| error.at(format_args!("it runs {} times", lengths[0])))?;

    let trips = node.constant(HostTensor::new(&[lengths[0] as i64], [])?)?;
    let trip = |step: &Tensor, states: &[Tensor]| {
        let mut inputs = states.to_vec();
        for (x, scan_axis) in scanned.iter().zip(&input_axes) {
            inputs.push(scan_axis.orient(x)?.gather(step, scan_axis.axis)?);
        }
        body.call(&inputs)
    };
    if let Some(mut results) = body.repeat(Some(&trips), LoopCondition::Ignored, &states, &trip)? {
        for (stack, scan_axis) in results[states.len()..].iter_mut().zip(output_axes) {
            *stack = scan_axis.arrange(stack)?;
        }
        return Ok(results);
    }

    for step in 0..lengths[0] {
        let count = states.len();
        for (x, scan_axis) in scanned.iter().zip(&input_axes) {
            states.push(
                scan_axis
                    .orient(x)?
                    .slice(scan_axis.axis, step..=step)?
                    .squeeze(scan_axis.axis)?,
            );
        }
        states = body.call(&states)?;
        scan_outputs.push(states.split_off(count))?;
    }
    for (index, scan_axis) in output_axes.into_iter().enumerate() {
        states.push(scan_axis.orient(&scan_outputs.finish(node, index)?)?);
    }
    Ok(states)
}

/// In opset 8 all tensors have a batch axis, and each item may be cut to a length of its own. Its stacked
/// outputs are then padded with zeros.
fn scan_batch(node: &OnnxNode, states: &[Tensor], scanned: &[Tensor]) -> Result<Vec<Tensor>> {
    let &[batch, longest, ..] = &scanned[0].shape()[..] else {
        bail!(Invalid, "{} is not [batch, steps, ...]", scanned[0].ty());
    };
    let lengths = node
        .optional_input_ints(0)?
        .map(|lengths| sizes("sequence_lens", &lengths))
        .transpose()?;
    ensure!(
        lengths
            .as_ref()
            .is_none_or(|lengths| lengths.len() == batch),
        "it needs {batch} sequence lengths"
    );
    required("body", node.subgraph("body")?)?.check_iterations(batch)?;
    let mut items = Vec::new();
    for item in 0..batch {
        let length = lengths.as_ref().map_or(longest, |lengths| lengths[item]);
        let pick = |x: &Tensor| x.slice(0, item..=item)?.squeeze(0);
        let own_states = states.iter().map(pick).collect::<Result<Vec<_>>>()?;
        let own_steps = scanned
            .iter()
            .map(|x| pick(x)?.slice(0, ..length))
            .collect::<Result<Vec<_>>>()?;
        let mut outputs = scan_once(node, &own_states, &own_steps)?;
        for stacked in &mut outputs[states.len()..] {
            *stacked = with_length(stacked, 0, longest)?;
        }
        items.push(outputs);
    }
    let count = items
        .first()
        .ok_or_else(|| error!(Unsupported, "an empty batch is not supported"))?
        .len();
    let mut outputs = Vec::new();
    for index in 0..count {
        let per_item: Vec<_> = items.iter().map(|item| item[index].clone()).collect();
        outputs.push(stack(&per_item, 0)?);
    }
    Ok(outputs)
}

#[cfg(test)]
mod tests {
    use crate::fixture::{model, nest, run_proto, tensors};
    use crate::proto::ModelProto;

    fn body(inputs: &[&str], nodes: &[&str], outputs: &[&str]) -> ModelProto {
        model(17, inputs, nodes, outputs)
    }

    #[test]
    fn a_branch_follows_computed_data_and_captures_values_in_any_order() {
        let nodes = [
            "s = ReduceSum x keepdims=0",
            "c = Greater s zero",
            "y = If c",
        ];
        let outer = model(17, &["x f32[2]", "zero f32[] 0"], &nodes, &["y"]);
        let outer = nest(outer, "then_branch", body(&[], &["t = Mul late s"], &["t"]));
        let mut proto = nest(
            outer,
            "else_branch",
            body(&[], &["e = Concat x x axis=0"], &["e"]),
        );
        let late = body(&[], &["late = Neg x"], &[]).graph.unwrap().node;
        proto.graph.as_mut().unwrap().node.extend(late);
        assert_eq!(run_proto(&proto, "f32[2] 1 2"), Ok(tensors("f32[2] -3 -6")));
        assert_eq!(
            run_proto(&proto, "f32[2] 1 -2"),
            Ok(tensors("f32[4] 1 -2 1 -2"))
        );
    }

    /// Doubles the length of `x` while its sum is below ten, and stacks the sums.
    fn doubling(call: &str) -> ModelProto {
        let nodes = [
            "next = Concat v v axis=0",
            "sum = ReduceSum next keepdims=0",
            "more = Less sum ten",
        ];
        let mut inner = body(
            &["i i64[]", "c bool[]", "v f32[n]", "ten f32[] 10"],
            &nodes,
            &["more", "next"],
        );
        inner
            .graph
            .as_mut()
            .unwrap()
            .output
            .extend(body(&["sum f32[]"], &[], &[]).graph.unwrap().input);
        nest(
            model(
                17,
                &["m i64[]", "go bool[]", "x f32[1]"],
                &[call],
                &["y", "sums"],
            ),
            "body",
            inner,
        )
    }

    #[test]
    fn a_loop_ends_by_its_count_or_its_condition_and_may_change_shapes() {
        let cases = [
            ("m go", "i64[] 9, bool[] 1", "f32[4] 3 3 3 3, f32[2] 6 12"),
            ("_ go", "i64[] 0, bool[] 1", "f32[4] 3 3 3 3, f32[2] 6 12"),
            ("m go", "i64[] 1, bool[] 1", "f32[2] 3 3, f32[1] 6"),
            (
                "m _",
                "i64[] 3, bool[] 0",
                "f32[8] 3 3 3 3 3 3 3 3, f32[3] 6 12 24",
            ),
            ("m go", "i64[] 9, bool[] 0", "f32[1] 3, f32[0]"),
            ("m go", "i64[] -1, bool[] 1", "f32[1] 3, f32[0]"),
        ];
        for (limits, inputs, expected) in cases {
            let result = run_proto(
                &doubling(&format!("y sums = Loop {limits} x")),
                &format!("{inputs}, f32[1] 3"),
            );
            assert_eq!(result, Ok(tensors(expected)), "{limits} = {inputs}");
        }
    }

    #[test]
    fn an_endless_loop_is_stopped() {
        let endless = |call: &str, nodes: &[&str], outputs: &[&str]| {
            let inner = body(&["i i64[]", "c bool[]", "v bool[]"], nodes, outputs);
            let proto = nest(model(17, &["x bool[]"], &[call], &["y"]), "body", inner);
            run_proto(&proto, "bool[] 1").unwrap_err().to_string()
        };
        let never = "node 'Loop#0' (Loop): it never ends: a run may go through at most 1000000 nodes and iterations";
        assert_eq!(endless("y = Loop _ _ x", &[], &["c", "v"]), never);
        assert_eq!(
            endless("y = Loop _ x x", &["d = Identity c"], &["d", "v"]),
            never
        );

        let inner = body(
            &["i i64[]", "c bool[]", "v f32[]"],
            &["d = Equal v v"],
            &["d", "v", "d"],
        );
        let outer = model(
            17,
            &["x f32[]", "go bool[] 1"],
            &["y = Loop _ go x"],
            &["y"],
        );
        let outcome = run_proto(&nest(outer, "body", inner), "f32[] 1");
        let by_data = outcome.unwrap_err().to_string();
        assert!(
            by_data.contains("wait for at most 10000 values"),
            "{by_data}"
        );
    }

    #[test]
    fn a_loop_that_never_waits_is_stopped_and_sooner_if_its_names_are_long() {
        let mut inner = body(&["i i64[]", "c bool[]"], &["d = Equal i i"], &["d", "d"]);
        inner.graph.as_mut().unwrap().node[0].name = "n".repeat(16 << 10);
        // The condition loses its axis in the first trip, so the loop is unrolled, and copies the name for each.
        let proto = nest(
            model(17, &["x bool[1]"], &["y = Loop _ x"], &["y"]),
            "body",
            inner,
        );
        let message = run_proto(&proto, "bool[1] 1").unwrap_err().to_string();
        assert!(
            message.ends_with("at most 1000000 nodes and iterations"),
            "{message}"
        );
    }

    #[test]
    fn a_long_stack_keeps_its_order() {
        let inner = body(&["i i64[]", "c bool[]"], &[], &["c", "i"]);
        let proto = nest(
            model(17, &["m i64[]"], &["y = Loop m _"], &["y"]),
            "body",
            inner,
        );
        let stacked = run_proto(&proto, "i64[] 250").unwrap().remove(0);
        assert_eq!(stacked.to_vec::<i64>().unwrap(), Vec::from_iter(0..250));
    }

    #[test]
    fn a_scan_follows_its_axes_directions_and_lengths() {
        let cases = [
            (16, "s x", "", "i32[2] 0 0", "i32[2] 4 6, i32[2,2] 1 2 4 6"),
            (
                16,
                "s x",
                "scan_input_axes=[-1]",
                "i32[2] 0 0",
                "i32[2] 3 7, i32[2,2] 1 3 3 7",
            ),
            (
                16,
                "s x",
                "scan_input_directions=[1] scan_output_axes=[1]",
                "i32[2] 0 0",
                "i32[2] 4 6, i32[2,2] 3 4 4 6",
            ),
            (
                16,
                "s x",
                "scan_output_directions=[1]",
                "i32[2] 0 0",
                "i32[2] 4 6, i32[2,2] 4 6 1 2",
            ),
            (
                8,
                "lengths s x",
                "directions=[1]",
                "i32[2] 10 20",
                "i32[2] 11 27, i32[2,2] 11 0 24 27",
            ),
        ];
        for (opset, inputs, attributes, state, expected) in cases {
            let call = format!("y all = Scan {inputs} num_scan_inputs=1 {attributes}");
            let outer = model(
                opset,
                &["s i32[2]", "x i32[2,2]", "lengths i64[2] 1 2"],
                &[&call],
                &["y", "all"],
            );
            let proto = nest(
                outer,
                "body",
                body(&["a i32[]", "b i32[]"], &["c = Add a b"], &["c", "c"]),
            );
            assert_eq!(
                run_proto(&proto, &format!("{state}, i32[2,2] 1 2 3 4")),
                Ok(tensors(expected)),
                "{call}"
            );
        }
    }

    #[test]
    fn faults_in_a_subgraph_name_their_node() {
        let outer = || model(17, &["c bool[]"], &["y = If c"], &["y"]);
        let message = |nodes: &[&str]| {
            let proto = nest(outer(), "then_branch", body(&[], nodes, &["t"]));
            run_proto(
                &nest(proto, "else_branch", body(&[], &[], &["c"])),
                "bool[] 1",
            )
            .unwrap_err()
            .to_string()
        };
        assert_eq!(
            message(&["t = Not ghost"]),
            "node 'If#0' reads 'ghost', which nothing defines"
        );
        assert!(
            message(&["t = Frob c"]).ends_with("Frob (ai.onnx; 1 node, 'If#0/then_branch/Frob#0')")
        );
        assert!(
            message(&["t = Exp c"])
                .starts_with("node 'If#0' (If): node 'If#0/then_branch/Exp#0' (Exp): ")
        );
    }
}
