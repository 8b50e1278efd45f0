//! Models that are valid, but far longer or more strangely named than any exporter would make them.

use std::time::Instant;

use kernscope::{Device, Model, ModelOptions, Result};

use crate::harness::{assert_values, on_both_alone, onnx::chain};

#[test]
fn a_chain_of_100_000_nodes_loads_and_runs_in_linear_time() -> Result<()> {
    let seconds = |length: usize| {
        let names: Vec<_> = (0..length).map(|position| format!("n{position}")).collect();
        let contents = chain(
            &names
                .iter()
                .map(|name| (&**name, "Neg", &[][..]))
                .collect::<Vec<_>>(),
        );
        let device = Device::cpu();
        let start = Instant::now();
        let model = Model::from_bytes(&device, contents, &ModelOptions::new())?;
        let loaded = start.elapsed();
        assert_values(
            &model.run(&[("x", &device.tensor(&[3.0_f32], [1])?)])?[0],
            &[1],
            &[3.0],
        );
        Result::<_>::Ok([loaded, start.elapsed()].map(|time| time.as_secs_f64()))
    };
    // Linear time gives a ratio of 50 and quadratic time one of 2,500, which leaves room for a busy machine.
    for (short, long) in seconds(2_000)?.into_iter().zip(seconds(100_000)?) {
        assert!(
            long < 500.0 * short,
            "2,000 nodes took {short} s, and 100,000 took {long} s"
        );
    }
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
