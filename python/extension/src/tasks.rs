//! The command's tasks.

use std::path::PathBuf;
use std::time::Duration;

use kernscope::{HostTensor, MakeUpOptions, ModelNode, Reference, Reproducer, Scalar, Spelling};
use kernscope_workload::{
    Input, InputOptions, LoadedModel, Workload, debug_options, output_file, read_reference,
};
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use serde_json::json;

use crate::call::work;
use crate::device::DeviceHandle;
use crate::model::{LoadArguments, ModelHandle, SourceHandle, describe_ports};
use crate::reports::{DiagnosisHandle, RepairHandle, ReportHandle};
use crate::{arrays, errors, messages};

type NamedArrays<'py> = Vec<(String, Bound<'py, PyAny>)>;

/// The attributes of `kernscope._options.InputRequest`.
#[derive(FromPyObject)]
pub(crate) struct InputArguments<'py> {
    arrays: NamedArrays<'py>,
    in_order: Vec<Bound<'py, PyAny>>,
    archive: Option<PathBuf>,
    dims: Vec<(String, usize)>,
    shapes: Vec<(String, Vec<usize>)>,
    values: Vec<(String, Vec<NumberArgument>)>,
}

/// An integer is not read as a float, which would round a large one.
#[derive(FromPyObject)]
enum NumberArgument {
    Int(i128),
    Float(f64),
}

impl From<NumberArgument> for Scalar {
    fn from(number: NumberArgument) -> Self {
        match number {
            NumberArgument::Int(whole) => Self::Int(whole),
            NumberArgument::Float(real) => Self::Float(real),
        }
    }
}

impl InputArguments<'_> {
    fn into_options(self) -> PyResult<InputOptions> {
        let tensors = copy_arrays("input", self.arrays)?.into_iter();
        let mut in_order = Vec::new();
        for (position, array) in self.in_order.iter().enumerate() {
            in_order.push(copy_array("input", &position.to_string(), array)?);
        }
        let mut make_up = MakeUpOptions::new().spelling(Spelling::Keywords);
        for (name, size) in self.dims {
            make_up = make_up.dim(&name, size);
        }
        for (name, shape) in self.shapes {
            make_up = make_up.shape(&name, shape);
        }
        for (name, values) in self.values {
            make_up = make_up.values(&name, values);
        }
        Ok(InputOptions {
            in_order,
            tensors: tensors.map(|(name, value)| Input { name, value }).collect(),
            archive: self.archive,
            archive_in_memory: None,
            files: Vec::new(),
            make_up,
        })
    }
}

/// What a comparison takes to be right: `cpu`, `f32` or an archive's path, or else arrays by name.
#[derive(FromPyObject)]
pub(crate) enum ReferenceArgument<'py> {
    Word(PathBuf),
    Arrays(NamedArrays<'py>),
}

impl ReferenceArgument<'_> {
    fn read(self, py: Python<'_>) -> PyResult<Reference> {
        match self {
            Self::Word(word) => work(py, || read_reference(&word, &messages::listener())),
            Self::Arrays(arrays) => Ok(Reference::Saved(copy_arrays("reference", arrays)?)),
        }
    }
}

/// A task's tensors may live on in a model's plans, so they do not share the user's memory.
pub(crate) fn copy_array(role: &str, name: &str, array: &Bound<'_, PyAny>) -> PyResult<HostTensor> {
    let borrowed = arrays::borrow_named(role, name, array)?;
    arrays::private_copy(&borrowed).map_err(errors::from_library)
}

fn copy_arrays(role: &str, named: NamedArrays<'_>) -> PyResult<Vec<(String, HostTensor)>> {
    let mut tensors = Vec::new();
    for (name, array) in named {
        let tensor = copy_array(role, &name, &array)?;
        tensors.push((name, tensor));
    }
    Ok(tensors)
}

/// Gathers a model's inputs, and does a task with them.
fn with_workload<T: Send>(
    py: Python<'_>,
    model: &ModelHandle,
    inputs: InputArguments<'_>,
    task: impl FnOnce(Workload) -> anyhow::Result<T> + Send,
) -> PyResult<T> {
    let loaded = model.loaded.get()?;
    let options = inputs.into_options()?;
    work(py, || {
        task(Workload::new(
            loaded.clone(),
            &options,
            &messages::listener(),
        )?)
    })
}

pub(crate) fn duration(seconds: f64) -> PyResult<Duration> {
    Duration::try_from_secs_f64(seconds)
        .map_err(|_| errors::invalid("seconds must be a number that is not negative"))
}

#[pyfunction]
pub(crate) fn make_inputs<'py>(
    py: Python<'py>,
    model: &ModelHandle,
    inputs: InputArguments<'_>,
) -> PyResult<NamedArrays<'py>> {
    let gathered = with_workload(py, model, inputs, |workload| Ok(workload.inputs))?;
    let to_array = |input: Input| Ok((input.name, arrays::to_array(py, input.value)?));
    gathered.into_iter().map(to_array).collect()
}

/// The text, the inputs, the outputs, and the rest as JSON.
type Inspected<'py> = (
    String,
    Vec<Bound<'py, PyTuple>>,
    Vec<Bound<'py, PyTuple>>,
    String,
);

/// The model is loaded only if it can run.
#[pyfunction]
pub(crate) fn inspect<'py>(
    py: Python<'py>,
    source: &SourceHandle,
    device: &DeviceHandle,
    arguments: LoadArguments,
    inputs: InputArguments<'_>,
) -> PyResult<Inspected<'py>> {
    let device = device.device.get()?;
    let options = arguments.into_options()?;
    let inputs = inputs.into_options()?;
    let open = || {
        Workload::new(
            LoadedModel::on(device, &source.0, &options)?,
            &inputs,
            &messages::listener(),
        )
    };
    let inspection = work(py, || {
        kernscope_workload::inspect(&source.0, device, &options, open)
    })?;

    let outline = &inspection.outline;
    let list = |nodes: &[ModelNode]| -> Vec<_> {
        nodes
            .iter()
            .map(|node| json!([node.name, node.operator]))
            .collect()
    };
    let run = inspection.run.as_ref();
    let details = json!({
        "nodes": list(&outline.nodes),
        "unsupported": list(&outline.unsupported),
        "host_steps": run.ok().and_then(|run| run.host_steps.as_ref()),
        "waits": run.ok().map(|run| &run.waits),
        "why_not_run": run.err(),
    });
    Ok((
        inspection.to_string(),
        describe_ports(py, &outline.inputs)?,
        describe_ports(py, &outline.outputs)?,
        details.to_string(),
    ))
}

/// The figures as text and as JSON.
#[pyfunction]
pub(crate) fn bench(
    py: Python<'_>,
    model: &ModelHandle,
    inputs: InputArguments<'_>,
    seconds: f64,
) -> PyResult<(String, String)> {
    let length = duration(seconds)?;
    with_workload(py, model, inputs, |workload| {
        let figures = kernscope_workload::bench(&workload, length)?;
        Ok((figures.to_string(), figures.to_json()?))
    })
}

#[pyfunction]
pub(crate) fn profile(
    py: Python<'_>,
    model: &ModelHandle,
    inputs: InputArguments<'_>,
    seconds: f64,
    what_if: bool,
) -> PyResult<ReportHandle> {
    let length = duration(seconds)?;
    with_workload(py, model, inputs, |workload| {
        if what_if {
            kernscope_workload::profile_what_if(workload, length)
        } else {
            kernscope_workload::profile(workload, length)
        }
    })
    .map(ReportHandle)
}

#[pyfunction]
pub(crate) fn check(
    py: Python<'_>,
    model: &ModelHandle,
    inputs: InputArguments<'_>,
    ignored: Vec<String>,
    quick: bool,
) -> PyResult<DiagnosisHandle> {
    let options = debug_options(&ignored).quick(quick);
    with_workload(py, model, inputs, |workload| {
        kernscope_workload::check(&workload, &options)
    })
    .map(DiagnosisHandle)
}

#[pyfunction]
pub(crate) fn compare(
    py: Python<'_>,
    model: &ModelHandle,
    inputs: InputArguments<'_>,
    against: ReferenceArgument<'_>,
    reference_name: &str,
    ignored: Vec<String>,
) -> PyResult<DiagnosisHandle> {
    let loaded = model.loaded.get()?;
    let inputs = inputs.into_options()?;
    let mut reference = against.read(py)?;
    let diagnosis = work(py, || {
        let workload = Workload::for_reference(
            loaded.clone(),
            &inputs,
            Some(&mut reference),
            &messages::listener(),
        )?;
        kernscope_workload::compare(
            &workload,
            &reference,
            reference_name,
            &debug_options(&ignored),
        )
    })?;
    Ok(DiagnosisHandle(diagnosis))
}

/// Saves the reduced model in a folder. Gives its note, the names of its nodes, and its finding as JSON.
#[pyfunction]
pub(crate) fn reduce(
    py: Python<'_>,
    model: &ModelHandle,
    inputs: InputArguments<'_>,
    against: Option<ReferenceArgument<'_>>,
    ignored: Vec<String>,
    folder: PathBuf,
) -> PyResult<(String, Vec<String>, String)> {
    let loaded = model.loaded.get()?;
    let inputs = inputs.into_options()?;
    let mut reference = against.map(|against| against.read(py)).transpose()?;
    work(py, || {
        output_file::check_folder(&folder)?;
        Reproducer::check_folder(&folder)?;
        let workload = Workload::for_reference(
            loaded.clone(),
            &inputs,
            reference.as_mut(),
            &messages::listener(),
        )?;
        let reproducer =
            kernscope_workload::reduce(&workload, reference.as_ref(), &debug_options(&ignored))?;
        reproducer.save(&folder)?;
        let finding = json!(reproducer.finding).to_string();
        anyhow::Ok((reproducer.to_string(), reproducer.nodes, finding))
    })
}

/// `to` is only tried, so that a mistake in it shows before the long work and not after.
#[pyfunction]
pub(crate) fn repair(
    py: Python<'_>,
    model: &ModelHandle,
    inputs: InputArguments<'_>,
    tolerance: Option<f64>,
    to: Option<PathBuf>,
) -> PyResult<RepairHandle> {
    with_workload(py, model, inputs, |workload| {
        if let Some(path) = &to {
            output_file::OutputFile::check(path)?;
        }
        kernscope_workload::repair(&workload, tolerance)
    })
    .map(RepairHandle)
}
