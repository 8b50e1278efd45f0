//! The default report, which fits a screen.

use kernscope_profiler::{Advice, Kernel, Report, TensorInfo, Warning};

use super::{assert_says, costing, peaks, report};

fn matmul(node: &str, width: usize) -> Kernel {
    let mut kernel = costing("MatMul", node, 1e8, 1e3);
    kernel.inputs = vec![TensorInfo::new("a", "f32", &[1, width])];
    kernel
}

fn rows(report: &Report) -> Vec<String> {
    let squeeze = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    format!("{report:90}").lines().map(squeeze).collect()
}

#[test]
fn repeated_layers_are_one_row_and_a_wrapper_takes_none() {
    let mut kernels = Vec::new();
    for layer in 0..12 {
        kernels.push((
            matmul(&format!("/net/body/layer.{layer}/fc1/MatMul"), 8),
            3.0,
        ));
        kernels.push((
            matmul(&format!("/net/body/layer.{layer}/fc2/MatMul"), 32),
            1.0,
        ));
    }
    let expected = [
        "0 MatMul ×12 36.000 ms 75.0% /net/body/layer.*/fc1/MatMul\n",
        "net/body/layer.* ×12 24 48.000 ms 100.0%\n· fc1 12 36.000 ms 75.0%\n· fc2 12 12.000 ms 25.0%\n",
    ];
    assert_says(&rows(&report(&kernels, 0.0)).join("\n"), &expected);
}

#[test]
fn any_report_fits_sixty_lines_at_any_width_and_starts_with_its_slowest_kernel() {
    let mut kernels = Vec::new();
    for index in 0..300 {
        let word = "long".repeat(index + 1);
        let mut kernel = matmul(&format!("/{word}/{word}/MatMul"), index);
        kernel.op = word;
        kernels.push((kernel, if index == 123 { 100.0 } else { 1.0 }));
    }
    let plain = report(&kernels, 0.0).with_peaks(peaks());
    let mut wordy = plain.clone();
    let words = "many words ".repeat(100);
    wordy.warnings = vec![Warning::new("mine", &words); 100];
    let mut advice = Advice::default();
    advice.title.clone_from(&words);
    advice.detail = words;
    advice.winnable_ms = Some(1.0);
    wordy.advice = vec![advice; 9];

    for report in [&plain, &wordy] {
        for width in [0, 20, 40, 60, 80, 100, 140, 200] {
            let text = format!("{report:width$}");
            assert!(text.lines().count() <= 60, "at {width}:\n{text}");
        }
        let rows = rows(report);
        assert!(rows[1].starts_with("123 MatMul 100.000 ms"), "{rows:#?}");
        assert_says(&rows.join("\n"), &["others", "--by kernel", "to win"]);
    }
}
