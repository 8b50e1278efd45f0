//! Turns a function of tensors into flat lists of prepared steps, and replays those.

mod build;
mod cache;
mod loops;
mod progress;
mod replay;
mod slots;
mod tracer;
mod watch;

pub use cache::PlanCache;
pub use progress::QueuedRun;
pub use watch::{Watched, Watcher};
