//! A device that fails or is asked for too much gives errors, and neither panics nor hangs.

use kernscope::wgpu::Features;
use kernscope::{DType, DebugMode, Device, ErrorKind, GpuOptions, Result};

use crate::harness::{Application, Log, assert_error, assert_values, on_both_alone};

#[test]
fn everything_on_a_destroyed_device_is_an_error() -> Result<()> {
    for device in [Device::gpu()?, Application::open(Features::TIMESTAMP_QUERY).kernscope()] {
        let x = device.ones(DType::F32, [4])?;
        x.relu()?.to_host()?;
        Log::install(&device, DebugMode::new());
        let interrupted = device.profile(|| {
            let queued = x.relu();
            device.wgpu().unwrap().0.destroy();
            queued
        });
        assert_error(interrupted, ErrorKind::Device, &["the device failed"]);
        for result in [
            x.to_host().map(drop),
            pollster::block_on(x.read()).map(drop),
            x.exp().map(drop),
            device.ones(DType::F32, [4]).map(drop),
            device.wait(),
        ] {
            assert_error(result, ErrorKind::Device, &["the device failed"]);
        }
        device.trim();
        assert!(x.to_string().contains("unreadable"));
    }
    Ok(())
}

#[test]
fn an_impossible_allocation_is_an_error_and_the_device_goes_on() {
    on_both_alone(|device| {
        let one = device.ones(DType::F32, [1])?;
        let two_terabytes = one.broadcast_to([1 << 39])?;
        assert_error(two_terabytes.exp(), ErrorKind::OutOfMemory, &["Exp: "]);
        assert_error(two_terabytes.to_host(), ErrorKind::OutOfMemory, &[]);
        assert_error(device.zeros(DType::F32, [1 << 39]), ErrorKind::OutOfMemory, &["f32[549755813888]"]);
        assert_error(device.zeros(DType::F32, [usize::MAX, 2]), ErrorKind::Invalid, &["past the limit"]);
        assert_eq!((device.memory().bytes_in_use, device.memory().peak_bytes), (4, 4));
        assert_values(&(one + 1.0)?, &[1], &[2.0]);
        Ok(())
    });
}

#[test]
fn an_unknown_adapter_is_an_error_that_lists_the_known_ones() {
    let opened = Device::gpu_with(&GpuOptions::new().adapter("Analytical Engine"));
    assert_error(opened, ErrorKind::NoDevice, &["Analytical Engine", &Device::adapters()[0].name]);
}
