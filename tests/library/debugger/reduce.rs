//! What is left of a model, and that it still shows the finding.

use kernscope::{DebugOptions, Device, ErrorKind, FindingKind, ModelOptions, Reference, Result};

use super::cases::Folder;
use super::{gpu_with_wrong, load};
use crate::harness::onnx::Graph;
use crate::harness::{assert_error, gpu, on_both};

#[test]
fn a_nan_comes_down_to_one_node_and_one_number() {
    let nodes = ["a = Neg x", "b = Add a one", "log = Log b", "y = Exp log"];
    let graph = Graph::new(&["x f32[2,3] 0 0 0 0 5 0"], &["one f32[3] 1 1 1"], &nodes);
    on_both(|device| {
        let loaded = load(device, &graph)?;
        let folder = tempfile::tempdir()?;
        let reproducer = loaded
            .model
            .reduce(&loaded.inputs, None, &DebugOptions::new())?
            .unwrap();
        reproducer.save(&folder)?;
        let reduced = Folder::open(device, folder.path(), &ModelOptions::new())?;
        let inputs = reduced.inputs();
        assert_eq!(reduced.model.nodes().len(), 1);
        assert_eq!(inputs[0].1.to_vec::<f32>()?, [-4.0]);
        let diagnosis = reduced.model.check(&inputs, &DebugOptions::new())?;
        assert_eq!(
            diagnosis.findings,
            std::slice::from_ref(&reproducer.finding)
        );

        let driver = if device.is_gpu() {
            Device::adapters().remove(0).driver
        } else {
            "none".into()
        };
        let note = std::fs::read_to_string(folder.path().join("README.md"))?;
        assert!(
            note.contains(device.name()) && note.contains(&driver),
            "{note}"
        );
        assert_error(
            reproducer.save(&folder),
            ErrorKind::Invalid,
            &["is not an empty folder"],
        );
        Ok(())
    });
}

#[test]
fn a_fusion_keeps_all_its_nodes_and_a_loss_of_precision_those_that_show_it() -> Result<()> {
    let loaded = load(
        &gpu_with_wrong("Gelu", "x[i]"),
        &Graph::spelled_gelu("x f32[4] -1 2 3 4"),
    )?;
    let reproducer = loaded
        .model
        .reduce(&loaded.inputs, None, &DebugOptions::new())?
        .unwrap();
    assert_eq!(
        (reproducer.finding.kind, reproducer.nodes.len()),
        (FindingKind::Fusion, 5)
    );

    let nodes = [
        "a = Abs x",
        "square = Mul a a",
        "sum = ReduceSum square",
        "root = Sqrt sum",
        "y = Neg root",
    ];
    let loaded = load(gpu(), &Graph::new(&["x f16[2] 600 -800"], &[], &nodes))?;
    let reproducer = loaded
        .model
        .reduce(&loaded.inputs, Some(&Reference::F32), &DebugOptions::new())?
        .unwrap();
    assert_eq!(reproducer.nodes, ["square", "sum", "root"]);
    Ok(())
}

#[test]
fn a_finding_inside_a_branch_leaves_the_branch_behind() -> Result<()> {
    let branch = |node| Graph::new(&[], &[], &[node]);
    let graph = Graph::new(
        &["x f32[2] 1 2", "choice bool[] 1"],
        &[],
        &["a = Neg x", "y = If choice"],
    )
    .with_subgraph("then_branch", &branch("log = Log a"))
    .with_subgraph("else_branch", &branch("exp = Exp a"));
    let loaded = load(gpu(), &graph)?;
    let reproducer = loaded
        .model
        .reduce(&loaded.inputs, None, &DebugOptions::new())?
        .unwrap();
    assert_eq!(
        (&*reproducer.finding.node, reproducer.nodes),
        ("log", vec!["log".to_owned()])
    );
    Ok(())
}

#[test]
fn a_finding_in_what_a_loop_does_between_its_nodes_keeps_the_loop() -> Result<()> {
    let body = Graph::new(&["v f32[] 0"], &[], &["negated = Neg v"]);
    let nodes = ["a = Exp x", "y = Scan a num_scan_inputs=1"];
    let graph = Graph::new(&["x f32[2] 1 2"], &[], &nodes).with_subgraph("body", &body);
    let loaded = load(&Device::cpu(), &graph)?;
    let mut saved = loaded.run()?;
    saved[0].1 = kernscope::HostTensor::new(&[1.0_f32, 2.0], [2])?;
    let reproducer = loaded
        .model
        .reduce(
            &loaded.inputs,
            Some(&Reference::Saved(saved)),
            &DebugOptions::new(),
        )?
        .unwrap();
    assert_eq!(reproducer.nodes, ["y"]);
    Ok(())
}

#[test]
fn a_healthy_model_has_nothing_to_reduce() -> Result<()> {
    let loaded = load(gpu(), &Graph::new(&["x f32[1] 1"], &[], &["y = Log x"]))?;
    assert!(
        loaded
            .model
            .reduce(&loaded.inputs, None, &DebugOptions::new())?
            .is_none()
    );
    Ok(())
}
