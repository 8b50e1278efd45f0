//! Sums up profiled runs as a report.

use std::collections::HashMap;
use std::sync::Arc;

use super::layers;
use crate::statistics::is_steady;
use crate::time::milliseconds;
use crate::{Accounting, NoTime, Profile, Record, Report, SavedKernel, SavedProgram, Spread, Time};

impl From<&Profile> for Report {
    fn from(profile: &Profile) -> Self {
        Self::from_runs(std::slice::from_ref(profile))
    }
}

impl Report {
    /// Sums up runs of the same work. Those that ran other kernels than the median one are left out.
    pub fn from_runs(runs: &[Profile]) -> Self {
        let mut by_length: Vec<_> = runs.iter().collect();
        by_length.sort_by_key(|run| run.wall);
        let Some(&typical) = by_length.get(runs.len() / 2) else {
            return Self {
                version: Self::VERSION,
                ..Self::default()
            };
        };
        let runs: Vec<_> = runs
            .iter()
            .filter(|run| ran_the_same(run, typical))
            .collect();
        let totals: Vec<_> = runs
            .iter()
            .filter_map(|run| run.kernel_time().ms())
            .collect();

        let mut shaders = ShaderList::default();
        let mut times = Vec::new();
        let mut kernels = Vec::new();
        for (index, record) in typical.kernels.iter().enumerate() {
            let records = || runs.iter().map(|run| &run.kernels[index]);
            let (time, spread) = summarise(records().map(|record| record.self_time));
            let mut programs = Vec::new();
            for (position, program) in record.programs.iter().enumerate() {
                let program_times = records().map(|record| record.programs[position].time);
                let (program_time, _) = summarise(program_times);
                programs.push(SavedProgram {
                    name: program.name.to_string(),
                    time_ms: program_time.ms(),
                    shader: program.shader.as_ref().map(|wgsl| shaders.index_of(wgsl)),
                });
            }
            kernels.push(SavedKernel {
                spread,
                programs,
                ..describe(record, time)
            });
            times.push(time);
        }
        let mut report = Self {
            version: Self::VERSION,
            device: typical.device.clone(),
            wall_ms: milliseconds(typical.wall),
            profiled_wall_ms: milliseconds(typical.wall),
            runs: runs.len(),
            drifted: !is_steady(&totals),
            gpu_ms: times.into_iter().sum::<Time>().gpu().map(milliseconds),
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

/// The median and the spread. A time that went wrong is no sample, but one that was too short to measure is.
fn summarise(times: impl Iterator<Item = Time>) -> (Time, Option<Spread>) {
    let (mut samples, faulty): (Vec<_>, Vec<_>) = times.partition(|time| {
        time.duration().is_some() || *time == Time::Unavailable(NoTime::BelowResolution)
    });
    samples.sort_by_key(|time| time.duration());
    let Some(&median) = samples.get(samples.len() / 2) else {
        let reason = faulty.first().copied();
        return (
            reason.unwrap_or(Time::Unavailable(NoTime::NothingRan)),
            None,
        );
    };
    if median.duration().is_none() {
        return (median, None);
    }
    let samples_ms: Vec<_> = samples
        .iter()
        .map(|time| time.ms().unwrap_or(0.0))
        .collect();
    (median, Spread::of(&samples_ms))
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
