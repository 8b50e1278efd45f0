//! Runs each op as it is applied.

use std::sync::Arc;

use kernscope_graph::{Builder, Caller, Op, Reading, Tensor, View};
use kernscope_registry::{Call, Input};
use kernscope_tensor::{HostTensor, Result};

use crate::Engine;
use crate::step::Step;

impl Builder for Engine {
    fn apply(self: Arc<Self>, op: Op, inputs: &[&Tensor], caller: Caller) -> Result<Vec<Tensor>> {
        let stored = inputs
            .iter()
            .map(|input| self.stored(input))
            .collect::<Result<Vec<_>>>();
        let name = op.name().to_owned();
        let named = |error: kernscope_tensor::Error| error.at(name.escape_debug());
        let stored = stored.map_err(named)?;
        let views = inputs
            .iter()
            .zip(&stored)
            .map(|(x, stored)| Input::new(x.dtype(), stored.layout.clone()))
            .collect();
        let kernels = self.kernels();

        if let Op::View(view) = &op {
            Call::new(op.clone(), views).map_err(named)?;
            return Ok(vec![self.view(view, inputs[0], caller)?]);
        }
        if kernels.decomposes(&op) {
            let whole = Step::new(&Call::new(op.clone(), views).map_err(named)?, None, None);
            return Ok(vec![self.profiler.kernel(
                &whole.description,
                caller,
                |_| op.decompose(inputs, caller),
            )?]);
        }

        let step = self.prepare(&kernels, op, views).map_err(named)?;
        let buffers: Vec<_> = stored.iter().map(|stored| stored.buffer.clone()).collect();
        let mut verdict = self
            .verdicts
            .join(stored.iter().map(|stored| &stored.verdict), None);
        let allocate = |output: usize| self.backend.allocate(step.call.outputs()[output].bytes());
        let produced = self.dispatch(&step, &buffers, allocate, &mut verdict, caller)?;
        let outputs = step
            .call
            .outputs()
            .iter()
            .zip(produced.buffers)
            .zip(produced.counts);
        Ok(outputs
            .map(|((ty, buffer), counted)| {
                self.tensor(Input::dense(ty), buffer, verdict.clone(), counted)
            })
            .collect())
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
        Ok(self
            .clone()
            .apply(Op::COPY, &[tensor], caller)?
            .swap_remove(0))
    }

    fn view(self: &Arc<Self>, view: &View, tensor: &Tensor, caller: Caller) -> Result<Tensor> {
        let stored = self.stored(tensor)?;
        let Some(layout) = view.apply(&stored.layout)? else {
            return self.view(view, &self.dense(tensor, caller)?, caller);
        };
        let buffer = stored.buffer.clone();
        let verdict = stored.verdict.clone();
        Ok(self.tensor(
            Input::new(tensor.dtype(), layout),
            buffer,
            verdict,
            self.census.count(),
        ))
    }
}
