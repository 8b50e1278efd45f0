//! Runs each op as it is applied.

use std::sync::Arc;

use kernscope_graph::{Builder, Caller, Op, Reading, Tensor, View};
use kernscope_registry::{Call, Input};
use kernscope_tensor::{Error, HostTensor, Result};

use super::{Engine, step};
use crate::decomposition::decomposes;

impl Builder for Engine {
    fn apply(self: Arc<Self>, op: Op, inputs: &[&Tensor], caller: Caller) -> Result<Vec<Tensor>> {
        let name = op.name().to_owned();
        let at_op = |error: Error| error.at(name.escape_debug());
        let mut stored = Vec::with_capacity(inputs.len());
        let mut views = Vec::with_capacity(inputs.len());
        for input in inputs {
            let handle = self.stored(input).map_err(at_op)?;
            views.push(Input::new(input.dtype(), handle.layout.clone()));
            stored.push(handle);
        }

        if let Op::View(view) = &op {
            Call::new(op.clone(), views).map_err(at_op)?;
            return Ok(vec![self.view(view, inputs[0], caller)?]);
        }
        let kernels = self.kernels();
        if decomposes(&kernels.registry, &op) {
            let call = Call::new(op.clone(), views).map_err(at_op)?;
            let description = Arc::new(step::describe(&call));
            let result = self
                .profiler
                .kernel(&description, caller, |_| op.decompose(inputs, caller))?;
            return Ok(vec![result]);
        }

        let step = kernels
            .prepare((op, views), &self.profiler)
            .map_err(at_op)?;
        let types = step.call.outputs();
        let buffers: Vec<_> = stored.iter().map(|input| input.buffer.clone()).collect();
        let mut error = self.deferred.join(stored.iter().map(|input| &input.error));
        let allocate = |output: usize| self.backend.allocate(types[output].bytes());
        let produced = self.dispatch(&step, &buffers, allocate, &mut error, caller)?;

        let outputs = types.iter().zip(produced.buffers).zip(produced.counted);
        let tensor =
            |((ty, buffer), counted)| self.tensor(Input::dense(ty), buffer, error.clone(), counted);
        Ok(outputs.map(tensor).collect())
    }

    fn constant(self: Arc<Self>, value: HostTensor) -> Result<Tensor> {
        self.upload(&value)
    }

    fn read(self: Arc<Self>, tensor: &Tensor, caller: Caller) -> Reading {
        self.start_download(tensor, caller)
    }

    fn read_blocking(self: Arc<Self>, tensor: &Tensor, caller: Caller) -> Result<HostTensor> {
        Ok(self.download_for(caller, &[tensor])?.swap_remove(0))
    }

    fn records(&self) -> bool {
        false
    }
}

impl Engine {
    /// The tensor itself if it is stored densely, and otherwise a copy that is.
    pub(crate) fn dense(self: &Arc<Self>, tensor: &Tensor, caller: Caller) -> Result<Tensor> {
        if self.stored(tensor)?.layout.is_contiguous() {
            return Ok(tensor.clone());
        }
        let mut copies = self.clone().apply(Op::COPY, &[tensor], caller)?;
        Ok(copies.swap_remove(0))
    }

    fn view(self: &Arc<Self>, view: &View, tensor: &Tensor, caller: Caller) -> Result<Tensor> {
        let stored = self.stored(tensor)?;
        let Some(layout) = view.apply(&stored.layout)? else {
            return self.view(view, &self.dense(tensor, caller)?, caller);
        };
        Ok(self.tensor(
            Input::new(tensor.dtype(), layout),
            stored.buffer.clone(),
            stored.error.clone(),
            self.tensor_count.add_one(),
        ))
    }
}
