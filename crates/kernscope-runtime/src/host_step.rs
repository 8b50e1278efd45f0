//! The last resort for a call that no kernel of the device takes: compute it on the host.

use std::sync::Arc;

use kernscope_profiler::clock::Instant;
use kernscope_profiler::{Lap, Time};
use kernscope_registry::{Backend, Buffer, Call, Check, Program};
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
    ) -> Result<Option<Check>> {
        let start = Instant::now();
        let reads = self.call.inputs().iter().zip(inputs);
        let reads = reads.map(|(input, buffer)| {
            self.backend
                .read(buffer, input.layout.span() * input.dtype.size())
        });
        let reads = reads.collect::<Result<Vec<_>>>()?;
        self.backend.submit(true)?;
        let values = self.call.inputs().iter().zip(reads);
        let values = values.map(|(input, read)| {
            HostTensor::from_storage(input.dtype, &pollster::block_on(read)?, &input.layout)
        });
        let values = values.collect::<Result<Vec<_>>>()?;
        let waited = start.elapsed();

        for (buffer, result) in outputs
            .iter()
            .zip(kernscope_cpu::evaluate(self.call.op(), &values)?)
        {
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
