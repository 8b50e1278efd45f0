//! What a backend must provide, and the registry that picks a kernel for each call.
//!
//! A [`Backend`] moves bytes and has no method per op. A [`Kernel`] looks at a [`Call`] and either
//! prepares a [`Program`] for it or says why it declines. The [`Registry`] asks kernels in rank order.
//!
//! ```
//! use std::sync::Arc;
//! use kernscope_graph::{Op, ops};
//! use kernscope_registry::{Call, Choice, Input, Kernel, Registry};
//! use kernscope_tensor::{DType, Layout, Result};
//!
//! struct Picky;
//!
//! impl Kernel for Picky {
//!     fn name(&self) -> &str {
//!         "picky"
//!     }
//!     fn handles(&self, op: &Op) -> bool {
//!         matches!(op, Op::Softmax(_))
//!     }
//!     fn prepare(&self, call: &Call) -> Result<Choice> {
//!         Ok(Choice::Declined(format!("{} is too small", call.outputs()[0])))
//!     }
//! }
//!
//! let mut registry = Registry::default();
//! registry.add(Arc::new(Picky));
//! let input = Input::new(DType::F32, Layout::contiguous([3]));
//! let call = Call::new(ops::Softmax { axis: 0 }.into(), vec![input])?;
//! let Choice::Declined(why) = registry.select(&call)? else { panic!() };
//! assert_eq!(why, "picky: f32[3] is too small");
//! # Ok::<(), kernscope_tensor::Error>(())
//! ```

mod backend;
mod deferred;
mod kernel;
mod pending;
mod registry;

pub use backend::{Backend, Buffer, Memory, MemoryCounter};
pub use deferred::DeferredCheck;
pub use kernel::{Call, Choice, Input, Kernel, Program};
pub use pending::{Pending, Resolver};
pub use registry::Registry;
