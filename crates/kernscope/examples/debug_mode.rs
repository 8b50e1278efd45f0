//! Finds the kernel that makes a NaN: first with a warning, then with an error.

use kernscope::{DebugMode, Device, OnNonFinite, Result, Tensor};

/// The fault: a probability that should be positive is not.
fn entropy(probabilities: &Tensor) -> Result<Tensor> {
    (probabilities * probabilities.log()?)?.sum(..)?.neg()
}

fn main() -> Result<()> {
    let device = Device::best();
    let probabilities = device.tensor(&[0.5_f32, 0.75, -0.25], [3])?;

    device.set_debug(Some(DebugMode::new()));
    println!(
        "the entropy is {}\n",
        entropy(&probabilities)?.item::<f32>()?
    );

    device.set_debug(Some(DebugMode::new().on_non_finite(OnNonFinite::Fail)));
    let error = entropy(&probabilities)?
        .to_host()
        .expect_err("the logarithm of -0.25 is NaN");
    println!("reading the entropy fails: {error}");
    Ok(())
}
