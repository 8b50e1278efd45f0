//! What a mixture of experts reads, keeps and waits for.

use kernscope::{Model, ModelOptions, Profile, Result};
use kernscope_onnx_writer::{GraphWriter, NodeWriter, TensorWriter};

use crate::harness::{gpu_alone, random};

const EXPERTS: usize = 16;
const WIDTH: usize = 64;
/// The bytes of one expert's matrix, in either layer.
const MATRIX_BYTES: u64 = (4 * WIDTH * WIDTH) as u64;

/// Profiles a run on other tokens than those for which the model was planned.
fn second_run(tokens: usize) -> Result<Profile> {
    let layer = |name, seed| TensorWriter::new(name, &random(&[EXPERTS, WIDTH, WIDTH], seed));
    let file = GraphWriter::new()
        .input(&format!("x f32[{tokens},{WIDTH}]"))
        .input(&format!("logits f32[{tokens},{EXPERTS}]"))
        .weight(layer("first", 1))
        .weight(layer("last", 2))
        .node(NodeWriter::parse(
            "y = com.microsoft::MoE x logits first _ last k=2",
        ))
        .output("y")
        .model(21);
    let device = gpu_alone();
    device.set_strict(true);
    let model = Model::from_bytes(&device, file, &ModelOptions::new())?;
    let x = device.upload(&random(&[tokens, WIDTH], 3))?;
    let run = |seed| {
        let logits = device.upload(&random(&[tokens, EXPERTS], seed))?;
        model.run(&[("x", &x), ("logits", &logits)])
    };
    run(4)?;
    let (_, profile) = device.profile(|| run(5))?;
    assert!(
        profile
            .kernels
            .iter()
            .all(|record| record.kernel.op != "Wait")
    );
    Ok(profile)
}

#[test]
fn a_token_waits_for_nothing_and_costs_the_bytes_of_its_own_experts() -> Result<()> {
    let profile = second_run(1)?;
    let matmuls = profile
        .kernels
        .iter()
        .filter(|record| record.kernel.op == "ExpertMatMul");
    let matrices: Vec<_> = matmuls
        .map(|record| record.kernel.bytes / MATRIX_BYTES)
        .collect();
    assert_eq!(matrices, [2, 2]);
    Ok(())
}

#[test]
fn a_prompt_waits_for_nothing_and_copies_no_weights_for_its_tokens() -> Result<()> {
    let tokens = 200;
    let profile = second_run(tokens)?;
    let weights = 2 * EXPERTS as u64 * MATRIX_BYTES;
    let activations = (2 * tokens * 4 * WIDTH) as u64;
    assert!(
        profile.peak_bytes < weights + 6 * activations,
        "{}",
        profile.peak_bytes
    );
    Ok(())
}
