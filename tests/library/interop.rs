//! Sharing a device and buffers with the caller's own wgpu code.

use kernscope::wgpu::{self, BufferUsages, Features};
use kernscope::{DType, Device, ErrorKind, Result, TensorType};

use crate::harness::{Application, assert_error, assert_values};

#[test]
fn data_passes_through_the_callers_buffers_in_the_order_of_the_calls() -> Result<()> {
    let application = Application::open(Features::empty());
    let device = application.kernscope();
    let source = application.buffer(16, BufferUsages::COPY_SRC | BufferUsages::COPY_DST);
    let target = application.buffer(16, BufferUsages::MAP_READ | BufferUsages::COPY_DST);
    let bytes = |values: [f32; 4]| values.map(f32::to_le_bytes).concat();

    application
        .queue
        .write_buffer(&source, 0, &bytes([1.0, 2.0, 3.0, 4.0]));
    let x = device.tensor_from_buffer(&source, &TensorType::new(DType::F32, [2, 2]))?;
    application.queue.write_buffer(&source, 0, &bytes([0.0; 4]));
    device.copy_to_buffer(&x.matmul(&x)?.transpose(0, 1)?, &target)?;

    target.map_async(wgpu::MapMode::Read, .., drop);
    application.wait();
    assert_eq!(
        target.get_mapped_range(..).unwrap()[..],
        bytes([7.0, 15.0, 10.0, 22.0])
    );
    Ok(())
}

#[test]
fn an_unsuitable_buffer_is_an_error_that_costs_no_other_work() -> Result<()> {
    let application = Application::open(Features::empty());
    let device = application.kernscope();
    let ty = TensorType::new(DType::F32, [2]);
    let copyable = |size| application.buffer(size, BufferUsages::COPY_SRC | BufferUsages::COPY_DST);
    let x = (device.ones(DType::F32, [2])? + 1.0)?;
    let destroyed = copyable(8);
    destroyed.destroy();
    for (buffer, part) in [
        (application.buffer(8, BufferUsages::STORAGE), "lacks"),
        (copyable(4), "takes 8 bytes, but the wgpu buffer has 4"),
        (destroyed, "destroyed"),
    ] {
        assert_error(
            device.tensor_from_buffer(&buffer, &ty),
            ErrorKind::Invalid,
            &[part],
        );
        assert_error(
            device.copy_to_buffer(&x, &buffer),
            ErrorKind::Invalid,
            &[part],
        );
    }
    assert_error(
        Device::cpu().tensor_from_buffer(&copyable(8), &ty),
        ErrorKind::Unsupported,
        &["CPU"],
    );

    let spoiled = x.gather(&device.full(2_i32, [1])?, 0)?;
    assert_error(
        device.copy_to_buffer(&spoiled, &copyable(8)),
        ErrorKind::Invalid,
        &["out of range"],
    );
    assert_values(&x, &[2], &[2.0, 2.0]);
    Ok(())
}
