//! Which node is named for a NaN or an infinity, and which is not.

use kernscope::FindingKind::{Inf, Input, Nan, Weight};
use kernscope::{DebugOptions, FindingKind, ModelOptions, Occurrence, Precision, Result};

use super::{Loaded, assert_findings, gpu_with_wrong, load, load_with};
use crate::harness::on_both;
use crate::harness::onnx::Graph;

#[test]
fn a_finding_tells_where_the_value_was_made_and_what_became_of_it() {
    let graph = Graph::new(
        &["x f32[2,2] 4 9 -1 -4"],
        &["zero f32[] 0"],
        &[
            "/net/block.1/root = Sqrt x",
            "positive = Greater /net/block.1/root zero",
            "hidden = Where positive x zero",
            "log = Log hidden",
        ],
    );
    on_both(|device| {
        let diagnosis = load(device, &graph)?.check()?;
        assert_findings(&diagnosis, &[(Nan, "/net/block.1/root"), (Inf, "log")]);
        let [root, log] = &diagnosis.findings[..] else {
            unreachable!()
        };
        assert_eq!(
            (&*root.layer, &root.index),
            ("net/block.1", &Some(vec![1, 0]))
        );
        assert_eq!(
            (&*root.inputs[0].name, &*root.inputs[0].value),
            ("x", "-1.0")
        );
        assert_eq!(
            (root.reaches_output, root.occurs),
            (Some(false), Some(Occurrence::Nodes))
        );
        assert!(root.message.contains("vanishes in 'positive'"), "{root}");
        assert_eq!(
            (log.reaches_output, log.occurs),
            (Some(true), Some(Occurrence::Both))
        );
        let step = &diagnosis.steps[0];
        assert_eq!(
            (diagnosis.steps.len(), step.nans, step.infinities),
            (1, 0, 2)
        );
        assert!((step.max.unwrap() - 9_f64.ln()).abs() < 1e-6, "{step:?}");
        Ok(())
    });
}

#[test]
fn masks_and_bounds_are_meant_and_other_bad_values_are_not() {
    type Case<'a> = (
        &'a [&'static str],
        &'a [&'static str],
        &'a [&'static str],
        &'a [(FindingKind, &'a str)],
    );
    let x = "x f32[1,2] 1 2";
    let cases: [Case<'_>; 15] = [
        (
            &[x],
            &["m f32[2] 0 -inf"],
            &["a = Add x m", "y = Softmax a"],
            &[],
        ),
        (
            &[x, "m f32[2] 0 -inf"],
            &[],
            &["a = Add x m", "y = Softmax a"],
            &[],
        ),
        (
            &[x],
            &["m f32[2] 0.5 -inf"],
            &["t = Transpose m", "y = Add x t"],
            &[],
        ),
        (
            &[x],
            &["low f32[] 0", "high f32[] inf"],
            &["y = Clip x low high"],
            &[],
        ),
        (
            &["x f16[2] -40 2"],
            &["m f16[2] -65504 0"],
            &["a = Add x m", "y = Softmax a"],
            &[],
        ),
        (
            &["m f32[2] 0 -1e9"],
            &[],
            &["h = Cast m to=10", "y = Softmax h"],
            &[],
        ),
        (
            &[x],
            &["m f32[2] -inf -inf"],
            &["a = Add x m", "y = Softmax a"],
            &[(Nan, "y")],
        ),
        (
            &["x f32[2] 0 1"],
            &["m f32[] -inf"],
            &["y = Mul x m"],
            &[(Nan, "y")],
        ),
        (
            &["x f16[2] -60000 -60000"],
            &[],
            &["y = Add x x"],
            &[(Inf, "y")],
        ),
        (
            &["x f32[2] 1 -1e9"],
            &[],
            &["y = Cast x to=10"],
            &[(Inf, "y")],
        ),
        (
            &["x f32[2] 1 nan"],
            &[],
            &["a = Exp x", "y = Neg a"],
            &[(Input, "x")],
        ),
        (&["x f32[2] 1 -inf"], &[], &["y = Exp x"], &[(Input, "x")]),
        (
            &[x],
            &["w f32[2,1] nan 1"],
            &["y = MatMul x w"],
            &[(Weight, "w")],
        ),
        (
            &[x],
            &["w f32[1,2] -inf 1"],
            &["t = Transpose w", "y = MatMul x t"],
            &[(Weight, "w")],
        ),
        (
            &[x],
            &["w f32[2] nan nan"],
            &["a = Add x w", "y = Exp a"],
            &[(Weight, "w")],
        ),
    ];
    on_both(|device| {
        for (inputs, weights, nodes, expected) in cases {
            println!("{inputs:?} {weights:?} {nodes:?}");
            assert_findings(
                &load(device, &Graph::new(inputs, weights, nodes))?.check()?,
                expected,
            );
        }
        Ok(())
    });
}

#[test]
fn a_mask_within_an_operator_is_meant_and_an_overflow_beside_it_is_not() {
    let causal = "y,keys,values,scores = Attention q k k is_causal=1 qk_matmul_output_mode=2";
    let padded = "y = Attention q k k short";
    let cases: [(_, _, &[_]); 3] = [
        ("q f32[1,1,2,1] 1 2", causal, &[]),
        ("q f32[1,1,2,1] 1 2", padded, &[]),
        ("q f32[1,1,2,1] 1 3e38", causal, &[(Nan, "y"), (Inf, "y")]),
    ];
    on_both(|device| {
        for (query, node, expected) in cases {
            let inputs = [query, "k f32[1,1,3,1] 1 2 3", "short f32[2,2] 0 1 2 3"];
            let outputs: &[_] = if node == causal {
                &["y", "scores"]
            } else {
                &["y"]
            };
            let graph = Graph::new(&inputs, &[], &[node])
                .with_outputs(outputs)
                .with_opset(24);
            assert_findings(&load(device, &graph)?.check()?, expected);
        }
        Ok(())
    });
}

#[test]
fn a_node_that_is_folded_or_in_a_loop_is_named_once() {
    let body = Graph::new(
        &["i i64[] 0", "go bool[] 1", "s f32[1] 0"],
        &[],
        &[
            "again = Identity go",
            "next = Sub s one",
            "root = Sqrt next",
        ],
    );
    let weights = ["n i64[] 4", "on bool[] 1", "one f32[] 1", "minus f32[] -1"];
    let graph = Graph::new(
        &["x f32[1] 2"],
        &weights,
        &["log = Log minus", "last,roots = Loop n on x"],
    )
    .with_subgraph("body", &body.with_outputs(&["again", "next", "root"]))
    .with_outputs(&["log", "roots"]);
    on_both(|device| {
        let diagnosis = load(device, &graph)?.check()?;
        assert_findings(&diagnosis, &[(Nan, "log"), (Nan, "root")]);
        assert!(
            diagnosis.findings[1]
                .message
                .contains("reaches the output 'roots'"),
            "{diagnosis}"
        );
        assert!(
            diagnosis
                .findings
                .iter()
                .all(|finding| finding.occurs == Some(Occurrence::Both))
        );
        Ok(())
    });
}

#[test]
fn an_operand_that_overflows_in_half_precision_is_the_matmuls_fault() {
    let graph = Graph::new(
        &["x f32[1,2] 300 1"],
        &["w f32[2,1] 1 1"],
        &["square = Mul x x", "y = MatMul square w"],
    );
    on_both(|device| {
        let options = ModelOptions::new().precision(Precision::F16);
        assert_findings(
            &load_with(device, &graph, &options)?.check()?,
            &[(Inf, "y")],
        );
        assert_findings(
            &load_with(device, &graph, &options.keep_f32("y"))?.check()?,
            &[],
        );
        Ok(())
    });
}

#[test]
fn a_fault_of_a_fused_kernel_occurs_only_in_the_plan() -> Result<()> {
    let device = gpu_with_wrong("Gelu", "sqrt(-x[i])");
    let diagnosis = load(&device, &Graph::spelled_gelu("x f32[2] -1 2"))?.check()?;
    assert_findings(&diagnosis, &[(Nan, "y")]);
    let finding = &diagnosis.findings[0];
    assert_eq!(
        (finding.occurs, finding.reaches_output),
        (Some(Occurrence::Plan), Some(true))
    );
    assert_eq!(
        (&finding.index, &*finding.inputs[0].value),
        (&Some(vec![1]), "2.0")
    );
    Ok(())
}

#[test]
fn a_run_that_an_infinity_ends_still_names_its_source() {
    let nodes = [
        "inverse = Reciprocal x",
        "index = Cast inverse to=7",
        "y = Gather table index",
    ];
    let graph = Graph::new(&["x f32[1] 0"], &["table f32[2] 1 2"], &nodes);
    on_both(|device| {
        let diagnosis = load(device, &graph)?.check()?;
        assert_findings(&diagnosis, &[(Inf, "inverse")]);
        assert!(diagnosis.notes[0].contains("out of range"), "{diagnosis}");
        Ok(())
    });
}

#[test]
fn ignoring_a_node_blames_no_other_and_a_quick_check_trusts_the_plan() {
    let carried = Graph::new(&["x f32[1] -1"], &[], &["/a/log = Log x", "y = Exp /a/log"]);
    let hidden = Graph::new(&["x f32[1] -1"], &[], &["log = Log x", "y = IsNaN log"]);
    on_both(|device| {
        let count = |graph, options: DebugOptions| {
            let Loaded { model, inputs } = load(device, graph)?;
            model
                .check(&inputs, &options)
                .map(|diagnosis| diagnosis.findings.len())
        };
        for (pattern, left) in [
            ("/a/log", 0),
            ("Log", 0),
            ("a", 0),
            ("*o?", 0),
            ("y", 1),
            ("lo", 1),
        ] {
            assert_eq!(
                count(&carried, DebugOptions::new().ignore(pattern))?,
                left,
                "{pattern}"
            );
        }
        let quick = || DebugOptions::new().quick(true);
        assert_eq!(
            [
                count(&carried, quick())?,
                count(&hidden, quick())?,
                count(&hidden, DebugOptions::new())?
            ],
            [1, 0, 1]
        );
        Ok(())
    });
}
