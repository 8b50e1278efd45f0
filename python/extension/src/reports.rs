//! Profiles, diagnoses, diffs and repairs, in the forms that the command prints and saves.

use std::path::PathBuf;

use anyhow::Context;
use kernscope::{Diagnosis, Diff, Grouping, Repair, RepairFigures, Report};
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
pub(crate) struct DiffHandle {
    diff: Diff,
    before: Py<ReportHandle>,
    after: Py<ReportHandle>,
}

#[pymethods]
impl DiffHandle {
    #[new]
    fn new(py: Python<'_>, before: Py<ReportHandle>, after: Py<ReportHandle>) -> PyResult<Self> {
        let diff = work(py, || {
            kernscope_workload::diff(&before.get().0, &after.get().0, &messages::listener())
        })?;
        Ok(Self {
            diff,
            before,
            after,
        })
    }

    #[getter]
    fn worst_percent(&self) -> Option<f64> {
        self.diff.worst_percent()
    }

    fn text(&self, width: u16) -> String {
        let width = usize::from(width);
        format!("{:width$}", self.diff)
    }

    fn json(&self, py: Python<'_>) -> PyResult<String> {
        work(py, || serde_json::to_string(&self.diff))
    }

    fn html(&self, py: Python<'_>) -> PyResult<String> {
        work(py, || {
            self.diff.to_html(&self.before.get().0, &self.after.get().0)
        })
    }
}

#[pyclass(frozen, module = "kernscope._native")]
pub(crate) struct RepairHandle(pub(crate) Repair);

#[pymethods]
impl RepairHandle {
    fn text(&self) -> String {
        self.0.to_string()
    }

    fn json(&self) -> String {
        let describe = |figures: RepairFigures| {
            json!({
                "error": figures.error,
                "fused_error": figures.fused_error,
                "bytes": figures.bytes,
                "time_ms": figures.time.as_secs_f64() * 1e3,
            })
        };
        let fields = json!({
            "keep_f32": self.0.keep_f32,
            "notes": self.0.notes,
            "before": describe(self.0.before),
            "after": describe(self.0.after),
        });
        fields.to_string()
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<Vec<PathBuf>> {
        work(py, || self.0.save(&path))
    }

    fn to_bytes(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        work(py, || self.0.to_bytes())
    }
}

/// Replaces a file in one step, so that a failure leaves an earlier one as it was.
#[pyfunction]
pub(crate) fn write_file(py: Python<'_>, path: PathBuf, contents: &str) -> PyResult<()> {
    work(py, || OutputFile::check(&path)?.write(contents.as_bytes()))
}
