//! The values of a loop's body during a run, each on the host, on the device, or on both.

use std::collections::HashMap;

use kernscope_graph::{RecordedLoop, Tensor, ValueId, check_waits};
use kernscope_tensor::{Element, HostTensor, Result, ensure, error};

use crate::plan::progress::{Progress, wait_kernel};

/// A value moves to the other side when it is first needed there, and then stays on both until it changes.
#[derive(Clone)]
enum Whereabouts {
    Host(HostTensor),
    Device(Tensor),
    Both(HostTensor, Tensor),
}

pub(super) struct TripValues<'a> {
    recorded: &'a RecordedLoop,
    values: HashMap<ValueId, Whereabouts>,
    waits: usize,
}

impl<'a> TripValues<'a> {
    pub(super) fn new(recorded: &'a RecordedLoop, inputs: &[Tensor]) -> Self {
        let on_device = inputs.iter().cloned().map(Whereabouts::Device);
        Self {
            recorded,
            values: recorded
                .segment_inputs()
                .iter()
                .copied()
                .zip(on_device)
                .collect(),
            waits: 0,
        }
    }

    pub(super) fn set_on_host(&mut self, id: ValueId, value: HostTensor) {
        self.values.insert(id, Whereabouts::Host(value));
    }

    pub(super) fn set_on_device(&mut self, id: ValueId, tensor: Tensor) {
        self.values.insert(id, Whereabouts::Device(tensor));
    }

    /// Gives the carried tensors these values, all at once, since one may take the place of another.
    pub(super) fn carry(&mut self, sources: &[ValueId]) -> Result<()> {
        let values = sources.iter().map(|&source| self.find(source));
        let values = values.collect::<Result<Vec<_>>>()?;
        let carried = self.recorded.carried().iter().copied();
        self.values.extend(carried.zip(values));
        Ok(())
    }

    /// The value, which this waits for if only the device has it.
    pub(super) fn on_host(&mut self, id: ValueId, progress: &mut Progress) -> Result<HostTensor> {
        let tensor = match self.find(id)? {
            Whereabouts::Host(value) | Whereabouts::Both(value, _) => return Ok(value),
            Whereabouts::Device(tensor) => tensor,
        };
        self.waits += 1;
        check_waits(self.waits)?;
        let wait = wait_kernel(tensor.ty(), self.recorded.source.as_ref());
        let value = progress.wait_for(&tensor, &wait)?;
        self.values
            .insert(id, Whereabouts::Both(value.clone(), tensor));
        Ok(value)
    }

    /// The only element of a value.
    pub(super) fn item<T: Element>(&mut self, id: ValueId, progress: &mut Progress) -> Result<T> {
        let ty = self.recorded.body.ty(id);
        ensure!(ty.shape.elements() == 1, "{ty} is not a single element");
        Ok(self.on_host(id, progress)?.to_vec()?[0])
    }

    /// The tensor, which this uploads if only the host has it.
    pub(super) fn on_device(&mut self, id: ValueId, progress: &Progress) -> Result<Tensor> {
        let value = match self.find(id)? {
            Whereabouts::Device(tensor) | Whereabouts::Both(_, tensor) => return Ok(tensor),
            Whereabouts::Host(value) => value,
        };
        let tensor = progress.engine().upload(&value)?;
        self.values
            .insert(id, Whereabouts::Both(value, tensor.clone()));
        Ok(tensor)
    }

    fn find(&self, id: ValueId) -> Result<Whereabouts> {
        let constant = || {
            self.recorded
                .body
                .stored_value(id)
                .cloned()
                .map(Whereabouts::Host)
        };
        let found = self.values.get(&id).cloned().or_else(constant);
        found.ok_or_else(|| error!(Invalid, "the loop uses a value before it is computed"))
    }
}
