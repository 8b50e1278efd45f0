//! Stopping work from outside.

use std::cell::Cell;

use kernscope::interruption::interruptible;
use kernscope::{ErrorKind, Model, ModelOptions, Result};
use kernscope_onnx_writer::{GraphWriter, NodeWriter};

use crate::harness::on_both;

#[test]
fn a_model_that_is_stopped_at_any_point_gives_the_right_result_afterwards() {
    let file = GraphWriter::new()
        .input("x f32[2,2]")
        .node(NodeWriter::parse("product = MatMul x x"))
        .node(NodeWriter::parse("y = Softmax product"))
        .output("y")
        .model(17);
    on_both(|device| {
        let x = device.tensor(&[1.0_f32, 1.0, 1.0, 1.0], [2, 2])?;
        for checks_allowed in 0.. {
            let model = Model::from_bytes(device, file.clone(), &ModelOptions::new())?;
            let run = || -> Result<Vec<f32>> { model.run(&[("x", &x)])?[0].to_vec() };
            let checks = Cell::new(0);
            let should_stop = move || checks.replace(checks.get() + 1) >= checks_allowed;
            let outcome = interruptible(should_stop, run);
            assert_eq!(run()?, [0.5; 4]);
            match outcome {
                Err(error) => assert_eq!(error.kind(), ErrorKind::Interrupted),
                Ok(values) => {
                    assert!(checks_allowed >= 4, "each node and each kernel must check");
                    assert_eq!(values, [0.5; 4]);
                    break;
                }
            }
        }
        Ok(())
    });
}
