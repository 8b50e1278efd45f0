//! Adds an op with a WGSL kernel, profiles it, and then shows the error for a broken shader.

use kernscope::{
    Attributes, CustomOp, Device, Dispatch, HostTensor, Result, Tensor, Wgsl, WgslKernel,
};

fn slope(attributes: &Attributes) -> Result<f32> {
    Ok(attributes.float("slope")?.unwrap_or(0.01))
}

fn main() -> Result<()> {
    let device = Device::best();

    let leaky_relu = CustomOp::new("LeakyRelu", &["x"], |inputs, _| Ok(inputs.to_vec()))
        .with_reference(|inputs, attributes| {
            let x = inputs[0].to_vec::<f32>()?;
            let slope = slope(attributes)?;
            let y: Vec<_> = x
                .into_iter()
                .map(|x| if x < 0.0 { slope * x } else { x })
                .collect();
            Ok(vec![HostTensor::new(&y, inputs[0].shape())?])
        });
    let shader = Wgsl::new("leaky_relu.wgsl", include_str!("leaky_relu.wgsl"));
    let kernel = WgslKernel::new(&leaky_relu, shader)
        .dispatch(|call| {
            let elements = call.outputs[0].shape.elements();
            let slope = slope(call.attributes)?;
            Ok(Dispatch::threads([elements, 1, 1]).uniform(&[slope]))
        })
        .zero_outputs(false);
    device.register(&kernel)?;

    let x = device.tensor(&[-4.0_f32, -2.0, 0.0, 2.0], [2, 2])?;
    let apply = || Tensor::custom(&leaky_relu, &[&x], Attributes::new().with("slope", 0.25));
    let (y, profile) = device.profile(apply)?;
    println!("{}\n\n{profile}\n", y[0]);

    let conv_transpose = CustomOp::new("ConvTranspose2D", &["x"], |inputs, _| Ok(inputs.to_vec()));
    let shader = Wgsl::new(
        "conv_transpose_2d.wgsl",
        include_str!("conv_transpose_2d.wgsl"),
    );
    let error = device
        .register(&WgslKernel::new(&conv_transpose, shader))
        .expect_err("the shader is broken");
    println!(
        "{error}\n\nThe device still works: the sum is {}",
        apply()?[0].sum(..)?.item::<f32>()?
    );
    Ok(())
}
