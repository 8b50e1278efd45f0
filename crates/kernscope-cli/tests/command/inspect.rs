//! What `kernscope inspect` says of models that run, and of those that cannot.

use crate::models;
use crate::sandbox::Sandbox;

fn inspect(model: Vec<u8>, device: &str) -> String {
    let sandbox = Sandbox::new();
    sandbox.write("model.onnx", model);
    sandbox
        .run(&format!("inspect model.onnx --device {device}"))
        .succeeded()
        .stdout
}

#[test]
fn a_model_that_stays_on_the_gpu_has_nothing_to_name() {
    let expected = "\
inputs:
  x: f32[batch, 2]
outputs:
  y: ?[...]
operators in 2 nodes:
  1 MatMul
  1 Relu
unsupported nodes: none
nodes that leave the GPU: none
nodes that wait for a shape or a condition: none
";
    assert_eq!(inspect(models::dense(), "gpu"), expected);
}

#[test]
fn every_unsupported_node_is_named() {
    let expected = "\
operators in 3 nodes:
  2 Frob
  1 Twiddle
unsupported nodes:
  first (Frob)
  second (Twiddle)
  third (Frob)
nodes that leave the GPU or wait: not known, because the model cannot run
";
    let report = inspect(models::unsupported(), "gpu");
    assert!(report.ends_with(expected), "{report}");
}

#[test]
fn what_only_a_run_can_tell_is_named_or_said_to_be_unknown() {
    let cases = [
        (
            models::double_precision(),
            "gpu",
            "nodes that leave the GPU:\n  wide: ",
        ),
        (
            models::double_precision(),
            "cpu",
            "nodes that leave the GPU: not known",
        ),
        (
            models::non_zero(),
            "gpu",
            "nodes that wait for a shape or a condition:\n  find: reads ",
        ),
        (
            models::takes_sequence(),
            "gpu",
            "not known, because input 'xs' is a sequence",
        ),
    ];
    for (model, device, expected) in cases {
        let report = inspect(model, device);
        assert!(report.contains(expected), "{report}");
    }
}
