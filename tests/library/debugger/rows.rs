//! A comparison judges by row and element, and says when it cannot judge.

use kernscope::FindingKind::Mismatch;
use kernscope::{DebugOptions, HostTensor, Reference, Result};

use super::compare::saved;
use super::{assert_findings, gpu_with_wrong, load, on_all};
use crate::harness::gpu;
use crate::harness::onnx::Graph;

/// The right output of a graph, with the element at one index scaled.
fn spoiled(graph: &Graph, index: usize, factor: f64) -> Result<Reference> {
    let (name, right) = saved(graph, &[])?.remove(0);
    let mut values: Vec<_> = right.scalars().map(|value| value.to_f64()).collect();
    values[index] *= factor;
    let wrong = HostTensor::from_scalars(right.ty().clone(), values)?;
    Ok(Reference::Saved(vec![(name, wrong)]))
}

/// The softmax of three rows, of which the last two are all padding.
fn padded() -> Graph {
    let inputs = [
        "x f32[3,3] 1 2 3 2 1 0.5 3 1 2",
        "mask f32[3,3] 0 0 -1e9 -1e9 -1e9 -1e9 -1e9 -1e9 -1e9",
    ];
    Graph::new(&inputs, &[], &["a = Add x mask", "y = Softmax a"])
}

/// Against either reference, the right kernel passes, and one that computes `wrong` is the only finding.
fn assert_wrong_sqrt_is_found(graph: &Graph, wrong: &str) -> Result<()> {
    let device = gpu_with_wrong("Sqrt", wrong);
    for reference in [Reference::Cpu, Reference::Saved(saved(graph, &[])?)] {
        assert!(load(gpu(), graph)?.compare(&reference)?.passed());
        assert_findings(
            &load(&device, graph)?.compare(&reference)?,
            &[(Mismatch, "y")],
        );
    }
    Ok(())
}

#[test]
fn an_outlier_hides_no_wrong_kernel() -> Result<()> {
    let graph = Graph::new(&["x f32[4] 1e18 2 3 5"], &[], &["y = Sqrt x"]);
    assert_wrong_sqrt_is_found(&graph, "sqrt(x[i]) + 0.01")
}

#[test]
fn padding_rows_hide_no_error_in_another_row() {
    let graph = padded();
    on_all(|device| {
        let loaded = load(device, &graph)?;
        let right = loaded.compare(&spoiled(&graph, 0, 1.0)?)?;
        assert!(right.passed(), "{right}");
        assert_findings(
            &loaded.compare(&spoiled(&graph, 1, 1.01)?)?,
            &[(Mismatch, "y")],
        );
        Ok(())
    });
}

#[test]
fn a_difference_that_rounding_could_explain_leaves_no_verdict() -> Result<()> {
    let graph = padded();
    let diagnosis = load(gpu(), &graph)?.compare(&spoiled(&graph, 7, 2.0)?)?;
    assert_findings(&diagnosis, &[]);
    assert_eq!(diagnosis.unjudged, ["y"]);
    assert!(
        !diagnosis.to_string().contains("No findings"),
        "{diagnosis}"
    );
    Ok(())
}

#[test]
fn an_output_that_was_not_saved_leaves_no_verdict_unless_it_is_ignored() -> Result<()> {
    let graph =
        Graph::new(&["x f32[1] 1"], &[], &["a = Exp x", "b = Neg x"]).with_outputs(&["a", "b"]);
    let only_first = Reference::Saved(saved(&graph, &[])?[..1].to_vec());
    let loaded = load(gpu(), &graph)?;
    assert_eq!(loaded.compare(&only_first)?.unjudged, ["b"]);
    let options = DebugOptions::new().ignore("b");
    assert!(
        loaded
            .model
            .compare(&loaded.inputs, &only_first, &options)?
            .passed()
    );
    Ok(())
}

#[test]
fn results_near_zero_are_no_false_alarm() {
    let x = "x f32[2,8] 0.5 1 2 3 -1 -2 0.1 0.2 3.1415927 6.2831855 -5 -6 -7 -8 1.0000001 1e-6";
    on_all(|device| {
        for node in [
            "y = Sin x",
            "y = Tanh x",
            "y = Erf x",
            "y = Softplus x",
            "y = Gelu x",
        ] {
            let graph = Graph::new(&[x], &[], &[node]).with_opset(20);
            for reference in [Reference::Cpu, Reference::Saved(saved(&graph, &[])?)] {
                let diagnosis = load(device, &graph)?.compare(&reference)?;
                assert!(diagnosis.passed(), "{diagnosis}");
            }
        }
        Ok(())
    });
}

#[test]
fn padding_that_fills_most_of_a_row_hides_no_error() -> Result<()> {
    for x in [
        "x f32[8] 2 3 1e9 1e9 1e9 1e9 1e9 1e9",
        "x f16[8] 2 3 -4000 -4000 -4000 -4000 -4000 -4000",
    ] {
        let graph = Graph::new(&[x], &[], &["y = Add x x"]);
        let loaded = load(gpu(), &graph)?;
        assert!(loaded.compare(&spoiled(&graph, 0, 1.0)?)?.passed());
        assert_findings(
            &loaded.compare(&spoiled(&graph, 0, 0.0)?)?,
            &[(Mismatch, "y")],
        );
    }

    let graph = Graph::new(
        &["x f32[8] 2 3 1e18 1e18 1e18 1e18 1e18 1e18"],
        &[],
        &["y = Sqrt x"],
    );
    assert_wrong_sqrt_is_found(&graph, "select(0.0, sqrt(x[i]), i > 1)")
}

#[test]
fn a_result_that_dwarfs_the_reference_is_a_finding() -> Result<()> {
    let graph = Graph::new(&["x f32[2] -1e9 -2e9"], &[], &["y = Add x x"]);
    for factor in [0.0, 1e-9] {
        let diagnosis = load(gpu(), &graph)?.compare(&spoiled(&graph, 0, factor)?)?;
        assert_findings(&diagnosis, &[(Mismatch, "y")]);
    }
    Ok(())
}

#[test]
fn a_tail_needs_only_absolute_accuracy() -> Result<()> {
    let graph = Graph::new(&["x f32[4] -9 -10 -11 -12"], &[], &["y = Sigmoid x"]);
    let coarse = gpu_with_wrong("Sigmoid", "1.0 / (1.0 + exp(-x[i])) + 1e-7");
    let wrong = gpu_with_wrong("Sigmoid", "2.0 / (1.0 + exp(-x[i]))");
    for reference in [Reference::Cpu, Reference::Saved(saved(&graph, &[])?)] {
        let diagnosis = load(&coarse, &graph)?.compare(&reference)?;
        assert!(diagnosis.passed(), "{diagnosis}");
        assert_findings(
            &load(&wrong, &graph)?.compare(&reference)?,
            &[(Mismatch, "y")],
        );
    }
    Ok(())
}

#[test]
fn an_output_that_is_finite_only_in_the_reference_is_a_finding() -> Result<()> {
    let nodes = ["p = Softmax x", "log = Log p", "y = ReduceSum log"];
    let graph = Graph::new(&["x f32[3] 0 -90 -95"], &[], &nodes[..2]);
    let flushing = gpu_with_wrong("Softmax", "select(0.0, 1.0, x[i] == 0.0)");
    let diagnosis = load(&flushing, &graph)?.compare(&Reference::Cpu)?;
    assert_findings(&diagnosis, &[(Mismatch, "log")]);

    let graph = Graph::new(&["x f32[3] 0 -90 -95"], &[], &nodes);
    for reference in [Reference::Cpu, Reference::Saved(saved(&graph, &[])?)] {
        let diagnosis = load(&flushing, &graph)?.compare(&reference)?;
        assert_eq!(diagnosis.findings.len(), 1, "{diagnosis}");
    }
    Ok(())
}

#[test]
fn subnormal_halves_need_no_relative_accuracy_against_a_wider_reference() -> Result<()> {
    let graph = Graph::new(&["x f16[8] 1e-7 1 1 1 1 1 1 1"], &[], &["y = Add x x"]);
    let against = |first: f32| {
        let mut values = [2.0; 8];
        values[0] = first;
        let tensors = vec![("y".to_owned(), HostTensor::new(&values, [8])?)];
        load(gpu(), &graph)?.compare(&Reference::Saved(tensors))
    };
    let diagnosis = against(1e-30)?;
    assert!(diagnosis.passed(), "{diagnosis}");
    assert_findings(&against(1e-3)?, &[(Mismatch, "y")]);
    Ok(())
}
