//! `kernscope run`: one run, whose outputs are printed and may be saved.

use std::path::Path;

use anyhow::Result;
use kernscope::Port;
use kernscope_workload::output_file::OutputFile;

use crate::arguments::WorkloadArguments;
use crate::{archive, console};

pub(crate) fn run(
    arguments: &WorkloadArguments,
    kept: &[String],
    save_to: Option<&Path>,
) -> Result<()> {
    let file = save_to.map(OutputFile::check).transpose()?;
    let mut options = arguments.loading.load_options();
    options.kept = kept.to_vec();
    let workload = arguments.open_with(&options)?;
    let outputs = workload.run()?;
    if let Some(file) = file {
        file.write(&archive::encode(&outputs)?)?;
    }
    for (name, value) in &outputs {
        console::print(format_args!("{}: {value}", name.escape_debug()))?;
    }
    let was_given = |port: &&Port| outputs.iter().any(|(name, _)| *name == port.name);
    let ports = workload.loaded.model.outputs().iter();
    let mut named = ports.filter(|port| port.is_optional && kept.contains(&port.name));
    if let Some(port) = named.find(|port| !was_given(port)) {
        console::notice(format_args!(
            "'{}' is in a branch that these inputs do not take",
            port.name.escape_debug()
        ));
    }
    Ok(())
}
