//! Host memory as a device.

use std::sync::Arc;

use kernscope_graph::Op;
use kernscope_profiler::clock::Instant;
use kernscope_profiler::{Lap, Time};
use kernscope_registry::{
    Backend, Buffer, Call, Choice, DeferredCheck, Kernel, Memory, MemoryCounter, Pending, Program,
    Registry,
};
use kernscope_tensor::{Bytes, HostTensor, Layout, Result, ensure, room_for};
use parking_lot::Mutex;

use crate::kernels::{can_evaluate, evaluate, evaluate_with_transpose};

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
            transposed: transposed_matrix(call),
        })))
    }
}

/// If the call multiplies by one matrix of floats that is stored transposed, that input's position and the layout of
/// its transpose. Language models read their table of embeddings so, and a dense copy of it would cost more than all
/// else in a step.
fn transposed_matrix(call: &Call) -> Option<(usize, Layout)> {
    let Op::MatMul(_) = call.op().core() else {
        return None;
    };
    let groups = call.op().group_inputs(call.inputs());
    let matrix = groups.core.last()?;
    let [.., k, n] = matrix.layout.shape()[..] else {
        return None;
    };
    let transpose = matrix
        .layout
        .move_to_end(&[matrix.layout.shape().rank() - 2])
        .ok()?;
    let is_one_matrix = k * n > 0 && matrix.layout.shape().elements() == k * n;
    let is_transposed = transpose.is_contiguous() && !matrix.layout.is_contiguous();
    let has_result = call.outputs()[0].bytes() > 0;
    if !(is_one_matrix && is_transposed && has_result && matrix.dtype.is_float()) {
        return None;
    }
    Some((groups.prologue.len() + groups.core.len() - 1, transpose))
}

struct Evaluation {
    call: Call,
    /// What [`transposed_matrix`] gave.
    transposed: Option<(usize, Layout)>,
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
        for (position, (input, buffer)) in self.call.inputs().iter().zip(inputs).enumerate() {
            let layout = match &self.transposed {
                Some((matrix, transpose)) if *matrix == position => transpose,
                _ => &input.layout,
            };
            values.push(HostTensor::from_storage(
                input.dtype,
                &load(buffer)?,
                layout,
            )?);
        }
        let op = self.call.op();
        let results = match self.transposed {
            Some(_) => vec![evaluate_with_transpose(
                op,
                &values,
                &self.call.outputs()[0],
            )?],
            None => evaluate(op, &values)?,
        };
        for (buffer, result) in outputs.iter().zip(&results) {
            store(buffer, result.bytes())?;
        }
        if let Some(laps) = laps {
            laps.push(Lap::new("reference", Time::Host(start.elapsed())));
        }
        Ok(None)
    }
}
