//! Times and profiles a small network, eagerly and as a fused plan.

use kernscope::{Device, Result, Tensor};

fn main() -> Result<()> {
    let device = Device::best();
    let hidden = device.randn([256, 512], 1)?;
    let bias = device.randn([512], 2)?;
    let output = device.randn([512, 10], 3)?;
    let network = |x: &Tensor| {
        let features = device.scope("hidden layer", || (x.matmul(&hidden)? + &bias)?.gelu())?;
        device.scope("output layer", || features.matmul(&output)?.softmax(-1))
    };
    let x = device.randn([64, 256], 4)?;

    // The first call compiles the shaders, which shows in its wall time but not in its kernels' time.
    for call in ["first", "second"] {
        let (_, times) = device.time(|| network(&x)?.to_host())?;
        println!("{call} call: {times}");
    }

    let (_, profile) = device.profile(|| network(&x))?;
    println!("\nEager:\n{profile}");

    let fused = device.compile(|inputs| Ok(vec![network(&inputs[0])?]));
    fused.run(&[&x])?;
    let (_, profile) = device.profile(|| fused.run(&[&x]))?;
    println!("\nCompiled:\n{profile}\n\n{:?}", device.memory());
    Ok(())
}
