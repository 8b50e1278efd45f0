//! Long use levels off. The witness is wgpu's allocator, which Metal lacks.
#![cfg(not(target_vendor = "apple"))]

use kernscope::{DType, Device, GpuOptions, HostTensor, Model, ModelOptions, Result};

use crate::harness::{gpu_with, onnx};

/// All that the device has allocated, staging memory included.
#[derive(Clone, Copy, Debug, Default)]
struct Allocated {
    count: usize,
    bytes: u64,
}

fn allocated(device: &Device) -> Allocated {
    let (wgpu, _) = device.wgpu().unwrap();
    let report = wgpu.generate_allocator_report().unwrap();
    Allocated {
        count: report.allocations.len(),
        bytes: report.total_allocated_bytes,
    }
}

/// Checks that the second half of 10,000 runs takes no more memory than the first.
///
/// Without immediates each dispatch has a buffer of parameters, which lives for as long as a plan, a step or a bind
/// group refers to it. So the allocator sees all three caches, as well as both pools.
fn soak(operators: &[&str], length_of: impl Fn(usize) -> usize) -> Result<()> {
    const RUNS: usize = 10_000;
    const GROUP: usize = 20;
    let device = gpu_with(&GpuOptions::new().portable(true));
    let nodes = Vec::from_iter(
        operators
            .iter()
            .map(|&operator| (operator, operator, &[][..])),
    );
    let model = Model::from_bytes(&device, onnx::chain(&nodes), &ModelOptions::new())?;
    let ones = device.ones(DType::F32, [RUNS])?;
    let mut peaks = [Allocated::default(); 2];
    for first in (0..RUNS).step_by(GROUP) {
        let lengths = Vec::from_iter((first..first + GROUP).map(&length_of));
        let run = |&length: &usize| Ok(model.run(&[("x", &ones.slice(0, ..length)?)])?.remove(0));
        let outputs = lengths.iter().map(run).collect::<Result<Vec<_>>>()?;
        let last = outputs[GROUP - 1].to_vec::<f32>()?;
        assert!(
            (last.iter().sum::<f32>() - lengths[GROUP - 1] as f32).abs() < 0.1,
            "after run {first}"
        );
        if first % 100 == 0 {
            let peak = &mut peaks[2 * first / RUNS];
            let now = allocated(&device);
            peak.count = peak.count.max(now.count);
            peak.bytes = peak.bytes.max(now.bytes);
        }
    }
    let [first, second] = peaks;
    let growth = format!("from {first:?} to {second:?}");
    assert!(second.count < first.count + first.count / 8, "{growth}");
    assert!(second.bytes < first.bytes + first.bytes / 8, "{growth}");
    Ok(())
}

#[test]
fn ten_thousand_runs_of_changing_shapes_level_off() -> Result<()> {
    // Ten lengths take turns, and drift through three times as many as a model keeps plans for.
    soak(&["Relu"], |run| 1 + (run / 20 + run % 10) % 200 * 49)
}

#[test]
#[ignore = "it takes a minute to overflow every cache"]
fn ten_thousand_runs_of_as_many_shapes_level_off() -> Result<()> {
    soak(&["Relu", "LogSoftmax", "Sign", "ReduceL1"], |run| {
        2 + run * 7919 % 9999
    })
}

#[test]
fn a_host_that_never_waits_does_not_fill_the_staging_memory() -> Result<()> {
    let device = gpu_with(&GpuOptions::new());
    let data = HostTensor::new(&vec![1.0_f32; 4 << 20], [4 << 20])?;
    let mut peak = 0;
    // These are 768 MiB.
    for _ in 0..48 {
        device.upload(&data)?.tanh()?;
        peak = peak.max(allocated(&device).bytes);
    }
    assert!(peak < 400 << 20, "{peak} bytes");
    device.wait()
}
