//! Sequences and optionals. They exist only while lowering: a plan sees just the tensors in them.

use kernscope_graph::{Tensor, Value};
use kernscope_tensor::{HostTensor, Result, bail, ensure, error};

use super::LoweringFn::Values;
use super::movement::split_into;
use super::node::{MAX_LIST, required, sizes};
use super::{OnnxNode, Table};

pub(super) const OPERATORS: Table = &[
    ("ConcatFromSequence", Values(concat)),
    ("Identity", Values(|node| Ok(vec![node.value(0).clone()]))),
    // ONNX Runtime saves these between the nodes of two providers.
    (
        "MemcpyFromHost",
        Values(|node| Ok(vec![node.value(0).clone()])),
    ),
    (
        "MemcpyToHost",
        Values(|node| Ok(vec![node.value(0).clone()])),
    ),
    ("Optional", Values(optional)),
    ("OptionalGetElement", Values(get_element)),
    ("OptionalHasElement", Values(has_element)),
    ("SequenceAt", Values(at)),
    (
        "SequenceConstruct",
        Values(|node| sequence_output(node.inputs()?.into_iter().cloned().collect())),
    ),
    ("SequenceEmpty", Values(empty)),
    ("SequenceErase", Values(erase)),
    ("SequenceInsert", Values(insert)),
    ("SequenceLength", Values(length)),
    ("SequenceMap", Values(map)),
    ("SplitToSequence", Values(split)),
];

/// Joins tensors along a new axis.
pub(super) fn stack(tensors: &[Tensor], axis: isize) -> Result<Tensor> {
    let raised = tensors
        .iter()
        .map(|x| x.unsqueeze(axis))
        .collect::<Result<Vec<_>>>()?;
    Tensor::concat(&raised.iter().collect::<Vec<_>>(), axis)
}

fn sequence<'a>(node: &OnnxNode<'a>) -> Result<&'a [Tensor]> {
    let Value::Sequence(tensors) = node.value(0) else {
        bail!(Invalid, "input 0 must be a sequence")
    };
    Ok(tensors)
}

fn sequence_output(tensors: Vec<Tensor>) -> Result<Vec<Value>> {
    if let Some(pair) = tensors
        .windows(2)
        .find(|pair| pair[0].dtype() != pair[1].dtype())
    {
        bail!(
            Invalid,
            "a sequence cannot hold both {} and {}",
            pair[0].ty(),
            pair[1].ty()
        );
    }
    Ok(vec![Value::Sequence(tensors)])
}

/// The position that input `index` names, by default the last. With `allows_end`, the end is a position too.
fn position(node: &OnnxNode, index: usize, allows_end: bool) -> Result<usize> {
    let length = sequence(node)?.len() as i64;
    let end = length + i64::from(allows_end);
    let position = node.input_int(index)?.unwrap_or(end - 1);
    ensure!(
        (-length..end).contains(&position),
        "position {position} is outside a sequence of {length}"
    );
    let from_start = if position < 0 {
        position + length
    } else {
        position
    };
    Ok(from_start as usize)
}

fn at(node: &OnnxNode) -> Result<Vec<Value>> {
    let tensor = &sequence(node)?[position(node, 1, false)?];
    Ok(vec![tensor.clone().into()])
}

fn empty(node: &OnnxNode) -> Result<Vec<Value>> {
    node.ignore(&["dtype"]);
    sequence_output(Vec::new())
}

fn insert(node: &OnnxNode) -> Result<Vec<Value>> {
    let mut tensors = sequence(node)?.to_vec();
    tensors.insert(position(node, 2, true)?, node.input(1)?.clone());
    sequence_output(tensors)
}

fn erase(node: &OnnxNode) -> Result<Vec<Value>> {
    let mut tensors = sequence(node)?.to_vec();
    tensors.remove(position(node, 1, false)?);
    sequence_output(tensors)
}

fn length(node: &OnnxNode) -> Result<Vec<Value>> {
    let length = HostTensor::new(&[sequence(node)?.len() as i64], [])?;
    Ok(vec![node.constant(length)?.into()])
}

fn concat(node: &OnnxNode) -> Result<Vec<Value>> {
    let tensors = sequence(node)?;
    let axis = required("axis", node.axis()?)?;
    let joined = if node.flag("new_axis")?.unwrap_or(false) {
        stack(tensors, axis)
    } else {
        Tensor::concat(&tensors.iter().collect::<Vec<_>>(), axis)
    };
    Ok(vec![joined?.into()])
}

/// `split` is a list of lengths, or one length for all parts but the last. Without it, each part is one entry.
fn split(node: &OnnxNode) -> Result<Vec<Value>> {
    let x = node.input(0)?;
    let axis = node.axis()?.unwrap_or(0);
    let given = node.optional_input(1);
    let total = x.shape()[x.shape().axis(axis)?];
    let mut lengths = sizes("split", &node.optional_input_ints(1)?.unwrap_or(vec![1]))?;
    let is_even = given.is_none_or(|split| split.rank() == 0);
    // The standard ignores `keepdims` if there is a `split`, but PyTorch exports `unbind` with both.
    let keeps_axis = node.flag("keepdims")?.unwrap_or(true) || !is_even || lengths != [1];
    if is_even && let [each] = lengths[..] {
        ensure!(
            each > 0 && total / each <= MAX_LIST,
            "cannot split {total} entries into parts of {each}"
        );
        lengths = (0..total)
            .step_by(each)
            .map(|start| each.min(total - start))
            .collect();
    }
    let mut parts = split_into(x, axis, &lengths)?;
    if !keeps_axis {
        for part in &mut parts {
            *part = part.squeeze(axis)?;
        }
    }
    sequence_output(parts)
}

/// The body gets one tensor of each sequence at a time, and the other inputs whole.
fn map(node: &OnnxNode) -> Result<Vec<Value>> {
    let body = required("body", node.subgraph("body")?)?;
    let length = sequence(node)?.len();
    let inputs = node.values();
    let mut outputs = vec![Vec::new(); body.outputs().len()];
    for position in 0..length {
        let pick = |input: &Value| match input {
            Value::Sequence(tensors) if tensors.len() == length => Ok(tensors[position].clone()),
            Value::Sequence(other) => Err(error!(
                Invalid,
                "sequences of {length} and {} differ",
                other.len()
            )),
            _ => input.clone().into_tensor(),
        };
        let results = body.call(&inputs.iter().map(pick).collect::<Result<Vec<_>>>()?)?;
        for (output, result) in outputs.iter_mut().zip(results) {
            output.push(result);
        }
    }
    Ok(outputs.into_iter().map(Value::Sequence).collect())
}

fn optional(node: &OnnxNode) -> Result<Vec<Value>> {
    node.ignore(&["type"]);
    Ok(vec![node.value(0).clone()])
}

fn has_element(node: &OnnxNode) -> Result<Vec<Value>> {
    let is_present = !matches!(node.value(0), Value::Absent);
    Ok(vec![
        node.constant(HostTensor::new(&[is_present], [])?)?.into(),
    ])
}

fn get_element(node: &OnnxNode) -> Result<Vec<Value>> {
    ensure!(
        !matches!(node.value(0), Value::Absent),
        "its input is absent"
    );
    Ok(vec![node.value(0).clone()])
}

#[cfg(test)]
mod tests {
    use crate::fixture::{model, run_proto, tensors};

    fn run(nodes: &[&str]) -> Result<Vec<kernscope_tensor::HostTensor>, String> {
        let inputs = ["x i32[3]", "two i64[] 2", "back i64[] -3", "far i64[] 3"];
        let nodes = [&["s = SplitToSequence x keepdims=0"], nodes].concat();
        run_proto(&model(18, &inputs, &nodes, &["y"]), "i32[3] 5 6 7")
            .map_err(|error| error.to_string())
    }

    #[test]
    fn sequences_are_cut_edited_and_joined() {
        let cases: [(&[&str], &str); 8] = [
            (
                &[
                    "one = Constant value_int=1",
                    "y = SplitToSequence x one keepdims=0",
                ],
                "i32[] 5, i32[] 6, i32[] 7",
            ),
            (&["y = SplitToSequence x two"], "i32[2] 5 6, i32[1] 7"),
            (&["y = SequenceAt s back"], "i32[] 5"),
            (&["y = SequenceErase s"], "i32[] 5, i32[] 6"),
            (&["y = SequenceErase s back"], "i32[] 6, i32[] 7"),
            (
                &["y = SequenceInsert s x far"],
                "i32[] 5, i32[] 6, i32[] 7, i32[3] 5 6 7",
            ),
            (
                &[
                    "t = SequenceConstruct x x",
                    "y = ConcatFromSequence t axis=-1 new_axis=1",
                ],
                "i32[3,2] 5 5 6 6 7 7",
            ),
            (
                &[
                    "t = SequenceConstruct x x",
                    "y = ConcatFromSequence t axis=0",
                ],
                "i32[6] 5 6 7 5 6 7",
            ),
        ];
        for (nodes, expected) in cases {
            assert_eq!(run(nodes), Ok(tensors(expected)), "{nodes:?}");
        }
    }

    #[test]
    fn misuse_is_named() {
        let cases: [(&[&str], &str); 6] = [
            (
                &["y = SequenceAt s far"],
                "position 3 is outside a sequence of 3",
            ),
            (
                &["e = SequenceEmpty", "y = SequenceErase e"],
                "position -1 is outside a sequence of 0",
            ),
            (
                &["y = SequenceInsert s two"],
                "a sequence cannot hold both i32[] and i64[]",
            ),
            (
                &["y = Neg s"],
                "input 0 is a sequence, but must be a tensor",
            ),
            (&["y = SequenceLength x"], "input 0 must be a sequence"),
            (
                &["o = Optional", "y = OptionalGetElement o"],
                "its input is absent",
            ),
        ];
        for (nodes, cause) in cases {
            assert!(run(nodes).unwrap_err().ends_with(cause), "{nodes:?}");
        }
    }
}
