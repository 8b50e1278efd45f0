//! Refuses a command that would overwrite a file that it reads, or write two outputs to one file.
//!
//! Files are compared by identity and not by name, so relative paths and links of either kind change nothing.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use kernscope::Model;
use kernscope_workload::output_file::{self, OutputFile, cannot_write, link_chain};
use kernscope_workload::{ExportSource, GenerationReference, ModelFiles, device, escape_controls};
use same_file::Handle;

use crate::arguments::{Command, DiagnosisFiles, ProfileFiles, PromptArguments, WorkloadArguments};

/// The paths in the arguments of a command that runs a model and saves something.
struct Paths<'a> {
    workload: &'a WorkloadArguments,
    /// The flags of a command that can work on a generation.
    prompt: Option<&'a PromptArguments>,
    /// The value of `--against`.
    reference: Option<&'a Path>,
    /// Each flag that names an output file, with its value.
    outputs: Vec<(&'static str, &'a Option<PathBuf>)>,
}

/// A regular file that the command will make or replace.
struct Output<'a> {
    flag: &'static str,
    /// The path as the user wrote it.
    path: &'a Path,
    /// The path with all links resolved.
    target: PathBuf,
}

/// Checks all of a command's outputs. The model comes last, since finding it may take a download.
pub(crate) fn check(command: &Command) -> Result<()> {
    if let Command::Reduce { to, .. } = command {
        // `reduce` itself refuses a folder that holds any file.
        return output_file::check_folder(to);
    }
    if let Command::Diff {
        before,
        after,
        html,
        fail_above: _,
    } = command
    {
        let outputs = distinct_outputs(&[("--html", html)])?;
        protect(&outputs, before, "the profile")?;
        return protect(&outputs, after, "the profile");
    }
    if let Command::Repair { workload, to, .. } = command {
        let is_regular = OutputFile::check(to)?.target().is_some();
        ensure!(is_regular, "{}: it is not a regular file", cannot_write(to));
        let model = Some(to.clone());
        let data = Some(to.with_added_extension("data"));
        return check_paths(&Paths {
            workload,
            prompt: None,
            reference: None,
            outputs: vec![("--to", &model), ("the external data of --to", &data)],
        });
    }
    paths(command).map_or(Ok(()), |paths| check_paths(&paths))
}

fn check_paths(paths: &Paths<'_>) -> Result<()> {
    let outputs = distinct_outputs(&paths.outputs)?;

    let inputs = &paths.workload.inputs;
    let input_files = inputs.files.iter().map(|input| &input.path);
    for path in input_files.chain(&inputs.archive) {
        protect(&outputs, path, "the input")?;
    }
    if let Some(reference) = paths.reference
        && !matches!(reference.to_str(), Some("cpu" | "f32"))
    {
        protect(&outputs, reference, "the reference")?;
    }
    for path in device::cache_files() {
        protect(&outputs, &path, "the cache")?;
    }
    if let Some(prompt) = paths.prompt.filter(|flags| flags.prompt.is_some()) {
        let model = &paths.workload.model;
        if let Some(against) = paths.reference
            && let GenerationReference::Export(reference) = prompt.reference(model, against)?
        {
            protect_export(&outputs, reference)?;
        }
        return protect_export(&outputs, prompt.text.source(model)?);
    }
    match paths.workload.source()?.files() {
        Some(files) => protect_model(&outputs, files),
        None => Ok(()),
    }
}

/// The patterns name every field, so that a new flag does not compile until it has been considered here.
fn paths(command: &Command) -> Option<Paths<'_>> {
    match command {
        Command::Run {
            workload,
            outputs,
            kept: _,
        } => Some(Paths {
            prompt: None,
            workload,
            reference: None,
            outputs: vec![("--outputs", outputs)],
        }),
        Command::Bench {
            workload,
            outputs,
            json,
            prompt,
            seconds: _,
        } => Some(Paths {
            prompt: Some(prompt),
            workload,
            reference: None,
            outputs: vec![("--outputs", outputs), ("--json", json)],
        }),
        Command::Profile {
            workload,
            files: ProfileFiles { json, trace, html },
            by: _,
            what_if: _,
            seconds: _,
            prompt,
        } => Some(Paths {
            prompt: Some(prompt),
            workload,
            reference: None,
            outputs: vec![("--json", json), ("--trace", trace), ("--html", html)],
        }),
        Command::Check {
            arguments,
            files: DiagnosisFiles { json, html },
            quick: _,
            prompt,
        } => Some(Paths {
            prompt: Some(prompt),
            workload: &arguments.workload,
            reference: None,
            outputs: vec![("--json", json), ("--html", html)],
        }),
        Command::Compare {
            arguments,
            against,
            files: DiagnosisFiles { json, html },
            prompt,
        } => Some(Paths {
            prompt: Some(prompt),
            workload: &arguments.workload,
            reference: Some(against),
            outputs: vec![("--json", json), ("--html", html)],
        }),
        Command::Devices {
            test: _,
            choice: _,
            portable: _,
            disabled: _,
        }
        | Command::Inspect { workload: _ }
        | Command::Generate { arguments: _ }
        | Command::Completions { shell: _ }
        | Command::Diff { .. }
        | Command::Reduce {
            arguments: _,
            against: _,
            to: _,
        }
        | Command::Repair {
            workload: _,
            to: _,
            tolerance: _,
        } => None,
    }
}

/// Pipes and devices such as `/dev/null` are left out, since writing to them replaces nothing.
fn distinct_outputs<'a>(flags: &[(&'static str, &'a Option<PathBuf>)]) -> Result<Vec<Output<'a>>> {
    let mut outputs = Vec::<Output>::new();
    for &(flag, path) in flags {
        let Some(path) = path else { continue };
        let file = OutputFile::check(path)?;
        let Some(target) = file.target() else {
            continue;
        };
        let earlier = outputs.iter().find(|other| {
            is_same_name(&other.target, target) || is_same_file(&other.target, target)
        });
        if let Some(earlier) = earlier {
            bail!(
                "{}: {} and {flag} name the same file",
                cannot_write(path),
                earlier.flag
            );
        }
        if is_stdout(target) {
            bail!(
                "{}: stdout and {flag} go to the same file",
                cannot_write(path)
            );
        }
        outputs.push(Output {
            flag,
            path,
            target: target.to_owned(),
        });
    }
    Ok(outputs)
}

fn protect_export(outputs: &[Output], source: &ExportSource) -> Result<()> {
    for path in source.text_files() {
        protect(outputs, &path, "the model's config")?;
    }
    for network in source.networks() {
        protect_model(outputs, &network)?;
    }
    Ok(())
}

fn protect_model(outputs: &[Output], files: &ModelFiles) -> Result<()> {
    protect(outputs, &files.model, "the model")?;
    for path in files.test_inputs() {
        protect(outputs, &path, "the input")?;
    }
    for path in files.configs() {
        protect(outputs, &path, "the model's config")?;
    }
    for path in &files.hub_files {
        protect(outputs, path, "the Hub's file")?;
    }

    // Listing the external data reads the whole model. That is needless if every output is new, and would
    // use up a model that comes through a pipe.
    let replaces_a_file = outputs.iter().any(|output| output.target.exists());
    if !replaces_a_file || !files.model.is_file() {
        return Ok(());
    }
    for location in Model::external_files(&files.model)? {
        for model in link_chain(&files.model) {
            let data = model.with_file_name(&location);
            protect(outputs, &data, "the model's external data")?;
        }
    }
    Ok(())
}

/// Fails if one of the outputs is `input`, which `role` describes.
fn protect(outputs: &[Output], input: &Path, role: &str) -> Result<()> {
    for output in outputs {
        if is_same_file(&output.target, input) {
            bail!(
                "{}: {} would overwrite {role} {}",
                cannot_write(output.path),
                output.flag,
                escape_controls(&input.to_string_lossy())
            );
        }
    }
    Ok(())
}

/// Compares files that need not exist yet. The usual file systems of Windows and macOS ignore case.
fn is_same_name(first: &Path, second: &Path) -> bool {
    if cfg!(any(windows, target_os = "macos")) {
        first.to_string_lossy().to_lowercase() == second.to_string_lossy().to_lowercase()
    } else {
        first == second
    }
}

/// The comparison opens both files, and opening a named pipe would wait for a writer.
fn is_same_file(first: &Path, second: &Path) -> bool {
    first.is_file() && second.is_file() && same_file::is_same_file(first, second).unwrap_or(false)
}

fn is_stdout(path: &Path) -> bool {
    match (Handle::stdout(), Handle::from_path(path)) {
        (Ok(stdout), Ok(file)) => stdout == file,
        _ => false,
    }
}
