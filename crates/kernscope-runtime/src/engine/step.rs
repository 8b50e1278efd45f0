//! A call with its kernel chosen and its description written: what the dispatch loop runs.

use std::sync::Arc;

use kernscope_graph::{NodeSource, Op};
use kernscope_profiler::{Kernel, TensorInfo, layer_of, layer_path, majority_layer};
use kernscope_registry::{Call, Input, Program};

const EAGER: &str = "it is an eager call, and only compiled functions and models are fused";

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
        call: Call,
        program: Option<Arc<dyn Program>>,
        mut description: Kernel,
    ) -> Self {
        if let Some(program) = &program {
            description.scratch_bytes = program.scratch_bytes() as u64;
        }
        Self {
            place: place(call.op().name(), &[]).into(),
            call: Arc::new(call),
            program,
            description: Arc::new(description),
        }
    }

    /// This step as it appears in a plan: it does the work of these source nodes, has weights at these positions
    /// among its inputs, and may have a reason why it was not fused away.
    pub(crate) fn in_plan(
        &self,
        sources: &[&NodeSource],
        weights: Vec<usize>,
        unfused: Option<String>,
    ) -> Self {
        let mut description = Kernel::clone(&self.description);
        set_sources(&mut description, sources);
        description.weights = weights;
        description.unfused = unfused;
        Self {
            call: self.call.clone(),
            program: self.program.clone(),
            place: place(&description.op, sources).into(),
            description: Arc::new(description),
        }
    }
}

/// Says whose work a kernel does: the nodes' names, and the module and the line of those that matter most.
pub(crate) fn set_sources(kernel: &mut Kernel, sources: &[&NodeSource]) {
    kernel.nodes = sources.iter().map(|source| source.name.clone()).collect();
    let has_origin = |source: &&NodeSource| {
        !source.details.module.is_empty() || !source.details.location.is_empty()
    };
    if !sources.iter().any(has_origin) {
        return;
    }

    // A matmul belongs where its `nn.Linear` is, however many nodes the activation that is fused into it has.
    let is_core = |source: &&NodeSource| kernel.is_main_operator(&source.operator);
    let mut main_sources: Vec<_> = sources.iter().copied().filter(is_core).collect();
    // A quantiser's nodes do not say where they come from, but those that are fused with them may.
    main_sources.retain(|source| has_origin(source) || !layer_path(&source.name).is_empty());
    if main_sources.is_empty() {
        main_sources = sources.to_vec();
    }
    let layers = main_sources
        .iter()
        .map(|source| layer_of(&source.name, &source.details.module));
    kernel.module = majority_layer(layers.filter(|path| !path.is_empty()).collect()).join(".");

    let mut details = main_sources.iter().map(|source| &source.details);
    let located = details
        .find(|details| !details.location.is_empty() && details.module.starts_with(&kernel.module));
    if let Some(details) = located {
        kernel.location.clone_from(&details.location);
    }
}

/// What profiles say of an eager call, whichever kernel takes it.
pub(crate) fn describe(call: &Call) -> Kernel {
    let op = call.op();
    let inputs: Vec<_> = call.inputs().iter().map(Input::ty).collect();
    let outputs = call.outputs();
    let mut kernel = Kernel::new(op.name());
    kernel.name = op.fused_name();
    for (index, ty) in inputs.iter().enumerate() {
        kernel
            .inputs
            .push(TensorInfo::new(op.input_name(index), ty.dtype, &ty.shape));
    }
    for (index, ty) in outputs.iter().enumerate() {
        let name = match outputs.len() {
            1 => "y".to_owned(),
            _ => format!("y{index}"),
        };
        kernel
            .outputs
            .push(TensorInfo::new(name, ty.dtype, &ty.shape));
    }
    let cost = op.cost(&inputs, outputs);
    kernel.flops = cost.flops;
    kernel.bytes = cost.bytes;
    if matches!(op, Op::Map(_)) && *op != Op::COPY {
        kernel.unfused = Some(EAGER.to_owned());
    }
    kernel
}

/// How errors name an op: by its first source node, if it has one.
pub(crate) fn place(op: &str, sources: &[&NodeSource]) -> String {
    match sources.first() {
        Some(source) => format!(
            "node '{}' ({})",
            source.name.escape_debug(),
            source.operator.escape_debug()
        ),
        None => op.escape_debug().to_string(),
    }
}
