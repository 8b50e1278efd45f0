//! Times from timestamps that are rounded as a browser's are.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use kernscope::{DebugMode, Device, Diff, GpuOptions, Result, Times};
use kernscope_profiler::{Grouping, Kernel, Lap, Profile, Report, Timer, Timing};
use serde_json::Value;

use super::{assert_near, assert_says, costing, kernel, launch, peaks, profiler};
use crate::harness::{Log, gpu_with};

const STEP_NS: u64 = 65_536;
const STEP: Duration = Duration::from_nanos(STEP_NS);
const STEP_MS: f64 = 0.065_536;

/// A GPU whose kernels take the given times in turn, with a pause of any length after each run of them.
struct RoundingTimer {
    lengths_ns: Vec<u64>,
    state: Mutex<TimerState>,
}

struct TimerState {
    now_ns: u64,
    kernels_timed: usize,
    random: fastrand::Rng,
}

impl RoundingTimer {
    fn new(lengths_us: &[u64], seed: u64) -> Arc<Self> {
        Arc::new(Self {
            lengths_ns: lengths_us.iter().map(|length| 1000 * length).collect(),
            state: Mutex::new(TimerState {
                now_ns: 0,
                kernels_timed: 0,
                random: fastrand::Rng::with_seed(seed),
            }),
        })
    }
}

impl Timer for RoundingTimer {
    fn time(&self, launch: &mut dyn FnMut() -> Vec<Lap>) -> Timing {
        launch();
        let mut state = self.state.lock().unwrap();
        let position = state.kernels_timed % self.lengths_ns.len();
        state.kernels_timed += 1;
        if position == 0 {
            state.now_ns += state.random.u64(..1_000_000);
        }
        let start_ns = state.now_ns;
        state.now_ns += self.lengths_ns[position];
        let steps = state.now_ns / STEP_NS - start_ns / STEP_NS;
        Timing::coarse(STEP * steps as u32, STEP)
    }
}

/// Runs of kernels inside a scope, each with its true time in microseconds.
fn coarse_runs(kernels: &[(Kernel, u64)], count: usize, seed: u64) -> Vec<Profile> {
    let profiler = profiler();
    let lengths_us: Vec<_> = kernels.iter().map(|(_, length_us)| *length_us).collect();
    profiler.set_timer(RoundingTimer::new(&lengths_us, seed));
    let run = |_| {
        let recording = profiler.record();
        profiler.scope("block", || {
            for (kernel, _) in kernels {
                launch(&profiler, kernel, super::gpu_ms(0.0));
            }
        });
        let mut profile = recording.finish(|| true);
        // Kernels are queued by the real clock, so the run is given room for any pause.
        profile.wall = Duration::from_secs(3600);
        profile
    };
    (0..count).map(run).collect()
}

fn named(lengths_us: &[u64]) -> Vec<(Kernel, u64)> {
    let name = |&length_us: &u64| (kernel(&format!("Takes{length_us}"), ""), length_us);
    lengths_us.iter().map(name).collect()
}

#[test]
fn the_mean_recovers_short_kernels_and_the_doubt_covers_the_truth() {
    let lengths_us = [3, 8, 21, 33, 64, 70, 400];
    let mut misses = 0;
    for seed in 0..20 {
        let report = Report::from_runs(&coarse_runs(&named(&lengths_us), 300, seed));
        assert_eq!(report.clock_step_ms, Some(STEP_MS));
        assert_eq!(report.warnings, []);
        for (saved, length_us) in report.kernels.iter().zip(lengths_us) {
            let doubt_ms = saved.doubt_ms.unwrap();
            assert!(doubt_ms < 0.004 && saved.spread.is_none(), "{saved:?}");
            let error_ms = (saved.time_ms.unwrap() - length_us as f64 / 1e3).abs();
            misses += usize::from(error_ms > doubt_ms);
        }
        assert!((report.gpu_ms.unwrap() - 0.599).abs() < report.gpu_doubt_ms.unwrap());
    }
    assert!(
        misses <= 7,
        "{misses} of 140 times are off by more than their doubt"
    );
}

#[test]
fn a_kernel_that_varies_by_more_than_rounding_keeps_its_spread() {
    let mut runs = Vec::new();
    for length_us in [100, 300, 500] {
        runs.extend(coarse_runs(&[(kernel("Exp", ""), length_us)], 20, 0));
    }
    let spread = Report::from_runs(&runs).kernels[0].spread.unwrap();
    assert!(spread.p10_ms < 0.2 && spread.p90_ms > 0.4, "{spread:?}");
}

#[test]
fn the_doubt_is_printed_saved_and_traced() {
    let report = Report::from_runs(&coarse_runs(&named(&[33]), 400, 1));
    let summary = [
        "in steps of 65.5 µs",
        "±0.004 of GPU time",
        "the mean of 400 runs",
    ];
    for text in [
        format!("{report:120}"),
        format!("{:120}", report.by(Grouping::Kernel)),
    ] {
        assert_says(&text, &summary);
        let row = text.lines().find(|line| line.contains("Takes33")).unwrap();
        assert_says(row, &["±0.004"]);
    }

    let reopened = Report::from_json(&report.to_json().unwrap()).unwrap();
    assert_near(reopened.clock_step_ms, STEP_MS);
    assert_near(
        reopened.kernels[0].doubt_ms,
        report.kernels[0].doubt_ms.unwrap(),
    );

    let trace: Value = serde_json::from_str(&report.to_trace().unwrap()).unwrap();
    assert_near(trace["otherData"]["clock_step_ms"].as_f64(), STEP_MS);
    let mut events = trace["traceEvents"].as_array().unwrap().iter();
    let bar = events
        .find(|event| event["args"]["doubt_ms"].is_number())
        .unwrap();
    assert_near(
        bar["dur"].as_f64().unwrap() / 1e3,
        report.kernels[0].time_ms.unwrap(),
    );
}

#[test]
fn the_timeline_and_the_accounting_have_the_averaged_times() {
    let report = Report::from_runs(&coarse_runs(&named(&[5, 9, 12, 20]), 200, 2));
    let mut busy_until_ms = 0.0;
    for saved in &report.kernels {
        let bar = saved.gpu.unwrap();
        assert_near(saved.time_ms, bar.duration_ms);
        assert!(bar.start_ms >= busy_until_ms);
        busy_until_ms = bar.end_ms();
    }
    assert_near(report.spans[0].gpu.unwrap().end_ms(), busy_until_ms);
    assert_near(report.gpu_ms, report.accounting.gpu_ms);
}

#[test]
fn one_run_warns_and_finds_nothing_to_win_in_its_rounding() {
    // Each is at its roof, with a timestamp's cost. One in nine reads as a whole step.
    let kernels = vec![(costing("Add", "", 0.0, 3e5), 7); 60];
    let report = Report::from_runs(&coarse_runs(&kernels, 1, 3)).with_peaks(peaks());
    assert!(report.kernels.iter().any(|saved| saved.time_ms.is_some()));
    assert!(
        report
            .kernels
            .iter()
            .all(|saved| saved.winnable_ms.is_none())
    );
    let mut opportunities = report.opportunities.iter();
    assert!(opportunities.all(|found| found.kernels.is_empty()));
    let titles: Vec<_> = report.warnings.iter().map(|found| &found.title).collect();
    assert_eq!(titles, ["times in doubt"]);
}

#[test]
fn rounding_refutes_no_peak_and_passes_for_no_change() {
    // Each computes at the peak.
    let kernels = |length_us| vec![(costing("MatMul", "", 2e7, 0.0), length_us); 12];
    let profile =
        |length_us, runs, seed| Report::from_runs(&coarse_runs(&kernels(length_us), runs, seed));
    let before = profile(20, 100, 4);
    assert!(!before.beats(peaks()));
    assert!(profile(10, 100, 4).beats(peaks()));
    assert_eq!(
        Diff::new(&before, &profile(20, 100, 5)).worst_percent(),
        None
    );
    assert!(Diff::new(&before, &profile(60, 100, 5)).worst_percent() > Some(100.0));
}

#[test]
fn time_and_debug_mode_give_the_doubt_of_their_one_reading() -> Result<()> {
    let device = Device::cpu();
    let x = device.full(1.0_f32, [4])?;
    device.set_timer(RoundingTimer::new(&[0], 0));
    let (_, times) = device.time(|| x.exp()?.neg()?.abs()?.sqrt())?;
    assert_eq!(times.kernel_doubt, Some(2 * STEP));
    assert_says(&times.to_string(), &["kernels below resolution ±0.131"]);

    let log = Log::install(&device, DebugMode::new());
    x.exp()?.to_host()?;
    log.assert_starts(&["Exp below resolution ±0.066"]);
    Ok(())
}

#[test]
fn the_step_of_a_real_device_is_measured() -> Result<()> {
    let options = GpuOptions::new()
        .disable("in-pass timestamps")
        .disable("fine_timestamps");
    let device = gpu_with(&options);
    let x = device.full(1.0_f32, [256, 256])?;
    let (_, profile) = device.profile(|| x.matmul(&x)?.matmul(&x)?.relu())?;

    // A few timestamps may by chance all be multiples of a longer step.
    let is_whole_steps = |time: Duration| time.as_nanos().is_multiple_of(STEP.as_nanos());
    assert!(profile.clock_step.is_some_and(is_whole_steps), "{profile}");
    for record in &profile.kernels {
        assert!(is_whole_steps(record.time.gpu().unwrap_or_default()));
    }
    assert!(Times::from(&profile).kernel_doubt >= Some(STEP));
    Ok(())
}
