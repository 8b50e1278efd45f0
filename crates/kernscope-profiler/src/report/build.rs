//! Sums up profiled runs as a report.

use std::collections::HashMap;
use std::sync::Arc;

use super::repeated_time::{DriftCorrection, RepeatedTime};
use super::{averaged_run, layers};
use crate::coarse::CoarseClock;
use crate::statistics::is_steady;
use crate::time::milliseconds;
use crate::{Accounting, Profile, Record, Report, SavedKernel, SavedProgram, Spread, Time};

impl From<&Profile> for Report {
    fn from(profile: &Profile) -> Self {
        Self::from_runs(std::slice::from_ref(profile))
    }
}

impl Report {
    /// Sums up runs of the same work. Those that ran other kernels than the median one are left out.
    pub fn from_runs(runs: &[Profile]) -> Self {
        Self::refined(runs, &[])
    }

    /// Like [`Report::from_runs`], with later runs that only serve to average out coarse timestamps.
    pub(crate) fn refined(runs: &[Profile], later_runs: &[Profile]) -> Self {
        let mut by_length: Vec<_> = runs.iter().collect();
        by_length.sort_by_key(|run| run.wall);
        let Some(&typical) = by_length.get(runs.len() / 2) else {
            return Self {
                version: Self::VERSION,
                ..Self::default()
            };
        };
        let is_alike = |run: &&Profile| ran_the_same(run, typical);
        let first_runs: Vec<_> = runs.iter().filter(is_alike).collect();
        let runs: Vec<_> = runs.iter().chain(later_runs).filter(is_alike).collect();
        let totals: Vec<_> = first_runs
            .iter()
            .map(|run| run.kernel_time())
            .filter_map(|total| total.duration().or(total.gpu_reading()))
            .map(milliseconds)
            .collect();

        // The step is measured from all timestamps so far, so the last run knows it best.
        let clock_step = runs.last().and_then(|run| run.clock_step);
        let clock_for = |programs| clock_step.map(|step| CoarseClock { step, programs });
        let kernel_times = |runs: &[&Profile]| {
            let mut times = Vec::new();
            for (index, record) in typical.kernels.iter().enumerate() {
                let own_times = runs.iter().map(|run| run.kernels[index].self_time);
                times.push(RepeatedTime::of(own_times, clock_for(record.gpu_programs)));
            }
            times
        };
        let mut times = kernel_times(&runs);
        let mut correction = DriftCorrection::NONE;
        if !later_runs.is_empty() {
            correction = DriftCorrection::between(&kernel_times(&first_runs), &times);
            times = times
                .into_iter()
                .map(|time| correction.apply(time))
                .collect();
        }
        let gpu_doubt_ms = correction.total_doubt_ms(&times);
        let own_times: Vec<_> = times.iter().map(|repeated| repeated.time).collect();
        let averaged = clock_step.map(|_| averaged_run::lay_out(typical, &own_times));
        let typical = averaged.as_ref().unwrap_or(typical);

        let mut shaders = ShaderList::default();
        let mut kernels = Vec::new();
        for (index, (record, repeated)) in typical.kernels.iter().zip(times).enumerate() {
            let mut programs = Vec::new();
            for (position, program) in record.programs.iter().enumerate() {
                let program_times = runs
                    .iter()
                    .map(|run| run.kernels[index].programs[position].time);
                let program_time = RepeatedTime::of(program_times, clock_for(1));
                programs.push(SavedProgram {
                    name: program.name.to_string(),
                    time_ms: correction.apply(program_time).time.ms(),
                    shader: program.shader.as_ref().map(|wgsl| shaders.index_of(wgsl)),
                });
            }
            kernels.push(SavedKernel {
                spread: repeated.spread,
                doubt_ms: repeated.doubt_ms,
                programs,
                ..describe(record, repeated.time)
            });
        }
        let are_totals_steady = match typical.coarse_clock() {
            Some(clock) => clock.is_steady(&totals),
            None => is_steady(&totals),
        };
        let mut report = Self {
            version: Self::VERSION,
            device: typical.device.clone(),
            wall_ms: milliseconds(typical.wall),
            profiled_wall_ms: milliseconds(typical.wall),
            runs: runs.len(),
            drifted: !are_totals_steady,
            gpu_ms: own_times.into_iter().sum::<Time>().gpu().map(milliseconds),
            clock_step_ms: clock_step.map(milliseconds),
            gpu_doubt_ms,
            spread: Spread::of(&totals),
            accounting: Accounting::of(typical),
            peak_bytes: typical.peak_bytes,
            memory: typical.memory.clone(),
            layers: layers::assign(&typical.tree, &mut kernels),
            kernels,
            spans: typical.spans.clone(),
            shaders: shaders.texts,
            ..Self::default()
        };
        report.analyse();
        report
    }
}

fn ran_the_same(a: &Profile, b: &Profile) -> bool {
    let same = |(a, b): (&Record, &Record)| {
        (Arc::ptr_eq(&a.kernel, &b.kernel) || a.kernel == b.kernel)
            && a.programs.len() == b.programs.len()
    };
    a.kernels.len() == b.kernels.len() && a.kernels.iter().zip(&b.kernels).all(same)
}

fn describe(record: &Record, time: Time) -> SavedKernel {
    let mut kernel = Arc::unwrap_or_clone(record.kernel.clone());
    // Whatever its kind, a kernel that reads no other's result has nothing to fuse with.
    if !record.follows_a_kernel {
        kernel.unfused = None;
    }
    SavedKernel {
        time_ms: time.ms(),
        clock: match time {
            Time::Gpu(_) => "gpu".to_owned(),
            Time::Host(_) => "host".to_owned(),
            Time::Unavailable(reason) => reason.to_string(),
        },
        caller: caller(record),
        depth: record.depth,
        host: record.host,
        gpu: record.gpu,
        bytes_in_use: record.totals.bytes + kernel.scratch_bytes,
        kernel,
        ..SavedKernel::default()
    }
}

/// A model's kernels all have the same caller in Rust, which tells less than their nodes. A script may run several
/// models in one profile.
fn caller(record: &Record) -> Option<String> {
    if let Some(line) = &record.script_line {
        return Some(line.to_string());
    }
    let is_eager = record.kernel.nodes.is_empty();
    is_eager.then(|| format!("{}:{}", record.caller.file(), record.caller.line()))
}

/// The distinct shaders of a report.
#[derive(Default)]
struct ShaderList<'a> {
    texts: Vec<String>,
    /// Kernels share their shaders' text, so its address spares comparing it.
    by_address: HashMap<*const u8, usize>,
    by_text: HashMap<&'a str, usize>,
}

impl<'a> ShaderList<'a> {
    fn index_of(&mut self, wgsl: &'a str) -> usize {
        let Self {
            texts,
            by_address,
            by_text,
        } = self;
        *by_address.entry(wgsl.as_ptr()).or_insert_with(|| {
            *by_text.entry(wgsl).or_insert_with(|| {
                texts.push(wgsl.to_owned());
                texts.len() - 1
            })
        })
    }
}
