//! Every format grows in proportion to the run, even where one cell grows with the run too.

use kernscope_profiler::{Diff, Fate, Grouping, Report, SourceNode, TensorInfo};

use super::{assert_says, costing, gpu_ms, peaks, run};

/// A recurrent node as it runs: a kernel for each step, and one that joins them all. That one's shapes, source
/// and name, a layer's name and the node's fate are each as long as the run.
fn unrolled(steps: usize) -> Report {
    let step = |index| costing("Step", &format!("/step.{index}/Cell"), 1e6, 1e3);
    let mut kernels: Vec<_> = (0..steps).map(step).collect();

    let long_name = "Long".repeat(steps);
    let mut join = costing(&long_name, "", 0.0, 1e3);
    join.inputs = vec![TensorInfo::new("x", "f32", &[1, 1, 8]); steps];
    join.nodes = vec![format!("/{long_name}/Concat")];
    kernels.push(join);

    let timed = kernels.into_iter().map(|kernel| (kernel, gpu_ms(1.0)));
    let mut report = Report::from(&run(timed)).with_peaks(peaks());
    for index in 0..steps {
        let node = SourceNode::new(
            &format!("/step.{index}/Cell"),
            "Add",
            Fate::Ran(vec![index]),
        );
        report.source_nodes.push(node);
    }
    let everywhere = Fate::Ran((0..steps).collect());
    let node = SourceNode::new(&long_name, "LSTM", everywhere);
    report.source_nodes.push(node);
    report
}

fn output_sizes(steps: usize) -> Vec<(String, usize)> {
    let report = unrolled(steps);
    let mut slower = report.clone();
    for saved in &mut slower.kernels {
        saved.time_ms = Some(2.0);
    }
    slower.kernels[steps].time_ms = Some(100.0);
    let diff = Diff::new(&report, &slower);
    assert_eq!(diff.regressions().count(), steps + 1);

    let mut outputs = vec![
        ("JSON".to_owned(), report.to_json().unwrap()),
        ("page".to_owned(), report.to_html().unwrap()),
        ("trace".to_owned(), report.to_trace().unwrap()),
    ];
    // No width at all, as in a pipe, then a terminal's, and one that nothing needs to wrap at.
    for width in [0, 150, 60_000] {
        outputs.push((format!("overview at {width}"), format!("{report:width$}")));
        outputs.push((format!("diff at {width}"), format!("{diff:width$}")));
        for grouping in [
            Grouping::Kernel,
            Grouping::Operator,
            Grouping::Layer,
            Grouping::Node,
        ] {
            let table = format!("{:width$}", report.by(grouping));
            outputs.push((format!("{grouping:?} at {width}"), table));
        }
    }
    let sizes = outputs.into_iter().map(|(name, text)| (name, text.len()));
    sizes.collect()
}

#[test]
fn twice_the_steps_give_about_twice_the_output() {
    for ((format, short), (_, long)) in output_sizes(300).into_iter().zip(output_sizes(600)) {
        assert!(
            (long as f64) < 2.2 * short as f64,
            "{format}: {short} bytes, then {long}"
        );
    }
}

#[test]
fn in_a_pipe_a_long_cell_is_whole_and_pads_no_other_row() {
    let text = format!("{:0}", unrolled(300).by(Grouping::Kernel));
    assert_says(&text, &[&["[1×1×8]"; 300].join(" "), &"Long".repeat(300)]);
    let first_step = text.lines().nth(1).unwrap();
    assert!(first_step.len() < 100, "{first_step}");
}
