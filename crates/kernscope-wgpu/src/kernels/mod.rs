//! The built-in kernels. Each is a `.wgsl` file, a function that turns a call into a [`LaunchPlan`], and a row
//! in [`KERNELS`]. A function declines a call by returning an `Unsupported` error.

mod attention;
mod dynamic_update_slice;
mod indexing;
mod map;
mod matrix_vector;
pub(crate) mod movement;
mod pieces;
mod product;
mod range;
mod rounding;
mod rows;
mod scan;
mod self_check;
mod sort;
mod suppression;
mod tensor_statistics;
#[cfg(test)]
mod tests;
mod windows;

use std::sync::Arc;

use kernscope_graph::{Op, Pooling};
use kernscope_registry::{Call, Choice, Input, Kernel, Registry};
use kernscope_tensor::{ErrorKind, Result, Shape, error};

pub(crate) use self::self_check::SelfCheck;
use crate::Gpu;
use crate::capabilities::Capabilities;
use crate::codegen::{Epilogue, Operand};
use crate::program::{GpuProgram, LaunchPlan, Slot};
use crate::tuner::Candidate;

type RecipeFor = fn(&Capabilities, &Call) -> Result<LaunchPlan>;
type CandidatesFor = fn(&Capabilities, &Call) -> Result<Vec<Candidate>>;

#[derive(Clone, Copy)]
struct Entry {
    name: &'static str,
    handles: fn(&Op) -> bool,
    recipe: RecipeFor,
}

macro_rules! kernels {
    ($($ops:pat $(if $guard:expr)? => $family:ident::$name:ident,)*) => {
        &[$(Entry { name: stringify!($name), handles: |op| matches!(op, $ops $(if $guard)?), recipe: $family::$name },)*]
    };
}

macro_rules! any_product {
    () => {
        Op::MatMul { .. } | Op::QuantisedMatMul { .. } | Op::Conv { .. } | Op::ConvTranspose { .. }
    };
}

/// Best first.
const KERNELS: &[Entry] = kernels! {
    copy if *copy == Op::COPY => movement::transpose,
    Op::Map(_) => map::map,
    Op::Concat { .. } => movement::concat_few,
    Op::Concat { .. } => movement::concat,
    Op::Bitcast(_) => movement::bitcast,
    Op::Range { .. } => range::range,
    Op::Gather { .. } => indexing::gather,
    Op::Scatter { reduction: None, .. } => indexing::overwrite,
    Op::Scatter { reduction: Some(_), .. } => indexing::accumulate,
    Op::DynamicUpdateSlice { .. } => dynamic_update_slice::dynamic_update_slice,
    Op::Scan { .. } => scan::scan,
    Op::ArgSort { .. } => sort::arg_sort,
    Op::Reduce { .. } => rows::reduce_columns,
    Op::Reduce { .. } => rows::reduce,
    Op::ArgReduce { .. } => rows::arg_reduce,
    Op::Softmax { .. } => rows::softmax,
    Op::Norm { .. } => rows::norm,
    Op::Conv { channels_last: true, .. } => windows::depthwise,
    Op::Attention { .. } => attention::cooperative_attention,
    Op::Attention { .. } => attention::tiled_attention,
    Op::Attention { .. } => attention::attention_by_rows,
    Op::Conv { .. } | Op::ConvTranspose { .. } => product::direct,
    Op::MatMul { .. } | Op::QuantisedMatMul { .. } => matrix_vector::matrix_vector,
    Op::Chain { .. } => matrix_vector::chained,
    any_product!() => product::cooperative,
    any_product!() => product::tiled,
    Op::Pool { pooling: Pooling::ArgMax, channels_last: false, .. } => windows::arg_pool,
    Op::Pool { pooling: Pooling::Max | Pooling::Sum | Pooling::Average | Pooling::AverageWithPadding, .. } => windows::pool,
    Op::NonMaxSuppression { .. } => suppression::non_max_suppression,
    Op::TensorStatistics => tensor_statistics::tensor_statistics,
};

/// The kernels that can run a call in several ways, among which a tuner may choose.
const TUNABLE: &[(&str, CandidatesFor)] = &[
    ("cooperative", product::cooperative_rivals),
    ("tiled", product::tiled_rivals),
];

/// Fast paths within a kernel, which asks `capabilities.switches.allow(name)` before it takes one.
const TECHNIQUES: &[&str] = &["native_halves", "padding", "slices"];

/// What can be turned off by name.
pub(crate) fn switches() -> impl Iterator<Item = &'static str> {
    KERNELS
        .iter()
        .map(|entry| entry.name)
        .chain([pieces::NAME])
        .chain(TECHNIQUES.iter().copied())
}

pub(crate) fn registry(gpu: &Arc<Gpu>) -> Registry {
    let mut registry = Registry::default();
    registry.add(Arc::new(pieces::Pieces(gpu.clone())));
    KERNELS.iter().for_each(|&entry| {
        registry.add(Arc::new(BuiltIn {
            gpu: gpu.clone(),
            entry,
        }))
    });
    registry
}

/// The recipe of the best kernel that takes the call, or why the last one declined it.
fn best(capabilities: &Capabilities, call: &Call) -> Result<LaunchPlan> {
    let mut recipe = Err(error!(
        Unsupported,
        "the kernels for {} are disabled",
        call.op().name()
    ));
    for entry in KERNELS.iter().filter(|entry| (entry.handles)(call.op())) {
        if recipe.is_err() && capabilities.switches.allow(entry.name) {
            recipe = (entry.recipe)(capabilities, call);
        }
    }
    recipe
}

/// A program as a kernel's answer.
fn choice(program: Result<GpuProgram>) -> Result<Choice> {
    match program {
        Err(error) if error.kind() == ErrorKind::Unsupported => {
            Ok(Choice::Declined(error.to_string()))
        }
        program => Ok(Choice::Accepted(Arc::new(program?))),
    }
}

struct BuiltIn {
    gpu: Arc<Gpu>,
    entry: Entry,
}

impl BuiltIn {
    fn program(&self, call: &Call, untuned: LaunchPlan) -> Result<GpuProgram> {
        let gpu = &self.gpu;
        let name = self.entry.name;
        match (&gpu.tuner, TUNABLE.iter().find(|tunable| tunable.0 == name)) {
            (Some(tuner), Some((_, candidates))) => {
                tuner.choose(gpu, name, call, candidates(&gpu.capabilities, call)?)
            }
            _ => GpuProgram::new(gpu, untuned),
        }
    }
}

impl Kernel for BuiltIn {
    fn name(&self) -> &str {
        self.entry.name
    }

    fn handles(&self, op: &Op) -> bool {
        // No other kernel takes a chain, so planning must not make one that would be declined.
        let allow = |name| self.gpu.capabilities.switches.allow(name);
        (self.entry.handles)(op)
            && (!matches!(op, Op::Chain { .. }) || allow("chained") && allow("matrix_vector"))
    }

    fn prepare(&self, call: &Call) -> Result<Choice> {
        if !self.gpu.capabilities.switches.allow(self.entry.name) {
            return Ok(Choice::Declined("it is disabled".to_owned()));
        }
        rounding::try_native_for(&self.gpu, call);
        let recipe = (self.entry.recipe)(&self.gpu.capabilities, call);
        let compile = |recipe| self.program(call, recipe);
        choice(recipe.and_then(|recipe| self_check::guard(&self.gpu, recipe, compile)))
    }
}

/// The error of a kernel that was given an op which its row does not name.
fn wrong_op(call: &Call) -> kernscope_tensor::Error {
    error!(Unsupported, "it does not compute {}", call.op().name())
}

pub(crate) fn broadcast(input: &Input, shape: &Shape) -> Result<Input> {
    Ok(Input::new(input.dtype, input.layout.broadcast(shape)?))
}

fn add_scratch(recipe: &mut LaunchPlan, bytes: usize) -> Slot {
    recipe.scratch.push(bytes);
    Slot::Scratch(recipe.scratch.len() - 1)
}

/// The call's epilogue. `index` turns any view of the output's shape into an operand.
fn epilogue(call: &Call, index: impl Fn(Slot, &Input) -> Result<Operand>) -> Result<Epilogue<'_>> {
    let op = call.op();
    let output = &call.outputs()[0];
    let expr = op.epilogue().ok_or_else(|| wrong_op(call))?;
    let own = op.split_inputs(call.inputs()).0.len();
    let others = call.inputs().iter().enumerate().skip(own);
    let others =
        others.map(|(at, input)| index(Slot::Input(at), &broadcast(input, &output.shape)?));
    let others = others.collect::<Result<Vec<_>>>()?;
    let output = index(Slot::Output(0), &Input::dense(output))?;
    Ok(Epilogue {
        expr,
        dtype: call.inputs()[0].dtype,
        others,
        output,
    })
}
