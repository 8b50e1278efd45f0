//! Runs tensor programs and ONNX models on any GPU through wgpu, and shows what happened inside.
//!
//! A [`Device`] makes [`Tensor`]s, whose methods queue kernels and return at once. A [`Model`] runs an ONNX
//! file on them. [`Device::time`], [`Device::profile`], [`Device::memory`] and [`Device::set_debug`] observe
//! both, and a [`WgslKernel`] adds a kernel of your own.
//!
//! ```
//! use kernscope::Device;
//!
//! let device = Device::best();
//! let x = device.tensor(&[1.0_f32, 2.0, 3.0, 4.0], [2, 2])?;
//! let (y, profile) = device.profile(|| x.matmul(&x)? - 10.0)?;
//! assert_eq!(y.to_vec::<f32>()?, [-3.0, 0.0, 5.0, 12.0]);
//! println!("{profile}");
//! # Ok::<(), kernscope::Error>(())
//! ```
//!
//! Models need the feature `onnx`, which is on by default. `docs/library.md` is the guide.

mod compile;
mod create;
#[cfg(feature = "onnx")]
mod debug;
mod device;
#[cfg(feature = "onnx")]
mod generation;
#[cfg(feature = "onnx")]
mod made_up;
#[cfg(feature = "onnx")]
mod model;
mod observe;
#[cfg(feature = "onnx")]
mod outline;
mod peaks;
#[cfg(feature = "onnx")]
mod profiling;
#[cfg(feature = "onnx")]
mod spelling;

pub use compile::{Compiled, infer_types};
#[cfg(feature = "onnx")]
pub use debug::{Repair, RepairFigures, Reproducer};
pub use device::Device;
#[cfg(feature = "onnx")]
pub use generation::{
    Decoder, GeneratedToken, Generation, GenerationOptions, LanguageModel, LanguageModelParts,
    ModelCall, Prompt, SequenceEnd, Sequences,
};
#[cfg(feature = "onnx")]
pub use kernscope_debug::{
    DebugOptions, Diagnosis, ExaminedGeneration, FaultyToken, Finding, FindingKind, InputValue,
    Occurrence, Reference, RepairOptions, SearchProgress, StepSummary, TokenContest,
};
pub use kernscope_graph::{
    Attention, Attribute, Attributes, Axes, Cost, CustomOp, NodeDetails, Operand, Pooling, Reading,
    Reduction, Tensor, Value, Window,
};
#[cfg(feature = "onnx")]
pub use kernscope_onnx::{
    DataFiles, Dim, ModelMetadata, ModelNode, Port, parse_tensor as parse_onnx_tensor,
    read_tensor as read_onnx_tensor,
};
pub use kernscope_platform::interruption;
pub use kernscope_platform::threads::abandon_thread_pool;
pub use kernscope_profiler::{
    Accounting, Activity, Advice, Benchmark, Bound, Change, Declined, DeviceTimer, Diff, Fate,
    GenerationProfile, GenerationRates, Grouping, Interval, Kernel, KernelTotals, Lap, Layer,
    LiveTensor, LogEntry, Logger, NoTime, OpTotal, OpenAxis, OpenScope, Opportunity, PeakMemory,
    Peaks, Profile, ProgramTime, RateLimit, Record, Report, SavedKernel, SavedProgram, SourceNode,
    Span, Spread, Statistics, TensorInfo, TerminalLogger, Time, Timer, Timing, TreeNode, Usage,
    Verdict, Warning, WhatIfTrial, on_behalf_of,
};
pub use kernscope_registry::Memory;
pub use kernscope_runtime::{DebugMode, OnNonFinite, Precision};
pub use kernscope_tensor::{
    Bytes, DType, Element, Error, ErrorKind, HostTensor, RangeReader, Result, Scalar, Shape,
    TensorType, Tolerance, bf16, f16, npy, room_for, safetensors,
};
pub use kernscope_wgpu::{
    Adapter, DeviceTest, Dispatch, GpuOptions, KernelCall, Tuned, Tuning, Wgsl, WgslKernel, wgpu,
};
#[cfg(feature = "onnx")]
pub use made_up::{MadeUpInputs, MakeUpOptions};
#[cfg(feature = "onnx")]
pub use model::{Model, ModelOptions};
pub use observe::{OpenProfile, Times};
#[cfg(feature = "onnx")]
pub use outline::Outline;
#[cfg(feature = "onnx")]
pub use spelling::Spelling;
