//! `kernscope bench`: the time of a whole run, from inputs on the host to outputs on the host.

use std::{path::Path, time::Duration};

use anyhow::Result;
use kernscope_workload::output_file::OutputFile;

use crate::arguments::{PromptArguments, WorkloadArguments};
use crate::{archive, console};

pub(crate) fn bench(
    arguments: &WorkloadArguments,
    prompt: &PromptArguments,
    length: Duration,
    outputs: Option<&Path>,
    json: Option<&Path>,
) -> Result<()> {
    let outputs_file = outputs.map(OutputFile::check).transpose()?;
    let json_file = json.map(OutputFile::check).transpose()?;
    let figures = if let Some(task) = prompt.open(arguments)? {
        task.bench(length)?
    } else {
        let workload = arguments.open()?;
        let figures = kernscope_workload::bench(&workload, length)?;
        if let Some(file) = outputs_file {
            file.write(&archive::encode(&workload.run()?)?)?;
        }
        figures
    };
    if let Some(file) = json_file {
        file.write(figures.to_json()?.as_bytes())?;
    }
    console::print(figures)
}
