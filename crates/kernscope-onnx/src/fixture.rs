//! Small models for tests, written in a line notation, and a way to run them on the CPU.
//!
//! A tensor is `f32[2,1] 0.5 3`. An input is a name and a type, and a weight is a name and a tensor.
//! A node is `y z = Split x axis=1`, where `_` is an input that is left out. An attribute is `1`, `1.0`,
//! `[1,2]`, `text`, `@reference`, or a tensor with colons for spaces.

use std::sync::Arc;

use kernscope_cpu::CpuBackend;
use kernscope_graph::{CustomOp, Value};
use kernscope_runtime::{Engine, PlanCache, PlanOptions};
use kernscope_tensor::{HostTensor, Result, Scalar, Shape, TensorType, Tolerance};
use prost::Message;

use crate::Model;
use crate::proto::*;
use crate::tensor::dtype;

/// Splits `f32[2,n]` into ONNX's code for the element type and the sizes.
fn split_type(text: &str) -> (i32, impl Iterator<Item = &str>) {
    let (name, sizes) = text.split_once('[').unwrap();
    let code =
        (1..=16).find(|&code| dtype(code.into()).is_ok_and(|dtype| dtype.to_string() == name));
    (
        code.unwrap(),
        sizes.trim_end_matches(']').split_terminator(','),
    )
}

pub(crate) fn tensor_type(text: &str) -> TensorType {
    let (code, sizes) = split_type(text);
    TensorType::new(
        dtype(code.into()).unwrap(),
        sizes.map(|size| size.parse().unwrap()).collect::<Shape>(),
    )
}

pub(crate) fn tensor(text: &str) -> HostTensor {
    let mut words = text.split([' ', ':']);
    let scalar = |word: &str| {
        word.parse()
            .map_or_else(|_| Scalar::Float(word.parse().unwrap()), Scalar::Int)
    };
    HostTensor::from_scalars(tensor_type(words.next().unwrap()), words.map(scalar)).unwrap()
}

fn tensor_proto(name: &str, text: &str) -> TensorProto {
    let value = tensor(text);
    TensorProto {
        name: name.to_owned(),
        dims: value.shape().iter().map(|&size| size as i64).collect(),
        data_type: split_type(text).0,
        raw_data: value.bytes().clone(),
        ..TensorProto::default()
    }
}

fn port(name: &str, ty: &str) -> ValueInfoProto {
    let (elem_type, sizes) = split_type(ty);
    let dim = sizes.map(|size| DimensionProto {
        dim_value: size.parse().ok(),
        dim_param: size.to_owned(),
    });
    let ty = TensorTypeProto {
        elem_type,
        shape: Some(TensorShapeProto { dim: dim.collect() }),
    };
    ValueInfoProto {
        name: name.to_owned(),
        r#type: Some(TypeProto {
            value: Some(TypeValue::Tensor(ty)),
        }),
    }
}

fn attribute((name, value): (&str, &str)) -> AttributeProto {
    let of = |ty: AttributeType| AttributeProto {
        name: name.into(),
        r#type: ty.into(),
        ..Default::default()
    };
    if let Some(target) = value.strip_prefix('@') {
        AttributeProto {
            ref_attr_name: target.to_owned(),
            ..of(AttributeType::Undefined)
        }
    } else if let Ok(i) = value.parse() {
        AttributeProto {
            i,
            ..of(AttributeType::Int)
        }
    } else if let Ok(f) = value.parse() {
        AttributeProto {
            f,
            ..of(AttributeType::Float)
        }
    } else if let Some(list) = value.strip_prefix('[').filter(|list| list.contains('.')) {
        let floats = list
            .trim_end_matches(']')
            .split(',')
            .map(|float| float.parse().unwrap());
        AttributeProto {
            floats: floats.collect(),
            ..of(AttributeType::Floats)
        }
    } else if let Some(list) = value.strip_prefix('[') {
        let ints = list
            .trim_end_matches(']')
            .split_terminator(',')
            .map(|int| int.parse().unwrap());
        AttributeProto {
            ints: ints.collect(),
            ..of(AttributeType::Ints)
        }
    } else if value.contains('[') {
        AttributeProto {
            t: Some(tensor_proto("", value)),
            ..of(AttributeType::Tensor)
        }
    } else {
        AttributeProto {
            s: value.to_owned().into(),
            ..of(AttributeType::String)
        }
    }
}

fn node(text: &str) -> NodeProto {
    let (outputs, call) = text.split_once(" = ").unwrap();
    let mut words = call.split_whitespace();
    let operator = words.next().unwrap();
    let (domain, op) = operator.split_once("::").unwrap_or(("", operator));
    NodeProto {
        input: words
            .clone()
            .filter(|word| !word.contains('='))
            .map(|name| name.replace('_', ""))
            .collect(),
        output: outputs.split(' ').map(str::to_owned).collect(),
        attribute: words
            .filter_map(|word| word.split_once('='))
            .map(attribute)
            .collect(),
        op_type: op.to_owned(),
        domain: domain.to_owned(),
        ..NodeProto::default()
    }
}

/// Weights are listed among the graph's inputs too, as old exporters list them.
pub(crate) fn model(opset: i64, inputs: &[&str], nodes: &[&str], outputs: &[&str]) -> ModelProto {
    let mut graph = GraphProto {
        node: nodes.iter().copied().map(node).collect(),
        ..GraphProto::default()
    };
    for (name, value) in inputs.iter().map(|input| input.split_once(' ').unwrap()) {
        graph
            .input
            .push(port(name, value.split(' ').next().unwrap()));
        graph
            .initializer
            .extend(value.contains(' ').then(|| tensor_proto(name, value)));
    }
    graph
        .output
        .extend(outputs.iter().map(|&name| ValueInfoProto {
            name: name.to_owned(),
            r#type: None,
        }));
    let opset_import = vec![OperatorSetIdProto {
        domain: String::new(),
        version: opset,
    }];
    ModelProto {
        ir_version: 8,
        graph: Some(graph),
        opset_import,
        functions: Vec::new(),
    }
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
