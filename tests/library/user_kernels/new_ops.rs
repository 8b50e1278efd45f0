//! A new op is profiled, checked, planned and imported like any other.

use kernscope::{
    Attributes, Cost, CustomOp, DType, DebugMode, Device, Dispatch, ErrorKind, HostTensor, Model,
    ModelOptions, Result, Tensor, Wgsl, WgslKernel,
};

use super::{SCALE, apply, factor, scaling, unary};
use crate::harness::{
    Log, assert_error, assert_values, gpu_alone, kernel_names, on_both_alone, onnx,
};

fn scale() -> CustomOp {
    let reference = |inputs: &[HostTensor], attributes: &Attributes| {
        let factor = factor(attributes)?;
        let values: Vec<_> = inputs[0]
            .to_vec::<f32>()?
            .iter()
            .map(|x| factor * x)
            .collect();
        Ok(vec![HostTensor::new(&values, inputs[0].shape())?])
    };
    unary("Scale")
        .with_reference(reference)
        .with_cost(|_, _| Cost::new(11, 13))
}

fn registered(device: &Device) -> Result<CustomOp> {
    let op = scale();
    device.register(&scaling(&op, SCALE).label("my scale"))?;
    Ok(op)
}

#[test]
fn it_runs_on_views_with_attributes_and_is_profiled() {
    on_both_alone(|device| {
        let op = registered(device)?;
        let x = device.arange(DType::F32, 4)?.reshape([2, 2])?;
        let tripled = || {
            Tensor::custom(
                &op,
                &[&x.transpose(0, 1)?],
                Attributes::new().with("factor", 3.0),
            )
        };
        let (y, profile) = device.profile(tripled)?;
        assert_values(&y[0], &[2, 2], &[0.0, 6.0, 3.0, 9.0]);
        assert_values(&apply(&op, &x.slice(0, 1..)?)?, &[1, 2], &[4.0, 6.0]);
        assert_values(&apply(&op, &x.slice(0, ..0)?)?, &[0, 2], &[]);

        let record = &profile.kernels[0];
        assert_eq!(&*record.kernel.name, "Scale");
        assert_eq!(record.kernel.flops, 11);
        assert_eq!(record.kernel.bytes, 13);
        let expected_program = if device.is_gpu() {
            "my scale"
        } else {
            "reference"
        };
        assert_eq!(&*record.programs.last().unwrap().name, expected_program);
        Ok(())
    });
}

#[test]
fn debug_mode_checks_it() {
    on_both_alone(|device| {
        let op = registered(device)?;
        let log = Log::install(device, DebugMode::new());
        apply(&op, &device.full(f32::MAX, [1])?)?.to_host()?;
        log.assert_starts(&["Scale ", "Found Inf in the result of 'Scale'"]);
        Ok(())
    });
}

#[test]
fn a_model_uses_it_from_a_custom_domain_once_it_is_registered() {
    on_both_alone(|device| {
        let file = onnx::chain(&[
            ("/scale", "com.example::Scale", &[("factor", -4.0)]),
            ("/relu", "Relu", &[]),
        ]);
        let load = || Model::from_bytes(device, file.clone(), &ModelOptions::new());
        assert_error(load(), ErrorKind::Unsupported, &["Scale"]);
        let _op = registered(device)?;
        device.set_strict(true);
        let (y, profile) =
            device.profile(|| load()?.run(&[("x", &device.tensor(&[1.0_f32, -2.0], [2])?)]))?;
        assert_values(&y[0], &[2], &[0.0, 8.0]);
        assert_eq!(kernel_names(&profile), ["Scale", "Relu"]);
        assert_eq!(profile.kernels[0].kernel.nodes, ["/scale"]);
        Ok(())
    });
}

#[test]
fn a_model_uses_an_op_that_has_only_a_reference() {
    on_both_alone(|device| {
        device.register_op(&scale());
        let file = onnx::chain(&[("/scale", "com.example::Scale", &[("factor", 3.0)])]);
        let model = Model::from_bytes(device, file, &ModelOptions::new())?;
        assert_values(
            &model.run(&[("x", &device.tensor(&[1.0_f32, -2.0], [2])?)])?[0],
            &[2],
            &[3.0, -6.0],
        );
        Ok(())
    });
}

#[test]
fn a_declined_call_runs_the_reference_unless_the_device_is_strict() {
    on_both_alone(|device| {
        let op = scale();
        let x = device.full(3.0_f32, [1])?;
        device.register(
            &scaling(&op, SCALE).dispatch(|_| Ok(Dispatch::decline("it is too small"))),
        )?;
        assert_values(&apply(&op, &x)?, &[1], &[6.0]);
        device.set_strict(true);
        if device.is_gpu() {
            assert_error(
                apply(&op, &x),
                ErrorKind::Unsupported,
                &["Scale: ", "strict", "it is too small"],
            );
        }
        Ok(())
    });
}

#[test]
fn outputs_start_as_zeros_and_a_stray_read_stays_inside_the_tensor() -> Result<()> {
    let text = "
        @group(0) @binding(0) var<storage, read> x: array<f32>;
        @group(0) @binding(1) var<storage, read_write> first: array<f32>;
        @group(0) @binding(2) var<storage, read_write> stray: array<f32>;

        @compute @workgroup_size(1)
        fn main() {
            first[0] = x[0];
            stray[0] = x[arrayLength(&x) + 100u];
        }";
    let device = gpu_alone();
    let op = CustomOp::new("Stray", &["x"], |types, _| Ok([types, types].concat()));
    device.register(&WgslKernel::new(&op, Wgsl::new("stray.wgsl", text)))?;
    // The view's buffer goes on past its end, and the pool has used buffers for the outputs.
    let x = device.arange(DType::F32, 256)?.add(1.0)?.slice(0, ..3)?;
    drop([x.copy()?, x.copy()?]);
    let outputs = Tensor::custom(&op, &[&x], Attributes::new())?;
    assert_values(&outputs[0], &[3], &[1.0, 0.0, 0.0]);
    // WebGPU lets such a read give zero or any element of the binding.
    assert!(outputs[1].to_vec::<f32>()?[0] <= 3.0, "{}", outputs[1]);
    Ok(())
}

#[test]
fn a_chosen_entry_point_sees_narrow_types_as_words() -> Result<()> {
    let text = "
        @group(0) @binding(0) var<storage, read> x: array<u32>;
        @group(0) @binding(1) var<storage, read_write> y: array<u32>;

        @compute @workgroup_size(1)
        fn keep(@builtin(global_invocation_id) id: vec3u) {
            y[id.x] = x[id.x];
        }

        @compute @workgroup_size(1)
        fn invert(@builtin(global_invocation_id) id: vec3u) {
            y[id.x] = ~x[id.x];
        }";
    let device = gpu_alone();
    let op = unary("Invert");
    let kernel = WgslKernel::new(&op, Wgsl::new("bits.wgsl", text)).entry_point("invert");
    device.register(&kernel.dispatch(|call| {
        Ok(Dispatch::workgroups([
            call.outputs[0].bytes().div_ceil(4),
            1,
            1,
        ]))
    }))?;
    let reversed = device.arange(DType::U8, 5)?.slice_by(0, .., -1)?;
    assert_eq!(
        apply(&op, &reversed)?.to_vec::<u8>()?,
        [251, 252, 253, 254, 255]
    );
    Ok(())
}
