//! `Device::memory` and `Device::trim`.

use kernscope::{DType, Device, Model, ModelOptions};

use crate::harness::{assert_values, on_both_alone, onnx};

/// The number of tensors, the number of buffers, and the bytes in use.
fn live(device: &Device) -> [u64; 3] {
    let memory = device.memory();
    assert!(memory.bytes_reserved >= memory.bytes_in_use, "{memory:?}");
    [memory.tensors, memory.buffers, memory.bytes_in_use]
}

#[test]
fn a_buffer_is_freed_when_its_last_tensor_is_dropped() {
    on_both_alone(|device| {
        let x = device.ones(DType::F32, [10, 10])?;
        let clone = x.clone();
        let view = x.slice(0, ..1)?;
        let flags = x.gt(0.0)?;
        assert_eq!(live(device), [3, 2, 500]);
        drop((x, clone, flags));
        assert_eq!(live(device), [1, 1, 400]);
        drop(view);
        assert_eq!(live(device), [0; 3]);
        assert_eq!(device.memory().peak_bytes, 500);
        Ok(())
    });
}

#[test]
fn a_loop_reuses_buffers_and_trimming_returns_them() {
    on_both_alone(|device| {
        let x = device.ones(DType::F32, [1024])?;
        let sum = (0..200).try_fold(x.clone(), |sum, _| sum + &x)?;
        let idle_buffers = u64::from(device.is_gpu());
        assert_eq!(device.memory().bytes_reserved, (2 + idle_buffers) * 4096);
        device.trim();
        assert_eq!(device.memory().bytes_reserved, 2 * 4096);
        assert_values(&(sum + &x)?, &[1024], &[202.0; 1024]);
        Ok(())
    });
}

#[test]
fn models_and_compiled_functions_leave_nothing_behind() {
    on_both_alone(|device| {
        let file = onnx::chain(&[("a", "Softmax", &[]), ("b", "Log", &[])]);
        let model = Model::from_bytes(device, file, &ModelOptions::new())?;
        let weights = device.ones(DType::F32, [4])?;
        let compiled = device.compile(move |x| Ok(vec![x[0].mul(&weights)?]));
        let x = device.ones(DType::F32, [4])?;
        let hidden = model.run(&[("x", &x)])?;
        let outputs = compiled.run(&[&hidden[0]])?;
        drop((x, hidden));
        assert_eq!(live(device), [2, 2, 32]);
        drop((model, compiled, outputs));
        assert_eq!(live(device), [0; 3]);
        Ok(())
    });
}
