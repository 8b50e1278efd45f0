//! Medians, spreads, and where the wall time goes.

use std::{thread, time::Duration};

use kernscope_profiler::{Activity, Benchmark, NoTime, Report, Time};

use super::{assert_near, assert_says, gpu_ms, kernel, launch, profiler, run};

fn of_times(times: &[Time]) -> Report {
    Report::from_runs(
        &times
            .iter()
            .map(|&time| run([(kernel("Exp", ""), time)]))
            .collect::<Vec<_>>(),
    )
}

#[test]
fn each_kernel_has_its_own_median_which_one_bad_run_does_not_move() {
    let pairs = [[1.0, 90.0], [50.0, 2.0], [1.2, 2.1], [0.9, 2.2], [1.1, 1.9]];
    let runs =
        pairs.map(|[a, b]| run([(kernel("A", ""), gpu_ms(a)), (kernel("B", ""), gpu_ms(b))]));
    let report = Report::from_runs(&runs);
    assert_near(report.kernels[0].time_ms, 1.1);
    assert_near(report.kernels[1].time_ms, 2.1);
    assert_near(report.gpu_ms, 3.2);
    let spread = report.kernels[0].spread.unwrap();
    assert_eq!((report.runs, spread.min_ms, spread.p90_ms), (5, 0.9, 50.0));
}

#[test]
fn a_bad_timestamp_is_no_sample_and_only_bad_ones_give_no_time() {
    let bad = Time::Unavailable(NoTime::BadTimestamps);
    assert_near(of_times(&[bad, bad, gpu_ms(3.0)]).gpu_ms, 3.0);
    let report = of_times(&[bad, bad]);
    assert_eq!((report.gpu_ms, report.kernels[0].time_ms), (None, None));
    assert_says(&report.to_string(), &["with no time (bad timestamps)"]);
}

#[test]
fn a_run_of_other_kernels_is_left_out() {
    let runs = [("A", 1.0), ("A", 2.0), ("B", 9.0)]
        .map(|(name, time)| run([(kernel(name, ""), gpu_ms(time))]));
    let report = Report::from_runs(&runs);
    assert_eq!(
        (report.runs, report.kernels[0].spread.unwrap().p90_ms),
        (2, 2.0)
    );
}

#[test]
fn drift_is_told() {
    let drifting = of_times(&[1.0, 1.0, 1.0, 2.0, 2.0, 2.0].map(gpu_ms));
    assert_says(&drifting.to_string(), &["not steady"]);
    assert!(drifting.drifted && !of_times(&[1.0, 1.01, 1.0, 1.02].map(gpu_ms)).drifted);
}

#[test]
fn the_first_run_and_the_warm_up_count_in_no_median() {
    let profiler = profiler();
    let mut runs = 0;
    let work = || {
        if runs == 0 {
            profiler.activity(Activity::Compile, || {
                thread::sleep(Duration::from_millis(5))
            });
        }
        // The warm-up has two windows at least, so the clock is up by its end.
        launch(
            &profiler,
            &kernel("Exp", ""),
            gpu_ms(if runs < 3 { 9.0 } else { 1.0 }),
        );
        runs += 1;
        Ok::<_, ()>(())
    };
    let report = Benchmark::new(Duration::from_secs(1), Duration::ZERO)
        .report(&profiler, work)
        .unwrap();
    assert_eq!(
        (report.runs, report.kernels[0].spread.unwrap().p90_ms),
        (5, 1.0)
    );
    assert!(report.first_run.unwrap().compile_ms >= 5.0 && report.accounting.compile_ms == 0.0);
    let unprofiled = report.unprofiled.as_ref().unwrap();
    assert_eq!((unprofiled.runs, unprofiled.median_ms), (3, report.wall_ms));
    assert_says(
        &report.to_string(),
        &["1.000 ms of GPU time in 1 kernel", "\nunprofiled"],
    );
}

#[test]
fn the_parts_of_a_run_add_up_and_a_busy_gpu_comes_first() {
    let profiler = profiler();
    let pause = || thread::sleep(Duration::from_millis(10));
    let recording = profiler.record();
    profiler.activity(Activity::Plan, || {
        pause();
        profiler.activity(Activity::Compile, pause);
    });
    profiler.activity(Activity::Upload, pause);
    pause();
    profiler.activity(Activity::Download, || {
        launch(&profiler, &kernel("Exp", ""), gpu_ms(4.0));
        pause();
    });
    let report = Report::from(&recording.finish(|| true));

    let parts = report.accounting;
    assert_near(
        parts.parts().iter().map(|part| part.1).sum::<f64>(),
        report.profiled_wall_ms,
    );
    let span = |index: usize| report.spans[index].host.duration_ms;
    assert_near(parts.plan_ms, span(0) - span(1));
    assert_near(parts.compile_ms, span(1));
    assert_near(parts.upload_ms, span(2));
    assert_near(parts.download_ms, span(3) - 4.0);
    assert_near(parts.gpu_ms, 4.0);
    assert!(parts.idle_ms >= 10.0 && parts.host_ms == 0.0, "{parts:?}");
}
