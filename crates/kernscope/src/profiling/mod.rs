//! What a profile of a model needs besides its kernels: the model's nodes and ports, and trials of changes to it.

mod quantise;
mod variant;
mod what_if;

use kernscope_graph::Value;
use kernscope_onnx::Dim;
use kernscope_profiler::{OpenAxis, Report, TensorInfo};
use kernscope_tensor::Result;

use crate::model::Model;

/// Profiling. `docs/profiling.md` is the guide. The inputs are those of [`Model::run`] or [`Model::run_values`].
impl Model {
    /// Adds the model's inputs, outputs and nodes to a report of its runs on these inputs, and so its advice.
    ///
    /// It queues one more run.
    #[track_caller]
    pub fn annotate(
        &self,
        mut report: Report,
        inputs: &[(&str, impl Into<Value> + Clone)],
    ) -> Result<Report> {
        let run = self.start(inputs)?;
        report.inputs.clear();
        report.open_axes.clear();
        for (name, value) in inputs {
            let Value::Tensor(tensor) = value.clone().into() else {
                continue;
            };
            let open_axes = self.open_axes(name, report.inputs.len());
            report.open_axes.extend(open_axes);
            report
                .inputs
                .push(TensorInfo::new(*name, tensor.dtype(), tensor.shape()));
        }
        report.outputs.clear();
        for (port, value) in self.outputs().iter().zip(&run.outputs) {
            for tensor in value.tensors() {
                report
                    .outputs
                    .push(TensorInfo::new(&port.name, tensor.dtype(), tensor.shape()));
            }
        }
        Ok(report.with_source_nodes(run.source_nodes()))
    }

    /// The open axes of the input that has this name, and this position in a report.
    fn open_axes(&self, name: &str, position: usize) -> Vec<OpenAxis> {
        let port = self.inputs().iter().find(|port| port.name == name);
        let dims = port
            .and_then(|port| port.dims.as_deref())
            .unwrap_or_default();
        let mut open_axes = Vec::new();
        for (axis, dim) in dims.iter().enumerate() {
            match dim {
                Dim::Fixed(_) => {}
                Dim::Named(size) => {
                    open_axes.push(OpenAxis::new(position, axis, Some(size.clone())))
                }
                _ => open_axes.push(OpenAxis::new(position, axis, None)),
            }
        }
        open_axes
    }
}
