//! What changed between two profiles.

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};
use kernscope::{Diff, Report};

use crate::listener::Listener;

/// Compares two profiles, and warns of what makes the comparison doubtful.
pub fn diff(before: &Report, after: &Report, listener: &Listener) -> Result<Diff> {
    let diff = Diff::new(before, after);
    ensure!(
        diff.run.is_some() || diff.kernels.is_some(),
        "the profiles have no times that can be compared"
    );
    for warning in &diff.warnings {
        listener.warning(warning);
    }
    Ok(diff)
}

/// Reads a profile that was saved as JSON.
pub fn read_report(path: &Path) -> Result<Report> {
    let json =
        fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    Report::from_json(&json)
        .with_context(|| format!("{} is not a profile that can be read", path.display()))
}
