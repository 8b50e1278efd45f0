//! Devices with low limits. They are strict here, so a right result is one that the GPU computed.

use kernscope::wgpu::{self, BufferUsages, Features};
use kernscope::{
    DType, DebugMode, Device, ErrorKind, GpuOptions, HostTensor, Model, ModelOptions, OnNonFinite,
    Result, Tensor,
};

use crate::harness::{
    Application, Log, assert_as_on_cpu, assert_error, assert_values, gpu_with, onnx, random,
};

/// The `f32`s that fit a binding. A buffer holds four times as many.
const BINDING: usize = 1024;

fn strict(device: Device) -> Device {
    device.set_strict(true);
    device
}

fn small_bindings() -> Device {
    strict(Application::with_bindings_of(4 * BINDING as u64).kernscope())
}

#[test]
fn a_portable_device_has_the_default_limits_and_no_feature() {
    let device = gpu_with(&GpuOptions::new().portable(true));
    let (wgpu, _) = device.wgpu().unwrap();
    let limits = wgpu.limits();
    assert_eq!(wgpu.features(), Features::CORE_FEATURES_AND_LIMITS);
    assert_eq!(limits.max_immediate_size, 0);
    assert_eq!(limits.max_storage_buffer_binding_size, 128 << 20);
    assert_eq!(limits.max_buffer_size, 256 << 20);
    assert_eq!(limits.max_storage_buffers_per_shader_stage, 8);
    assert_eq!(limits.max_compute_workgroup_storage_size, 16 << 10);
    assert!(device.name().ends_with(", portable"), "{}", device.name());
}

#[test]
fn elementwise_ops_take_tensors_on_either_side_of_each_limit() {
    let device = small_bindings();
    for limit in [BINDING, 4 * BINDING] {
        for length in [limit - 1, limit, limit + 1] {
            let inputs = [random(&[length], 1), random(&[length], 2)];
            assert_as_on_cpu(&device, &inputs, |x| x[0].mul(&x[1])?.relu());
        }
    }
    // Only the result is large.
    assert_as_on_cpu(&device, &[random(&[70, 1], 1), random(&[90], 2)], |x| {
        x[0].gt(&x[1])
    });
}

#[test]
fn a_table_past_both_limits_is_an_embedding_and_the_tied_projection() -> Result<()> {
    let device = small_bindings();
    let table = random(&[500, 12], 1);
    // Entry 85 lies across the end of the first chunk. One token makes a matmul that computes its own row.
    for tokens in [&[0_i64, 84, 85, 86, 499, -1, 250, 3, 341, 7][..], &[85]] {
        let inputs = [
            table.clone(),
            HostTensor::new(tokens, [tokens.len()])?,
            random(&[500], 2),
        ];
        assert_as_on_cpu(&device, &inputs, |x| {
            let hidden = x[0].gather(&x[1], 0)?.rms_norm(-1, None, 1e-5)?;
            hidden
                .matmul(&x[0].transpose(0, 1)?)?
                .add(&x[2])?
                .softmax(-1)
        });
    }
    let spoiled = device
        .upload(&table)?
        .gather(&device.full(500_i32, [1])?, 0)?;
    assert_error(
        spoiled.to_host(),
        ErrorKind::Invalid,
        &["Gather: index 500 is out of range"],
    );
    Ok(())
}

#[test]
fn any_op_takes_a_small_view_of_a_large_tensor() {
    let device = small_bindings();
    let inputs = [random(&[300, 20], 1)];
    assert_as_on_cpu(&device, &inputs, |x| x[0].slice(0, 290..)?.sum(..));
    assert_as_on_cpu(&device, &inputs, |x| x[0].slice(1, 3..4)?.max(..));
    assert_as_on_cpu(&device, &inputs, |x| {
        x[0].slice_by(0, 280.., -1)?
            .slice(1, ..5)?
            .argsort(0, false)
    });
}

#[test]
fn what_cannot_be_split_is_an_error_with_the_node_the_size_and_the_limit() -> Result<()> {
    let device = Application::with_bindings_of(4096).kernscope();
    let file = onnx::chain(&[("first", "Relu", &[]), ("weights", "Softmax", &[])]);
    let model = Model::from_bytes(&device, file, &ModelOptions::new())?;
    let run = |length: usize| model.run(&[("x", &device.zeros(DType::F32, [length])?)]);
    let parts = [
        "node 'weights' (Softmax)",
        "f32[1025] has 4100 bytes",
        "limit of 4096 for a binding",
    ];
    assert_error(run(1025), ErrorKind::Unsupported, &parts);
    assert_error(
        run(64 * 1024 + 1),
        ErrorKind::OutOfMemory,
        &["262148 bytes", "limit of 262144 for a tensor"],
    );
    assert_values(&run(1024)?[0], &[1024], &[1.0 / 1024.0; 1024]);
    Ok(())
}

#[test]
fn the_host_and_debug_mode_see_every_chunk() -> Result<()> {
    let device = Application::with_bindings_of(4096).kernscope();
    // This device has no `f64` arithmetic.
    let doubled = device.arange(DType::F64, 3000)?.mul(2)?;
    assert_eq!(
        doubled.to_vec::<f64>()?,
        Vec::from_iter((0..6000).step_by(2).map(f64::from))
    );
    Log::install(&device, DebugMode::new().on_non_finite(OnNonFinite::Fail));
    let root = device
        .arange(DType::F32, 3000)?
        .neg()?
        .add(2997.5)?
        .sqrt()?;
    assert_error(
        root.to_host(),
        ErrorKind::NotFinite,
        &["2 of 3000 elements", "index 2998"],
    );
    Ok(())
}

#[test]
fn a_callers_buffer_may_be_larger_than_a_binding() -> Result<()> {
    let application = Application::with_bindings_of(4096);
    let device = application.kernscope();
    let values = random(&[3001], 1);
    let buffer = application.buffer(4 * 3001, BufferUsages::COPY_SRC | BufferUsages::COPY_DST);
    device.copy_to_buffer(&device.upload(&values)?, &buffer)?;
    assert_eq!(
        device.tensor_from_buffer(&buffer, values.ty())?.to_host()?,
        values
    );
    Ok(())
}

#[test]
fn a_concat_of_a_hundred_inputs_needs_only_eight_bindings() {
    let inputs = Vec::from_iter((0..100).map(|seed| random(&[4, 4], seed)));
    assert_as_on_cpu(&small_bindings(), &inputs, |x| {
        Tensor::concat(&Vec::from_iter(x), 1)
    });
}

#[test]
fn grids_fold_at_the_limit_of_a_side() -> Result<()> {
    let limits = wgpu::Limits {
        max_compute_workgroups_per_dimension: 15,
        ..Default::default()
    };
    let device = strict(Application::open_within(Features::empty(), limits).kernscope());
    // A workgroup has 256 threads, which take four elements each, or one pick.
    for elements in [15 * 1024 - 1, 15 * 1024, 15 * 1024 + 1] {
        let indices = HostTensor::new(&Vec::from_iter((0..elements as i32).rev()), [elements])?;
        let inputs = [random(&[elements], 1), indices];
        assert_as_on_cpu(&device, &inputs, |x| {
            Tensor::concat(&[&x[0].neg()?, &x[0].gather(&x[1], 0)?], 0)
        });
    }
    Ok(())
}

#[test]
fn a_batch_may_have_more_members_than_a_side_of_a_grid() {
    let device = strict(gpu_with(&GpuOptions::new().portable(true)));
    let inputs = [random(&[65_536, 1, 2], 1)];
    assert_as_on_cpu(&device, &inputs, |x| {
        x[0].transpose(1, 2)?.matmul(&x[0])?.softmax(-1)
    });
}
