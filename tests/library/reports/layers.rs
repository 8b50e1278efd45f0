//! Grouping by layer and by operator.

use kernscope_profiler::{Grouping, Report};

use super::{assert_says, gpu_ms, kernel, launch, profiler, report};

/// Each layer as `parent/name kernels time`.
fn outline(report: &Report) -> Vec<String> {
    let parent = |parent: Option<usize>| parent.map_or("", |parent| &report.layers[parent].name);
    let layers = report.layers.iter();
    layers
        .map(|it| {
            format!(
                "{}/{} {} {}",
                parent(it.parent),
                it.name,
                it.kernels,
                it.time_ms
            )
        })
        .collect()
}

#[test]
fn layers_come_from_scopes_and_then_from_the_names_of_most_nodes() {
    let profiler = profiler();
    let recording = profiler.record();
    profiler.scope("model", || {
        launch(
            &profiler,
            &kernel(
                "A",
                "/layer.0/attention/MatMul /layer.0/attention/Add /Mask",
            ),
            gpu_ms(1.0),
        );
        launch(&profiler, &kernel("B", "layer.1.mlp.Gemm"), gpu_ms(2.0));
        launch(
            &profiler,
            &kernel("C", "/layer.0/mlp/Gemm /layer.0/Add"),
            gpu_ms(4.0),
        );
    });
    launch(&profiler, &kernel("D", "Relu_7"), gpu_ms(8.0));
    let report = Report::from(&recording.finish(|| true));
    let expected = [
        "/model 3 7",
        "model/layer.0 2 5",
        "layer.0/attention 1 1",
        "model/layer.1 1 2",
        "layer.1/mlp 1 2",
    ];
    assert_eq!(outline(&report), expected);
    let homes: Vec<_> = report.kernels.iter().map(|kernel| kernel.layer).collect();
    assert_eq!(homes, [Some(2), Some(4), Some(1), None]);
    assert_says(
        &format!("{:0}", report.by(Grouping::Layer)),
        &["· layer.0  ", "5.000 ms  4.000 ms  33.3%"],
    );
}

#[test]
fn a_matmul_stays_in_its_layer_whatever_is_fused_into_it() {
    let fused = kernel("MatMul", "/norm/Pow /norm/Sqrt /norm/Div /head/MatMul_1");
    let report = report(&[(fused, 1.0)], 0.0);
    assert_eq!(outline(&report), ["/head 1 1"]);
    assert_says(&format!("{report:100}"), &["/head/MatMul_1…"]);
}

#[test]
fn a_name_of_endless_depth_is_cut_short() {
    assert_eq!(
        report(&[(kernel("A", &"/deep".repeat(100_000)), 1.0)], 0.0)
            .layers
            .len(),
        32
    );
}

#[test]
fn operators_are_totalled_slowest_first() {
    let mut fused = kernel("MatMul+Add", "");
    fused.op = "MatMul".to_owned();
    let report = report(
        &[
            (kernel("Exp", ""), 4.0),
            (kernel("MatMul", ""), 3.0),
            (fused, 3.0),
        ],
        0.0,
    );
    let table = format!("{:100}", report.by(Grouping::Operator));
    let rows: Vec<Vec<_>> = table
        .lines()
        .skip(1)
        .take(2)
        .map(|row| row.split_whitespace().collect())
        .collect();
    assert_eq!(
        rows,
        [
            ["MatMul", "2", "6.000", "ms", "60.0%"],
            ["Exp", "1", "4.000", "ms", "40.0%"]
        ]
    );
}
