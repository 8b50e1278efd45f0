//! Profiles as people and programs read them.

mod tables;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::time::milliseconds;
use crate::{Kernel, Profile, Time};

/// A profile in the form in which it is saved. `docs/profiling.md` describes the fields.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// The version of the format.
    pub version: u32,
    /// The name of the device.
    pub device: String,
    /// The time of a warm run without profiling, if one was measured, and otherwise `profiled_wall_ms`.
    pub wall_ms: f64,
    /// The time of the run that was profiled.
    pub profiled_wall_ms: f64,
    /// The sum of the kernels' GPU times. `None` if they ran on the host, or if one could not be timed.
    pub gpu_ms: Option<f64>,
    /// The most bytes that were in use.
    pub peak_bytes: u64,
    /// The kernels, in the order in which they ran.
    pub kernels: Vec<SavedKernel>,
    /// What became of each node of the model, if there was one.
    pub source_nodes: Vec<SourceNode>,
}

/// One run of a kernel in a [`Report`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SavedKernel {
    /// The kernel's description.
    #[serde(flatten)]
    pub kernel: Kernel,
    /// Its time without the kernels nested in it, if that is valid.
    pub time_ms: Option<f64>,
    /// `gpu` or `host` for the clock that took the time, or else why there is none.
    pub clock: String,
    /// The labels of the programs that it launched.
    pub programs: Vec<String>,
}

/// A node of a model, and what became of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SourceNode {
    /// The node's name.
    pub name: String,
    /// Its operator.
    pub op: String,
    /// What became of it.
    pub fate: Fate,
}

impl SourceNode {
    /// Describes a node.
    pub fn new(name: &str, op: &str, fate: Fate) -> Self {
        Self { name: name.to_owned(), op: op.to_owned(), fate }
    }
}

/// What planning made of a node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Fate {
    /// Its work is done by the steps with these indices.
    Ran(Vec<usize>),
    /// Its result was computed once, while planning.
    Folded,
    /// Its result is another view of existing data.
    View,
    /// No output depends on its values.
    Dead,
}

impl Report {
    /// The version that this release writes.
    pub const VERSION: u32 = 1;

    /// The report as JSON.
    pub fn to_json(&self) -> std::io::Result<String> {
        Ok(serde_json::to_string_pretty(self)? + "\n")
    }

    /// Reads a report that this or an earlier release wrote.
    pub fn from_json(json: &str) -> std::io::Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            version: u32,
        }
        let Header { version } = serde_json::from_str(json)?;
        if version != Self::VERSION {
            let message =
                format!("the profile has version {version}, but this release reads {}", Self::VERSION);
            return Err(std::io::Error::new(std::io::ErrorKind::InvalidData, message));
        }
        Ok(serde_json::from_str(json)?)
    }
}

impl From<&Profile> for Report {
    fn from(profile: &Profile) -> Self {
        let kernels = profile.kernels.iter().map(|record| SavedKernel {
            kernel: Arc::unwrap_or_clone(record.kernel.clone()),
            time_ms: record.self_time.ms(),
            clock: match record.self_time {
                Time::Gpu(_) => "gpu".to_owned(),
                Time::Host(_) => "host".to_owned(),
                Time::Unavailable(reason) => reason.to_string(),
            },
            programs: record.programs.iter().map(|program| program.name.to_string()).collect(),
        });
        Self {
            version: Self::VERSION,
            device: profile.device.clone(),
            wall_ms: milliseconds(profile.wall),
            profiled_wall_ms: milliseconds(profile.wall),
            gpu_ms: profile.kernel_time().gpu().map(milliseconds),
            peak_bytes: profile.peak_bytes,
            kernels: kernels.collect(),
            source_nodes: Vec::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = include_str!("sample_v1.json");

    #[test]
    fn a_version_1_file_opens_whole() {
        let as_value = |json: &str| serde_json::from_str::<serde_json::Value>(json).unwrap();
        assert_eq!(as_value(&Report::from_json(SAMPLE).unwrap().to_json().unwrap()), as_value(SAMPLE));
    }

    #[test]
    fn a_later_version_is_refused_by_number() {
        let error = Report::from_json(r#"{"version": 7}"#).unwrap_err();
        assert_eq!(error.to_string(), "the profile has version 7, but this release reads 1");
    }
}
