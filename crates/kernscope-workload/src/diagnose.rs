//! Checks, comparisons, reductions and repairs of a workload.

use std::ops::ControlFlow;
use std::path::Path;

use anyhow::{Context, Result};
use kernscope::{
    DebugOptions, Diagnosis, ErrorKind, Reference, Repair, RepairOptions, Reproducer,
    SearchProgress,
};

use crate::inputs;
use crate::listener::{Listener, ProgressUnit};
use crate::workload::Workload;

/// Names the nodes that make a NaN or an infinity.
pub fn check(workload: &Workload, options: &DebugOptions) -> Result<Diagnosis> {
    let inputs = workload.upload_inputs()?;
    let checked = workload.loaded.model.check(&inputs, options);
    let mut diagnosis = checked.map_err(|error| workload.explain(error))?;
    diagnosis.model.clone_from(&workload.loaded.source.name);
    Ok(diagnosis)
}

/// Names the nodes whose results differ from a reference by more than rounding.
///
/// The workload comes from [`Workload::for_reference`]. `reference_name` is what the diagnosis calls the reference.
pub fn compare(
    workload: &Workload,
    reference: &Reference,
    reference_name: &str,
    options: &DebugOptions,
) -> Result<Diagnosis> {
    let loaded = &workload.loaded;
    if matches!(reference, Reference::Cpu) && !loaded.device.is_gpu() {
        workload
            .listener
            .warning("the CPU backend is being compared with itself");
    }
    let inputs = workload.upload_inputs()?;
    let options = options.clone().on_progress(show_trials(&workload.listener));
    let compared = loaded.model.compare(&inputs, reference, &options);
    let mut diagnosis = compared.map_err(|error| workload.explain(error))?;
    diagnosis.model.clone_from(&loaded.source.name);
    diagnosis.reference = Some(reference_name.to_owned());
    Ok(diagnosis)
}

/// Shrinks the model and its inputs to the least that shows its first finding. It is an error if there is none.
pub fn reduce(
    workload: &Workload,
    reference: Option<&Reference>,
    options: &DebugOptions,
) -> Result<Reproducer> {
    let inputs = workload.upload_inputs()?;
    let reduced = workload.loaded.model.reduce(&inputs, reference, options);
    let reproducer = reduced.map_err(|error| workload.explain(error))?;
    reproducer.context("the model has no finding on these inputs, so there is nothing to reduce")
}

/// Makes a file in mixed precision whose outputs are within `tolerance`, or the default, of those in `f32`.
pub fn repair(workload: &Workload, tolerance: Option<f64>) -> Result<Repair> {
    workload.listener.warn_of_debug_build();
    let listener = &workload.listener;
    if workload.has_made_up_inputs() {
        listener
            .warning("the repair is checked on made-up inputs, and real ones may need more of f32");
    }
    listener.notice("finding the nodes that need f32");
    let mut options = RepairOptions::new().on_progress(show_trials(listener));
    if let Some(tolerance) = tolerance {
        options = options.tolerance(tolerance);
    }
    let inputs = workload.upload_inputs()?;
    let repaired = workload.loaded.model.repair(&inputs, &options);
    if matches!(&repaired, Err(error) if error.kind() == ErrorKind::Invalid) {
        // If made-up inputs are the cause, a plain run fails too, and says which flags to give.
        workload.run()?;
    }
    Ok(repaired?)
}

/// Shows each trial of a search as progress. A log has no progress bar, so some trials get a notice too.
fn show_trials(listener: &Listener) -> impl Fn(&SearchProgress) -> ControlFlow<()> + use<> {
    const TRIALS_PER_NOTICE: usize = 10;
    let bar = listener.progress(ProgressUnit::Steps);
    let listener = listener.clone();
    move |progress| {
        if progress.done == 1 && progress.trial.is_multiple_of(TRIALS_PER_NOTICE) {
            listener.notice(progress);
        }
        let total = progress.total.unwrap_or(progress.done);
        bar.set(&progress.to_string(), progress.done as u64, total as u64);
        ControlFlow::Continue(())
    }
}

/// Options that leave out the findings in the nodes that these patterns select.
pub fn debug_options(ignored: &[String]) -> DebugOptions {
    let mut options = DebugOptions::new();
    for pattern in ignored {
        options = options.ignore(pattern);
    }
    options
}

/// The reference that `cpu`, `f32` or the path of an archive stands for.
pub fn read_reference(against: &Path, listener: &Listener) -> Result<Reference> {
    let usage = listener.spelled(
        "--against takes cpu, f32 or an archive",
        r#"against takes "cpu", "f32", "onnxruntime" or an archive"#,
    );
    Ok(match against.to_str() {
        Some("cpu") => Reference::Cpu,
        Some("f32") => Reference::F32,
        _ => Reference::Saved(inputs::read_archive(against).context(usage)?),
    })
}
