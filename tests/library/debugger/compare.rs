//! Comparisons with the CPU backend and with saved tensors.

use kernscope::FindingKind::{Fusion, Mismatch};
use kernscope::{Device, Diagnosis, ErrorKind, HostTensor, ModelOptions, Reference, Result};

use super::{assert_findings, gpu_with_wrong, load, load_with};
use crate::harness::onnx::Graph;
use crate::harness::{assert_error, gpu};

fn compare(device: &Device, graph: &Graph, reference: &Reference) -> Result<Diagnosis> {
    load(device, graph)?.compare(reference)
}

/// What the CPU backend computes, as another runtime would save it.
pub(super) fn saved(graph: &Graph, kept: &[&str]) -> Result<Vec<(String, HostTensor)>> {
    let options = kept
        .iter()
        .fold(ModelOptions::new(), |options, name| options.keep(name));
    load_with(&Device::cpu(), graph, &options)?.run()
}

/// The sine turns a thousandth in the exponential into a wholly different result.
fn amplifier() -> Graph {
    Graph::new(
        &["x f32[4] 0.5 1 2 3"],
        &["gain f32[] 100"],
        &["exp = Exp x", "angle = Mul exp gain", "y = Sin angle"],
    )
}

#[test]
fn a_node_that_amplifies_an_error_is_not_blamed_for_it() -> Result<()> {
    let graph = amplifier();
    let device = gpu_with_wrong("Exp", "exp(x[i]) * 1.001");
    for reference in [Reference::Cpu, Reference::Saved(saved(&graph, &["*"])?)] {
        assert_findings(&compare(gpu(), &graph, &reference)?, &[]);
        let diagnosis = compare(&device, &graph, &reference)?;
        assert_findings(&diagnosis, &[(Mismatch, "exp")]);
        let first = &diagnosis.steps[0];
        let last = diagnosis.steps.last().unwrap();
        assert!(
            (first.error.unwrap() - 1e-3).abs() < 1e-5 && first.inherited == Some(0.0),
            "{first:?}"
        );
        assert!(
            last.error <= last.tolerance && last.inherited.unwrap() > 0.1,
            "{last:?}"
        );
    }
    Ok(())
}

#[test]
fn a_mask_does_not_hide_a_wrong_score() -> Result<()> {
    let graph = Graph::new(&["x f32[3] 1 2 -3.4e38"], &[], &["y = Floor x"]);
    assert_findings(
        &compare(
            &gpu_with_wrong("Floor", "x[i] + 0.5"),
            &graph,
            &Reference::Cpu,
        )?,
        &[(Mismatch, "y")],
    );
    Ok(())
}

#[test]
fn a_computed_mask_does_not_hide_a_wrong_softmax_from_saved_tensors() -> Result<()> {
    let graph = Graph::new(
        &["x f32[3] 1 2 3", "keep f32[3] 1 1 0"],
        &["one f32[] 1", "lowest f32[] -1e38"],
        &[
            "drop = Sub one keep",
            "mask = Mul drop lowest",
            "scores = Add x mask",
            "y = Softmax scores",
        ],
    );
    let reference = Reference::Saved(saved(&graph, &[])?);
    assert_findings(&compare(gpu(), &graph, &reference)?, &[]);
    let device = gpu_with_wrong("Softmax", "select(0.0, 0.5, x[i] > 0.0)");
    assert_findings(&compare(&device, &graph, &reference)?, &[(Mismatch, "y")]);
    Ok(())
}

#[test]
fn a_float_of_eight_bits_does_not_excuse_a_wrong_result() -> Result<()> {
    let graph = Graph::new(
        &["x f32[4] 0.5 1.3 -2.2 3"],
        &["scale f32[] 0.1"],
        &["code = Cast x to=17", "y = DequantizeLinear code scale"],
    )
    .with_opset(21);
    let mut reference = saved(&graph, &[])?;
    assert_findings(
        &compare(gpu(), &graph, &Reference::Saved(reference.clone()))?,
        &[],
    );
    reference[0].1 = HostTensor::new(&[0.05_f32, 0.125, -0.225, 0.303], [4])?;
    assert_findings(
        &compare(gpu(), &graph, &Reference::Saved(reference))?,
        &[(Mismatch, "y")],
    );
    Ok(())
}

#[test]
fn an_op_that_never_rounds_must_be_exact() -> Result<()> {
    let graph = Graph::new(&["x f32[3] 0.5 1.5 1e6"], &[], &["y = Round x"]);
    let diagnosis = compare(
        &gpu_with_wrong("Round", "floor(x[i] + 0.5)"),
        &graph,
        &Reference::Cpu,
    )?;
    assert_findings(&diagnosis, &[(Mismatch, "y")]);
    assert_eq!(diagnosis.findings[0].index, Some(vec![0]));
    Ok(())
}

#[test]
fn a_sum_that_cancels_is_no_finding() -> Result<()> {
    let graph = Graph::new(
        &["x f32[5] 1e8 1.5 -1e8 1.5 1.5"],
        &[],
        &["y = ReduceSum x"],
    );
    let diagnosis = compare(gpu(), &graph, &Reference::Cpu)?;
    assert_findings(&diagnosis, &[]);
    assert!(
        diagnosis.steps[0].error.unwrap() > 0.1,
        "the sum lost nothing: {diagnosis}"
    );
    Ok(())
}

#[test]
fn a_wrong_fused_kernel_is_the_fault_of_a_node_or_of_the_fusion() -> Result<()> {
    let graph = Graph::spelled_gelu("x f32[2] -1 2");
    let device = gpu_with_wrong("Gelu", "max(x[i], 0.0)");
    for reference in [Reference::Cpu, Reference::Saved(saved(&graph, &[])?)] {
        assert_findings(&compare(&device, &graph, &reference)?, &[(Fusion, "y")]);
    }
    let graph = Graph::new(
        &["x f32[2] 1 2"],
        &[],
        &["first = Tanh x", "second = Tanh x", "y = Add first second"],
    );
    let diagnosis = compare(&gpu_with_wrong("Tanh", "x[i]"), &graph, &Reference::Cpu)?;
    assert!(
        diagnosis
            .findings
            .iter()
            .all(|finding| (finding.kind, &*finding.op) == (Mismatch, "Tanh"))
    );
    assert!(!diagnosis.findings.is_empty());
    Ok(())
}

#[test]
fn saved_outputs_alone_show_that_something_before_them_is_wrong() -> Result<()> {
    let graph = Graph::new(&["x f32[2] 1 2"], &[], &["exp = Exp x", "y = Sqrt exp"]);
    let reference = Reference::Saved(saved(&graph, &[])?);
    assert_findings(&compare(gpu(), &graph, &reference)?, &[]);
    let diagnosis = compare(&gpu_with_wrong("Exp", "exp2(x[i])"), &graph, &reference)?;
    assert_findings(&diagnosis, &[(Mismatch, "y")]);
    assert!(
        diagnosis.findings[0].message.contains("an earlier node"),
        "{diagnosis}"
    );
    Ok(())
}

#[test]
fn random_numbers_are_not_judged_but_what_follows_them_is() -> Result<()> {
    let graph = Graph::new(
        &["x f32[8] 0 0 0 0 0 0 0 0"],
        &[],
        &["noise = RandomNormalLike x", "y = Tanh noise"],
    );
    let reference = Reference::Saved(saved(&graph, &["noise"])?);
    let diagnosis = compare(gpu(), &graph, &reference)?;
    assert_findings(&diagnosis, &[]);
    assert!(diagnosis.notes[0].contains("'noise'"), "{diagnosis}");
    assert_findings(
        &compare(&gpu_with_wrong("Tanh", "x[i]"), &graph, &reference)?,
        &[(Mismatch, "y")],
    );
    Ok(())
}

#[test]
fn saved_tensors_of_another_model_or_of_other_inputs_are_refused() -> Result<()> {
    let zeros =
        |name: &str| Ok((name.to_owned(), HostTensor::new(&[0.0_f32; 4], [4])?)) as Result<_>;
    let against = |tensors| compare(gpu(), &amplifier(), &Reference::Saved(tensors));
    assert_error(
        against(vec![zeros("arr_0")?]),
        ErrorKind::Invalid,
        &["'arr_0'", "outputs are 'y'"],
    );
    assert_error(against(Vec::new()), ErrorKind::Invalid, &["no result"]);
    assert_error(
        against(vec![zeros("x")?, zeros("y")?]),
        ErrorKind::Invalid,
        &["another value of the input 'x'"],
    );
    let misshapen = against(vec![("y".to_owned(), HostTensor::new(&[0.0_f32], [1])?)])?;
    assert!(
        misshapen.findings[0]
            .message
            .contains("f32[4], and the reference f32[1]"),
        "{misshapen}"
    );
    Ok(())
}
