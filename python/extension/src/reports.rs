//! Profiles, diagnoses and diffs, in the forms that the command prints and saves.

use std::path::PathBuf;

use anyhow::Context;
use kernscope::{Change, Diagnosis, Diff, Grouping, Report};
use kernscope_workload::output_file::OutputFile;
use pyo3::prelude::*;
use serde_json::json;

use crate::call::work;
use crate::{errors, messages};

#[pyclass(frozen, module = "kernscope._native")]
pub(crate) struct ReportHandle(pub(crate) Report);

#[pymethods]
impl ReportHandle {
    #[staticmethod]
    fn read(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        work(py, || kernscope_workload::read_report(&path)).map(Self)
    }

    /// The overview, or else the one table that `by` names.
    fn text(&self, by: Option<&str>, width: u16) -> PyResult<String> {
        let width = usize::from(width);
        let grouping = match by {
            None => return Ok(format!("{:width$}", self.0)),
            Some("kernel") => Grouping::Kernel,
            Some("operator") => Grouping::Operator,
            Some("layer") => Grouping::Layer,
            Some("node") => Grouping::Node,
            Some(other) => {
                return Err(errors::invalid(&format!(
                    "by is \"kernel\", \"operator\", \"layer\" or \"node\", not {other:?}"
                )));
            }
        };
        Ok(format!("{:width$}", self.0.by(grouping)))
    }

    fn json(&self, py: Python<'_>) -> PyResult<String> {
        work(py, || self.0.to_json())
    }

    fn html(&self, py: Python<'_>) -> PyResult<String> {
        work(py, || self.0.to_html())
    }

    fn trace(&self, py: Python<'_>) -> PyResult<String> {
        work(py, || self.0.to_trace())
    }
}

#[pyclass(frozen, module = "kernscope._native")]
pub(crate) struct DiagnosisHandle(pub(crate) Diagnosis);

#[pymethods]
impl DiagnosisHandle {
    #[staticmethod]
    fn read(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        let read = || anyhow::Ok(Diagnosis::from_json(&std::fs::read_to_string(&path)?)?);
        work(py, || {
            read().with_context(|| format!("cannot read {}", path.display()))
        })
        .map(Self)
    }

    #[getter]
    fn passed(&self) -> bool {
        self.0.passed()
    }

    fn text(&self) -> String {
        self.0.to_string()
    }

    fn json(&self, py: Python<'_>) -> PyResult<String> {
        work(py, || self.0.to_json())
    }

    fn html(&self, py: Python<'_>) -> PyResult<String> {
        work(py, || self.0.to_html())
    }
}

#[pyclass(frozen, module = "kernscope._native")]
pub(crate) struct DiffHandle(Diff);

#[pymethods]
impl DiffHandle {
    #[new]
    fn new(py: Python<'_>, before: &ReportHandle, after: &ReportHandle) -> PyResult<Self> {
        work(py, || {
            kernscope_workload::diff(&before.0, &after.0, &messages::listener())
        })
        .map(Self)
    }

    #[getter]
    fn worst_percent(&self) -> Option<f64> {
        self.0.worst_percent()
    }

    fn text(&self, width: u16) -> String {
        format!("{:1$}", self.0, usize::from(width))
    }

    fn json(&self) -> String {
        let describe = |change: &Change| {
            json!({
                "name": change.name, "source": change.source, "before_ms": change.before_ms, "after_ms": change.after_ms,
                "percent": change.percent, "verdict": format!("{:?}", change.verdict).to_lowercase(),
            })
        };
        json!({
            "run": self.0.run.as_ref().map(describe),
            "kernels": self.0.kernels.as_ref().map(describe),
            "changes": self.0.changes.iter().map(describe).collect::<Vec<_>>(),
            "warnings": self.0.warnings,
        })
        .to_string()
    }
}

/// Replaces a file in one step, so that a failure leaves an earlier one as it was.
#[pyfunction]
pub(crate) fn write_file(py: Python<'_>, path: PathBuf, contents: &str) -> PyResult<()> {
    work(py, || OutputFile::check(&path)?.write(contents.as_bytes()))
}
