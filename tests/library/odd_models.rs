//! Models that are valid, but far longer or more strangely named than any exporter would make them.

use kernscope::{Device, Model, ModelOptions, Result};

use crate::harness::{assert_values, on_both_alone, onnx::chain};

/// A pass that recursed would overflow the stack, and one that took quadratic time would not end.
#[test]
fn a_chain_of_100_000_nodes_loads_and_runs() -> Result<()> {
    let names: Vec<_> = (0..100_000)
        .map(|position| format!("n{position}"))
        .collect();
    let nodes: Vec<_> = names
        .iter()
        .map(|name| (name.as_str(), "Neg", &[][..]))
        .collect();
    let device = Device::cpu();
    let model = Model::from_bytes(&device, chain(&nodes), &ModelOptions::new())?;
    let outputs = model.run(&[("x", &device.tensor(&[3.0_f32], [1])?)])?;
    assert_values(&outputs[0], &[1], &[3.0]);
    Ok(())
}

#[test]
fn names_never_become_code() {
    let names = [
        "a\n}\nfn main( {",
        "b\0",
        "*/ c /*",
        "{{ d }} {% e",
        "@compute 語 \u{202e}",
    ];
    on_both_alone(|device| {
        let nodes: Vec<_> = names
            .into_iter()
            .zip(["Neg", "Softmax", "Log", "LogSoftmax", "Exp"])
            .map(|(name, op)| (name, op, &[][..]))
            .collect();
        let model = Model::from_bytes(device, chain(&nodes), &ModelOptions::new())?;
        let x = device.tensor(&[0.0, 3.0_f32.ln()], [2])?;
        let (outputs, profile) = device.profile(|| model.run(&[("x", &x)]))?;
        assert_values(&outputs[0], &[2], &[0.75, 0.25]);
        let mut sources: Vec<_> = profile
            .kernels
            .iter()
            .flat_map(|record| &record.kernel.nodes)
            .collect();
        sources.dedup();
        assert_eq!(sources, names);
        assert!(!profile.to_string().contains(['\0', '\u{202e}']));
        Ok(())
    });
}
