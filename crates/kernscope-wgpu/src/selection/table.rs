//! The table of built-in kernels.

use kernscope_graph::{Op, Pooling};
use kernscope_registry::Call;
use kernscope_tensor::Result;

use crate::codegen::{Candidate, LaunchPlanner};
use crate::device::Capabilities;
use crate::kernels::{
    attention, dynamic_update_slice, indexing, map, matmul, matrix_vector, movement, range, rows,
    scan, sort, suppression, tensor_statistics, windows,
};

/// Lists the ways in which a kernel can run a call, starting with the one that it takes without a tuner.
type CandidateLister = fn(&Capabilities, &Call) -> Result<Vec<Candidate>>;

/// One built-in kernel.
pub(crate) struct KernelRow {
    /// What profiles, tuning files and `GpuOptions::disable` call the kernel.
    pub(crate) name: &'static str,
    pub(crate) handles: fn(&Op) -> bool,
    pub(crate) plan: LaunchPlanner,
    /// What a tuner may choose among, if the kernel can run a call in several ways.
    pub(crate) candidates: Option<CandidateLister>,
}

/// Makes a row from each `ops => family::function`. The function's name is the kernel's.
macro_rules! kernels {
    (@candidates $family:ident) => { None };
    (@candidates $family:ident $candidates:ident) => { Some($family::$candidates) };
    ($($ops:pat $(if $guard:expr)? => $family:ident::$name:ident $(tuned among $candidates:ident)?,)*) => {
        &[$(KernelRow {
            name: stringify!($name),
            handles: |op| matches!(op, $ops $(if $guard)?),
            plan: $family::$name,
            candidates: kernels!(@candidates $family $($candidates)?),
        },)*]
    };
}

/// The ops that can be computed as a matmul.
macro_rules! any_matmul {
    () => {
        Op::MatMul { .. } | Op::QuantisedMatMul { .. } | Op::Conv { .. } | Op::ConvTranspose { .. }
    };
}

/// A call goes to the first kernel that handles its op and does not decline it.
pub(crate) const KERNELS: &[KernelRow] = kernels! {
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
    Op::Conv { .. } | Op::ConvTranspose { .. } => matmul::direct,
    Op::MatMul { .. } | Op::QuantisedMatMul { .. } => matrix_vector::matrix_vector,
    Op::Chain { .. } => matrix_vector::chained,
    any_matmul!() => matmul::cooperative tuned among cooperative_candidates,
    any_matmul!() => matmul::tiled tuned among tiled_candidates,
    Op::Pool { pooling: Pooling::ArgMax, channels_last: false, .. } => windows::arg_pool,
    Op::Pool { pooling: Pooling::Max | Pooling::Sum | Pooling::Average | Pooling::AverageWithPadding, .. } => windows::pool,
    Op::NonMaxSuppression { .. } => suppression::non_max_suppression,
    Op::TensorStatistics => tensor_statistics::tensor_statistics,
};
