//! A call with its kernel chosen and its description written: what the dispatch loop runs.

use std::sync::Arc;

use kernscope_graph::{Op, Source};
use kernscope_profiler::{Declined, Kernel, TensorInfo};
use kernscope_registry::{Call, Program};
use kernscope_tensor::TensorType;

const EAGER: &str = "it is an eager call, and only compiled functions and models are fused";

#[derive(Clone)]
pub(crate) struct Step {
    pub(crate) call: Arc<Call>,
    /// `None` if the outputs are empty, so that nothing need run.
    pub(crate) program: Option<Arc<dyn Program>>,
    pub(crate) description: Arc<Kernel>,
    /// How errors name the step.
    pub(crate) place: Arc<str>,
}

impl Step {
    pub(crate) fn new(
        call: &Call,
        program: Option<Arc<dyn Program>>,
        on_host: Option<String>,
    ) -> Self {
        let op = call.op();
        let outputs = call.outputs();
        let inputs: Vec<_> = call.inputs().iter().map(|input| input.ty()).collect();
        let info = |name: String, ty: &TensorType| TensorInfo::new(name, ty.dtype, &ty.shape);
        let output_name = |index| {
            if outputs.len() == 1 {
                "y".to_owned()
            } else {
                format!("y{index}")
            }
        };
        let cost = op.cost(&inputs, outputs);

        let mut kernel = Kernel::new(op.name());
        kernel.name = op.fused_name();
        kernel.inputs = inputs
            .iter()
            .enumerate()
            .map(|(at, ty)| info(op.input_name(at, inputs.len()), ty))
            .collect();
        kernel.outputs = outputs
            .iter()
            .enumerate()
            .map(|(at, ty)| info(output_name(at), ty))
            .collect();
        (kernel.flops, kernel.bytes) = (cost.flops, cost.bytes);
        kernel.scratch_bytes = program
            .as_ref()
            .map_or(0, |program| program.scratch_bytes() as u64);
        kernel.on_host = on_host;
        // A plan replaces this reason with its own.
        kernel.unfused = (matches!(op, Op::Map(_)) && *op != Op::COPY).then(|| EAGER.to_owned());
        let place = place(op.name(), &[]).into();
        Self {
            call: Arc::new(call.clone()),
            program,
            description: Arc::new(kernel),
            place,
        }
    }

    /// This step, with the kernels that ranked above its own and declined.
    pub(crate) fn passing_over(mut self, declined: Vec<Declined>) -> Self {
        Arc::make_mut(&mut self.description).declined = declined;
        self
    }

    /// This step, with the reason why a plan did not fuse it away.
    pub(crate) fn unfused(mut self, reason: Option<String>) -> Self {
        Arc::make_mut(&mut self.description).unfused = reason;
        self
    }

    /// This step as it appears in a model, doing the work of the given nodes.
    pub(crate) fn for_nodes(&self, sources: &[&Source]) -> Self {
        let mut kernel = Kernel::clone(&self.description);
        kernel.nodes = sources.iter().map(|source| source.name.clone()).collect();
        Self {
            place: place(&kernel.op, sources).into(),
            description: Arc::new(kernel),
            ..self.clone()
        }
    }
}

/// How errors name an op: by its first source node, if it has one.
pub(crate) fn place(op: &str, sources: &[&Source]) -> String {
    match sources.first() {
        Some(source) => format!(
            "node '{}' ({})",
            source.name.escape_debug(),
            source.operator.escape_debug()
        ),
        None => op.escape_debug().to_string(),
    }
}
