//! Host memory as a device.

use std::sync::Arc;

use kernscope_graph::Op;
use kernscope_profiler::clock::Instant;
use kernscope_profiler::{Lap, Time};
use kernscope_registry::{
    Backend, Buffer, Call, Choice, DeferredCheck, Kernel, Memory, MemoryCounter, Pending, Program,
    Registry,
};
use kernscope_tensor::{Bytes, HostTensor, Result, ensure, room_for};
use parking_lot::Mutex;

use crate::kernels::{can_evaluate, evaluate};

/// The backend that computes each op at once, in the call that asks for it.
#[derive(Default)]
pub struct CpuBackend {
    memory: Arc<Mutex<MemoryCounter>>,
}

/// Writing swaps in new bytes, so uploads and downloads copy nothing.
struct Storage {
    data: Mutex<Bytes>,
    size: usize,
    memory: Arc<Mutex<MemoryCounter>>,
}

impl Drop for Storage {
    fn drop(&mut self) {
        self.memory.lock().release(self.size);
    }
}

impl CpuBackend {
    /// The kernels of this backend.
    pub fn registry() -> Registry {
        let mut registry = Registry::default();
        registry.add(Arc::new(ReferenceKernel));
        registry
    }
}

impl Backend for CpuBackend {
    fn allocate(&self, size: usize) -> Result<Buffer> {
        // The kernel that fills the buffer takes its memory. Asking now keeps a size that no host has out
        // of the counts.
        std::hint::black_box(room_for::<u8>(size)?);
        self.memory.lock().acquire(size);
        Ok(Buffer::new(Storage {
            data: Mutex::default(),
            size,
            memory: self.memory.clone(),
        }))
    }

    fn upload(&self, data: &Bytes) -> Result<Buffer> {
        let buffer = self.allocate(data.len())?;
        self.write(&buffer, data)?;
        Ok(buffer)
    }

    fn write(&self, buffer: &Buffer, data: &Bytes) -> Result<()> {
        store(buffer, data)
    }

    fn read(&self, buffer: &Buffer, size: usize) -> Result<Pending<Bytes>> {
        let data = load(buffer)?;
        ensure!(
            size <= data.len(),
            "cannot read {size} bytes from a buffer that holds {}",
            data.len()
        );
        Ok(Pending::ready(Ok(data.slice(..size))))
    }

    fn submit(&self, _: bool) -> Result<()> {
        Ok(())
    }

    fn memory(&self) -> Memory {
        let mut memory = self.memory.lock().memory();
        memory.bytes_reserved = memory.bytes_in_use;
        memory
    }

    fn trim(&self) {}
}

fn load(buffer: &Buffer) -> Result<Bytes> {
    Ok(buffer.storage::<Storage>()?.data.lock().clone())
}

fn store(buffer: &Buffer, data: &Bytes) -> Result<()> {
    let storage = buffer.storage::<Storage>()?;
    ensure!(
        data.len() <= storage.size,
        "cannot write {} bytes to a buffer of {}",
        data.len(),
        storage.size
    );
    *storage.data.lock() = data.clone();
    Ok(())
}

struct ReferenceKernel;

impl Kernel for ReferenceKernel {
    fn name(&self) -> &str {
        "reference"
    }

    /// Moving the channels would gain nothing here, and plans that do not are a check on those that do.
    fn handles(&self, op: &Op) -> bool {
        can_evaluate(op) && !op.has_channels_last()
    }

    fn prepare(&self, call: &Call) -> Result<Choice> {
        Ok(Choice::Accepted(Arc::new(Evaluation {
            call: call.clone(),
        })))
    }
}

struct Evaluation {
    call: Call,
}

impl Program for Evaluation {
    fn dispatch(
        &self,
        inputs: &[Buffer],
        outputs: &[Buffer],
        laps: Option<&mut Vec<Lap>>,
    ) -> Result<Option<DeferredCheck>> {
        let start = Instant::now();
        let mut values = Vec::new();
        for (input, buffer) in self.call.inputs().iter().zip(inputs) {
            values.push(HostTensor::from_storage(
                input.dtype,
                &load(buffer)?,
                &input.layout,
            )?);
        }
        let results = evaluate(self.call.op(), &values)?;
        for (buffer, result) in outputs.iter().zip(&results) {
            store(buffer, result.bytes())?;
        }
        if let Some(laps) = laps {
            laps.push(Lap::new("reference", Time::Host(start.elapsed())));
        }
        Ok(None)
    }
}
