//! Reports and diffs: of made-up times, whose figures can be worked out by hand, and of real runs.

mod advice;
mod coarse;
mod diff;
mod layers;
mod opportunities;
mod overview;
mod runs;
mod sizes;
mod statistics;
mod text;
mod warnings;
mod what_if;

use std::{mem, panic::Location, sync::Arc, time::Duration};

use kernscope_profiler::{Kernel, Lap, Peaks, Profile, Profiler, Report, Time, Usage};

fn profiler() -> Profiler {
    Profiler::new("Example GPU", Usage::default)
}

/// 1 GFLOP and 0.1 GB in a millisecond. A dispatch costs 0.002 ms, and its timestamp 0.004 more.
fn peaks() -> Peaks {
    let mut peaks = Peaks::new(1e12, 1e11, 0.002);
    peaks.f16_flops_per_second = Some(4e12);
    peaks.floor_ms = Some(0.006);
    peaks
}

/// A kernel for the nodes that spaces separate.
fn kernel(name: &str, nodes: &str) -> Kernel {
    let mut kernel = Kernel::new(name);
    kernel.nodes = nodes.split_whitespace().map(str::to_owned).collect();
    kernel
}

fn costing(name: &str, nodes: &str, flops: f64, bytes: f64) -> Kernel {
    let mut kernel = kernel(name, nodes);
    kernel.flops = flops as u64;
    kernel.bytes = bytes as u64;
    kernel
}

fn gpu_ms(time: f64) -> Time {
    Time::Gpu(Duration::from_secs_f64(time / 1e3))
}

fn launch(profiler: &Profiler, kernel: &Kernel, time: Time) {
    let lap = Lap::new("program", time);
    profiler.kernel(&Arc::new(kernel.clone()), Location::caller(), |laps| {
        if let Some(laps) = laps {
            laps.push(lap);
        }
    });
}

/// A run that takes no longer than its kernels do.
fn run(kernels: impl IntoIterator<Item = (Kernel, Time)>) -> Profile {
    let profiler = profiler();
    let recording = profiler.record();
    for (kernel, time) in kernels {
        launch(&profiler, &kernel, time);
    }
    let mut profile = recording.finish(|| true);
    profile.wall = profile
        .kernels
        .iter()
        .filter_map(|record| record.time.duration())
        .sum();
    profile
}

/// Five runs, in which each time strays from the given milliseconds by up to a share of them.
fn report(kernels: &[(Kernel, f64)], stray: f64) -> Report {
    let scaled = |factor: f64| {
        kernels
            .iter()
            .map(move |(kernel, time)| (kernel.clone(), gpu_ms(time * factor)))
    };
    let factors = [1.0 - stray, 1.0, 1.0, 1.0 + stray, 1.0];
    let mut report = Report::from_runs(&factors.map(|factor| run(scaled(factor))));
    // Kernels start by the real clock, so a busy machine leaves gaps that the made-up times do not have.
    report.accounting.gpu_ms += mem::take(&mut report.accounting.idle_ms);
    report
}

#[track_caller]
fn assert_near(actual: impl Into<Option<f64>>, expected: f64) {
    let actual = actual.into();
    assert!(
        actual.is_some_and(|actual| (actual - expected).abs() < 1e-5),
        "{actual:?} is not {expected}"
    );
}

#[track_caller]
fn assert_says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
