//! Checks the inputs that a caller gives against those that a model declares.

use std::{cell::LazyCell, collections::HashMap};

use kernscope_graph::Value;
use kernscope_tensor::{Result, TensorType, bail, ensure};

use crate::graph::GraphDef;
use crate::port::{Dim, Port};

/// For each port, the position of its name among `names`, which may leave out only optional ports. The list
/// ends after the last port that is required or given.
pub(crate) fn match_names<'a>(
    graph: &GraphDef,
    names: impl Iterator<Item = &'a str>,
) -> Result<Vec<Option<usize>>> {
    let ports = &graph.inputs;
    let mut positions = vec![None; ports.len()];
    // Names mostly come in the ports' order, which then needs no table.
    let port_by_name: LazyCell<HashMap<&str, usize>, _> =
        LazyCell::new(|| graph.ports().map(|port| &*port.name).zip(0..).collect());
    for (position, name) in names.enumerate() {
        let port = if ports.get(position).is_some_and(|port| port.name == name) {
            position
        } else if let Some(&port) = port_by_name.get(name) {
            port
        } else {
            bail!(
                Invalid,
                "the model has no input '{}'; it takes {}",
                name.escape_debug(),
                list(ports)
            );
        };
        positions.resize(positions.len().max(port + 1), None);
        ensure!(
            positions[port].is_none(),
            "input '{}' is given twice",
            name.escape_debug()
        );
        positions[port] = Some(position);
    }
    for (port, position) in ports.iter().zip(&positions) {
        ensure!(
            position.is_some() || port.is_optional,
            "input '{}' is missing; the model takes {}",
            port.name.escape_debug(),
            list(ports)
        );
    }
    Ok(positions)
}

/// Checks types, which are in the order of the ports.
pub(crate) fn check_types(graph: &GraphDef, types: &[Value<TensorType>]) -> Result<()> {
    for (port, value) in graph.ports().zip(types) {
        let name = port.name.escape_debug();
        ensure!(
            port.accepts(value),
            "input '{name}' is {}, but the model takes {port}",
            describe(value)
        );
    }
    Ok(())
}

/// Checks that each named dimension has one size. Exporters reuse a name for sizes that may differ, such as
/// those of a decoder's tokens and of its mask, so this only explains why a model has failed.
pub(crate) fn check_named_sizes(graph: &GraphDef, types: &[Value<TensorType>]) -> Result<()> {
    let mut first_uses: HashMap<&str, (&Port, usize)> = HashMap::new();
    for (port, value) in graph.ports().zip(types) {
        let Value::Tensor(ty) = value else { continue };
        for (dim, &size) in port.dims.iter().flatten().zip(&*ty.shape) {
            let Dim::Named(dim_name) = dim else { continue };
            let (first, agreed) = *first_uses.entry(dim_name).or_insert((port, size));
            ensure!(
                size == agreed,
                "input '{}' is {ty}, but the model takes {port}, and {dim} is {agreed} in input '{}'",
                port.name.escape_debug(),
                first.name.escape_debug()
            );
        }
    }
    Ok(())
}

fn describe(value: &Value<TensorType>) -> String {
    let types: Vec<_> = value.tensors().iter().map(TensorType::to_string).collect();
    match value {
        Value::Tensor(ty) => ty.to_string(),
        Value::Sequence(_) => format!("the sequence ({})", types.join(", ")),
        _ => "absent".to_owned(),
    }
}

fn list(ports: &[Port]) -> String {
    let described: Vec<_> = ports
        .iter()
        .map(|port| format!("'{}' {port}", port.name.escape_debug()))
        .collect();
    if described.is_empty() {
        "none".to_owned()
    } else {
        described.join(", ")
    }
}

#[cfg(test)]
mod tests {
    use crate::fixture::{self, tensor_type};

    #[test]
    fn inputs_are_matched_by_name_and_checked() {
        let model =
            fixture::load(&["a f32[batch,3]", "b i64[batch,?]"], &["y = Identity a"]).unwrap();
        let a = ("a", "f32[2,3]");
        let b = ("b", "i64[2,9]");
        let cases: [(&[(&str, &str)], &str); 8] = [
            (&[b, a], "[Some(1), Some(0)]"),
            (
                &[a],
                "input 'b' is missing; the model takes 'a' f32[batch, 3], 'b' i64[batch, ?]",
            ),
            (&[a, a, b], "input 'a' is given twice"),
            (
                &[("A\n", "f32[]")],
                r"the model has no input 'A\n'; it takes 'a' f32[batch, 3], 'b' i64[batch, ?]",
            ),
            (
                &[("a", "f64[2,3]"), b],
                "input 'a' is f64[2, 3], but the model takes f32[batch, 3]",
            ),
            (
                &[("a", "f32[2]"), b],
                "input 'a' is f32[2], but the model takes f32[batch, 3]",
            ),
            (
                &[("a", "f32[2,4]"), b],
                "input 'a' is f32[2, 4], but the model takes f32[batch, 3]",
            ),
            (&[("a", "f32[5,3]"), b], "[Some(0), Some(1)]"),
        ];
        for (given, expected) in cases {
            let types: Vec<_> = given
                .iter()
                .map(|&(name, ty)| (name, tensor_type(ty).into()))
                .collect();
            let matched = model.match_inputs(&types);
            assert_eq!(
                matched.map_or_else(|e| e.to_string(), |order| format!("{order:?}")),
                expected
            );
        }
    }

    #[test]
    fn sizes_that_differ_under_one_name_explain_a_failure() {
        let inputs = fixture::tensors("u8[2] 1 2, u8[3] 3 4 5");
        let run = |node| {
            fixture::run(
                &fixture::load(&["a u8[n]", "b u8[n]"], &[node])?,
                &inputs,
                &[],
            )
        };
        assert_eq!(
            run("y = Concat a b axis=0"),
            Ok(fixture::tensors("u8[5] 1 2 3 4 5"))
        );
        let message = run("y = Add a b").unwrap_err().to_string();
        let start =
            "input 'b' is u8[3], but the model takes u8[n], and n is 2 in input 'a': node 'Add#0'";
        assert!(message.starts_with(start), "{message}");
    }

    #[test]
    fn an_initializer_is_the_default_of_its_input() {
        let model = fixture::load(&["w u8[1] 10", "x u8[1]"], &["y = Add x w"]).unwrap();
        let given = ["w", "x"].map(|name| (name, tensor_type("u8[1]").into()));
        assert_eq!(model.match_inputs(&given), Ok(vec![Some(1), Some(0)]));
        assert_eq!(model.match_inputs(&given[1..]), Ok(vec![Some(0)]));
        for (inputs, sum) in [("u8[1] 1", "u8[1] 11"), ("u8[1] 1, u8[1] 20", "u8[1] 21")] {
            assert_eq!(
                fixture::run(&model, &fixture::tensors(inputs), &[]),
                Ok(fixture::tensors(sum))
            );
        }
    }
}
