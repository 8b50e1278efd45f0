//! Warnings, and peaks that a report's own kernels refute.

use kernscope_profiler::{Grouping, Kernel, NoTime, Report, Time, Warning};

use super::{assert_near, assert_says, costing, gpu_ms, kernel, peaks, report, run};

/// Takes 1 ms at the peak of arithmetic.
fn matmul() -> Kernel {
    costing("MatMul", "/dense/MatMul", 1e9, 1e6)
}

fn stream(bytes: f64) -> Kernel {
    costing("Neg", "/act/Neg", 1.0, bytes)
}

fn titles(report: &Report) -> Vec<&str> {
    let warnings = report.warnings.iter();
    warnings.map(|warning| &*warning.title).collect()
}

#[test]
fn a_peak_that_a_kernel_refutes_gives_a_warning_and_no_time_to_win() {
    let cases = [
        (matmul(), 0.5, "#0 computes at 200% of the peak"),
        (matmul(), 0.8, "#0 computes at 125% of the peak"),
        (stream(1e9), 5.0, "#0 moves data at 200% of the peak"),
        (stream(1e8), 0.1, "#0 moves data at 1000% of the peak"),
        (stream(4.0), 0.001, "#0 launches at 600% of the peak"),
    ];
    for (kernel, time, warning) in cases {
        let report = report(&[(kernel, time)], 0.0).with_peaks(peaks());
        assert!(report.beats(peaks()), "{warning}");
        assert_eq!(report.kernels[0].winnable_ms, None, "{warning}");
        let text = format!("{report:200}");
        assert_says(&text, &["peaks too low", warning]);
        assert!(!text.contains("winnable"), "{text}");
    }
}

#[test]
fn measuring_error_a_cache_and_one_small_kernel_refute_nothing() {
    let near_the_peak = vec![(matmul(), 0.9)];
    let one_in_place = vec![(stream(1e9), 0.01), (stream(1e9), 12.0)];
    let one_cached = vec![(stream(1e8), 0.5), (matmul(), 2.0)];
    for kernels in [near_the_peak, one_in_place, one_cached] {
        let report = report(&kernels, 0.0).with_peaks(peaks());
        assert!(
            !report.beats(peaks()) && report.warnings.is_empty(),
            "{report}"
        );
    }

    let all_cached = report(&[(stream(1e8), 0.5)], 0.0).with_peaks(peaks());
    assert!(all_cached.beats(peaks()), "it is worth measuring again");
    assert!(all_cached.warnings.is_empty(), "{all_cached}");
}

#[test]
fn a_kernel_just_above_the_peak_of_arithmetic_is_not_called_perfect() {
    let report = report(&[(matmul(), 0.9)], 0.0).with_peaks(peaks());
    assert_eq!(report.kernels[0].winnable_ms, None);
    assert!(!format!("{report:200}").contains("winnable"), "{report}");
}

#[test]
fn under_one_refuted_peak_the_others_still_show_waste_but_prove_no_kernel_perfect() {
    let kernels = [(matmul(), 0.5), (stream(1e8), 3.004), (stream(2e8), 1.9)];
    let report = report(&kernels, 0.0).with_peaks(peaks());
    assert_near(report.kernels[1].winnable_ms, 2.0);
    assert_eq!(report.opportunities[0].kernels, [1]);
    assert_eq!(report.kernels[2].winnable_ms, None);
}

#[test]
fn better_peaks_clear_their_warning_and_keep_the_callers() {
    let mut report = report(&[(matmul(), 0.5)], 0.0).with_peaks(peaks());
    report.warnings.push(Warning::new("mine", "it rained"));
    let mut better = peaks();
    better.flops_per_second *= 4.0;
    let report = report.with_peaks(better);
    assert_eq!(titles(&report), ["mine"]);
    assert_near(report.kernels[0].winnable_ms, 0.246);
}

#[test]
fn a_saved_profile_without_warnings_gets_them_and_shows_no_false_zero() {
    let json = r#"{"version": 1, "drifted": true,
        "peaks": {"flops_per_second": 1e12, "bytes_per_second": 1e11, "dispatch_ms": 0.002},
        "kernels": [{"name": "MatMul", "flops": 1000000000, "clock": "gpu", "time_ms": 0.5,
                     "bound": "compute", "ideal_ms": 1.0, "winnable_ms": 0.0}]}"#;
    let report = Report::from_json(json).unwrap();
    assert_eq!(titles(&report), ["not steady", "peaks too low"]);
    assert!(!format!("{report:200}").contains("winnable"), "{report}");
}

#[test]
fn every_warning_is_in_the_terminal_the_json_and_the_page() {
    let untimed = Time::Unavailable(NoTime::BadTimestamps);
    let mut report = Report::from(&run([
        (matmul(), gpu_ms(0.5)),
        (kernel("Exp", ""), untimed),
    ]));
    report.drifted = true;
    let mut unsteady = peaks();
    unsteady.unsteady = true;
    let report = report.with_peaks(unsteady);
    assert_eq!(
        titles(&report),
        [
            "times missing",
            "not steady",
            "peaks too low",
            "peaks in doubt"
        ]
    );

    let json = report.to_json().unwrap();
    assert_eq!(Report::from_json(&json).unwrap(), report);
    let by_node = format!("{:0}", report.by(Grouping::Node));
    for text in [
        format!("{report:0}"),
        by_node,
        json,
        report.to_html().unwrap(),
    ] {
        for warning in &report.warnings {
            assert_says(&text, &[&warning.title, &warning.detail]);
        }
    }
}
