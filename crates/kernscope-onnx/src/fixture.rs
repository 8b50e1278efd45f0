//! Small models for tests, in the notation of `kernscope_onnx_writer`, and a way to run them on the CPU.

use std::sync::Arc;

use kernscope_cpu::CpuBackend;
use kernscope_graph::{CustomOp, Value};
use kernscope_onnx_writer::{GraphWriter, NodeWriter, TensorWriter};
pub(crate) use kernscope_onnx_writer::{parse_tensor as tensor, parse_type as tensor_type};
use kernscope_runtime::{Engine, PlanCache, PlanOptions};
use kernscope_tensor::{HostTensor, Result, Tolerance};
use prost::Message;

use crate::Model;
use crate::proto::{AttributeProto, AttributeType, ModelProto};

/// The decoded model, so that a test can damage it. An input that has elements is a weight, and is listed among
/// the graph's inputs too, as old exporters list them.
pub(crate) fn model(opset: i64, inputs: &[&str], nodes: &[&str], outputs: &[&str]) -> ModelProto {
    let mut graph = GraphWriter::new();
    for input in inputs {
        let words: Vec<_> = input.split(' ').collect();
        graph = graph.input(&words[..2].join(" "));
        if words.len() > 2 {
            graph = graph.weight(TensorWriter::parse(input));
        }
    }
    for node in nodes {
        let words: Vec<_> = node.split_whitespace().collect();
        graph = graph.node(NodeWriter::parse(&words.join(" ")));
    }
    for output in outputs {
        graph = graph.output(output);
    }
    ModelProto::decode(&graph.model(opset)[..]).unwrap()
}

/// Gives the model's last node a graph as an attribute.
pub(crate) fn nest(mut outer: ModelProto, name: &str, inner: ModelProto) -> ModelProto {
    let name = name.to_owned();
    let r#type = AttributeType::Graph.into();
    let node = outer.graph.as_mut().unwrap().node.last_mut().unwrap();
    node.attribute.push(AttributeProto {
        name,
        r#type,
        g: inner.graph,
        ..Default::default()
    });
    outer
}

/// Runs a model on inputs that commas separate. The tensors of all outputs come in one list.
pub(crate) fn run_proto(proto: &ModelProto, inputs: &str) -> Result<Vec<HostTensor>> {
    run(
        &Model::from_bytes(proto.encode_to_vec())?,
        &tensors(inputs),
        &[],
    )
}

pub(crate) fn tensors(text: &str) -> Vec<HostTensor> {
    text.split_terminator(", ").map(tensor).collect()
}

/// Loads a model of opset 17 whose one output is `y`.
pub(crate) fn load(inputs: &[&str], nodes: &[&str]) -> Result<Model> {
    Model::from_bytes(model(17, inputs, nodes, &["y"]).encode_to_vec())
}

pub(crate) fn run(
    model: &Model,
    inputs: &[HostTensor],
    custom_ops: &[CustomOp],
) -> Result<Vec<HostTensor>> {
    let engine = Engine::new(
        "cpu",
        Arc::new(CpuBackend::default()),
        CpuBackend::registry(),
    );
    let inputs = inputs
        .iter()
        .map(|input| Ok(engine.upload(input)?.into()))
        .collect::<Result<Vec<_>>>()?;
    let plans = PlanCache::new(engine, PlanOptions::default());
    let run = plans.run(&inputs, |recorder, inputs| {
        model.lower(recorder, inputs, custom_ops)
    })?;
    run.outputs
        .iter()
        .flat_map(Value::tensors)
        .map(|output| output.to_host())
        .collect()
}

/// Runs one operator, written as `Softmax-11 axis=1` with its opset, on inputs that commas separate.
pub(crate) fn run_operator(
    operator: &str,
    inputs: &str,
    output_count: usize,
) -> Result<Vec<HostTensor>> {
    let (op, rest) = operator.split_once('-').unwrap();
    let (opset, attributes) = rest.split_once(' ').unwrap_or((rest, ""));
    let mut names = Vec::new();
    let mut ports = Vec::new();
    let mut values = Vec::new();
    for (index, input) in inputs.split_terminator(", ").enumerate() {
        names.push(if input == "_" {
            input.to_owned()
        } else {
            format!("x{index}")
        });
        if input != "_" {
            ports.push(format!("x{index} {}", input.split(' ').next().unwrap()));
            values.push(tensor(input));
        }
    }
    let outputs = &["y0", "y1", "y2"][..output_count];
    let node = format!(
        "{} = {op} {} {attributes}",
        outputs.join(" "),
        names.join(" ")
    );
    let ports: Vec<_> = ports.iter().map(String::as_str).collect();
    let proto = model(opset.parse().unwrap(), &ports, &[&node], outputs);
    run(&Model::from_bytes(proto.encode_to_vec())?, &values, &[])
}

/// Checks rows of an operator, its inputs, and the outputs that it must give.
pub(crate) fn assert_results(cases: &[(&str, &str, &str)]) {
    for (operator, inputs, outputs) in cases {
        let expected = tensors(outputs);
        let checked = run_operator(operator, inputs, expected.len()).and_then(|actual| {
            let close = Tolerance {
                absolute: 1e-5,
                relative: 1e-5,
            };
            actual
                .iter()
                .zip(&expected)
                .try_for_each(|pair| close.check(pair.0, pair.1).map(drop))
        });
        assert_eq!(checked, Ok(()), "{operator} of {inputs}");
    }
}

/// Checks rows of an operator, its inputs, and a part of the error that it must give.
pub(crate) fn assert_errors(cases: &[(&str, &str, &str)]) {
    for (operator, inputs, fault) in cases {
        let message = run_operator(operator, inputs, 1)
            .expect_err(operator)
            .to_string();
        assert!(message.contains(fault), "{operator} of {inputs}: {message}");
    }
}
