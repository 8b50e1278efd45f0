//! Kernels in place of built-in ones. They compute something else, so that it shows which one ran.

use std::sync::mpsc;

use kernscope::{
    Attention, Attribute, Attributes, DType, Dispatch, ErrorKind, Model, ModelOptions, Pooling,
    Reduction, Result, Tensor, Wgsl, WgslKernel, Window,
};

use super::SCALE;
use crate::harness::onnx::Graph;
use crate::harness::{assert_error, assert_values, gpu_alone, kernel_names, on_both_alone};

/// Multiplies a vector by ten, and declines anything else.
fn tenfold(op: &str) -> WgslKernel {
    WgslKernel::replacing(op, Wgsl::new("scale.wgsl", SCALE)).dispatch(|call| {
        match call.inputs[0].shape[..] {
            [length] => Ok(Dispatch::threads([length, 1, 1]).uniform(&[10.0_f32])),
            _ => Ok(Dispatch::decline("it takes vectors")),
        }
    })
}

#[test]
fn a_replacement_runs_where_it_accepts_and_the_built_in_kernel_elsewhere() {
    on_both_alone(|device| {
        let x = device.ones(DType::F32, [2])?;
        assert_values(&x.softmax(0)?, &[2], &[0.5; 2]);
        device.register(&tenfold("Softmax"))?;
        let expected = if device.is_gpu() { 10.0 } else { 0.5 };
        assert_values(&x.softmax(0)?, &[2], &[expected; 2]);
        assert_values(&x.unsqueeze(0)?.softmax(1)?, &[1, 2], &[0.5; 2]);
        Ok(())
    });
}

#[test]
fn plans_are_made_again_and_fuse_nothing_into_a_replacement() -> Result<()> {
    let device = gpu_alone();
    let x = device.ones(DType::F32, [2])?;
    let function = device.compile(|x| Ok(vec![x[0].neg()?.relu()?.add(1.0)?]));
    assert_values(&function.run(&[&x])?[0], &[2], &[1.0; 2]);
    device.register(&tenfold("Relu"))?;
    let (y, profile) = device.profile(|| function.run(&[&x]))?;
    assert_eq!(kernel_names(&profile), ["Neg", "Relu", "Add"]);
    assert_values(&y[0], &[2], &[-9.0; 2]);
    Ok(())
}

#[test]
fn a_replaced_norm_is_followed_by_its_scale() -> Result<()> {
    let device = gpu_alone();
    device.register(&tenfold("RmsNorm"))?;
    let x = device.ones(DType::F32, [2])?;
    let scale = device.tensor(&[2.0_f32, 3.0], [2])?;
    assert_values(&x.rms_norm(0, Some(&scale), 0.0)?, &[2], &[20.0, 30.0]);
    Ok(())
}

#[test]
fn a_replaced_function_gets_numbers_and_broadcasts_as_whole_tensors() -> Result<()> {
    let text = "
        @group(0) @binding(0) var<storage, read> a: array<i32>;
        @group(0) @binding(1) var<storage, read> b: array<i32>;
        @group(0) @binding(2) var<storage, read_write> y: array<i32>;

        @compute @workgroup_size(1)
        fn main(@builtin(global_invocation_id) id: vec3u) {
            y[id.x] = 10 * a[id.x] + b[id.x];
        }";
    let device = gpu_alone();
    device.register(&WgslKernel::replacing(
        "Sub",
        Wgsl::new("digits.wgsl", text),
    ))?;
    let x = device.tensor(&[1, 2], [2])?;
    assert_eq!((7 - &x)?.to_vec::<i32>()?, [71, 72]);
    assert_eq!((x.unsqueeze(1)? - &x)?.to_vec::<i32>()?, [11, 12, 21, 22]);
    Ok(())
}

#[test]
fn a_replacement_is_told_the_settings_of_its_op() -> Result<()> {
    type Function = fn(&Tensor) -> Result<Tensor>;
    let new = Attributes::new;
    let ints = |values: &[i64]| Attribute::Ints(values.to_vec());
    let window = new()
        .with("size", 2)
        .with("stride", 3)
        .with("dilation", 1)
        .with("count_padding", 1);
    let cases: [(&str, Function, Attributes); 6] = [
        ("Softmax", |x| x.softmax(-1), new().with("axis", 2)),
        ("Max", |x| x.max([0, -1]), new().with("axes", ints(&[0, 2]))),
        (
            "Scan",
            |x| x.scan(Reduction::Prod, 1),
            new().with("axis", 1).with("reduction", "Prod"),
        ),
        (
            "RmsNorm",
            |x| x.rms_norm(-2, None, 0.5),
            new().with("axis", 1).with("epsilon", 0.5),
        ),
        (
            "AveragePool",
            |x| {
                x.pool(
                    Pooling::AverageWithPadding,
                    [2],
                    &Window::new().stride([3]).uneven_padding([1], [0]),
                )
            },
            window.with("padding_before", 1).with("padding_after", 0),
        ),
        (
            "Attention",
            |x| x.attention(x, x, &Attention::new().causal(true)),
            new().with("scale", 0.5).with("causal", 1),
        ),
    ];
    let device = gpu_alone();
    let (sender, told) = mpsc::channel();
    let x = device.ones(DType::F32, [2, 3, 4])?;
    for (op, function, expected) in cases {
        let sender = sender.clone();
        device.register(&tenfold(op).dispatch(move |call| {
            sender.send(call.attributes.clone()).unwrap();
            Ok(Dispatch::decline("it only listens"))
        }))?;
        function(&x)?;
        assert_eq!(told.try_iter().next(), Some(expected), "{op}");
        told.try_iter().for_each(drop);
    }
    Ok(())
}

#[test]
fn a_kernel_for_attention_gets_ranges_of_keys_as_a_mask() -> Result<()> {
    // Two keys are valid, so the first of three causal queries sees none.
    let graph = Graph::new(
        &["v f32[1,1,3,1] 10 30 90"],
        &["zeros f32[1,1,3,1] 0 0 0", "length i64[1] 2"],
        &["y = Attention zeros zeros v _ _ _ length is_causal=1"],
    );
    let device = gpu_alone();
    let model = Model::from_bytes(&device, graph.with_opset(24).file(), &ModelOptions::new())?;
    let v = device.tensor(&[10.0_f32, 30.0, 90.0], [1, 1, 3, 1])?;
    let expected = [0.0, 10.0, 20.0];
    let (y, profile) = device.profile(|| model.run(&[("v", &v)]))?;
    assert_eq!(kernel_names(&profile), ["Attention"]);
    assert_values(&y[0], &[1, 1, 3, 1], &expected);

    let (sender, told) = mpsc::channel();
    device.register(&tenfold("Attention").dispatch(move |call| {
        sender.send(call.inputs[3].dtype).unwrap();
        Ok(Dispatch::decline("it only listens"))
    }))?;
    assert_values(&model.run(&[("v", &v)])?[0], &[1, 1, 3, 1], &expected);
    assert_eq!(told.try_iter().next(), Some(DType::Bool));
    Ok(())
}

#[test]
fn an_unknown_name_is_an_error_that_lists_the_known_ones() {
    on_both_alone(|device| {
        assert_error(
            device.register(&tenfold("SoftMax")),
            ErrorKind::Invalid,
            &["\"SoftMax\"", "Softmax"],
        );
        Ok(())
    });
}
