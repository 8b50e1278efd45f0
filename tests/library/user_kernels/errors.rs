//! What is wrong with a kernel is an error that says where, and the device goes on.

use kernscope::wgpu::Features;
use kernscope::{
    CustomOp, DType, Device, Dispatch, Error, ErrorKind, HostTensor, Result, Wgsl, WgslKernel,
};

use super::{SCALE, apply, scaling, unary};
use crate::harness::{Application, assert_error, assert_values, gpu_alone, on_both, on_both_alone};

const BROKEN: &str =
    include_str!("../../../crates/kernscope/examples/custom_kernel/conv_transpose_2d.wgsl");

fn assert_usable(device: &Device) -> Result<()> {
    assert_values(&(device.ones(DType::F32, [2])? + 1.0)?, &[2], &[2.0; 2]);
    Ok(())
}

#[test]
fn a_broken_shader_is_reported_with_op_label_file_line_column_and_snippet() {
    on_both_alone(|device| {
        let shader = Wgsl::new("shaders/conv_transpose_2d.wgsl", BROKEN);
        let kernel = WgslKernel::new(&unary("ConvTranspose2D"), shader).label("upsample");
        let parts = [
            "ConvTranspose2D: ",
            "'upsample'",
            "shaders/conv_transpose_2d.wgsl:7:12",
            "return x[index] * 0.5;",
            "^^^",
        ];
        assert_error(device.register(&kernel), ErrorKind::Shader, &parts);
        assert_usable(device)
    });
}

#[test]
fn a_shader_is_validated_for_given_features_with_no_gpu() {
    let validate =
        |text, features| kernscope_wgpu::validate("blur", &Wgsl::new("blur.wgsl", text), features);
    let half = "enable f16;\nconst HALF = 0.5h;";
    assert_eq!(validate(half, Features::SHADER_F16), Ok(()));
    assert_error(
        validate(half, Features::empty()),
        ErrorKind::Shader,
        &["'blur'", "blur.wgsl:1:8", "f16"],
    );
    let unfinished = "fn weight() -> f32 {\n    return 1.0 +;\n}";
    assert_error(
        validate(unfinished, Features::empty()),
        ErrorKind::Shader,
        &["blur.wgsl:2:17", "return 1.0 +;"],
    );
}

#[test]
fn declarations_are_checked_against_the_tensors_and_the_device() -> Result<()> {
    use ErrorKind::{Invalid, Shader};
    // Each case replaces some text of a sound shader, and gives the kind and the parts of the error.
    let cases: [(&str, &str, ErrorKind, &[&str]); 8] = [
        (
            "f32",
            "i32",
            Invalid,
            &[
                "'x' at shaders/scale.wgsl:1:",
                "array of i32",
                "the input is f32[4]",
            ],
        ),
        (
            "read> x",
            "read_write> x",
            Invalid,
            &["'x' at", "must be var<storage, read>"],
        ),
        (
            "x: array<f32>",
            "x: array<f32, 5>",
            Invalid,
            &["takes at least 20 bytes", "has 16"],
        ),
        (
            "@binding(1)",
            "@binding(7)",
            Invalid,
            &["'y' at", "binding 7"],
        ),
        (
            "@group(0) @binding(1)",
            "@group(1) @binding(1)",
            Shader,
            &["'y' at", "not in group 0"],
        ),
        (
            "@compute",
            "@compute @workgroup_size(1) fn other() {} @compute",
            Shader,
            &["choose one"],
        ),
        (
            "@workgroup_size(64)",
            "@workgroup_size(256, 256)",
            Shader,
            &["the pipeline of the shader 'scale'"],
        ),
        (
            SCALE,
            "@compute @workgroup_size(1) fn main() {}",
            Invalid,
            &["never uses binding 1"],
        ),
    ];
    let device = gpu_alone();
    let x = device.ones(DType::F32, [4])?;
    for (old, new, kind, parts) in cases {
        let op = unary("Scale");
        let result = device
            .register(&scaling(&op, &SCALE.replace(old, new)))
            .and_then(|()| apply(&op, &x));
        assert_error(result, kind, &[&["Scale: "], parts].concat());
    }
    assert_usable(&device)
}

#[test]
fn a_dispatch_that_cannot_be_made_names_the_op() -> Result<()> {
    let device = Application::open(Features::empty()).kernscope();
    let x = device.ones(DType::F32, [4])?;
    for (dispatch, part) in [
        (
            Ok(Dispatch::workgroups([1, usize::MAX, 1]).uniform(&[1.0_f32])),
            "past the device's limit",
        ),
        (
            Ok(Dispatch::threads([4, 1, 1])),
            "takes 4 bytes, but the dispatch gives 0",
        ),
        (
            Ok(Dispatch::threads([4, 1, 1]).uniform(&[0_u32; 1 << 15])),
            "max_*_buffer_binding_size",
        ),
        (
            Err(Error::new(ErrorKind::Invalid, "my own words")),
            "my own words",
        ),
    ] {
        let op = unary("Scale");
        device.register(&scaling(&op, SCALE).dispatch(move |_| dispatch.clone()))?;
        assert_error(apply(&op, &x), ErrorKind::Invalid, &["Scale: ", part]);
    }
    assert_usable(&device)
}

#[test]
fn faults_in_the_definition_of_an_op_name_it() {
    on_both(|device| {
        let x = device.ones(DType::F32, [4])?;
        let picky = CustomOp::new("Mine", &["x"], |_, _| {
            Err(Error::new(ErrorKind::Invalid, "my own words"))
        });
        let wrong = unary("Mine").with_reference(|_, _| Ok(vec![HostTensor::new(&[1_u8], [1])?]));
        assert_error(
            apply(&picky, &x),
            ErrorKind::Invalid,
            &["Mine: my own words"],
        );
        assert_error(
            apply(&wrong, &x),
            ErrorKind::Invalid,
            &["Mine: ", "returned u8[1]"],
        );
        assert_error(
            apply(&unary("Mine"), &x),
            ErrorKind::Unsupported,
            &["Mine: it has no CPU reference"],
        );
        Ok(())
    });
}
