//! The table of built-in kernels.

use kernscope_graph::{Op, Pooling, Reduction, ops};
use kernscope_registry::Call;
use kernscope_tensor::Result;

use crate::codegen::{Candidate, LaunchPlanner};
use crate::device::{Capabilities, Switches};
use crate::kernels::{
    attention, draw, dynamic_update_slice, indexing, int8, linear_attention, map, matmul,
    matrix_vector, movement, range, recurrence, rows, scan, sort, suppression, tensor_statistics,
    windows,
};

/// Lists the ways in which a kernel can run a call, starting with the one that it takes without a tuner.
type CandidateLister = fn(&Capabilities, &Call) -> Result<Vec<Candidate>>;

/// One built-in kernel.
#[derive(Clone, Copy)]
pub(crate) struct KernelRow {
    /// What profiles, tuning files and `GpuOptions::disable` call the kernel.
    pub(crate) name: &'static str,
    /// The kernel whose code it shares. Turning that off turns off this one too.
    pub(crate) variant_of: Option<&'static str>,
    pub(crate) handles: fn(&Op) -> bool,
    pub(crate) plan: LaunchPlanner,
    /// What a tuner may choose among, if the kernel can run a call in several ways.
    pub(crate) candidates: Option<CandidateLister>,
}

impl KernelRow {
    /// Whether the user has turned the kernel off.
    pub(crate) fn is_off(&self, switches: &Switches) -> bool {
        switches.is_off(self.name) || self.variant_of.is_some_and(|name| switches.is_off(name))
    }
}

/// Makes a row from each `core ops => family::function`. The function's name is the kernel's.
///
/// A kernel for a fusable op must take any epilogue. It takes no prologue, unless its row names a test for one.
macro_rules! kernels {
    (@variant_of) => { None };
    (@variant_of $parent:ident) => { Some(stringify!($parent)) };
    (@prologue) => { no_prologue };
    (@prologue $test:ident) => { $test };
    (@candidates $family:ident) => { None };
    (@candidates $family:ident $candidates:ident) => { Some($family::$candidates) };
    ($($ops:pat $(if $guard:expr)? => $family:ident::$name:ident $(with $prologue_test:ident)? $(variant of $parent:ident)? $(tuned among $candidates:ident)?,)*) => {
        &[$(KernelRow {
            name: stringify!($name),
            variant_of: kernels!(@variant_of $($parent)?),
            handles: |op| {
                matches!(op.core(), $ops $(if $guard)?) && kernels!(@prologue $($prologue_test)?)(op)
            },
            plan: $family::$name,
            candidates: kernels!(@candidates $family $($candidates)?),
        },)*]
    };
}

fn no_prologue(op: &Op) -> bool {
    op.prologue().is_none()
}

fn any_prologue(op: &Op) -> bool {
    op.prologue().is_some()
}

fn elementwise_prologue_if_any(op: &Op) -> bool {
    op.prologue()
        .is_none_or(|prologue| matches!(prologue.op, Op::Map(_)))
}

/// The ops that can be computed as a matmul.
macro_rules! any_matmul {
    () => {
        Op::MatMul(_) | Op::QuantisedMatMul(_) | Op::Conv(_) | Op::ConvTranspose(_)
    };
}

/// A call goes to the first kernel that handles its op and does not decline it.
pub(crate) const KERNELS: &[KernelRow] = kernels! {
    copy if *copy == Op::COPY => movement::transpose,
    Op::Map(_) => map::map,
    Op::Concat(_) => movement::concat_few,
    Op::Concat(_) => movement::concat,
    Op::Resample(_) => movement::resample,
    Op::Bitcast(_) => movement::bitcast,
    Op::Range(_) => range::range,
    Op::Gather(_) => indexing::gather,
    Op::TakeAlong(_) => indexing::take_along,
    Op::Scatter(ops::Scatter { reduction: None, .. }) => indexing::overwrite,
    Op::Scatter(ops::Scatter { reduction: Some(_), .. }) => indexing::accumulate,
    Op::DynamicUpdateSlice(_) => dynamic_update_slice::dynamic_update_slice,
    Op::Scan(_) => scan::scan,
    Op::TopK(_) => sort::top_k,
    Op::ArgSort(_) | Op::TopK(_) => sort::arg_sort,
    Op::Draw(_) => draw::draw,
    Op::Reduce(_) => rows::reduce_columns,
    Op::Reduce(_) => rows::reduce,
    Op::Reduce(ops::Reduce { reduction: Reduction::Mean, .. }) => rows::wide_mean,
    Op::ArgReduce(_) => rows::arg_reduce,
    Op::Softmax(_) => rows::softmax,
    Op::GroupNorm(_) => rows::group_norm with elementwise_prologue_if_any,
    Op::Norm(_) => rows::long_norm with elementwise_prologue_if_any,
    Op::Norm(_) => rows::norm with elementwise_prologue_if_any,
    Op::Conv(ops::Conv { channels_last: true, .. }) => windows::depthwise,
    Op::Attention(_) => attention::cooperative_attention,
    Op::Attention(_) => attention::tiled_attention,
    Op::Attention(_) => attention::attention_by_rows,
    Op::Conv(_) | Op::ConvTranspose(_) => matmul::direct,
    Op::QuantisedMatMul(_) => matrix_vector::rows_on_matrix_units variant of cooperative,
    Op::MatMul(_) | Op::QuantisedMatMul(_) => matrix_vector::matrix_vector,
    Op::MatMul(_) | Op::QuantisedMatMul(_) => matrix_vector::chained with any_prologue variant of matrix_vector,
    any_matmul!() => matmul::cooperative tuned among cooperative_candidates,
    any_matmul!() => matmul::tiled tuned among tiled_candidates,
    any_matmul!() => matmul::untiled,
    Op::ExpertMatMul(_) => matmul::expert_rows,
    Op::ExpertMatMul(_) => matmul::cooperative_experts variant of cooperative,
    Op::ExpertMatMul(_) => matmul::tiled_experts variant of tiled,
    Op::Int8MatMul(_) => int8::matrix_vector_int8 variant of matrix_vector,
    Op::Int8MatMul(_) | Op::Int8Conv(_) => int8::cooperative_int8 variant of cooperative,
    Op::Int8MatMul(_) | Op::Int8Conv(_) => int8::tiled_int8 variant of tiled,
    Op::DynamicQuantise(_) => int8::dynamic_quantise,
    Op::Pool(ops::Pool { pooling: Pooling::ArgMax, channels_last: false, .. }) => windows::arg_pool,
    Op::Pool(ops::Pool { pooling: Pooling::Max | Pooling::Sum | Pooling::Average | Pooling::AverageWithPadding, .. }) => windows::pool,
    Op::LinearAttention(_) => linear_attention::linear_attention,
    Op::Recurrence(_) => recurrence::looped_recurrence,
    Op::Recurrence(_) => recurrence::matmul_recurrence,
    Op::Recurrence(_) => recurrence::stepped_recurrence,
    Op::NonMaxSuppression(_) => suppression::non_max_suppression,
    Op::TensorStatistics(_) => tensor_statistics::tensor_statistics,
};
