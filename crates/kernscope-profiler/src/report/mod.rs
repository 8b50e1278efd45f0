//! Profiles as people and programs read them.

mod accounting;
mod build;
mod format;
mod layers;
mod opportunities;
mod roofline;
mod steps;
mod summary;
mod tables;

use std::io::{Error, ErrorKind, Result};

pub use format::{
    Accounting, Activity, Bound, Fate, Interval, Layer, LiveTensor, Opportunity, PeakMemory,
    Report, SavedKernel, SavedProgram, SourceNode, Span, Spread,
};
pub use layers::layer_path;
use serde::{Deserialize, de::IgnoredAny};
pub(crate) use steps::first_few;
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
        struct Header {
            version: u32,
            kernels: Option<Vec<IgnoredAny>>,
        }
        // Some editors start a file with a byte order mark, which is not JSON.
        let json = json.trim_start_matches('\u{feff}');
        let invalid = |message| Err(Error::new(ErrorKind::InvalidData, message));
        match serde_json::from_str(json)? {
            Header {
                version: Self::VERSION,
                kernels: Some(_),
            } => Ok(serde_json::from_str(json)?),
            Header {
                version: Self::VERSION,
                ..
            } => invalid("it has no `kernels`".to_owned()),
            Header { version, .. } => invalid(format!(
                "the profile has version {version}, but this release reads {}",
                Self::VERSION
            )),
        }
    }
}

impl Activity {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Plan => "plan",
            Self::Compile => "compile",
            Self::Upload => "upload",
            Self::Download => "download",
        }
    }
}

impl Interval {
    /// When it ended.
    pub fn end_ms(self) -> f64 {
        self.start_ms + self.duration_ms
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
