//! Planned convolutional networks, whose images a GPU stores with their channels last.

use kernscope::{
    Device, Dispatch, HostTensor, Pooling, Result, Tensor, Tolerance, Wgsl, WgslKernel, Window,
};
use rayon::prelude::*;

use crate::harness::{gpu, gpu_alone, kernel_names};

type Network = fn(&Tensor) -> Result<Tensor>;

/// A constant that is the same on every device and in every recording.
fn weights<const RANK: usize>(x: &Tensor, shape: [usize; RANK]) -> Result<Tensor> {
    x.beside(Device::cpu().randn(shape, 1)?.mul(0.25)?.to_host()?)
}

fn conv(x: &Tensor, filter: [usize; 4], stride: usize) -> Result<Tensor> {
    let window = Window::new().stride([stride]).padding([filter[2] / 2]);
    x.conv(
        &weights(x, filter)?,
        Some(&weights(x, [filter[0]])?),
        &window,
    )
}

fn residual(x: &Tensor) -> Result<Tensor> {
    let stem = conv(x, [8, 3, 3, 3], 1)?
        .relu()?
        .pool(Pooling::Max, [2, 2], &Window::new())?;
    conv(&stem, [12, 8, 3, 3], 2)?
        .add(conv(&stem, [12, 8, 1, 1], 2)?)?
        .mean([2, 3])
}

fn separable(x: &Tensor) -> Result<Tensor> {
    let wide = conv(x, [6, 3, 1, 1], 1)?;
    let joined = Tensor::concat(&[&conv(&wide, [6, 1, 3, 3], 1)?, &wide.sigmoid()?], 1)?;
    conv(&joined, [6, 4, 3, 3], 1)
}

fn upsampling(x: &Tensor) -> Result<Tensor> {
    let wide = x.reshape([1, 18, 21])?.tanh()?;
    let long = wide.conv_transpose(
        &weights(x, [18, 12, 4])?,
        None,
        1,
        &Window::new().stride([2]),
    )?;
    // This filter is no constant, so each run puts it in order.
    long.conv(
        &x.reshape([378])?.slice(0, ..36)?.reshape([1, 12, 3])?,
        None,
        &Window::new().dilation([3]),
    )
}

/// Group norm and SiLU as exporters spell them, and then instance norm.
fn normalised(x: &Tensor) -> Result<Tensor> {
    let wide = conv(x, [20, 3, 3, 3], 1)?;
    let of_groups = weights(x, [4, 1])?;
    let of_channels = weights(x, [20, 1, 1])?;
    let scaled = wide
        .reshape([2, 4, 315])?
        .layer_norm(2, Some(&of_groups), Some(&of_groups), 1e-5)?
        .reshape(wide.shape())?
        .mul(&of_channels)?
        .add(&of_channels)?;
    let second = conv(&scaled.mul(scaled.sigmoid()?)?, [20, 20, 3, 3], 1)?;
    let instance = second.layer_norm(2, Some(&of_channels), None, 1e-5)?;
    conv(&instance.relu()?, [4, 20, 3, 3], 1)?.mean([2, 3])
}

/// Doubles the height by blending, and then pads the height and the width.
fn resampled(x: &Tensor) -> Result<Tensor> {
    let table = |indices: Vec<i32>, taps: usize| {
        x.beside(HostTensor::new(&indices, [taps, indices.len() / taps])?)
    };
    let neighbours = table((0..36).map(|at| at % 18 / 2 + at / 18).collect(), 2)?;
    let rows = table((-1..19).collect(), 1)?;
    let columns = table((-2..7).collect(), 1)?;
    let padded = conv(x, [16, 3, 3, 3], 1)?
        .resample_weighted(2, &[&neighbours], &[&weights(x, [2, 18])?])?
        .resample(2, &[&rows, &columns], &weights(x, [])?)?;
    conv(&padded, [4, 16, 3, 3], 1)?.mean([2, 3])
}

#[test]
fn channels_stay_last_between_convolutions() -> Result<()> {
    let cases: [(Network, &[&str]); 5] = [
        (
            resampled,
            &["Conv+Add", "Resample", "Resample", "Conv+Add", "Mean"],
        ),
        (
            normalised,
            &[
                "Conv+Add",
                "GroupNorm+Mul+Add+Mul+Add+Sigmoid+Mul",
                "Conv+Add",
                "GroupNorm+Mul+Relu",
                "Conv+Add",
                "Mean",
            ],
        ),
        (
            residual,
            &[
                "Conv+Add+Relu",
                "MaxPool",
                "MatMul+Add",
                "Conv+Add+Add",
                "Mean",
            ],
        ),
        (
            separable,
            &[
                "MatMul+Add",
                "Conv+Add",
                "Sigmoid",
                "Concat",
                "Conv+Add",
                "Copy",
            ],
        ),
        (upsampling, &["Tanh", "ConvTranspose", "Copy", "Conv"]),
    ];
    let x = gpu().randn([2, 3, 9, 7], 2)?;
    for (network, kernels) in cases {
        let compiled = gpu().compile(|x| Ok(vec![network(&x[0])?]));
        let (y, profile) = gpu().profile(|| compiled.run(&[&x]))?;
        assert_eq!(kernel_names(&profile), kernels);
        let expected = network(&Device::cpu().randn([2, 3, 9, 7], 2)?)?.to_host()?;
        Tolerance {
            absolute: 1e-4,
            relative: 1e-5,
        }
        .check(&y[0].to_host()?, &expected)?;
    }
    Ok(())
}

/// Planning uses rayon too, and a thread that waits for its own jobs takes up the caller's others.
#[test]
fn jobs_of_a_rayon_pool_can_plan_one_function() -> Result<()> {
    let compiled = gpu().compile(|x| {
        Ok(vec![(0..12).try_fold(x[0].clone(), |x, _| {
            conv(&x, [16, 16, 3, 3], 1)
        })?])
    });
    let run = |width| {
        assert_eq!(
            compiled.run(&[&gpu().randn([1, 16, 1, width], 2)?])?[0]
                .to_host()?
                .shape()[3],
            width
        );
        Ok(())
    };
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(8)
        .build()
        .unwrap();
    pool.install(|| (2..50).into_par_iter().try_for_each(run))
}

#[test]
fn a_kernel_that_replaces_conv_is_offered_the_plain_op() -> Result<()> {
    let device = gpu_alone();
    let shader = Wgsl::new("scale.wgsl", include_str!("user_kernels/scale.wgsl"));
    device.register(&WgslKernel::replacing("Conv", shader).dispatch(|call| {
        assert_eq!(
            (&call.inputs[0].shape[..], &call.outputs[0].shape[..]),
            (&[1, 3, 4, 5][..], &[1, 6, 4, 5][..])
        );
        Ok(Dispatch::decline("it only looks"))
    }))?;
    let layer = device.compile(|x| Ok(vec![conv(&x[0], [6, 3, 1, 1], 1)?]));
    let (_, profile) = device.profile(|| layer.run(&[&device.randn([1, 3, 4, 5], 1)?]))?;
    assert_eq!(kernel_names(&profile), ["Conv", "Add"]);
    Ok(())
}

#[test]
fn plans_share_one_copy_of_a_filter() -> Result<()> {
    let device = gpu_alone();
    let filter = Device::cpu().randn([16, 4, 3, 3], 1)?.to_host()?;
    let layer = device.compile(|x| {
        Ok(vec![x[0].conv(
            &x[0].beside(filter.clone())?,
            None,
            &Window::new(),
        )?])
    });
    for side in [5, 6] {
        layer.run(&[&device.randn([1, 4, side, side], 2)?])?;
        assert_eq!(device.memory().bytes_in_use, filter.bytes().len() as u64);
    }
    Ok(())
}
