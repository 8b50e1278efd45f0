//! Advice for a model's owner, from made-up times whose gains can be worked out by hand.

use kernscope_profiler::{
    Advice, Declined, Fate, Kernel, OpenAxis, Report, SourceNode, TensorInfo,
};

use super::{assert_near, assert_says, costing, kernel, peaks, report};

fn f32s(name: &str, shape: &[usize]) -> TensorInfo {
    TensorInfo::new(name, "f32", shape)
}

/// A matmul of a sequence by weights.
fn linear(tokens: usize, k: usize, n: usize) -> Kernel {
    let flops = 2 * tokens * k * n;
    let bytes = 4 * (tokens * k + k * n + tokens * n);
    let mut kernel = costing("MatMul", "node", flops as f64, bytes as f64);
    kernel.inputs = vec![f32s("a", &[1, tokens, k]), f32s("b", &[k, n])];
    kernel.outputs = vec![f32s("y", &[1, tokens, n])];
    kernel.weights = vec![1];
    kernel.module = "head".to_owned();
    kernel.location = "/src/net.py:7".to_owned();
    kernel
}

/// A model of one node, whose kernel takes 10 ms without its timestamp.
fn model(operator: &str, kernel: Kernel, describe: impl FnOnce(&mut Report)) -> Report {
    let mut report = report(&[(kernel, 10.004)], 0.0);
    describe(&mut report);
    let node = SourceNode::new("node", operator, Fate::Ran(vec![0]));
    report.with_source_nodes(vec![node]).with_peaks(peaks())
}

fn kinds(report: &Report) -> Vec<&str> {
    report.advice.iter().map(|advice| &*advice.kind).collect()
}

#[track_caller]
fn find<'a>(report: &'a Report, kind: &str) -> &'a Advice {
    let found = report.advice.iter().find(|advice| advice.kind == kind);
    found.unwrap_or_else(|| panic!("no {kind} in {:?}", kinds(report)))
}

#[test]
fn large_matmuls_gain_from_half_precision_alone_and_only_a_model_gets_advice() {
    let report = model("MatMul", linear(1024, 1024, 1024), |_| {});
    assert_eq!(kinds(&report), ["half_precision"]);
    assert_near(report.advice[0].winnable_ms, 7.5);
    assert_says(&format!("{report:200}"), &["`--precision f16`"]);
    assert_eq!(
        Report::from_json(&report.to_json().unwrap())
            .unwrap()
            .advice,
        report.advice
    );

    let mut without_f16 = peaks();
    without_f16.f16_flops_per_second = None;
    let advice = &report.clone().with_peaks(without_f16).advice[0];
    assert_eq!(advice.winnable_ms, None);
    assert_says(&advice.detail, &["4.0 MiB of weights would halve"]);

    let mut half = linear(1024, 1024, 1024);
    half.inputs[1].dtype = "f16".to_owned();
    assert!(model("MatMul", half, |_| {}).advice.is_empty());
    assert!(report.with_source_nodes(Vec::new()).advice.is_empty());
}

#[test]
fn one_row_gains_from_a_batch_and_from_quantised_weights() {
    let cases = [
        (Some(Some("batch")), "`--dim batch=8`"),
        (Some(Some("n items")), "`--dim='n items=8'`"),
        (Some(None), "`--shape x=8x1x1024`"),
        (None, "`dynamic_shapes`"),
    ];
    for (open_axis, action) in cases {
        let report = model("MatMul", linear(1, 1024, 1024), |report| {
            report.inputs = vec![f32s("x", &[1, 1, 1024])];
            let open = open_axis.map(|name| OpenAxis::new(0, 0, name.map(str::to_owned)));
            report.open_axes.extend(open);
        });
        assert_eq!(
            kinds(&report),
            ["larger_batch", "quantised_weights", "half_precision"]
        );
        assert_says(&report.advice[0].action, &[action]);
        // Of 1026 rows of traffic, the 1024 of weights are shared by eight, or shrink from 32 bits to five.
        assert_near(
            report.advice[0].winnable_ms,
            10.0 * (1024.0 - 128.0) / 1026.0,
        );
        assert_near(
            report.advice[1].winnable_ms,
            10.0 * (1024.0 - 160.0) / 1026.0,
        );
    }
}

#[test]
fn logits_for_every_token_are_named_unless_the_model_reads_no_tokens() {
    let with_input = |input: TensorInfo| {
        model("MatMul", linear(128, 256, 4096), |report| {
            report.inputs = vec![input];
            report.outputs = vec![f32s("logits", &[1, 128, 4096])];
        })
    };
    let decoder = with_input(TensorInfo::new("ids", "i64", &[1, 128]));
    let advice = find(&decoder, "last_token");
    assert_says(&advice.title, &["head (net.py:7)"]);
    assert_says(&advice.detail, &["128 tokens (2.0 MiB)"]);
    assert!(!kinds(&with_input(f32s("image", &[1, 48, 128]))).contains(&"last_token"));
}

#[test]
fn a_size_that_is_no_whole_vector_gets_the_next_that_is() {
    let report = model("MatMul", linear(1024, 512, 1001), |_| {});
    assert_says(
        &find(&report, "aligned_sizes").title,
        &["features from 1001 to 1008"],
    );

    let mut scores = linear(197, 64, 197);
    scores.weights.clear();
    let report = model("MatMul", scores, |report| {
        report.inputs = vec![f32s("x", &[64, 197])];
        report.open_axes = vec![OpenAxis::new(0, 1, Some("length".to_owned()))];
    });
    assert_says(
        &find(&report, "aligned_sizes").action,
        &["`--dim length=200`"],
    );
}

#[test]
fn what_stalls_the_gpu_gets_the_edit_for_its_cause() {
    let wait = kernel(Kernel::WAIT, "node");
    let mut in_f64 = costing("Erf", "node", 10.0, 80.0);
    in_f64.inputs = vec![TensorInfo::new("x", "f64", &[10])];
    in_f64.on_host = Some("map: it has no Erf in f64".to_owned());
    let mut held_back = costing("Conv", "node", 1e9, 1e6);
    held_back.declined = vec![Declined::new("depthwise", Declined::DISABLED.to_owned())];
    held_back.declined[0].nearly_applied = true;

    let cases = [
        ("NonZero", wait.clone(), "waits", "torch.where(mask"),
        ("Reshape", wait, "waits", "`.item()`"),
        ("Erf", in_f64, "host_steps", "in f32"),
        ("Conv", held_back, "disabled_kernels", "`--disable`"),
    ];
    for (operator, kernel, kind, edit) in cases {
        let report = model(operator, kernel, |_| {});
        assert_says(&find(&report, kind).action, &[edit]);
    }
}

#[test]
fn a_long_download_names_the_largest_output() {
    let report = model("Exp", costing("Exp", "node", 1e6, 1e9), |report| {
        report.outputs = vec![f32s("small", &[8]), f32s("hidden", &[1024, 1024])];
        report.accounting.download_ms = 5.0;
        report.wall_ms = 15.0;
    });
    let advice = find(&report, "smaller_outputs");
    assert_near(advice.winnable_ms, 5.0);
    assert_says(&advice.detail, &["'hidden', f32[1024×1024]"]);
}
