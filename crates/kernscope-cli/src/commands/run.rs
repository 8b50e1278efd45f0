//! `kernscope run`: one run, whose outputs are printed and may be saved.

use std::path::Path;

use anyhow::Result;
use kernscope_workload::output_file::OutputFile;

use crate::arguments::WorkloadArguments;
use crate::{archive, console};

pub(crate) fn run(
    arguments: &WorkloadArguments,
    kept: &[String],
    save_to: Option<&Path>,
) -> Result<()> {
    let file = save_to.map(OutputFile::check).transpose()?;
    let mut options = arguments.load_options();
    options.kept = kept.to_vec();
    let workload = arguments.open_with(&options)?;
    let outputs = workload.run()?;
    if let Some(file) = file {
        file.write(&archive::encode(&outputs)?)?;
    }
    for (name, value) in &outputs {
        console::print(format_args!("{}: {value}", name.escape_debug()))?;
    }
    Ok(())
}
