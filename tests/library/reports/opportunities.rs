//! The roofline, and what is said of it.

use std::time::Duration;

use kernscope_profiler::{Bound, Declined, Lap, Report, TensorInfo, Time};

use super::{assert_near, assert_says, costing, gpu_ms, kernel, peaks, report, run};

fn titles(report: &Report) -> Vec<&str> {
    report
        .opportunities
        .iter()
        .map(|opportunity| &*opportunity.title)
        .collect()
}

#[test]
fn a_kernel_is_held_against_the_roof_that_it_meets_first_without_its_timestamp() {
    let mut half = costing("Half", "", 1e9, 1e6);
    half.inputs.push(TensorInfo::new("a", "f16", &[1]));
    let cases = [
        (costing("MatMul", "", 1e9, 1e6), 3.004, Bound::Compute, 2.0),
        (half, 3.004, Bound::Compute, 2.75),
        (costing("Stream", "", 1e6, 1e8), 1.504, Bound::Memory, 0.5),
        (costing("Cached", "", 1e6, 1e8), 0.5, Bound::Memory, 0.0),
        (costing("Tiny", "", 10.0, 40.0), 0.006, Bound::Launch, 0.0),
    ];
    for (kernel, time, bound, winnable) in cases {
        let saved = &report(&[(kernel, time)], 0.0).with_peaks(peaks()).kernels[0];
        assert_eq!(saved.bound, Some(bound), "{saved:?}");
        assert_near(saved.winnable_ms, winnable);
    }
    let of_unknown_cost = report(&[(kernel("Mine", ""), 1.0)], 0.0).with_peaks(peaks());
    assert_eq!(of_unknown_cost.kernels[0].bound, None);
    assert!(of_unknown_cost.opportunities.is_empty());
}

#[test]
fn what_can_be_won_ranks_above_what_takes_longest() {
    let mut wasteful = costing("Conv", "/stem/Conv", 1e9, 1e6);
    let mut near_miss = Declined::new("cooperative", "it takes f16".to_owned());
    near_miss.nearly_applied = true;
    let for_other_work = Declined::new("depthwise", "it takes one filter".to_owned());
    wasteful.declined = vec![for_other_work, near_miss];
    let kernels = [
        (costing("MatMul", "/head/MatMul", 9e9, 1e6), 10.004),
        (wasteful, 4.004),
    ];
    let report = report(&kernels, 0.0).with_peaks(peaks());
    assert_eq!(
        titles(&report),
        ["Conv at /stem/Conv", "MatMul at /head/MatMul"]
    );
    assert_eq!(
        report.opportunities[0].detail,
        "It takes 4.000 ms, and is compute-bound at 25% of the peak of 1.00 TFLOP/s. \
         The kernel 'cooperative' declined: it takes f16."
    );
    assert_near(report.layers[1].winnable_ms, 3.0);
    assert!(
        format!("{report:200}").ends_with(&report.opportunities[1].detail),
        "{report}"
    );
}

#[test]
fn like_kernels_are_one_opportunity_and_a_slow_one_among_them_another() {
    let like = |node, time| (costing("MatMul", node, 1e9, 1e6), time);
    let kernels = [
        like("a", 1.504),
        like("b", 9.004),
        like("c", 1.504),
        like("d", 1.504),
    ];
    let report = report(&kernels, 0.0).with_peaks(peaks());
    assert_eq!(
        titles(&report),
        ["MatMul at b", "MatMul at a, and 2 like it"]
    );
    assert_says(
        &report.opportunities[0].detail,
        &["Others with the same work take 1.500 ms."],
    );
    assert_near(report.opportunities[1].winnable_ms, 1.5);
}

#[test]
fn many_small_kernels_are_one_opportunity() {
    let kernels: Vec<_> = (0..50)
        .map(|at| (costing("Neg", "", 1.0, f64::from(at + 1)), 0.006))
        .collect();
    let report = report(&kernels, 0.0).with_peaks(peaks());
    assert_eq!(
        titles(&report)[0],
        "50 kernels whose launch costs more than their work"
    );
    assert!(
        (0.099..0.1).contains(&report.opportunities[0].winnable_ms),
        "{report}"
    );
}

#[test]
fn a_host_step_says_why_and_is_not_blamed_for_the_kernels_that_it_waits_for() {
    let mut on_host = costing("Erf", "wide", 10.0, 80.0);
    on_host.on_host = Some("map: it has no Erf in f64".to_owned());
    let host = |ms| Time::Host(Duration::from_millis(ms));
    let mut profile = run([
        (costing("MatMul", "", 8e9, 1e6), gpu_ms(8.004)),
        (on_host, host(10)),
    ]);
    let wait = &mut profile.kernels[1].programs[0];
    wait.name = Lap::WAIT.into();
    wait.time = host(8);
    let report = Report::from(&profile).with_peaks(peaks());
    let step = report
        .opportunities
        .iter()
        .find(|one| one.kernels == [1])
        .unwrap();
    assert_says(
        &step.detail,
        &["It takes 2.000 ms on the host", "it has no Erf in f64"],
    );
    assert_near(report.gpu_ms, 8.004);
}
