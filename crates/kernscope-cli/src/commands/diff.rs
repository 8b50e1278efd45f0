//! `kernscope diff`: what changed between two saved profiles.

use std::path::Path;

use anyhow::Result;
use kernscope_workload::read_report;

use crate::console;

/// Returns whether something slowed down by more than `fail_above` percent.
pub(crate) fn diff(before: &Path, after: &Path, fail_above: Option<f64>) -> Result<bool> {
    let diff = kernscope_workload::diff(
        &read_report(before)?,
        &read_report(after)?,
        &console::listener(),
    )?;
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
