//! The module `kernscope._native`, on which the package in `python/kernscope/` is built.
//!
//! `_native.pyi` there declares what this exports. Every call into the library goes through `call::work`, and
//! every value of the library's that Python keeps is a `process::Held`.

mod arrays;
mod call;
mod device;
mod errors;
mod generation;
mod kernels;
mod messages;
mod model;
mod observing;
mod process;
mod reports;
mod tasks;
mod tensor;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::device::{DeviceHandle, adapters};
    #[pymodule_export]
    use crate::generation::{ExportHandle, GenerationHandle, TextModelHandle};
    #[pymodule_export]
    use crate::kernels::{KernelHandle, OpHandle};
    #[pymodule_export]
    use crate::model::{ModelHandle, SourceHandle};
    #[pymodule_export]
    use crate::observing::{ProfileHandle, ScopeHandle};
    #[pymodule_export]
    use crate::process::{after_fork, stop_other_threads};
    #[pymodule_export]
    use crate::reports::{DiagnosisHandle, DiffHandle, RepairHandle, ReportHandle, write_file};
    #[pymodule_export]
    use crate::tasks::{bench, check, compare, inspect, make_inputs, profile, reduce, repair};
    #[pymodule_export]
    use crate::tensor::TensorHandle;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// Runs the `kernscope` command, and returns its exit status.
    #[pyfunction]
    fn run_command(py: Python<'_>, words: Vec<OsString>) -> u8 {
        py.detach(|| kernscope_cli::run(words))
    }
}
