//! Profiles as people and programs read them.

mod accounting;
mod advice;
mod averaged_run;
mod build;
mod format;
mod generation;
mod layers;
mod opportunities;
mod overview;
mod refutation;
mod repeated_time;
mod roofline;
mod saved_kernel;
mod summary;
mod tables;
mod warnings;

use std::io::{Error, ErrorKind, Result};

pub use format::{
    Accounting, Advice, Bound, Fate, Layer, OpenAxis, Opportunity, Report, SavedKernel,
    SavedProgram, SourceNode, Warning, WhatIfTrial,
};
pub use generation::{GenerationProfile, GenerationRates, RateLimit};
pub(crate) use layers::MAX_LAYER_DEPTH;
pub use layers::{layer_of, layer_path, majority_layer};
pub(crate) use saved_kernel::first_few;
use serde::{Deserialize, de::IgnoredAny};
pub use tables::Grouping;

impl Report {
    /// The version that this release writes.
    pub const VERSION: u32 = 1;

    /// The report as JSON.
    pub fn to_json(&self) -> Result<String> {
        Ok(serde_json::to_string_pretty(self)? + "\n")
    }

    /// Reads a report that this or an earlier release wrote. Only `version` and `kernels` must be present.
    pub fn from_json(json: &str) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(expecting = "a profile")]
        struct ProfileHeader {
            version: u32,
            kernels: Option<Vec<IgnoredAny>>,
        }
        // Some editors start a file with a byte order mark, which is not JSON.
        let json = json.trim_start_matches('\u{feff}');
        let header: ProfileHeader = serde_json::from_str(json)?;
        if header.version != Self::VERSION {
            let message = format!(
                "the profile has version {}, but this release reads {}",
                header.version,
                Self::VERSION
            );
            return Err(Error::new(ErrorKind::InvalidData, message));
        }
        if header.kernels.is_none() {
            return Err(Error::new(ErrorKind::InvalidData, "it has no `kernels`"));
        }
        let mut report: Self = serde_json::from_str(json)?;
        // The field is optional, and a file that lacks it may still give cause for a warning.
        if report.warnings.is_empty() {
            report.update_warnings();
        }
        Ok(report)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = include_str!("sample_v1.json");

    #[test]
    fn a_version_1_file_opens_whole() {
        let as_value = |json: &str| serde_json::from_str::<serde_json::Value>(json).unwrap();
        assert_eq!(
            as_value(&Report::from_json(SAMPLE).unwrap().to_json().unwrap()),
            as_value(SAMPLE)
        );
    }

    #[test]
    fn a_file_with_few_fields_unknown_ones_and_a_byte_order_mark_opens() {
        let json =
            r#"{"version": 1, "mine": [], "kernels": [{"name": "Exp", "time_ms": 2, "mine": 1}]}"#;
        let report = Report::from_json(&format!("\u{feff}{json}")).unwrap();
        assert_eq!(
            (&*report.kernels[0].kernel.name, report.kernels[0].time_ms),
            ("Exp", Some(2.0))
        );
    }

    #[test]
    fn the_words_of_version_1_for_waits_and_missing_times_keep_their_meaning() {
        let json = r#"{"version": 1, "kernels": [
            {"op": "Wait", "clock": "host", "time_ms": 5},
            {"clock": "host", "time_ms": 5, "programs": [{"name": "wait for inputs", "time_ms": 3}]},
            {"clock": "nothing ran"}, {"clock": "below resolution"}, {"clock": "no timestamps"}
        ]}"#;
        let times: Vec<_> = Report::from_json(json)
            .unwrap()
            .kernels
            .iter()
            .map(SavedKernel::own_ms)
            .collect();
        assert_eq!(times, [Some(0.0), Some(2.0), Some(0.0), Some(0.0), None]);
    }

    #[test]
    fn a_later_version_and_another_kind_of_file_are_refused() {
        let error = |json| Report::from_json(json).unwrap_err().to_string();
        assert_eq!(
            error(r#"{"version": 7}"#),
            "the profile has version 7, but this release reads 1"
        );
        assert_eq!(
            error(r#"{"version": 1, "findings": []}"#),
            "it has no `kernels`"
        );
    }
}
