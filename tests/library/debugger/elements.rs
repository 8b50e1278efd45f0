//! A check judges each element: what is a mask, what is a fault beside one, and what cannot affect an output.

use kernscope::Finding;

use super::{load, on_all};
use crate::harness::onnx::Graph;

/// A model on one line, as `inputs | weights | nodes` with `; ` between the entries. After it come the names of its
/// findings and those of its harmless values.
type Row = (&'static str, &'static str, &'static str);

fn assert_verdicts(rows: &[Row]) {
    on_all(|device| {
        let mut wrong = Vec::new();
        for &(model, findings, harmless) in rows {
            let parts: Vec<Vec<_>> = model
                .split('|')
                .map(|part| part.trim().split_terminator("; ").collect())
                .collect();
            let graph = Graph::new(&parts[0], &parts[1], &parts[2]);
            let diagnosis = load(device, &graph)?.check()?;
            if names(&diagnosis.findings) != findings || names(&diagnosis.harmless) != harmless {
                wrong.push(format!("{model}\n{diagnosis}"));
            }
        }
        assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
        Ok(())
    });
}

fn names(findings: &[Finding]) -> String {
    let names: Vec<_> = findings.iter().map(|finding| &*finding.node).collect();
    names.join(" ")
}

#[test]
fn a_fault_beside_a_mask_is_found() {
    #[rustfmt::skip]
    assert_verdicts(&[
        ("x f32[3] 1 2 -3e38 | m f32[3] 0 -inf 0; two f32[] 2 | a = Add x m; b = Mul a two; y = Softmax b", "b", ""),
        ("x f16[3] 1 2 -40000; m f16[3] 0 -inf -40000 | | a = Add x m; y = Softmax a", "a", ""),
        ("x f32[3] 1 2 3e38; m f32[3] 0 -inf 0 | t f32[] 0.5 | a = Add x m; b = Div a t; y = Softmax b", "b", ""),
        ("x f32[2] 1 -3e38; keep bool[2] 0 1 | low f32[] -3.4028235e38; t f32[] 0.5 | a = Where keep x low; b = Div a t; y = Softmax b", "b", ""),
        ("x f32[2,2] 1 2 3e38 3e38 | axis i64[1] 1; m f32[2,2] 0 -inf 0 0 | a = Add x m; s = ReduceSum a axis; y = Sigmoid s", "s", ""),
        ("x f16[2] 1 7 | big f16[] -20000 | y = Mul x big", "y", ""),
        ("x f32[1,2] 1 2 | m f32[2] 0 -inf; w f32[2,1] 1 1 | a = Add x m; y = MatMul a w", "y", ""),
    ]);
}

#[test]
fn a_second_fault_is_found_beside_the_first_and_a_consequence_is_none() {
    #[rustfmt::skip]
    assert_verdicts(&[
        ("x f32[2] -1 1e4 | | root = Sqrt x; y = Exp root", "root y", ""),
        ("x f32[2] 100 1 | | exp = Exp x; y = Sin exp", "exp", ""),
        ("x f32[2] 0 -1 | | y = Log x", "y", ""),
    ]);
}

#[test]
fn a_fault_reaches_only_the_later_steps_of_its_own_sequence() {
    #[rustfmt::skip]
    assert_verdicts(&[
        ("x f32[2,1,1] -1 4 | w f32[1,1,1] 1; at i64[] 1 | root = Sqrt x; h = RNN root w w; y = Gather h at", "root", ""),
        ("x f32[2,1,1] 4 -1 | w f32[1,1,1] 1; at i64[] 0 | root = Sqrt x; h = RNN root w w; y = Gather h at", "", "root"),
        ("x f32[2,1,1] 4 -1 | w f32[1,1,1] 1; at i64[] 0 | root = Sqrt x; h = RNN root w w direction=reverse; y = Gather h at", "root", ""),
        ("x f32[2,1,1] 4 -1 | w f32[1,1,1] 1; length i32[1] 1 | root = Sqrt x; y = RNN root w w _ length", "", "root"),
        ("x f32[1,2,1] 4 -1 | w f32[1,1,1] 1; at i64[] 0 | root = Sqrt x; h = RNN root w w; y = Gather h at axis=2", "", "root"),
    ]);
}

#[test]
fn a_mask_may_be_scaled_combined_and_narrowed() {
    #[rustfmt::skip]
    assert_verdicts(&[
        ("x f32[2] 1 2 | m f32[2] 0 -inf; t f32[] 0.7 | a = Add x m; b = Div a t; y = Softmax b", "", ""),
        ("x f32[2] 1 2 | m f32[2] 0.5 -inf; t f32[] 0.7 | b = Div m t; a = Add x b; y = Softmax a", "", ""),
        ("x f32[2] 1 2; keep f32[2] 1 0 | one f32[] 1; low f32[] -3.4028235e38; two f32[] 2 | off = Sub one keep; m = Mul off low; a = Add x m; b = Mul a two; y = Softmax b", "", ""),
        ("x f16[2] 1 30; keep bool[2] 1 0 | low f16[] -10000; zero f16[] 0; t f16[] 0.1 | m = Where keep zero low; a = Add x m; b = Div a t; y = Softmax b", "", ""),
        ("x f32[3] 1 2 3; m f32[3] 0 -3e38 -3e38; n f32[3] 0 0 -3e38 | | both = Add m n; a = Add x both; y = Softmax a", "", ""),
        ("x f32[2] 1 2; m f32[2] 0 -1e9 | | a = Add x m; h = Cast a to=10; y = Softmax h", "", ""),
        ("x f32[2] 1 2; keep bool[2] 1 0 | high f32[] inf | a = Where keep x high; y = ReduceMin a", "", ""),
    ]);
}

#[test]
fn a_finite_mask_that_overflows_into_an_output_needs_a_softmax() {
    #[rustfmt::skip]
    assert_verdicts(&[
        ("x f16[3] 0 -20000 0; k f16[3] 5 5 5 | | y = Mul x k", "y", ""),
        ("x f16[3] 0 -20000 0; k f16[3] 5 5 5 | | a = Mul x k; y = Add a k", "a", ""),
        ("x f32[2] 0 -1e9 | | y = Cast x to=10", "y", ""),
        ("x f16[3] 0 -20000 0; k f16[3] 5 5 5 | | a = Mul x k; y = Softmax a", "", ""),
        ("x f16[3] 0 -20000 0; k f16[3] 5 5 5 | | a = Mul x k; y = LogSoftmax a", "", ""),
    ]);
}

#[test]
fn an_input_with_negative_infinity_is_judged_by_its_use() {
    #[rustfmt::skip]
    assert_verdicts(&[
        ("x f32[3] 1 2 3; bias f32[3] 0.5 -inf -2 | | a = Add x bias; y = Softmax a", "", ""),
        ("x f32[3] 1 2 3; bias f32[3] 0.5 -inf -2 | t f32[] 0.7 | a = Add x bias; b = Div a t; y = LogSoftmax b", "", ""),
        ("x f32[3] 1 2 3; bias f32[3] 0.5 -inf -2 | | a = Add x bias; top = ReduceMax a; b = Sub a top; e = Exp b; s = ReduceSum e; y = Div e s", "", ""),
        ("x f32[3] 1 2 100; bias f32[3] 0.5 -inf -2 | | a = Add x bias; y = Exp a", "y", ""),
        ("x f32[2,2] 1 2 3 4; bias f32[2,2] 0.5 1 -inf -inf | | a = Add x bias; y = Softmax a", "y", ""),
        ("x f32[3] 1 2 3; bias f32[3] 0.5 inf -2 | | a = Add x bias; y = Softmax a", "bias", ""),
        ("x f32[2] 1 -inf | one f32[] 1 | y = Add x one", "x", ""),
        ("x f32[1,2] 1 -inf | one f32[] 1; w f32[2,1] 1 1 | a = Add x one; b = MatMul a w; y = Sigmoid b", "x", ""),
        ("x f32[2] 1 -inf | one f32[] 1 | y = Div one x", "x", ""),
        ("x f32[2] 1 -inf | | y = Log x", "x", ""),
    ]);
}

#[test]
fn a_value_that_no_output_depends_on_is_harmless() {
    #[rustfmt::skip]
    assert_verdicts(&[
        // T5's buckets of relative positions.
        ("n i64[3] 0 2 40 | eight i64[] 8; last i64[] 15; table f32[16] 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 | small = Less n eight; f = Cast n to=1; log = Log f; i = Cast log to=7; far = Add i eight; capped = Min far last; bucket = Where small n capped; y = Gather table bucket", "", "log"),
        ("x f32[3] 4 -1 9 | at i64[2] 0 2 | root = Sqrt x; y = Gather root at", "", "root"),
        ("x f32[3] -1 4 9 | start i64[1] 1; end i64[1] 3 | root = Sqrt x; y = Slice root start end", "", "root"),
        ("x f32[2] -1 4 | | root = Sqrt x; y = Shape root", "", "root"),
        ("x f32[2,2] 1 4 -1 9; keep bool[2,1] 1 0 | w f32[2,2] 1 2 3 4; zero f32[] 0 | root = Sqrt x; a = MatMul root w; b = Softmax a; y = Where keep b zero", "", "root"),
        ("x f32[1,1,4] -1 1 4 9; keep bool[3] 0 1 1 | w f32[1,1,2] 1 1; zero f32[] 0 | root = Sqrt x; a = Conv root w; y = Where keep a zero", "", "root"),
        ("x f32[2] 0 2 | zero f32[] 0; one f32[] 1 | q = Div one x; big = Greater q one; ok = Greater x zero; y = And ok big", "", "q"),
        ("x f32[2] nan 1; keep bool[2] 0 1 | zero f32[] 0 | y = Where keep x zero", "", "x"),
    ]);
}

#[test]
fn a_value_that_an_output_depends_on_is_a_finding_even_if_it_vanishes() {
    #[rustfmt::skip]
    assert_verdicts(&[
        ("x f32[3] -1 -4 9; keep bool[3] 0 1 1 | zero f32[] 0 | root = Sqrt x; y = Where keep root zero", "root", ""),
        ("x f32[2] 0 2; keep bool[2] 1 1 | cap f32[] -5 | log = Log x; a = Max log cap; y = Where keep a x", "log", ""),
        ("x f32[2] -1 4 | zero f32[] 0 | root = Sqrt x; ok = Greater root zero; y = Where ok root zero", "root", ""),
        ("x f32[2] 100 1 | one f32[] 1 | exp = Exp x; y = Div one exp", "exp", ""),
        ("x f32[2] 0 1 | | log = Log x; y = Softmax log", "log", ""),
        ("x f32[2] -1 4; keep bool[2] 0 1 | zero f32[] 0 | root = Sqrt x; s = ReduceSum root; bad = IsNaN s; f = Cast bad to=1; y = Where keep f zero", "root", ""),
        ("x f32[1,1,4] 1 -1 4 9; keep bool[3] 0 1 1 | w f32[1,1,2] 1 1; zero f32[] 0 | root = Sqrt x; a = Conv root w; y = Where keep a zero", "root", ""),
        ("x f32[2] -1 4 | zero f32[] 0 | root = Sqrt x; ok = Greater root zero; at = NonZero ok; y = Shape at", "root", ""),
    ]);
}

#[test]
fn a_value_that_chooses_a_branch_is_a_finding() {
    let branch = |node| Graph::new(&[], &[], &[node]);
    let nodes = ["root = Sqrt x", "choice = Greater root x", "y = If choice"];
    let graph = Graph::new(&["x f32[] -1"], &[], &nodes)
        .with_subgraph("then_branch", &branch("a = Neg x"))
        .with_subgraph("else_branch", &branch("b = Abs x"));
    on_all(|device| {
        assert_eq!(names(&load(device, &graph)?.check()?.findings), "root");
        Ok(())
    });
}
