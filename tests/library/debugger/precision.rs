//! Keeping nodes in `f32`, and finding out which.

use kernscope::{
    DType, Device, ErrorKind, FindingKind, ModelOptions, Occurrence, Precision, Reference, Result,
    Tolerance,
};

use super::{assert_findings, load, load_with, on_all};
use crate::harness::onnx::Graph;
use crate::harness::{assert_error, on_both};

/// Asserts that the model is wrong as it is and right with the repair, and returns that.
fn repair(
    device: &Device,
    graph: &Graph,
    options: ModelOptions,
    right: &[f64],
) -> Result<Vec<String>> {
    let try_with = |options: &ModelOptions| {
        let loaded = load_with(device, graph, options)?;
        let output = loaded.run()?.remove(0).1.cast(DType::F64)?;
        let right = kernscope::HostTensor::new(right, output.shape())?;
        let is_right = Tolerance {
            absolute: 1e-4,
            relative: 1e-2,
        }
        .check(&output, &right)
        .is_ok();
        loaded
            .compare(&Reference::F32)
            .map(|found| (is_right, found))
    };
    let (is_right, broken) = try_with(&options)?;
    assert!(
        !is_right
            && broken
                .findings
                .iter()
                .all(|finding| finding.kind == FindingKind::Precision)
    );
    assert!(
        broken
            .findings
            .iter()
            .map(|finding| &finding.node)
            .all(|node| broken.keep_f32.contains(node))
    );
    let (is_right, repaired) = try_with(
        &broken
            .keep_f32
            .iter()
            .fold(options, |options, node| options.keep_f32(node)),
    )?;
    assert!(is_right, "{broken}");
    assert_findings(&repaired, &[]);
    Ok(broken
        .findings
        .into_iter()
        .map(|finding| finding.node)
        .collect())
}

#[test]
fn a_file_in_half_precision_is_repaired_by_the_nodes_whose_values_overflow() {
    let nodes = [
        "shifted = Abs x",
        "square = Mul shifted shifted",
        "sum = ReduceSum square",
        "root = Sqrt sum",
        "y = Div x root",
    ];
    let graph = Graph::new(&["x f16[2] 600 -800"], &[], &nodes);
    on_both(|device| {
        assert_eq!(
            repair(device, &graph, ModelOptions::new(), &[0.6, -0.8])?,
            ["square", "sum", "root"]
        );
        Ok(())
    });
}

#[test]
fn mixed_precision_is_repaired_by_the_one_matmul_that_needs_it() {
    let weights = ["up f32[2,2] 1e3 0 0 1e3", "down f32[2,2] 1e-3 0 0 1e-3"];
    let graph = Graph::new(
        &["x f32[1,2] 100 200"],
        &weights,
        &["a = MatMul x up", "b = MatMul a down", "y = MatMul b up"],
    );
    on_both(|device| {
        assert_eq!(
            repair(
                device,
                &graph,
                ModelOptions::new().precision(Precision::F16),
                &[1e5, 2e5]
            )?,
            ["b"]
        );
        Ok(())
    });
}

#[test]
fn mixed_precision_rounds_the_operands_of_quantised_matmuls_and_transposed_convolutions() {
    // Each multiplies 2049, which is 2048 in `f16`, by 64. The product is too large for that type.
    let x = ["x f32[1,1,1] 2049"];
    let quantised = |zero_points: &'static str, node: &'static str| {
        let weights = [
            "w u8[1,1,8] 10 0 0 0 0 0 0 0",
            "scales f32[1] 32",
            zero_points,
        ];
        Graph::new(&x, &weights, &[node])
    };
    let without_zero_points =
        "y = com.microsoft::MatMulNBits x w scales K=1 N=1 bits=4 block_size=16";
    let with_zero_points =
        "y = com.microsoft::MatMulNBits x w scales zeros K=1 N=1 bits=4 block_size=16";
    let graphs = [
        quantised("zeros u8[1] 8", without_zero_points),
        quantised("zeros u8[1] 8", with_zero_points),
        quantised("zeros f32[1] 8", with_zero_points),
        Graph::new(&x, &["w f32[1,1,1] 64"], &["y = ConvTranspose x w"]),
    ];
    let mixed = ModelOptions::new().precision(Precision::F16);
    let kept = mixed.clone().keep_f32("y");
    on_both(|device| {
        for graph in &graphs {
            for (options, operand) in [(&mixed, 2048.0_f32), (&kept, 2049.0)] {
                let output = load_with(device, graph, options)?.run()?.remove(0).1;
                let expected = kernscope::HostTensor::new(&[operand * 64.0], [1, 1, 1])?;
                Tolerance::EXACT.check(&output, &expected)?;
            }
        }
        Ok(())
    });
}

#[test]
fn a_cast_to_half_precision_is_a_node_like_any_other() {
    let nodes = [
        "half = Cast x to=10",
        "flat = Flatten half",
        "scaled = Mul flat scale",
        "y = Cast scaled to=1",
    ];
    let graph = Graph::new(&["x f32[1,2] 1e5 2e5"], &["scale f16[] 0.0625"], &nodes);
    on_both(|device| {
        assert_eq!(
            repair(device, &graph, ModelOptions::new(), &[6250.0, 12500.0])?,
            ["half", "flat", "scaled"]
        );
        Ok(())
    });
}

#[test]
fn a_file_that_works_only_fused_is_a_finding() {
    let overflows = Graph::new(
        &["x f16[2] 300 2"],
        &["scale f16[] 0.001"],
        &["square = Mul x x", "y = Mul square scale"],
    );
    let cancels = Graph::new(
        &["x f16[2] 0.3 0.7"],
        &["big f16[] 2048"],
        &["sum = Add x big", "y = Sub sum big"],
    );
    on_all(|device| {
        for graph in [&overflows, &cancels] {
            let broken = load(device, graph)?.compare(&Reference::F32)?;
            assert_eq!(
                broken.findings[0].occurs,
                Some(Occurrence::Nodes),
                "{broken}"
            );
            assert!(broken.findings[0].message.contains("only because fused"));

            let kept = broken.keep_f32.iter();
            let options = kept.fold(ModelOptions::new(), |options, node| options.keep_f32(node));
            let repaired = load_with(device, graph, &options)?.compare(&Reference::F32)?;
            assert!(repaired.passed(), "{repaired}");
        }
        Ok(())
    });
}

#[test]
fn an_outlier_hides_no_loss_of_precision() {
    let graph = Graph::new(
        &["x f16[4] 3000 0.3 0.7 0.4"],
        &["big f16[] 2048"],
        &["sum = Add x big", "y = Sub sum big"],
    );
    on_all(|device| {
        let diagnosis = load(device, &graph)?.compare(&Reference::F32)?;
        assert_eq!(diagnosis.findings[0].node, "sum", "{diagnosis}");
        Ok(())
    });
}

#[test]
fn small_probabilities_are_no_loss_of_precision() {
    let graph = Graph::new(
        &["x f16[8] 30.1 24.3 23.7 22.9 24.6 23.1 22.2 24.9"],
        &["scale f16[] 1.3"],
        &["logits = Mul x scale", "y = Softmax logits"],
    );
    on_all(|device| {
        let diagnosis = load(device, &graph)?.compare(&Reference::F32)?;
        assert!(diagnosis.passed(), "{diagnosis}");
        Ok(())
    });
}

#[test]
fn an_output_that_is_nan_in_f32_too_is_not_judged() -> Result<()> {
    let graph = Graph::new(&["x f16[1] -1"], &[], &["y = Sqrt x"]);
    let diagnosis = load(&Device::cpu(), &graph)?.compare(&Reference::F32)?;
    assert_eq!(diagnosis.unjudged, ["y"]);
    Ok(())
}

#[test]
fn a_model_in_f32_has_nothing_to_compare_and_says_so() -> Result<()> {
    let loaded = load(
        &Device::cpu(),
        &Graph::new(&["x f32[1] 1"], &[], &["y = Exp x"]),
    )?;
    let diagnosis = loaded.compare(&Reference::F32)?;
    assert!(
        diagnosis.findings.is_empty() && diagnosis.notes[0].contains("No node runs in half"),
        "{diagnosis}"
    );
    Ok(())
}

#[test]
fn kept_tensors_follow_the_outputs_in_their_declared_types() {
    let graph = Graph::new(
        &["x f16[1] 3"],
        &[],
        &["a = Mul x x", "b = Neg a", "y = Abs b"],
    );
    on_both(|device| {
        let options = ModelOptions::new()
            .keep_f32("*")
            .keep("Neg")
            .keep("a")
            .keep("y");
        let outputs = load_with(device, &graph, &options)?.run()?;
        let outputs: Vec<_> = outputs
            .iter()
            .map(|(name, x)| (&**name, x.dtype(), x.get(0).unwrap().to_f64()))
            .collect();
        assert_eq!(
            outputs,
            [
                ("y", DType::F16, 9.0),
                ("b", DType::F16, -9.0),
                ("a", DType::F16, 9.0)
            ]
        );

        let refusal = |options: ModelOptions| load_with(device, &graph, &options).map(drop);
        assert_error(
            refusal(ModelOptions::new().keep("c")),
            ErrorKind::Invalid,
            &["no node 'c' to keep"],
        );
        assert_error(
            refusal(ModelOptions::new().keep_f32("Pow")),
            ErrorKind::Invalid,
            &["no node 'Pow'"],
        );
        Ok(())
    });
}
