//! `kernscope check`, `compare` and `reduce`. The first two tell whether there was a finding.

use std::path::Path;

use anyhow::{Context, Result, bail};
use kernscope::{DebugOptions, Diagnosis, Reference, Reproducer, Value};

use crate::arguments::{DebugArguments, DiagnosisFiles};
use crate::output_file::OutputFile;
use crate::workload::Workload;
use crate::{console, inputs};

pub(crate) fn check(
    arguments: &DebugArguments,
    quick: bool,
    files: &DiagnosisFiles,
) -> Result<bool> {
    report(files, || {
        let workload = Workload::open(&arguments.workload)?;
        Ok(workload
            .model
            .check(&workload.upload_inputs()?, &options(arguments).quick(quick))?)
    })
}

pub(crate) fn compare(
    arguments: &DebugArguments,
    against: &Path,
    files: &DiagnosisFiles,
) -> Result<bool> {
    report(files, || {
        let reference = reference(against)?;
        let workload = open_beside(arguments, Some(&reference))?;
        if matches!(reference, Reference::Cpu) && !workload.device.is_gpu() {
            console::warning("the CPU backend is being compared with itself");
        }
        let mut diagnosis =
            workload
                .model
                .compare(&workload.upload_inputs()?, &reference, &options(arguments))?;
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
    let reference = against.map(reference).transpose()?;
    let workload = open_beside(arguments, reference.as_ref())?;
    let inputs: Vec<(_, Value)> = workload.upload_inputs()?;
    let Some(reproducer) =
        workload
            .model
            .reduce(&inputs, reference.as_ref(), &options(arguments))?
    else {
        bail!("the model has no finding on these inputs, so there is nothing to reduce");
    };
    reproducer.save(folder)?;
    console::print(format_args!(
        "{reproducer}\n\nSaved in {}",
        folder.display()
    ))
}

fn options(arguments: &DebugArguments) -> DebugOptions {
    arguments
        .ignored
        .iter()
        .fold(DebugOptions::new(), |options, pattern| {
            options.ignore(pattern)
        })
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

/// An archive of results may hold the inputs that they were computed from, too.
fn open_beside(arguments: &DebugArguments, reference: Option<&Reference>) -> Result<Workload> {
    let saved = if let Some(Reference::Saved(tensors)) = reference {
        &tensors[..]
    } else {
        &[]
    };
    Workload::open_with(&arguments.workload, &[], saved)
}

fn report(
    DiagnosisFiles { json, html }: &DiagnosisFiles,
    diagnose: impl FnOnce() -> Result<Diagnosis>,
) -> Result<bool> {
    let check = |path: &Option<_>| Option::as_deref(path).map(OutputFile::check).transpose();
    let json = check(json)?;
    let html = check(html)?;
    let diagnosis = diagnose()?;
    json.iter()
        .try_for_each(|file| file.write(diagnosis.to_json()?.as_bytes()))?;
    html.iter()
        .try_for_each(|file| file.write(diagnosis.to_html()?.as_bytes()))?;
    console::print(&diagnosis)?;
    Ok(!diagnosis.findings.is_empty())
}
