//! `kernscope check`, `compare` and `reduce`. The first two return whether there was a finding.

use std::path::Path;

use anyhow::{Context, Result, bail};
use kernscope::{DebugOptions, Diagnosis, Reference, Reproducer, Value};

use crate::arguments::{DebugArguments, DiagnosisFiles};
use crate::output_file::OutputFile;
use crate::workload::Workload;
use crate::{console, inputs, temporary_file};

pub(crate) fn check(
    arguments: &DebugArguments,
    quick: bool,
    files: &DiagnosisFiles,
) -> Result<bool> {
    report(files, || {
        let workload = Workload::open(&arguments.workload)?;
        let options = options(arguments).quick(quick);
        Ok(workload.model.check(&workload.upload_inputs()?, &options)?)
    })
}

pub(crate) fn compare(
    arguments: &DebugArguments,
    against: &Path,
    files: &DiagnosisFiles,
) -> Result<bool> {
    report(files, || {
        let mut reference = reference(against)?;
        let workload = open_beside(arguments, Some(&mut reference))?;
        if matches!(reference, Reference::Cpu) && !workload.device.is_gpu() {
            console::warning("the CPU backend is being compared with itself");
        }
        let inputs = workload.upload_inputs()?;
        let options = options(arguments);
        let mut diagnosis = workload.model.compare(&inputs, &reference, &options)?;
        diagnosis.reference = Some(against.display().to_string());
        Ok(diagnosis)
    })
}

pub(crate) fn reduce(
    arguments: &DebugArguments,
    against: Option<&Path>,
    folder: &Path,
) -> Result<()> {
    Reproducer::check_folder(folder)?;
    let mut reference = against.map(reference).transpose()?;
    let workload = open_beside(arguments, reference.as_mut())?;
    let inputs: Vec<(_, Value)> = workload.upload_inputs()?;
    let options = options(arguments);
    let Some(reproducer) = workload
        .model
        .reduce(&inputs, reference.as_ref(), &options)?
    else {
        bail!("the model has no finding on these inputs, so there is nothing to reduce");
    };
    temporary_file::with_signals_deferred(|| reproducer.save(folder))??;
    console::print(format_args!(
        "{reproducer}\n\nSaved in {}",
        folder.display()
    ))
}

fn options(arguments: &DebugArguments) -> DebugOptions {
    let mut options = DebugOptions::new();
    for pattern in &arguments.ignored {
        options = options.ignore(pattern);
    }
    options
}

fn reference(against: &Path) -> Result<Reference> {
    Ok(match against.to_str() {
        Some("cpu") => Reference::Cpu,
        Some("f32") => Reference::F32,
        _ => Reference::Saved(
            inputs::read_archive(against).context("--against takes cpu, f32 or an archive")?,
        ),
    })
}

/// Opens the model. An archive of results may also hold the inputs that they were computed from, and its
/// unnamed arrays get the names of the model's outputs.
fn open_beside(arguments: &DebugArguments, reference: Option<&mut Reference>) -> Result<Workload> {
    let Some(Reference::Saved(saved)) = reference else {
        return Workload::open(&arguments.workload);
    };
    let workload = Workload::open_with(&arguments.workload, &[], saved)?;
    inputs::name_outputs(saved, workload.model.outputs())?;
    Ok(workload)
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
