//! Nodes outside ONNX's own domain, which use the ops that a user defined.

use kernscope_graph::{Attributes, CustomOp, Tensor};
use kernscope_tensor::Result;

use super::OnnxNode;

/// An op that names the domain wins over one that does not, and a later op over an earlier one.
pub(super) fn find<'a>(domain: &str, op: &str, custom_ops: &'a [CustomOp]) -> Option<&'a CustomOp> {
    let named = |name: &str| custom_ops.iter().rfind(|custom| custom.name() == name);
    named(&format!("{domain}::{op}")).or_else(|| named(op))
}

pub(super) fn apply(op: &CustomOp, node: &OnnxNode) -> Result<Vec<Tensor>> {
    let mut attributes = Attributes::new();
    for (name, value) in node.attributes() {
        let place = format_args!("the attribute '{}'", name.escape_debug());
        attributes = attributes.with(
            name,
            value.for_custom_op().map_err(|error| error.at(place))?,
        );
    }
    Tensor::custom(op, &node.inputs()?, attributes)
}

#[cfg(test)]
mod tests {
    use kernscope_tensor::HostTensor;

    use super::*;
    use crate::fixture::{self, tensor};

    /// An op that computes `x × factor + shift`, where the factor is an attribute.
    fn scale(name: &str, shift: f32) -> CustomOp {
        CustomOp::new(name, &["x"], |types, _| Ok(types.to_vec())).with_reference(
            move |inputs, attributes| {
                let factor = attributes.float("factor")?.unwrap_or(1.0);
                let values = inputs[0]
                    .to_vec::<f32>()?
                    .into_iter()
                    .map(|x| x * factor + shift);
                Ok(vec![HostTensor::from_scalars(
                    inputs[0].ty().clone(),
                    values,
                )?])
            },
        )
    }

    #[test]
    fn a_node_uses_the_op_with_its_name_and_hands_it_the_attributes() {
        let model = fixture::load(&["x f32[]"], &["y = com.example::Scale x factor=2.5"]).unwrap();
        let run = |ops: &[CustomOp]| fixture::run(&model, &[tensor("f32[] 2")], ops);
        assert_eq!(run(&[scale("Scale", 0.0)]).unwrap(), [tensor("f32[] 5")]);
        assert_eq!(
            run(&[scale("com.example::Scale", 1.0), scale("Scale", 0.0)]).unwrap(),
            [tensor("f32[] 6")]
        );
        assert!(run(&[scale("org.other::Scale", 0.0)]).is_err());
    }
}
