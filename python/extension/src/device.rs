//! Devices.

use std::sync::{Mutex, PoisonError};

use kernscope::Device;
use kernscope_workload::{DeviceOptions, device};
use pyo3::prelude::*;
use serde_json::json;

use crate::call::{Attribution, work};
use crate::kernels::{KernelHandle, OpHandle};
use crate::observing::{self, ProfileHandle, ScopeHandle};
use crate::process::{self, Held};
use crate::tensor::{self, TensorHandle};
use crate::{arrays, messages};

#[pyclass(frozen, module = "kernscope._native")]
pub(crate) struct DeviceHandle {
    pub(crate) device: Held<Device>,
    #[pyo3(get)]
    name: String,
    #[pyo3(get)]
    is_gpu: bool,
    #[pyo3(get)]
    is_software: bool,
    /// It is there in debug mode, whose findings name the caller.
    attribution: Mutex<Option<Attribution>>,
}

#[pymethods]
impl DeviceHandle {
    #[new]
    fn new(
        py: Python<'_>,
        choice: Option<String>,
        portable: bool,
        disabled: Vec<String>,
        tune: bool,
        strict: bool,
    ) -> PyResult<Self> {
        if choice.as_deref() != Some("cpu") {
            process::claim_driver()?;
        }
        let options = DeviceOptions {
            choice,
            portable,
            disabled,
            tune,
            strict,
            avoid_software: false,
        };
        let device = work(py, || device::open(&options, &messages::listener()))?;
        let is_gpu = device.is_gpu();
        Ok(Self {
            name: device.name().to_owned(),
            is_gpu,
            is_software: device.is_software(),
            device: Held::new(device, is_gpu),
            attribution: Mutex::default(),
        })
    }

    fn upload(&self, py: Python<'_>, array: &Bound<'_, PyAny>) -> PyResult<TensorHandle> {
        let device = self.device.get()?;
        let borrowed = arrays::borrow(array)?;
        let tensor = work(py, || tensor::upload(device, &borrowed))?;
        Ok(TensorHandle(self.device.beside(tensor)))
    }

    fn wait(&self, py: Python<'_>) -> PyResult<()> {
        let device = self.device.get()?;
        work(py, || device.wait())
    }

    fn trim(&self, py: Python<'_>) -> PyResult<()> {
        let device = self.device.get()?;
        work(py, || device.wait().map(|()| device.trim()))
    }

    /// The figures in the order of the fields of `kernscope.Memory`.
    fn memory(&self, py: Python<'_>) -> PyResult<[u64; 5]> {
        let device = self.device.get()?;
        let memory = work(py, || anyhow::Ok(device.memory()))?;
        Ok([
            memory.tensors,
            memory.buffers,
            memory.bytes_in_use,
            memory.bytes_reserved,
            memory.peak_bytes,
        ])
    }

    /// The peaks as JSON.
    fn peaks(&self, py: Python<'_>) -> PyResult<String> {
        let device = self.device.get()?;
        let peaks = work(py, || device.peaks(device::cache_folder().as_deref()))?;
        Ok(json!(peaks).to_string())
    }

    fn start_profile(&self, py: Python<'_>) -> PyResult<ProfileHandle> {
        ProfileHandle::start(py, &self.device)
    }

    fn enter_scope(&self, name: &str) -> PyResult<ScopeHandle> {
        ScopeHandle::enter(&self.device, name)
    }

    /// Turns debug mode on, or off if there is no function to log with.
    fn set_debug(
        &self,
        py: Python<'_>,
        log: Option<Py<PyAny>>,
        fails_on_non_finite: bool,
    ) -> PyResult<()> {
        let device = self.device.get()?;
        let mode = log.map(|log| observing::debug_mode(log, fails_on_non_finite));
        let attribution = mode.is_some().then(Attribution::new);
        *self
            .attribution
            .lock()
            .unwrap_or_else(PoisonError::into_inner) = attribution;
        work(py, || {
            device.set_debug(mode);
            anyhow::Ok(())
        })
    }

    fn register_kernel(&self, py: Python<'_>, kernel: &KernelHandle) -> PyResult<()> {
        let device = self.device.get()?;
        work(py, || device.register(&kernel.0))
    }

    fn register_op(&self, py: Python<'_>, op: &OpHandle) -> PyResult<()> {
        let device = self.device.get()?;
        work(py, || {
            device.register_op(&op.0);
            anyhow::Ok(())
        })
    }
}

/// The adapters of this machine as JSON, best first.
#[pyfunction]
pub(crate) fn adapters(py: Python<'_>) -> PyResult<String> {
    process::claim_driver()?;
    let mut described = Vec::new();
    for adapter in work(py, || anyhow::Ok(Device::adapters()))? {
        described.push(json!({
            "name": adapter.name,
            "kind": adapter.kind,
            "driver": adapter.driver,
            "features": adapter.features,
            "max_tensor_bytes": adapter.max_tensor_bytes,
        }));
    }
    Ok(json!(described).to_string())
}
