//! Quantised products: the kernels that they become, and that those give what the widened codes give.

use kernscope::{
    DType, Device, HostTensor, Model, ModelOptions, Result, Tensor, TensorType, Tolerance, Window,
};

use crate::harness::onnx::Graph;
use crate::harness::{assert_values, kernel_names, on_both};

const DEPTH: usize = 72;
const COLUMNS: usize = 64;

/// A function of `u8[2, DEPTH, 5, 5]` codes, of their `u8` zero point and of their `f32` scale.
type OnCodes = fn(&Tensor, &Tensor, &Tensor) -> Result<Tensor>;

/// Checks the kernels that a function becomes, and that they give what its eager calls give. Integers must be equal.
fn assert_plan(function: OnCodes, kernels: &[&str]) {
    on_both(|device| {
        let codes = device.upload(&seeded(DType::U8, &[2, DEPTH, 5, 5], 1))?;
        let zero_point = device.tensor(&[77_u8], [])?;
        let scale = device.tensor(&[0.01_f32], [])?;
        let compiled = device.compile(|x| Ok(vec![function(&x[0], &x[1], &x[2])?]));
        let (fused, profile) = device.profile(|| compiled.run(&[&codes, &zero_point, &scale]))?;
        // Only a GPU moves the channels of an image last, which takes copies.
        let mut names = kernel_names(&profile);
        names.retain(|name| *name != "Copy");
        assert_eq!(names, kernels);

        let expected = function(&codes, &zero_point, &scale)?.to_host()?;
        let tolerance = match expected.dtype() {
            DType::F32 => Tolerance {
                absolute: 1e-4,
                relative: 1e-5,
            },
            _ => Tolerance::EXACT,
        };
        tolerance.check(&fused[0].to_host()?, &expected).map(drop)
    });
}

/// Codes that cover their type.
fn seeded(dtype: DType, shape: &[usize], seed: u64) -> HostTensor {
    let ty = TensorType::new(dtype, shape);
    let mut random = fastrand::Rng::with_seed(seed);
    let bytes: Vec<_> = (0..ty.bytes()).map(|_| random.u8(..)).collect();
    HostTensor::from_bytes(ty, bytes).unwrap()
}

fn floats(beside: &Tensor, shape: &[usize], seed: u64) -> Result<Tensor> {
    let values = Device::cpu().randn(shape, seed)?.mul(0.001)?;
    beside.beside(values.to_host()?)
}

fn centre(codes: &Tensor, zero_point: &Tensor) -> Result<Tensor> {
    codes.cast(DType::I32)?.sub(zero_point.cast(DType::I32)?)
}

/// The pixels as the rows of a matrix.
fn rows(codes: &Tensor) -> Result<Tensor> {
    codes.permute([0, 2, 3, 1])
}

fn symmetric(beside: &Tensor, shape: &[usize], seed: u64) -> Result<Tensor> {
    beside
        .beside(seeded(DType::I8, shape, seed))?
        .cast(DType::I32)
}

fn asymmetric(beside: &Tensor, shape: &[usize], zero_points: &[usize]) -> Result<Tensor> {
    let codes = beside.beside(seeded(DType::U8, shape, 2))?;
    centre(&codes, &beside.beside(seeded(DType::U8, zero_points, 3))?)
}

/// A linear layer as dynamic quantisation writes it.
fn linear(codes: &Tensor, zero_point: &Tensor, scale: &Tensor, seed: u64) -> Result<Tensor> {
    let weights = symmetric(codes, &[DEPTH, COLUMNS], seed)?;
    let sums = centre(&rows(codes)?, zero_point)?.matmul(&weights)?;
    let scales = scale.mul(floats(codes, &[COLUMNS], seed)?)?;
    let scaled = sums.cast(DType::F32)?.mul(scales)?;
    scaled.add(floats(codes, &[COLUMNS], seed + 10)?)
}

const CORRECTED: &str = "Int8MatMul+Cast+Sub+Mul+Sub";
const LINEAR: &str = "Int8MatMul+Cast+Sub+Mul+Sub+Mul+Cast+Mul+Add";

#[test]
fn a_linear_layer_is_one_kernel() {
    assert_plan(|x, zero, scale| linear(x, zero, scale, 1), &[LINEAR]);
}

#[test]
fn layers_on_the_same_codes_are_joined() {
    assert_plan(
        |x, zero, scale| {
            let q = linear(x, zero, scale, 1)?;
            let k = linear(x, zero, scale, 2)?;
            let v = linear(x, zero, scale, 3)?;
            Tensor::concat(&[&v, &q, &k], 0)
        },
        &[LINEAR, "Concat"],
    );
}

#[test]
fn asymmetric_weights_take_the_sums_of_the_rows() {
    assert_plan(
        |x, zero, _| {
            let weights = asymmetric(x, &[COLUMNS, DEPTH], &[COLUMNS, 1])?.transpose(0, 1)?;
            rows(&centre(x, zero)?)?.matmul(&weights)
        },
        &[CORRECTED, &format!("{CORRECTED}+Mul+Sub")],
    );
}

#[test]
fn a_convolution_is_padded_with_its_zero_point() {
    assert_plan(
        |x, zero, _| {
            let filter = asymmetric(x, &[12, DEPTH, 3, 2], &[12, 1, 1, 1])?;
            let window = Window::new().uneven_padding([1, 0], [2, 1]).stride([2, 1]);
            centre(x, zero)?.conv(&filter, None, &window)
        },
        &[
            "Resample",
            "Int8Conv+Cast+Sub+Mul+Sub",
            "Int8Conv+Cast+Sub+Mul+Sub+Mul+Sub",
        ],
    );
}

fn dequantise(centred: &Tensor, scale: &Tensor) -> Result<Tensor> {
    centred.cast(DType::F32)?.mul(scale)
}

#[test]
fn dequantised_operands_are_multiplied_as_codes() {
    assert_plan(
        |x, zero, scale| {
            let weights = symmetric(x, &[DEPTH, COLUMNS], 2)?;
            let weights = dequantise(&weights, &floats(x, &[COLUMNS], 3)?)?;
            rows(&dequantise(&centre(x, zero)?, scale)?)?.matmul(&weights)
        },
        &[&format!("{CORRECTED}+Mul+Cast+Mul")],
    );
}

#[test]
fn a_dequantised_convolution_keeps_its_bias() {
    assert_plan(
        |x, zero, scale| {
            let filter = symmetric(x, &[12, DEPTH, 3, 2], 2)?;
            let filter = dequantise(&filter, &floats(x, &[12, 1, 1, 1], 3)?)?;
            let bias = floats(x, &[12], 4)?;
            dequantise(&centre(x, zero)?, scale)?.conv(&filter, Some(&bias), &Window::new())
        },
        &["Int8Conv+Cast+Sub+Mul+Sub+Mul+Cast+Mul+Add"],
    );
}

#[test]
fn scales_that_vary_along_the_sum_keep_the_floats_and_the_weights_are_folded() {
    assert_plan(
        |x, zero, scale| {
            let weights = symmetric(x, &[DEPTH, COLUMNS], 2)?;
            let weights = dequantise(&weights, &floats(x, &[DEPTH, 1], 3)?)?;
            rows(&dequantise(&centre(x, zero)?, scale)?)?.matmul(&weights)
        },
        &["Cast", "Cast+Sub+Cast+Mul", "MatMul"],
    );
}

/// On a GPU the convolution stores its channels last, and they are quantised where they lie.
#[test]
fn an_image_keeps_its_order_through_dynamic_quantisation() {
    let graph = Graph::new(
        &["x f32[1,1,1,3] -10 0 245"],
        &["w f32[2,1,1,1] 1 0.2"],
        &[
            "image = Conv x w",
            "codes,scale,zero = DynamicQuantizeLinear image",
            "y = DequantizeLinear codes scale zero",
        ],
    );
    on_both(|device| {
        let model = Model::from_bytes(device, graph.file(), &ModelOptions::new())?;
        let outputs = model.run(&[("x", &device.upload(&graph.inputs()[0].1)?)])?;
        let expected = [-10.0, 0.0, 245.0, -2.0, 0.0, 49.0];
        assert_values(&outputs[0], &[1, 2, 1, 3], &expected);
        Ok(())
    });
}
