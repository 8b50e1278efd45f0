//! `kernscope check`, `compare` and `reduce`. The first two return whether there was a finding.

use std::path::Path;

use anyhow::{Result, bail};
use kernscope::{Diagnosis, Reproducer};
use kernscope_workload::output_file::OutputFile;
use kernscope_workload::{debug_options, read_reference, temporary_file};

use crate::arguments::{DebugArguments, DiagnosisFiles, PromptArguments};
use crate::console;

pub(crate) fn check(
    arguments: &DebugArguments,
    prompt: &PromptArguments,
    quick: bool,
    files: &DiagnosisFiles,
) -> Result<bool> {
    report(files, || {
        let options = debug_options(&arguments.ignored).quick(quick);
        match prompt.open(&arguments.workload)? {
            Some(task) => task.check(&options),
            None => kernscope_workload::check(&arguments.workload.open()?, &options),
        }
    })
}

pub(crate) fn compare(
    arguments: &DebugArguments,
    prompt: &PromptArguments,
    against: &Path,
    files: &DiagnosisFiles,
) -> Result<bool> {
    report(files, || {
        let options = debug_options(&arguments.ignored);
        let device = arguments.workload.loading.device_options();
        if let Some(task) = prompt.open_on(&arguments.workload, &device)? {
            return task.compare(
                prompt.reference(&arguments.workload.model, against)?,
                &options,
            );
        }
        let mut reference = read_reference(against, &console::listener())?;
        let workload = arguments.workload.open_for(Some(&mut reference))?;
        let name = against.display().to_string();
        kernscope_workload::compare(&workload, &reference, &name, &options)
    })
}

pub(crate) fn reduce(
    arguments: &DebugArguments,
    against: Option<&Path>,
    folder: &Path,
) -> Result<()> {
    Reproducer::check_folder(folder)?;
    let mut reference = against
        .map(|path| read_reference(path, &console::listener()))
        .transpose()?;
    let workload = arguments.workload.open_for(reference.as_mut())?;
    let options = debug_options(&arguments.ignored);
    let reproducer = kernscope_workload::reduce(&workload, reference.as_ref(), &options)?;
    temporary_file::with_signals_deferred(|| reproducer.save(folder))??;
    console::print(format_args!(
        "{reproducer}\n\nSaved in {}",
        folder.display()
    ))
}

/// Makes a diagnosis, saves it and prints it. One that has neither a finding nor a full verdict is a failure.
fn report(files: &DiagnosisFiles, diagnose: impl FnOnce() -> Result<Diagnosis>) -> Result<bool> {
    let json = files.json.as_deref().map(OutputFile::check).transpose()?;
    let html = files.html.as_deref().map(OutputFile::check).transpose()?;
    let diagnosis = diagnose()?;
    if let Some(file) = json {
        file.write(diagnosis.to_json()?.as_bytes())?;
    }
    if let Some(file) = html {
        file.write(diagnosis.to_html()?.as_bytes())?;
    }
    console::print(&diagnosis)?;

    let has_finding = !diagnosis.findings.is_empty();
    if !has_finding && !diagnosis.passed() {
        bail!("not every output could be judged; --ignore NAME leaves one out");
    }
    Ok(has_finding)
}
