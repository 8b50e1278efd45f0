//! Matching kernels, and telling change from noise.

use kernscope_profiler::{
    Diff, Fate, Kernel, NoTime, Report, SourceNode, TensorInfo, Time, Verdict,
};

use super::{assert_near, assert_says, gpu_ms, kernel, report, run};

/// Eight layers of five kinds of kernel, which take a millisecond times what `factor` gives for their place.
fn model(factor: impl Fn(usize) -> f64) -> Vec<(Kernel, f64)> {
    let name = |at: usize| ["MatMul", "Softmax", "Gelu", "Norm", "Add"][at % 5];
    (0..40)
        .map(|at| {
            (
                kernel(name(at), &format!("/layer.{}/{}", at / 5, name(at))),
                factor(at),
            )
        })
        .collect()
}

fn against_plain(factor: impl Fn(usize) -> f64) -> Diff {
    Diff::new(
        &report(&model(|_| 1.0), 0.01),
        &report(&model(factor), 0.01),
    )
}

fn regressions(diff: &Diff) -> Vec<&str> {
    diff.regressions().map(|change| &*change.source).collect()
}

/// Up to 8% either way, as two processes on a busy machine might differ.
fn jitter(at: usize) -> f64 {
    0.92 + 0.01 * (at * 7 % 17) as f64
}

#[test]
fn a_slowed_kernel_is_the_only_regression_among_noisy_ones() {
    assert_eq!(against_plain(jitter).worst_percent(), None);
    let diff = against_plain(|at| if at == 11 { 2.0 } else { jitter(at) });
    assert_eq!(
        (regressions(&diff), &diff.warnings[..]),
        (vec!["/layer.2/Softmax"], &[][..])
    );
    assert_near(diff.worst_percent(), 100.0);
    assert_says(
        &diff.to_string(),
        &["+100.0%", "1 regression, 0 improvements, 39 unchanged"],
    );
}

#[test]
fn a_difference_within_the_spread_is_noise() {
    let diff = |stray| {
        let before = report(&[(kernel("Exp", "exp"), 1.0)], stray);
        let after = report(&[(kernel("Exp", "exp"), 1.3)], stray);
        Diff::new(&before, &after).changes[0].verdict
    };
    assert_eq!((diff(0.01), diff(0.2)), (Verdict::Slower, Verdict::Same));
}

#[test]
fn a_stall_in_one_run_hides_no_regression() {
    let runs = |times: [f64; 5]| {
        Report::from_runs(&times.map(|time| run([(kernel("Exp", "exp"), gpu_ms(time))])))
    };
    let diff = Diff::new(
        &runs([1.0, 1.0, 9.0, 1.0, 1.0]),
        &runs([2.0, 2.0, 2.0, 9.0, 2.0]),
    );
    assert_eq!(regressions(&diff), ["exp"]);
}

#[test]
fn a_slower_machine_blames_no_kernel_but_still_fails_the_gate() {
    let diff = against_plain(|at| if at == 3 { 4.0 } else { 1.5 });
    assert_eq!(regressions(&diff), ["/layer.0/Norm"]);
    assert_says(&diff.warnings[0], &["most kernels changed by +50%"]);
    assert_near(against_plain(|_| 1.5).worst_percent(), 50.0);
}

#[test]
fn one_kind_that_makes_up_most_of_a_model_is_not_taken_for_the_machine() {
    let model = |time| {
        let matmuls = (0..20).map(|at| (kernel("MatMul", &format!("dense{at}")), time));
        let others = ["Exp", "Sum", "Div"].map(|name| (kernel(name, name), 1.0));
        report(&matmuls.chain(others).collect::<Vec<_>>(), 0.01)
    };
    assert_eq!(
        Diff::new(&model(1.0), &model(1.2)).regressions().count(),
        20
    );
}

#[test]
fn kernels_that_were_fused_differently_match_as_sets() {
    let before = [
        ("A+B", "a b", 2.0),
        ("C", "c", 1.0),
        ("D", "d mask", 1.0),
        ("E", "e mask", 1.0),
        ("F", "f", 1.0),
    ];
    let after = [
        ("A", "a", 1.0),
        ("B+C", "b c", 2.0),
        ("D", "mask d", 1.0),
        ("E", "e mask", 3.0),
        ("G", "g", 3.0),
    ];
    let report_of = |kernels: [(&str, &str, f64); 5]| {
        let timed = kernels.map(|(name, nodes, time)| (kernel(name, nodes), time));
        report(&timed, 0.0)
    };
    let diff = Diff::new(&report_of(before), &report_of(after));
    let mut found: Vec<_> = diff
        .changes
        .iter()
        .map(|it| (&*it.name, it.verdict, it.percent.round()))
        .collect();
    found.sort_by_key(|change| change.0);
    let expected = [
        ("A+B, C → A, B+C", Verdict::Same, 0.0),
        ("D", Verdict::Same, 0.0),
        ("E", Verdict::Slower, 200.0),
        ("F (gone)", Verdict::Removed, -100.0),
        ("G (new)", Verdict::Slower, 50.0),
    ];
    assert_eq!(found, expected);
    let text = diff.to_string();
    assert_says(
        &text,
        &["2 regressions, 0 improvements, 1 removed, 2 unchanged"],
    );
    assert!(!text.contains("-100"), "{text}");
}

/// Three layers whose kernels take a millisecond each. A kernel is its name and its nodes, which are written as
/// `name: inputs > output`. `#` stands for the number of the layer, and `@` for that of the next.
fn three_layers(layer: &[(&str, &[&str])]) -> Report {
    let mut kernels = Vec::new();
    let mut nodes = Vec::new();
    for number in 0..3 {
        for (name, texts) in layer {
            let mut kernel = Kernel::new(name);
            for text in *texts {
                let text = text.replace('#', &number.to_string());
                let text = text.replace('@', &(number + 1).to_string());
                let (name, edges) = text.split_once(": ").unwrap();
                let (inputs, output) = edges.split_once(" > ").unwrap();
                let mut node = SourceNode::new(name, "Op", Fate::Ran(vec![kernels.len()]));
                node.inputs = inputs.split(' ').map(str::to_owned).collect();
                node.outputs = vec![output.to_owned()];
                kernel.nodes.push(name.to_owned());
                nodes.push(node);
            }
            kernels.push((kernel, 1.0));
        }
    }
    report(&kernels, 0.0).with_source_nodes(nodes)
}

/// The indices of the kernels in each match, in the order of the earlier report.
fn matches(diff: &Diff) -> Vec<String> {
    let mut changes: Vec<_> = diff.changes.iter().collect();
    changes.sort_by_key(|change| &change.before);
    let describe = |change: &&kernscope::Change| format!("{:?} {:?}", change.before, change.after);
    changes.iter().map(describe).collect()
}

#[test]
fn an_optimised_model_matches_between_the_tensors_that_kept_their_names() {
    let exported = three_layers(&[
        (
            "Attention",
            &["mask: m > bias", "/h.#/Softmax: x# bias > a#"],
        ),
        ("Add", &["/h.#/Add: a# x# > sum#"]),
        ("Norm", &["/h.#/Norm: sum# > x@"]),
    ]);
    let optimised = three_layers(&[
        (
            "Attention",
            &["mask: m > bias", "Attention_#: x# bias > a#"],
        ),
        ("Add+Norm", &["SkipLayerNorm_#: a# x# > x@"]),
    ]);
    let diff = Diff::new(&exported, &optimised);
    let expected = [
        "[0] [0]",
        "[1, 2] [1]",
        "[3] [2]",
        "[4, 5] [3]",
        "[6] [4]",
        "[7, 8] [5]",
    ];
    assert_eq!(matches(&diff), expected);
    assert_says(
        &format!("{diff:200}"),
        &[
            "Add, Norm → Add+Norm",
            "×3",
            "-50.0%",
            "/h.*/{Add, Norm}",
            "0 regressions, 3 improvements, 3 unchanged",
        ],
    );
    let layer = &diff.layers[1];
    assert_eq!(
        (&*layer.name, layer.before_ms, layer.after_ms),
        ("h.1", 3.0, 2.0)
    );
}

#[test]
fn work_that_all_layers_share_does_not_join_them() {
    let before = ["a b c", "a", "b", "c"].map(|nodes| (kernel("Old", nodes), 1.0));
    let after = ["a x", "b y", "c z"].map(|nodes| (kernel("New", nodes), 1.0));
    let diff = Diff::new(&report(&before, 0.0), &report(&after, 0.0));
    assert_eq!(matches(&diff), ["[0, 1] [0]", "[2] [1]", "[3] [2]"]);
}

#[test]
fn exports_that_share_no_name_match_by_shapes_and_layers() {
    let linear = |node: &str, module: &str, width: usize| {
        let mut kernel = kernel("MatMul", node);
        kernel.module = module.to_owned();
        kernel.inputs = vec![TensorInfo::new("a", "f32", &[1, width])];
        (kernel, 1.0)
    };
    let legacy = [
        linear("/h.0/up/MatMul", "", 8),
        linear("/h.1/up/MatMul", "", 8),
        linear("/h.1/down/MatMul", "", 16),
        linear("/head/MatMul", "", 4),
    ];
    let dynamo = [
        linear("node_1", "model.h.1.up", 8),
        linear("node_2", "model.h.0.up", 8),
        linear("node_3", "model.h.1.narrower", 12),
        linear("node_4", "model.classifier", 4),
    ];
    let diff = Diff::new(&report(&legacy, 0.0), &report(&dynamo, 0.0));
    assert_eq!(matches(&diff), ["[0] [1]", "[1] [0]", "[2] [2]", "[3] [3]"]);
}

#[test]
fn a_name_that_an_edit_gave_to_another_module_is_no_match() {
    let export = |modules: [&str; 2]| {
        let mut kernels = Vec::new();
        let mut nodes = Vec::new();
        for (index, module) in modules.into_iter().enumerate() {
            let name = format!("node_{index}");
            let mut kernel = kernel("MatMul", &name);
            kernel.module = module.to_owned();
            kernels.push((kernel, 1.0));
            let mut node = SourceNode::new(&name, "MatMul", Fate::Ran(vec![index]));
            node.module = module.to_owned();
            nodes.push(node);
        }
        report(&kernels, 0.0).with_source_nodes(nodes)
    };
    let diff = Diff::new(&export(["a", "b"]), &export(["b", "a"]));
    assert_eq!(matches(&diff), ["[0] [1]", "[1] [0]"]);
}

#[test]
fn kernels_without_nodes_match_by_name_and_order() {
    let eager = |times: [f64; 3]| report(&times.map(|time| (kernel("MatMul", ""), time)), 0.0);
    let diff = Diff::new(&eager([1.0, 2.0, 3.0]), &eager([1.0, 4.0, 3.0]));
    assert_eq!(
        diff.regressions()
            .map(|change| change.after.clone())
            .collect::<Vec<_>>(),
        [[1]]
    );
}

#[test]
fn what_makes_a_comparison_doubtful_is_a_warning() {
    let before = report(
        &[(kernel("Exp", "exp"), 1.0), (kernel("Log", "log"), 1.0)],
        0.0,
    );
    let untimed = Time::Unavailable(NoTime::BadTimestamps);
    let mut after = Report::from(&run([
        (kernel("Exp", "exp"), gpu_ms(1.0)),
        (kernel("Log", "log"), untimed),
    ]));
    after.device = "Other\x1b[2J GPU".to_owned();
    let diff = Diff::new(&before, &after);
    let expected = [
        "adapters differ: Example GPU, then Other\\u{1b}[2J GPU",
        "no spread",
        "1 of the kernels",
    ];
    assert_says(&diff.warnings.join("\n"), &expected);
    assert_eq!(diff.changes.len(), 1);
}
