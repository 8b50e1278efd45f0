//! Checks, comparisons, reductions and repairs.

mod cases;
mod check;
mod compare;
mod elements;
mod minilm;
mod precision;
mod reduce;
mod repair;
mod rows;

use std::sync::LazyLock;

use kernscope::{
    DebugOptions, Device, Diagnosis, Dispatch, FindingKind, GpuOptions, HostTensor, Model,
    ModelOptions, Reference, Result, Tensor, Wgsl, WgslKernel,
};

use crate::harness::onnx::Graph;
use crate::harness::{gpu_alone, gpu_with, on_both};

/// Runs a test on the GPU, the CPU, and the GPU within WebGPU's default limits.
fn on_all(test: impl Fn(&Device) -> Result<()>) {
    static PORTABLE: LazyLock<Device> =
        LazyLock::new(|| gpu_with(&GpuOptions::new().portable(true)));
    on_both(&test);
    println!("on the portable device");
    test(&PORTABLE).unwrap();
}

/// A model on a device, with its inputs.
struct Loaded {
    model: Model,
    inputs: Vec<(&'static str, Tensor)>,
}

fn load(device: &Device, graph: &Graph) -> Result<Loaded> {
    load_with(device, graph, &ModelOptions::new())
}

fn load_with(device: &Device, graph: &Graph, options: &ModelOptions) -> Result<Loaded> {
    let inputs = graph
        .inputs()
        .iter()
        .map(|(name, value)| Ok((*name, device.upload(value)?)));
    Ok(Loaded {
        model: Model::from_bytes(device, graph.file(), options)?,
        inputs: inputs.collect::<Result<_>>()?,
    })
}

impl Loaded {
    fn check(&self) -> Result<Diagnosis> {
        self.model.check(&self.inputs, &DebugOptions::new())
    }

    fn compare(&self, reference: &Reference) -> Result<Diagnosis> {
        self.model
            .compare(&self.inputs, reference, &DebugOptions::new())
    }

    /// The outputs under their names.
    fn run(&self) -> Result<Vec<(String, HostTensor)>> {
        let inputs: Vec<_> = self.inputs.iter().map(|(name, x)| (*name, x)).collect();
        let outputs = self.model.run(&inputs)?;
        self.model
            .outputs()
            .iter()
            .zip(outputs)
            .map(|(port, x)| Ok((port.name.clone(), x.to_host()?)))
            .collect()
    }
}

#[track_caller]
fn assert_findings(diagnosis: &Diagnosis, expected: &[(FindingKind, &str)]) {
    let found: Vec<_> = diagnosis
        .findings
        .iter()
        .map(|finding| (finding.kind, &*finding.node))
        .collect();
    assert_eq!(found, expected, "{diagnosis}");
}

/// A GPU on which an op of one `f32` input gives `formula` of each element `x[i]`.
fn gpu_with_wrong(op: &str, formula: &str) -> Device {
    let text = format!(
        "@group(0) @binding(0) var<storage, read> x: array<f32>;
         @group(0) @binding(1) var<storage, read_write> y: array<f32>;

         @compute @workgroup_size(64)
         fn main(@builtin(global_invocation_id) id: vec3u) {{
             let i = id.x;
             if i < arrayLength(&y) {{ y[i] = {formula}; }}
         }}"
    );
    let kernel = WgslKernel::replacing(op, Wgsl::new("wrong.wgsl", &text))
        .dispatch(|call| Ok(Dispatch::threads([call.inputs[0].shape.elements(), 1, 1])));
    let device = gpu_alone();
    device.register(&kernel).unwrap();
    device
}
