//! `kernscope diff`: what changed between two saved profiles.

use std::path::Path;

use anyhow::Result;
use kernscope_workload::output_file::OutputFile;
use kernscope_workload::read_report;

use crate::console;

/// Returns whether something slowed down by more than `fail_above` percent.
pub(crate) fn diff(
    before: &Path,
    after: &Path,
    fail_above: Option<f64>,
    html: Option<&Path>,
) -> Result<bool> {
    let page = html.map(OutputFile::check).transpose()?;
    let before = read_report(before)?;
    let after = read_report(after)?;
    let diff = kernscope_workload::diff(&before, &after, &console::listener())?;
    if let Some(file) = page {
        file.write(diff.to_html(&before, &after)?.as_bytes())?;
    }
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
