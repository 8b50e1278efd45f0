//! The debugger on a real model.

use kernscope::{
    DebugOptions, Device, FindingKind, Model, ModelOptions, Reference, Result, Tensor,
};

use super::cases::Folder;
use super::{assert_findings, gpu_with_wrong};
use crate::harness::{fixtures, gpu, gpu_alone};

fn file() -> Vec<u8> {
    std::fs::read(fixtures().join("minilm/model.onnx"))
        .expect("`cargo xtask fixtures` makes the fixtures")
}

/// Six tokens, of which the last two are masked.
fn inputs(device: &Device) -> Result<Vec<(&'static str, Tensor)>> {
    let values = [
        ("input_ids", [101_i64, 7592, 2088, 102, 0, 0]),
        ("attention_mask", [1, 1, 1, 1, 0, 0]),
        ("token_type_ids", [0; 6]),
    ];
    values
        .into_iter()
        .map(|(name, row)| Ok((name, device.tensor(&row, [1, 6])?)))
        .collect()
}

#[test]
fn it_has_no_findings_and_is_debugged_in_twice_the_memory_of_a_run() -> Result<()> {
    let device = gpu_alone();
    let options = DebugOptions::new();
    let model = Model::from_bytes(&device, file(), &ModelOptions::new())?;
    let inputs = inputs(&device)?;
    model.source_nodes(&inputs)?;
    let plain = device.memory().peak_bytes;
    for diagnosis in [
        model.check(&inputs, &options)?,
        model.compare(&inputs, &Reference::Cpu, &options)?,
    ] {
        assert_findings(&diagnosis, &[]);
        assert!(
            diagnosis.steps.len() > 40 && diagnosis.notes.is_empty(),
            "{diagnosis}"
        );
    }
    assert!(
        device.memory().peak_bytes <= 2 * plain,
        "{:?} against {plain}",
        device.memory()
    );
    Ok(())
}

#[test]
fn a_huge_weight_is_found_in_its_layer() -> Result<()> {
    // In the file, a weight's name is followed by the tag and the two-byte length of its 384 numbers.
    let mut file = file();
    let name = b"encoder.layer.3.attention.output.LayerNorm.weight\x4a\x80\x0c";
    let start = file
        .windows(name.len())
        .position(|window| window == name)
        .unwrap()
        + name.len();
    file[start + 40..][..4].copy_from_slice(&f32::MAX.to_le_bytes());
    let model = Model::from_bytes(gpu(), file, &ModelOptions::new())?;
    let diagnosis = model.check(&inputs(gpu())?, &DebugOptions::new())?;
    assert!(
        diagnosis.findings[0].layer.starts_with("encoder/layer.3/"),
        "{diagnosis}"
    );
    Ok(())
}

#[test]
fn a_wrong_kernel_is_named_alone_and_reduced_to_its_node() -> Result<()> {
    let device = gpu_with_wrong("Softmax", "1.0 / (1.0 + exp(-x[i]))");
    let options = DebugOptions::new();
    let model = Model::from_bytes(&device, file(), &ModelOptions::new())?;
    let inputs = inputs(&device)?;
    let names: Vec<_> = (0..6)
        .map(|layer| format!("/encoder/layer.{layer}/attention/self/Softmax"))
        .collect();
    let expected: Vec<_> = names
        .iter()
        .map(|name| (FindingKind::Mismatch, &**name))
        .collect();
    assert_findings(
        &model.compare(&inputs, &Reference::Cpu, &options)?,
        &expected,
    );

    let folder = tempfile::tempdir()?;
    model
        .reduce(&inputs, None, &options)?
        .unwrap()
        .save(&folder)?;
    let reduced = Folder::open(&device, folder.path(), &ModelOptions::new())?;
    let inputs = reduced.inputs();
    assert_eq!(reduced.model.nodes().len(), 1);
    assert_eq!(inputs[0].1.shape().elements(), 1);
    let diagnosis = reduced.model.compare(&inputs, &Reference::Cpu, &options)?;
    assert_findings(&diagnosis, &expected[..1]);
    Ok(())
}
