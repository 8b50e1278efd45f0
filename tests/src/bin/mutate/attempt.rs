//! Treats any bytes as a model, and takes them through the importer and the planner to the CPU's kernels.

use std::sync::Arc;

use kernscope_cpu::CpuBackend;
use kernscope_graph::{Op, Value};
use kernscope_onnx::{Dim, Model, Port};
use kernscope_registry::{Call, Choice, Kernel, Registry};
use kernscope_runtime::{Engine, PlanCache, PlanOptions};
use kernscope_tensor::{DType, HostTensor, Result, Shape, TensorType, ensure};

/// The most bytes or FLOPs of an input or a step. A model may rightly ask for more, but would only be slow.
const BUDGET: u64 = 1 << 22;

/// Any error is a fine outcome. A panic, an abort or a hang is not.
pub(crate) fn attempt(contents: &[u8]) -> Result<()> {
    let model = Model::from_bytes(contents.to_vec())?;
    let mut registry = Registry::default();
    registry.add(Arc::new(WithinBudget(CpuBackend::registry())));
    let engine = Engine::new("cpu", Arc::new(CpuBackend::default()), registry);

    let input = |port: &Port| {
        let tensor = engine.upload(&made_up(port)?)?;
        Ok(if port.is_sequence {
            Value::Sequence(vec![tensor; 2])
        } else {
            tensor.into()
        })
    };
    let inputs = model
        .inputs()
        .iter()
        .map(input)
        .collect::<Result<Vec<_>>>()?;
    let plans = PlanCache::new(engine, PlanOptions::default());
    let run = plans.run(&inputs, |recorder, inputs| {
        model.lower(recorder, inputs, &[])
    })?;
    run.outputs
        .iter()
        .flat_map(Value::tensors)
        .try_for_each(|output| output.to_host().map(drop))
}

/// Alternating ones and zeros, with 2 for every open size.
fn made_up(port: &Port) -> Result<HostTensor> {
    let size = |dim: &Dim| if let Dim::Fixed(size) = dim { *size } else { 2 };
    let shape: Shape = port.dims.iter().flatten().map(size).collect();
    shape.check()?;
    let ty = TensorType::new(port.dtype.unwrap_or(DType::F32), &shape);
    ensure!(ty.bytes() as u64 <= BUDGET, "the input is over the budget");
    HostTensor::from_scalars(
        ty,
        (0..shape.elements()).map(|index| (index as i64 + 1) % 2),
    )
}

/// The CPU's kernels, for calls within the budget.
struct WithinBudget(Registry);

impl Kernel for WithinBudget {
    fn name(&self) -> &str {
        "within_budget"
    }

    fn handles(&self, op: &Op) -> bool {
        self.0.handles(op)
    }

    fn prepare(&self, call: &Call) -> Result<Choice> {
        let inputs: Vec<_> = call.inputs().iter().map(|input| input.ty()).collect();
        let largest_bytes = inputs
            .iter()
            .chain(call.outputs())
            .map(|ty| ty.bytes() as u64)
            .max()
            .unwrap_or(0);
        let flops = call.op().cost(&inputs, call.outputs()).flops;
        ensure!(
            flops <= BUDGET && largest_bytes <= BUDGET,
            "the step is over the budget"
        );
        self.0.select(call)
    }
}
