//! Names the node that made a NaN, or that is wrong on a device, and shrinks the model around it.
//!
//! A [`Case`] is a model, its plans and its inputs. The debugger runs it in two ways: as the real, fused plan,
//! whose steps it watches, and node by node. This crate knows no file format and no
//! backend, so anything that can show its nodes to a [`Visitor`](kernscope_graph::Visitor) is a [`Subject`].
//!
//! ```
//! use std::sync::Arc;
//! use kernscope_cpu::CpuBackend;
//! use kernscope_debug::{Case, DebugOptions, Subject};
//! use kernscope_graph::{Value, Visit, Visitor};
//! use kernscope_runtime::{Engine, PlanCache, PlanOptions};
//! use kernscope_tensor::{HostTensor, Result};
//!
//! struct Logarithm;
//!
//! impl Subject for Logarithm {
//!     fn output_names(&self) -> Vec<String> {
//!         vec!["y".into()]
//!     }
//!
//!     fn visit(&self, visitor: &dyn Visitor, inputs: &[Value]) -> Result<Vec<Value>> {
//!         visitor.node(&Visit::new("log", "Log", inputs, &|_, x, _| Ok(vec![x[0].tensors()[0].log()?.into()])))
//!     }
//! }
//!
//! let engine = Engine::new("cpu", Arc::new(CpuBackend::default()), CpuBackend::registry());
//! let inputs = vec![("x".into(), engine.upload(&HostTensor::new(&[1.0_f32, -1.0], [2])?)?.into())];
//! let plans = PlanCache::new(engine, PlanOptions::default());
//!
//! let diagnosis = Case::new(&Logarithm, &plans, inputs).check(&DebugOptions::new())?;
//! assert_eq!(diagnosis.findings[0].node, "log");
//! assert_eq!(diagnosis.findings[0].index, Some(vec![1]));
//! # Ok::<(), kernscope_tensor::Error>(())
//! ```

mod buffer_notes;
mod case;
mod check;
mod compare;
mod diagnosis;
mod generation;
mod masks;
mod minimise;
mod op_properties;
mod options;
mod origins;
mod page;
mod progress;
mod reduce;
mod seeded;
mod text;
mod walk;
mod wording;

pub use case::{Case, Subject};
pub use compare::{
    Convertible, KeptNodes, MixedModel, OutputErrors, RepairOptions, Repaired, TokenContest,
    distance,
};
pub use diagnosis::{Diagnosis, Finding, FindingKind, InputValue, Occurrence, StepSummary};
pub use generation::{ExaminedGeneration, FaultyToken};
pub use options::{DebugOptions, Reference};
pub use page::PAGE_SCRIPTS;
pub use progress::SearchProgress;
pub use reduce::{Divisible, Excerpt, Link, Reduced};
