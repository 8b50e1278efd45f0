//! Models, and their runs.

use std::collections::HashMap;
use std::path::PathBuf;

use kernscope::{Bytes, Dim, HostTensor, Port, Spelling, Tensor, Value};
use kernscope_workload::{ComputeType, Input, LoadOptions, LoadedModel, ModelSource};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyDict, PyTuple};

use crate::call::work;
use crate::device::DeviceHandle;
use crate::process::Held;
use crate::tensor::{self, TensorHandle};
use crate::{arrays, errors, messages};

#[pyclass(frozen, module = "kernscope._native")]
pub(crate) struct SourceHandle(pub(crate) ModelSource);

#[pymethods]
impl SourceHandle {
    #[staticmethod]
    fn find(py: Python<'_>, argument: PathBuf) -> PyResult<Self> {
        work(py, || ModelSource::find(&argument, &messages::listener())).map(Self)
    }

    /// The model keeps Python's own bytes, which cannot change.
    #[staticmethod]
    fn from_bytes(name: &str, contents: PyBackedBytes) -> Self {
        Self(ModelSource::from_bytes(name, Bytes::from_owner(contents)))
    }

    #[getter]
    fn name(&self) -> &str {
        &self.0.name
    }

    #[getter]
    fn path(&self) -> Option<PathBuf> {
        self.0.files().map(|files| files.model.clone())
    }
}

/// The attributes of `kernscope._options.Loading`.
#[derive(FromPyObject)]
pub(crate) struct LoadArguments {
    precision: Option<String>,
    keep_f32: Vec<String>,
    keep: Vec<String>,
    follow_links: bool,
}

impl LoadArguments {
    pub(crate) fn into_options(self) -> PyResult<LoadOptions> {
        let precision = match self.precision.as_deref() {
            None => None,
            Some("f16") => Some(ComputeType::F16),
            Some("f32") => Some(ComputeType::F32),
            Some(other) => {
                return Err(errors::invalid(&format!(
                    "precision is \"f16\" or \"f32\", not {other:?}"
                )));
            }
        };
        Ok(LoadOptions {
            precision,
            kept_in_f32: self.keep_f32,
            kept: self.keep,
            follow_links: self.follow_links,
            spelling: Spelling::Keywords,
        })
    }
}

#[pyclass(frozen, module = "kernscope._native")]
pub(crate) struct ModelHandle {
    pub(crate) loaded: Held<LoadedModel>,
    /// All the inputs that the model accepts, by name.
    input_ports: HashMap<String, Port>,
}

/// A tensor that the user gave to a run.
enum GivenTensor {
    Array(HostTensor),
    OnDevice(Tensor),
}

#[pymethods]
impl ModelHandle {
    #[new]
    fn new(
        py: Python<'_>,
        device: &DeviceHandle,
        source: &SourceHandle,
        arguments: LoadArguments,
    ) -> PyResult<Self> {
        let options = arguments.into_options()?;
        let open_device = device.device.get()?;
        let loaded = work(py, || LoadedModel::on(open_device, &source.0, &options))?;
        let ports = loaded
            .model
            .inputs()
            .iter()
            .chain(loaded.model.overridable_inputs());
        Ok(Self {
            input_ports: ports
                .map(|port| (port.name.clone(), port.clone()))
                .collect(),
            loaded: device.device.beside(loaded),
        })
    }

    fn inputs<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyTuple>>> {
        describe_ports(py, self.loaded.get()?.model.inputs())
    }

    fn overridable_inputs<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyTuple>>> {
        describe_ports(py, self.loaded.get()?.model.overridable_inputs())
    }

    fn outputs<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyTuple>>> {
        describe_ports(py, self.loaded.get()?.model.outputs())
    }

    fn output_names(&self) -> PyResult<Vec<String>> {
        let ports = self.loaded.get()?.model.outputs();
        Ok(ports.iter().map(|port| port.name.clone()).collect())
    }

    fn metadata<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let model = &self.loaded.get()?.model;
        let metadata = work(py, || model.metadata())?;
        let fields = PyDict::new(py);
        fields.set_item("producer_name", metadata.producer_name)?;
        fields.set_item("producer_version", metadata.producer_version)?;
        fields.set_item("graph_name", metadata.graph_name)?;
        fields.set_item("graph_description", metadata.graph_description)?;
        fields.set_item("domain", metadata.domain)?;
        fields.set_item("description", metadata.description)?;
        fields.set_item("version", metadata.version)?;
        fields.set_item("properties", metadata.properties)?;
        Ok(fields)
    }

    /// Runs the model, and gives the outputs at the `wanted` positions as arrays.
    fn run<'py>(
        &self,
        py: Python<'py>,
        inputs: &Bound<'py, PyDict>,
        wanted: Vec<usize>,
    ) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let loaded = self.loaded.get()?;
        let given = self.read_inputs(inputs)?;
        // The tensors on the device are dropped inside, so that on the CPU the arrays can take over their memory.
        let (layouts, downloaded) = work(py, || {
            let outputs = self.queue_run(loaded, &given)?;
            let wanted: Vec<_> = wanted
                .iter()
                .filter_map(|&position| outputs.get(position))
                .collect();
            let tensors: Vec<_> = wanted.iter().flat_map(|value| value.tensors()).collect();
            let downloaded = loaded.device.download(&tensors)?;
            let layouts: Vec<_> = wanted.iter().map(|value| value.map(|_| ())).collect();
            anyhow::Ok((layouts, downloaded))
        })?;

        let mut downloaded = downloaded.into_iter();
        let mut results = Vec::new();
        for layout in layouts {
            let tensors = downloaded.by_ref().take(layout.tensors().len());
            let arrays = tensors
                .map(|tensor| arrays::to_array(py, tensor))
                .collect::<PyResult<_>>()?;
            results.push(python_value(py, &layout, arrays)?);
        }
        Ok(results)
    }

    /// Queues a run, and gives all its outputs as tensors.
    fn run_on_device<'py>(
        &self,
        py: Python<'py>,
        inputs: &Bound<'py, PyDict>,
    ) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let loaded = self.loaded.get()?;
        let given = self.read_inputs(inputs)?;
        let mut results = Vec::new();
        for output in work(py, || self.queue_run(loaded, &given))? {
            let handle = |tensor: &Tensor| {
                TensorHandle(self.loaded.beside(tensor.clone())).into_bound_py_any(py)
            };
            let handles = output
                .tensors()
                .iter()
                .map(handle)
                .collect::<PyResult<_>>()?;
            results.push(python_value(py, &output, handles)?);
        }
        Ok(results)
    }
}

impl ModelHandle {
    fn read_inputs(
        &self,
        inputs: &Bound<'_, PyDict>,
    ) -> PyResult<Vec<(String, Value<GivenTensor>)>> {
        let mut given = Vec::new();
        for (name, value) in inputs {
            let name: String = name.extract()?;
            let is_sequence = self
                .input_ports
                .get(&name)
                .is_some_and(|port| port.is_sequence);
            let value = if value.is_none() {
                Value::Absent
            } else if is_sequence {
                let items = value.try_iter()?.map(|item| read_tensor(&name, &item?));
                Value::Sequence(items.collect::<PyResult<_>>()?)
            } else {
                Value::Tensor(read_tensor(&name, &value)?)
            };
            given.push((name, value));
        }
        Ok(given)
    }

    fn queue_run(
        &self,
        loaded: &LoadedModel,
        given: &[(String, Value<GivenTensor>)],
    ) -> anyhow::Result<Vec<Value>> {
        let mut inputs = Vec::new();
        for (name, value) in given {
            let mut tensors = Vec::new();
            for tensor in value.tensors() {
                tensors.push(match tensor {
                    GivenTensor::OnDevice(tensor) => tensor.clone(),
                    GivenTensor::Array(array) => {
                        tensor::upload(&loaded.device, &self.convert(name, array)?)?
                    }
                });
            }
            let value = match value {
                Value::Tensor(_) => Value::Tensor(tensors.swap_remove(0)),
                Value::Sequence(_) => Value::Sequence(tensors),
                _ => Value::Absent,
            };
            inputs.push((name.as_str(), value));
        }
        Ok(loaded.model.run_values(&inputs)?)
    }

    /// The array in the type that the model takes, if the command would convert it too.
    fn convert(&self, name: &str, array: &HostTensor) -> anyhow::Result<HostTensor> {
        match self.input_ports.get(name) {
            Some(port) if port.dtype != Some(array.dtype()) => {
                let mut inputs = [Input {
                    name: name.to_owned(),
                    value: array.clone(),
                }];
                kernscope_workload::convert_inputs(std::slice::from_ref(port), &mut inputs)?;
                let [converted] = inputs;
                Ok(converted.value)
            }
            _ => Ok(array.clone()),
        }
    }
}

fn read_tensor(name: &str, value: &Bound<'_, PyAny>) -> PyResult<GivenTensor> {
    match value.cast::<TensorHandle>() {
        Ok(handle) => Ok(GivenTensor::OnDevice(handle.get().0.get()?.clone())),
        Err(_) => arrays::borrow_named("input", name, value).map(GivenTensor::Array),
    }
}

/// The one item of a tensor, the list of a sequence, or `None` for an absent value.
fn python_value<'py, T>(
    py: Python<'py>,
    layout: &Value<T>,
    mut items: Vec<Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyAny>> {
    match layout {
        Value::Sequence(_) => items.into_bound_py_any(py),
        _ => items.pop().into_bound_py_any(py),
    }
}

/// The fields of a `kernscope.Port` for each port.
pub(crate) fn describe_ports<'py>(
    py: Python<'py>,
    ports: &[Port],
) -> PyResult<Vec<Bound<'py, PyTuple>>> {
    let describe_dim = |dim: &Dim| match dim {
        Dim::Fixed(size) => size.into_py_any(py),
        Dim::Named(name) => name.into_py_any(py),
        _ => Ok(py.None()),
    };
    let mut described = Vec::new();
    for port in ports {
        let dtype = port
            .dtype
            .map(|dtype| arrays::numpy_type(py, dtype))
            .transpose()?;
        let mut shape = None;
        if let Some(dims) = &port.dims {
            shape = Some(PyTuple::new(
                py,
                dims.iter()
                    .map(describe_dim)
                    .collect::<PyResult<Vec<_>>>()?,
            )?);
        }
        described.push(
            (&port.name, dtype, shape, port.is_sequence, port.is_optional).into_pyobject(py)?,
        );
    }
    Ok(described)
}
