//! Runs ops on any backend: one at a time, or as a graph that is rewritten, planned and replayed.
//!
//! An [`Engine`] joins a backend to its kernels and its profiler. Its tensors run each op as it is
//! applied. A [`PlanCache`] records a function of tensors once per input shape and replays its plan.
//!
//! ```
//! use std::sync::Arc;
//! use kernscope_cpu::CpuBackend;
//! use kernscope_runtime::{Engine, PlanCache, PlanOptions};
//! use kernscope_tensor::HostTensor;
//!
//! let engine = Engine::new("cpu", Arc::new(CpuBackend::default()), CpuBackend::registry());
//! let x = engine.upload(&HostTensor::new(&[1.0_f32, -2.0, 3.0, -4.0], [2, 2])?)?;
//!
//! let plans = PlanCache::new(engine, PlanOptions::default());
//! let run = plans.run(&[x.into()], |_, inputs| {
//!     let x = inputs[0].clone().into_tensor()?;
//!     Ok(vec![x.matmul(&x)?.add(1.0)?.relu()?.into()])
//! })?;
//! assert_eq!(run.outputs[0].tensors()[0].to_vec::<f32>()?, [0.0, 7.0, 0.0, 11.0]);
//! # Ok::<(), kernscope_tensor::Error>(())
//! ```

mod debug_mode;
mod decomposition;
mod engine;
mod options;
mod plan;
mod rewrite;
mod selection;

pub use debug_mode::{DebugMode, OnNonFinite};
pub use engine::Engine;
pub use options::{PlanOptions, Precision};
pub use plan::{PlanCache, QueuedRun, Watched, Watcher};
pub use selection::Selection;
