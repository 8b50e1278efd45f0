//! `kernscope diff`: what changed between two saved profiles.

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};
use kernscope::{Diff, Report};

use crate::console;

/// Returns whether something slowed down by more than `fail_above` percent.
pub(crate) fn diff(before: &Path, after: &Path, fail_above: Option<f64>) -> Result<bool> {
    let diff = Diff::new(&read(before)?, &read(after)?);
    ensure!(
        diff.run.is_some() || diff.kernels.is_some(),
        "the profiles have no times that can be compared"
    );
    diff.warnings.iter().for_each(console::warning);
    console::print_tables(&diff)?;
    if let (Some(worst), Some(limit)) = (diff.worst_percent(), fail_above)
        && worst > limit
    {
        console::notice(format_args!(
            "a slowdown of {worst:.1}% is above the limit of {limit}%"
        ));
        return Ok(true);
    }
    Ok(false)
}

fn read(path: &Path) -> Result<Report> {
    let json =
        fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    Report::from_json(&json)
        .with_context(|| format!("{} is not a profile that can be read", path.display()))
}
