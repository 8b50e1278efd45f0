//! The project that `cargo xtask install` builds on the packaged library. Its argument is MiniLM's fixtures.

use kernscope::{Device, Result};

fn main() -> Result<()> {
    let device = Device::gpu()?;
    let x = device.tensor(&[1.0_f32, 2.0, 3.0, 4.0], [2, 2])?;
    assert_eq!(x.matmul(&x)?.to_vec::<f32>()?, [7.0, 10.0, 15.0, 22.0]);
    #[cfg(feature = "default")]
    minilm(
        &device,
        std::env::args()
            .nth(1)
            .expect("no folder is given")
            .as_ref(),
    )?;
    Ok(())
}

#[cfg(feature = "default")]
fn minilm(device: &Device, folder: &std::path::Path) -> Result<()> {
    let model = kernscope::Model::load(device, folder.join("model.onnx"))?;
    let case = kernscope::npy::read_archive(std::fs::File::open(folder.join("case_1.npz"))?)?;
    let case: std::collections::HashMap<_, _> = case.into_iter().collect();
    let names = model.inputs().iter().map(|port| port.name.as_str());
    let tensors = names
        .clone()
        .map(|name| device.upload(&case[name]))
        .collect::<Result<Vec<_>>>()?;
    let output = model.run(&names.zip(&tensors).collect::<Vec<_>>())?[0].to_host()?;
    kernscope::Tolerance {
        absolute: 1e-4,
        relative: 0.0,
    }
    .check(&output, &case["last_hidden_state"])?;
    println!("MiniLM agrees with ONNX Runtime on {}", device.name());
    Ok(())
}
