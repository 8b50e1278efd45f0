//! Models from PyTorch's exporter, whose nodes name their module and their line of Python.

use kernscope::{
    DebugOptions, Device, Diagnosis, Grouping, Model, ModelOptions, Report, Result, Tensor,
};
use kernscope_onnx_writer::{GraphWriter, NodeWriter, TensorWriter};

/// Two blocks of a linear layer and a logarithm. That of the second gets a negative number.
fn load(device: &Device, options: &ModelOptions) -> Result<Model> {
    let mut graph = GraphWriter::new()
        .input("h0 f32[1,2]")
        .weight(TensorWriter::parse("w0 f32[2,2] 9 0 0 9"))
        .weight(TensorWriter::parse("w1 f32[2,2] -1 0 0 1"));
    for block in 0..2 {
        let next = block + 1;
        let linear = NodeWriter::parse(&format!("l{block} = MatMul h{block} w{block}"))
            .named(&format!("node_MatMul_{block}"))
            .exported_from(&format!("net.blocks.{block}.fc"), 7, "x = self.fc(x)");
        let logarithm = NodeWriter::parse(&format!("h{next} = Log l{block}"))
            .named(&format!("node_log_{block}"))
            .exported_from(&format!("net.blocks.{block}"), 8, "return x.log()");
        graph = graph.node(linear).node(logarithm);
    }
    Model::from_bytes(device, graph.output("h2").model(17), options)
}

fn input(device: &Device) -> Result<Tensor> {
    device.tensor(&[1.0_f32, 2.0], [1, 2])
}

#[test]
fn a_profile_has_the_modules_as_layers_and_names_the_lines() -> Result<()> {
    let device = Device::cpu();
    let model = load(&device, &ModelOptions::new())?;
    let inputs = [("h0", &input(&device)?)];
    let (_, profile) = device.profile(|| model.run(&inputs))?;
    let mut report = Report::from(&profile);
    report.source_nodes = model.source_nodes(&inputs)?;

    let layers: Vec<_> = report.layers.iter().map(|layer| &*layer.name).collect();
    assert_eq!(layers, ["net", "blocks.0", "fc", "blocks.1", "fc"]);
    let text = format!("{:200}", report.by(Grouping::Kernel));
    assert!(text.contains("net.blocks.1.fc (net.py:7)"), "{text}");

    let saved = Report::from_json(&report.to_json().unwrap()).unwrap();
    let node = &saved.source_nodes[2];
    assert_eq!(node.layer, "net/blocks.1/fc");
    assert_eq!(node.location, "/src/net.py:7");
    assert_eq!(node.code, "x = self.fc(x)");
    assert_eq!(node.inputs, ["h1", "w1"]);
    assert_eq!(node.outputs, ["l1"]);
    Ok(())
}

#[test]
fn patterns_select_modules_and_lines() -> Result<()> {
    let device = Device::cpu();
    let cases: [(&str, &[&str]); 4] = [
        ("blocks.0", &["h2", "l0", "h1"]),
        ("blocks.*.fc", &["h2", "l0", "l1"]),
        ("net/blocks.1/fc", &["h2", "l1"]),
        ("net.py:8", &["h2", "h1"]),
    ];
    for (pattern, expected) in cases {
        let model = load(
            &device,
            &ModelOptions::new().keep(pattern).keep_f32(pattern),
        )?;
        let outputs: Vec<_> = model.outputs().iter().map(|port| &port.name).collect();
        assert_eq!(outputs, expected, "{pattern}");
    }
    assert!(load(&device, &ModelOptions::new().keep_f32("blocks.2")).is_err());
    Ok(())
}

#[test]
fn a_finding_names_its_module_and_its_line_and_can_be_ignored_by_them() -> Result<()> {
    let device = Device::cpu();
    let model = load(&device, &ModelOptions::new())?;
    let inputs = [("h0", &input(&device)?)];
    let diagnosis = model.check(&inputs, &DebugOptions::new())?;
    let saved = Diagnosis::from_json(&diagnosis.to_json()?)?;
    assert_eq!(saved.findings[0].layer, "net/blocks.1");
    let text = saved.to_string();
    let place = "in the module net.blocks.1\n    At /src/net.py:8: return x.log()\n";
    assert!(text.contains(place), "{text}");

    for (pattern, passes) in [("blocks.1", true), ("net.py:8", true), ("blocks.0", false)] {
        let diagnosis = model.check(&inputs, &DebugOptions::new().ignore(pattern))?;
        assert_eq!(diagnosis.passed(), passes, "{pattern}");
    }
    Ok(())
}

#[test]
fn an_error_names_the_line() -> Result<()> {
    let node = NodeWriter::parse("y = MatMul x x")
        .named("node_0")
        .exported_from("fc", 7, "x @ x");
    let file = GraphWriter::new()
        .input("x")
        .node(node)
        .output("y")
        .model(17);
    let device = Device::cpu();
    let model = Model::from_bytes(&device, file, &ModelOptions::new())?;
    let error = model
        .run(&[("x", &input(&device)?)])
        .unwrap_err()
        .to_string();
    assert!(
        error.starts_with("node 'node_0' (MatMul) from /src/net.py:7: "),
        "{error}"
    );
    Ok(())
}
