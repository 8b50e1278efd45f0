//! What the `kernscope` command, the Python package and the browser's package share.
//!
//! A [`ModelSource`] is a model's file, wherever it came from. A [`LoadedModel`] is that model on a device, and a
//! [`Workload`] adds a value for each input. Each task, such as [`profile`] or [`check`], takes a workload and
//! returns data. A [`GenerationTask`] is the same for a language model with a prompt.
//!
//! Nothing here prints: notices and progress go to the caller's [`Listener`].
//!
//! ```no_run
//! use std::{path::Path, time::Duration};
//! use kernscope_workload::{Listener, LoadedModel, ModelSource, Workload};
//!
//! let listener = Listener::new(|message| eprintln!("{message:?}"));
//! let source = ModelSource::find(Path::new("hf:Xenova/all-MiniLM-L6-v2"), &listener)?;
//! let loaded = LoadedModel::open(&source, &Default::default(), &Default::default(), &listener)?;
//! let workload = Workload::new(loaded, &Default::default(), &listener)?;
//! println!("{}", kernscope_workload::profile(workload, Duration::from_secs(1))?);
//! # Ok::<(), anyhow::Error>(())
//! ```

mod bench;
mod config_files;
pub mod device;
mod diagnose;
mod diff;
mod failure;
#[cfg(not(target_family = "wasm"))]
mod generation;
#[cfg(not(target_family = "wasm"))]
mod hub;
mod inputs;
mod inspect;
mod listener;
mod loading;
mod model_files;
pub mod output_file;
mod profile;
pub mod temporary_file;
mod workload;

pub use bench::{BenchFigures, bench};
pub use device::DeviceOptions;
pub use diagnose::{check, compare, debug_options, read_reference, reduce, repair};
pub use diff::{diff, read_report};
pub use failure::error_kind;
#[cfg(not(target_family = "wasm"))]
pub use generation::{ExportSource, GenerationReference, GenerationTask, LoadedTextModel};
pub use inputs::{Input, InputFile, InputOptions, convert_inputs};
pub use inspect::{Inspection, ObservedRun, escape_controls, inspect};
pub use listener::{Listener, Message, Progress, ProgressUnit};
pub use loading::{ComputeType, LoadOptions, LoadedModel, ModelSource};
pub use model_files::ModelFiles;
pub use profile::{profile, profile_what_if, with_peaks};
pub use workload::Workload;
