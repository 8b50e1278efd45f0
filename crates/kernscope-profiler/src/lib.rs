//! Kernel timing, profiles, logs and `tracing` spans. This crate knows nothing of tensors or ops.
//!
//! A [`Profiler`] observes whatever runs through [`Profiler::kernel`]. Times are [`Timing`]s, which may
//! resolve long after the work was queued, so observing never makes the caller wait for a device.
//!
//! A [`Report`] sums up one or more profiles, and is what is printed and saved. [`Benchmark::report`] makes one
//! from warm runs, and a [`Diff`] compares two.
//!
//! With the `wgpu` feature, `GpuTimer` times the passes of any wgpu program.
//!
//! ```
//! use std::{panic::Location, sync::Arc, time::Duration};
//! use kernscope_profiler::{Kernel, Lap, Profiler, Time, Usage};
//!
//! let profiler = Profiler::new("my device", Usage::default);
//! let blur = Arc::new(Kernel::new("Blur"));
//!
//! let recording = profiler.record();
//! profiler.kernel(&blur, Location::caller(), |laps| {
//!     // Launch the work here, and report each program's time if anyone is listening.
//!     if let Some(laps) = laps {
//!         laps.push(Lap::new("blur_rows", Time::Host(Duration::from_millis(2))));
//!     }
//! });
//! let profile = recording.finish(|| true);
//! assert_eq!(profile.kernel_time(), Time::Host(Duration::from_millis(2)));
//! println!("{profile}");
//! ```

mod attribution;
mod benchmark;
pub mod clock;
mod coarse;
mod deferred;
mod diff;
mod events;
#[cfg(feature = "wgpu")]
mod gpu;
mod kernel;
mod log;
mod memory;
mod page;
mod peaks;
mod profile;
mod profiler;
mod recording;
mod repeats;
mod replay;
mod report;
mod span;
mod statistics;
mod table;
mod text;
mod time;
mod timeline;
mod totals;
mod trace;
mod tracing_spans;

pub use attribution::{on_behalf_of, script_line};
pub use benchmark::Benchmark;
pub use diff::{Change, Diff, Verdict};
#[cfg(feature = "wgpu")]
pub use gpu::{GpuTimer, PassStamps, Stamp, Timestamps};
pub use kernel::{Declined, Kernel, TensorInfo};
pub use log::{LogEntry, Logger, TerminalLogger};
pub use memory::{BufferId, LiveTensor, PeakMemory, Usage};
pub use page::html_page;
pub use peaks::Peaks;
pub use profile::{Profile, ProgramTime, Record, TreeNode};
pub use profiler::Profiler;
pub use recording::{OpenScope, Recording};
pub use report::{
    Accounting, Advice, Bound, Fate, GenerationProfile, GenerationRates, Grouping, Layer, OpenAxis,
    Opportunity, RateLimit, Report, SavedKernel, SavedProgram, SourceNode, Warning, WhatIfTrial,
    layer_of, layer_path, majority_layer,
};
pub use span::{Activity, Interval, Span};
pub use statistics::{Spread, Statistics};
pub use text::printable;
pub use time::{DeviceTimer, Lap, NoTime, Time, Timer, Timing};
pub use totals::{KernelTotals, OpTotal};
