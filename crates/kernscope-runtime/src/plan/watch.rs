//! Lets a debugger see each step of a run, on the very buffers that the plan uses.

use std::sync::Arc;

use kernscope_profiler::Kernel;
use kernscope_registry::{Buffer, Call, Input};
use kernscope_tensor::{HostTensor, Result, TensorType};

use crate::engine::Engine;

/// Is called after each step has been queued, and before the next. Its error ends the run.
pub type Watcher = Arc<dyn Fn(&Watched<'_>) -> Result<()> + Send + Sync>;

/// A step that has been queued. Work that a watcher queues finds its buffers as the step leaves them.
#[non_exhaustive]
pub struct Watched<'a> {
    pub(super) engine: &'a Arc<Engine>,
    /// The op, and the layouts of its inputs.
    pub call: &'a Arc<Call>,
    /// Its name and its source nodes.
    pub kernel: &'a Arc<Kernel>,
    /// The buffers that it reads.
    pub inputs: &'a [Buffer],
    /// The buffers that it writes.
    pub outputs: &'a [Buffer],
}

impl Watched<'_> {
    /// Waits for the step, and gives its inputs and its outputs.
    ///
    /// Views are resolved on the host, so that no other kernel has a part in the values.
    pub fn read(&self) -> Result<(Vec<HostTensor>, Vec<HostTensor>)> {
        let mut views = self.call.inputs().to_vec();
        views.extend(self.call.outputs().iter().map(Input::dense));
        let mut whole_buffers = Vec::new();
        for (view, buffer) in views.iter().zip(self.inputs.iter().chain(self.outputs)) {
            let ty = TensorType::new(view.dtype, [view.layout.span()]);
            whole_buffers.push(self.engine.adopt(&ty, buffer.clone()));
        }
        let stored = self
            .engine
            .download(&whole_buffers.iter().collect::<Vec<_>>())?;
        let values = stored
            .iter()
            .zip(&views)
            .map(|(stored, view)| stored.view(&view.layout));
        let mut inputs = values.collect::<Result<Vec<_>>>()?;
        let outputs = inputs.split_off(self.inputs.len());
        Ok((inputs, outputs))
    }
}
