//! Trials of changes to a real model.

use std::time::Duration;

use kernscope::{Benchmark, Device, Model, ModelOptions, Report, Result};
use kernscope_onnx_writer::{GraphWriter, NodeWriter, TensorWriter};

use super::assert_says;
use crate::harness::on_both;

/// A table of embeddings and a head, which is no whole number of blocks wide, and then any further nodes.
fn try_language_model(device: &Device, more_nodes: &[&str], output: &str) -> Result<Report> {
    let random = |name: &str, shape: [usize; 2], seed| -> Result<TensorWriter> {
        Ok(TensorWriter::new(
            name,
            &Device::cpu().randn(shape, seed)?.to_host()?,
        ))
    };
    let mut graph = GraphWriter::new()
        .input("ids i64[batch,tokens]")
        .weight(random("table", [96, 40], 1)?)
        .weight(random("head", [40, 96], 2)?)
        .weight(TensorWriter::parse("flat_shape i64[1] 288"));
    for node in ["hidden = Gather table ids", "logits = MatMul hidden head"]
        .iter()
        .chain(more_nodes)
    {
        graph = graph.node(NodeWriter::parse(node));
    }
    let model = Model::from_bytes(device, graph.output(output).model(17), &ModelOptions::new())?;

    let ids = device.tensor(&[5_i64, 17, 90], [1, 3])?;
    let inputs = [("ids", &ids)];
    let benchmark = Benchmark::new(Duration::ZERO, Duration::ZERO);
    let report = device.report(benchmark, || model.run(&inputs))?;
    let mut report = model.annotate(report, &inputs)?;
    report.what_if = model.what_if(&report, &inputs, benchmark, |_, _, _| {})?;
    Ok(report)
}

#[test]
fn each_option_has_a_time_and_the_error_of_its_arithmetic() {
    on_both(|device| {
        let report = try_language_model(device, &[], "logits")?;
        assert!(
            report
                .advice
                .iter()
                .any(|advice| advice.kind == "last_token")
        );
        let expected = [
            ("as it is", 0.0..1e-30),
            ("--precision f16", 1e-5..3e-3),
            ("--dim batch=8", 0.0..1e-5),
            ("logits for the last token", 0.0..1e-5),
            ("8-bit weights", 1e-3..2e-2),
            ("4-bit weights", 2e-2..0.3),
        ];
        assert_eq!(report.what_if.len(), expected.len());
        for (trial, (option, errors)) in report.what_if.iter().zip(expected) {
            assert_eq!(trial.option, option);
            assert!(trial.time_ms.is_some(), "{trial:?}");
            assert!(errors.contains(&trial.error.unwrap()), "{trial:?}");
        }
        assert_says(
            &format!("{report:200}"),
            &["1.00×", "the error is in 'logits'"],
        );
        Ok(())
    });
}

#[test]
fn an_option_that_the_model_refuses_says_why_and_the_others_are_still_tried() -> Result<()> {
    let nodes = ["flat = Reshape logits flat_shape"];
    let trials = try_language_model(&Device::cpu(), &nodes, "flat")?.what_if;
    assert_eq!(
        (&*trials[2].option, trials[2].time_ms),
        ("--dim batch=8", None)
    );
    assert_says(&trials[2].note, &["it failed", "Reshape"]);
    assert!(trials[3].time_ms.is_some());
    Ok(())
}
