//! The last resort for a call that no kernel of the device takes: compute it on the host.

use std::sync::Arc;

use kernscope_platform::block_on;
use kernscope_profiler::clock::Instant;
use kernscope_profiler::{Lap, Time};
use kernscope_registry::{Backend, Buffer, Call, DeferredCheck, Program};
use kernscope_tensor::{HostTensor, Result};

pub(crate) struct HostStep {
    pub(crate) backend: Arc<dyn Backend>,
    pub(crate) call: Call,
}

impl Program for HostStep {
    fn dispatch(
        &self,
        inputs: &[Buffer],
        outputs: &[Buffer],
        laps: Option<&mut Vec<Lap>>,
    ) -> Result<Option<DeferredCheck>> {
        let start = Instant::now();
        let mut reads = Vec::new();
        for (input, buffer) in self.call.inputs().iter().zip(inputs) {
            let bytes = input.layout.span() * input.dtype.size();
            reads.push(self.backend.read(buffer, bytes)?);
        }
        self.backend.submit(true)?;
        let mut values = Vec::new();
        for (input, read) in self.call.inputs().iter().zip(reads) {
            values.push(HostTensor::from_storage(
                input.dtype,
                &block_on(read)?,
                &input.layout,
            )?);
        }
        let waited = start.elapsed();

        let results = kernscope_cpu::evaluate(self.call.op(), &values)?;
        for (buffer, result) in outputs.iter().zip(results) {
            self.backend.write(buffer, result.bytes())?;
        }
        if let Some(laps) = laps {
            laps.push(Lap::new(Lap::WAIT, Time::Host(waited)));
            laps.push(Lap::new(
                "reference on the host",
                Time::Host(start.elapsed() - waited),
            ));
        }
        Ok(None)
    }
}
