//! A device whose error scopes settle late, as they do in a browser, keeps the promises of a native one.

use std::sync::Arc;

use kernscope_graph::{Expr, Function, Op};
use kernscope_platform::block_on;
use kernscope_registry::{Backend, Buffer, Call, Choice, DeferredCheck, Input, Program};
use kernscope_tensor::{Bytes, DType, ErrorKind, Result, TensorType};

use crate::device::{DeviceOptions, OpenDevice};
use crate::memory::{BufferPool, GpuStorage};
use crate::{Gpu, GpuOptions};

const CHUNK_BYTES: usize = 1024;
/// Lengths of `f32` tensors that take one chunk, and several.
const LENGTHS: [usize; 2] = [4, 1000];

fn late_gpu() -> Arc<Gpu> {
    let mut device = OpenDevice::open(&DeviceOptions::default()).unwrap();
    device.context.delays_scopes = true;
    device.capabilities.chunk_bytes = CHUNK_BYTES;
    Gpu::new(device, &GpuOptions::new())
}

fn filled(value: f32, length: usize) -> Bytes {
    value.to_le_bytes().repeat(length).into()
}

fn negation(gpu: &Arc<Gpu>, length: usize) -> Arc<dyn Program> {
    let input = Input::dense(&TensorType::new(DType::F32, [length]));
    let call = Call::new(Op::Map(Expr::unary(Function::Neg)), vec![input]).unwrap();
    match gpu.registry().select(&call).unwrap() {
        Choice::Accepted(program) => program,
        Choice::Declined(reason) => panic!("{reason}"),
    }
}

fn dispatch(program: &dyn Program, x: &Buffer, y: &Buffer) -> Result<Option<DeferredCheck>> {
    program.dispatch(std::slice::from_ref(x), std::slice::from_ref(y), None)
}

/// A buffer whose allocation will turn out to have failed, since wgpu refuses one with no usage.
fn doomed_buffer(gpu: &Gpu, size: usize) -> Buffer {
    let pool = BufferPool::new(
        &gpu.executor.context,
        "doomed",
        wgpu::BufferUsages::empty(),
        None,
    );
    let lease = |bytes| pool.lease(bytes, None);
    Buffer::new(GpuStorage::new(size, CHUNK_BYTES, &Arc::default(), lease).unwrap())
}

#[test]
fn nothing_waits_for_a_scope_until_the_caller_waits() -> Result<()> {
    let gpu = late_gpu();
    let negate = negation(&gpu, 4);
    let x = gpu.upload(&filled(2.0, 4))?;
    let first_batch = gpu.executor.stream.lock().batch();
    let mut results = Vec::new();
    // These would fill more than one batch.
    for _ in 0..40 {
        let y = gpu.allocate(16)?;
        let check = dispatch(&*negate, &x, &y)?.unwrap();
        results.push((gpu.read(&y, 16)?, check));
    }
    assert_eq!(gpu.executor.stream.lock().batch(), first_batch);
    assert!(results.iter().all(|(_, check)| check.outcome().is_none()));

    gpu.submit(true)?;
    for (data, check) in results {
        assert_eq!(check.outcome(), Some(Ok(())));
        assert_eq!(block_on(data)?, filled(-2.0, 4));
    }

    // Once its buffers and bind group are confirmed, a dispatch needs no check.
    let y = gpu.allocate(16)?;
    assert!(dispatch(&*negate, &x, &y)?.is_none());
    Ok(())
}

#[test]
fn a_failed_allocation_fails_only_the_work_that_uses_it() -> Result<()> {
    let gpu = late_gpu();
    for length in LENGTHS {
        let size = 4 * length;
        let negate = negation(&gpu, length);
        let x = gpu.upload(&filled(2.0, length))?;
        let doomed = doomed_buffer(&gpu, size);
        gpu.write(&doomed, &filled(1.0, length))?;
        let spoiled_check = dispatch(&*negate, &doomed, &gpu.allocate(size)?)?.unwrap();
        let spoiled_data = gpu.read(&doomed, size)?;
        let y = gpu.allocate(size)?;
        let sound_check = dispatch(&*negate, &x, &y)?.unwrap();
        let sound_data = gpu.read(&y, size)?;
        gpu.submit(true)?;

        let errors = [
            spoiled_check.outcome().unwrap().unwrap_err(),
            block_on(spoiled_data).unwrap_err(),
        ];
        for error in errors {
            assert!(error.to_string().contains("create_buffer"), "{error}");
        }
        assert_eq!(sound_check.outcome(), Some(Ok(())));
        assert_eq!(block_on(sound_data)?, filled(-2.0, length));
    }
    Ok(())
}

#[test]
fn no_read_is_delivered_after_work_that_turns_out_to_be_lost() -> Result<()> {
    let gpu = late_gpu();
    let x = gpu.upload(&filled(2.0, 4))?;
    let context = &gpu.executor.context;
    let storage = GpuStorage::of(&x, 16)?;
    let past_the_end = 1 << 20;
    context.commit(|| {
        context
            .queue
            .write_buffer(&storage.first_chunk().buffer, past_the_end, &[0; 4])
    })?;
    let data = gpu.read(&x, 16)?;
    gpu.executor.stream.lock().flush()?;
    // This runs the callback of the read's mapping.
    context
        .device
        .poll(wgpu::PollType::wait_indefinitely())
        .unwrap();
    assert!(data.get().is_none());

    assert_eq!(gpu.submit(true).unwrap_err().kind(), ErrorKind::Device);
    assert_eq!(block_on(data).unwrap_err().kind(), ErrorKind::Device);
    Ok(())
}
