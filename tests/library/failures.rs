//! A device that fails or is asked for too much gives errors, and neither panics nor hangs.

use std::sync::{Arc, Barrier};
use std::thread;
use std::time::{Duration, Instant};

use kernscope::wgpu::{Features, PollType};
use kernscope::{
    DType, DebugMode, Device, ErrorKind, GpuOptions, Model, ModelOptions, Result, Tensor,
};

use crate::harness::{
    Application, Log, assert_error, assert_values, gpu_with, on_both_alone, onnx, random,
};

/// Gives `1 / n` for each of `n` equal elements.
fn uniform_weights(device: &Device) -> Result<Model> {
    Model::from_bytes(
        device,
        onnx::chain(&[("a", "Relu", &[]), ("b", "Softmax", &[])]),
        &ModelOptions::new(),
    )
}

fn run(device: &Device, model: &Model, length: usize) -> Result<()> {
    let x = device.ones(DType::F32, [length])?;
    let weights = model.run(&[("x", &x)])?[0].to_vec::<f32>()?;
    assert_eq!(weights.len(), length);
    for weight in weights {
        assert!((weight * length as f32 - 1.0).abs() < 1e-5, "{weight}");
    }
    Ok(())
}

#[test]
fn everything_on_a_destroyed_device_is_an_error() -> Result<()> {
    for device in [
        Device::gpu()?,
        Application::open(Features::TIMESTAMP_QUERY).kernscope(),
    ] {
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
fn a_read_that_is_under_way_ends_with_the_loss_and_the_device_is_freed() -> Result<()> {
    let device = gpu_with(&GpuOptions::new());
    let x = device.ones(DType::F32, [256, 256])?;
    let queue = Arc::downgrade(&device.wgpu().unwrap().1.as_core().unwrap());
    let mut y = x.clone();
    for _ in 0..8 {
        y = y.matmul(&x)?.div(256.0)?;
    }
    let reading = y.read();
    drop(y);
    device.wgpu().unwrap().0.destroy();
    // The work may win the race.
    match pollster::block_on(reading) {
        Ok(product) => assert_eq!(product.to_vec::<f32>()?, [1.0; 256 * 256]),
        lost => assert_error(lost, ErrorKind::Device, &["the device"]),
    }
    drop((x, device));
    // The thread that polls lets go a moment later.
    let start = Instant::now();
    while queue.strong_count() > 0 {
        assert!(
            start.elapsed() < Duration::from_secs(60),
            "the queue is never dropped"
        );
        thread::sleep(Duration::from_millis(1));
    }
    Ok(())
}

#[test]
fn a_loss_ends_the_runs_of_all_threads_and_a_new_device_works() -> Result<()> {
    let device = gpu_with(&GpuOptions::new());
    let model = uniform_weights(&device)?;
    let running = Barrier::new(9);
    thread::scope(|scope| {
        for thread in 0..8 {
            let device = &device;
            let model = &model;
            let running = &running;
            scope.spawn(move || {
                let first = run(device, model, 5);
                running.wait();
                first.unwrap();
                let ended =
                    (0..100_000).try_for_each(|round| run(device, model, 1 + (round + thread) % 9));
                assert_error(ended, ErrorKind::Device, &["the device"]);
            });
        }
        running.wait();
        thread::sleep(Duration::from_millis(20));
        device.wgpu().unwrap().0.destroy();
    });
    let device = gpu_with(&GpuOptions::new());
    run(&device, &uniform_weights(&device)?, 5)
}

#[test]
fn work_that_outlasts_the_timeout_loses_the_device() -> Result<()> {
    outlast_the_timeout()?;
    // A caller who may interrupt has the wait cut into steps.
    kernscope::interruption::interruptible(|| false, outlast_the_timeout)
}

fn outlast_the_timeout() -> Result<()> {
    let device = gpu_with(&GpuOptions::new().timeout(Duration::from_nanos(1)));
    let x = device.ones(DType::F32, [256, 256])?;
    let wgpu = device.wgpu().unwrap().0.clone();
    let ended = (0..1000).try_for_each(|_| x.matmul(&x)?.to_host().map(drop));
    assert_error(ended, ErrorKind::Device, &["did not finish within 1ns"]);
    assert_error(x.relu(), ErrorKind::Device, &["did not finish within 1ns"]);
    drop((x, device));
    wgpu.poll(PollType::wait_indefinitely()).unwrap();
    Ok(())
}

#[test]
fn whichever_allocation_fails_nothing_leaks_and_the_next_run_works() -> Result<()> {
    const LIMIT: usize = 8 << 10;
    let device = gpu_with(&GpuOptions::new().memory_limit(LIMIT as u64));
    let weights = random(&[16, 16], 1);
    let layers = |x: &[Tensor]| {
        let hidden = x[0].matmul(&x[0].beside(weights.clone())?)?.softmax(-1)?;
        Ok(vec![
            hidden
                .gather(&hidden.argmax(-1)?, 1)?
                .sum(-1)?
                .argsort(-1, false)?,
            hidden,
        ])
    };
    let mut failed_at = Vec::new();
    // Buffers come in steps of 256 bytes, so each one in turn is the first that does not fit.
    for room in (0..LIMIT / 2).step_by(256).chain([LIMIT]) {
        let compiled = device.compile(layers);
        let run = || {
            let outputs = compiled.run(&[&device.randn([4, 16], 2)?])?;
            device.download(&Vec::from_iter(&outputs))
        };
        device.trim();
        let ballast = (room..LIMIT)
            .step_by(256)
            .map(|_| device.zeros(DType::U8, [256]))
            .collect::<Result<Vec<_>>>()?;
        let crowded = run();
        assert!(device.memory().bytes_reserved <= LIMIT as u64);
        drop(ballast);
        let next = run()?;
        match crowded {
            Ok(outputs) => assert_eq!(outputs, next),
            Err(error) => {
                assert!(
                    error.kind() == ErrorKind::OutOfMemory && room < LIMIT,
                    "{error}"
                );
                failed_at.push(error.to_string());
            }
        }
        drop(compiled);
        assert_eq!(device.memory().tensors, 0);
        assert_eq!(device.memory().bytes_in_use, 0);
    }
    for place in [
        "uploading f32[4, 16]",
        "uploading f32[16, 16]",
        "MatMul",
        "Gather",
    ] {
        assert!(
            failed_at.iter().any(|error| error.contains(place)),
            "{place} is not in {failed_at:#?}"
        );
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
        assert_error(
            device.zeros(DType::F32, [1 << 39]),
            ErrorKind::OutOfMemory,
            &["f32[549755813888]"],
        );
        assert_error(
            device.zeros(DType::F32, [usize::MAX, 2]),
            ErrorKind::Invalid,
            &["past the limit"],
        );
        assert_eq!(device.memory().bytes_in_use, 4);
        assert_eq!(device.memory().peak_bytes, 4);
        assert_values(&(one + 1.0)?, &[1], &[2.0]);
        Ok(())
    });
}

#[test]
fn an_unknown_adapter_is_an_error_that_lists_the_known_ones() {
    let opened = Device::gpu_with(&GpuOptions::new().adapter("Analytical Engine"));
    assert_error(
        opened,
        ErrorKind::NoDevice,
        &["Analytical Engine", &Device::adapters()[0].name],
    );
}
