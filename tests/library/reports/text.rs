//! Tables in a terminal.

use kernscope_profiler::{Diff, Fate, Grouping, Report, SourceNode, TensorInfo};

use super::{assert_says, kernel, peaks, report};

fn named(name: &str, time: f64) -> Report {
    let mut kernel = kernel(name, "");
    kernel.nodes = vec![format!("/{name}/{name}"); 3];
    kernel.flops = 1000;
    kernel
        .outputs
        .push(TensorInfo::new(name, name, &[1, 12, 128, 128]));
    let mut report = report(&[(kernel, time)], 0.1).with_peaks(peaks());
    report.device = name.to_owned();
    report.source_nodes = vec![SourceNode::new(name, name, Fate::Ran(vec![0]))];
    report
}

/// Everything that can be printed, at a width.
fn all_tables(name: &str, width: usize) -> String {
    let report = named(name, 1.0);
    let groupings = [
        Grouping::Kernel,
        Grouping::Operator,
        Grouping::Layer,
        Grouping::Node,
    ];
    let grouped = groupings
        .map(|grouping| format!("{:width$}", report.by(grouping)))
        .join("\n");
    format!(
        "{report:width$}\n{grouped}\n{:width$}",
        Diff::new(&report, &named(name, 1234.0))
    )
}

#[test]
fn tables_fit_any_usual_width() {
    for width in (40..=200).step_by(5) {
        let text = all_tables(&"long_".repeat(40), width);
        assert_eq!(
            text.lines().find(|line| line.chars().count() > width),
            None,
            "at {width}:\n{text}"
        );
    }
}

#[test]
fn the_table_by_kernel_has_the_shapes_that_a_narrow_overview_leaves_out() {
    let report = named("Exp", 1.0);
    let shape = "[1×12×128×128]";
    assert!(!format!("{report:100}").contains(shape) && format!("{report:140}").contains(shape));
    assert_says(
        &format!("{:100}", report.by(Grouping::Kernel)),
        &[shape, "/Exp/{Exp, Exp, Exp}"],
    );
}

#[test]
fn a_name_cannot_command_the_terminal() {
    let text = all_tables("a\x1b[2J\r\n\u{9b}\u{202e}'ü'", 1000);
    assert!(
        !text.contains(['\x1b', '\r', '\u{9b}', '\u{202e}']),
        "{text:?}"
    );
    assert_says(&text, &["a\\u{1b}[2J\\r\\n\\u{9b}\\u{202e}'ü'"]);
}

#[test]
fn colour_comes_only_when_it_is_asked_for() {
    let report = named("Exp", 1.0);
    assert!(format!("{report:#}").contains("\x1b[1m") && !report.to_string().contains('\x1b'));
}

#[test]
fn a_saved_report_prints_the_same_and_an_edited_one_still_prints() {
    let report = named("Exp", 1.0);
    assert_eq!(
        Report::from_json(&report.to_json().unwrap()).unwrap(),
        report
    );

    let edited = r#"{"version": 1, "kernels": [{"name": "Exp", "layer": 9, "time_ms": -1}, {"layer": 0}],
        "layers": [{"parent": 0}, {"parent": 7}], "memory": {"kernel": 5, "live": [{"kernel": 5}, {"output": 5}]},
        "source_nodes": [{"name": "n", "op": "Exp", "fate": {"ran": [9]}}], "peaks": {}}"#;
    let edited = Report::from_json(edited).unwrap().with_peaks(peaks());
    let text = format!(
        "{edited}{}{}",
        edited.by(Grouping::Node),
        Diff::new(&edited, &report)
    );
    assert_says(&text, &["Exp", "1 ran"]);
}
