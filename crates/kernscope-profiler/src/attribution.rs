//! Attributes kernels to a line of a script, for bindings to other languages.

use std::cell::RefCell;
use std::sync::Arc;

thread_local! {
    static SCRIPT_LINE: RefCell<Option<Arc<str>>> = const { RefCell::new(None) };
}

/// Puts the thread's earlier line back when it is dropped.
struct EarlierLine(Option<Arc<str>>);

impl Drop for EarlierLine {
    fn drop(&mut self) {
        SCRIPT_LINE.set(self.0.take());
    }
}

/// Runs `work`. Reports and debug mode name `line`, such as `train.py:12`, as the caller of the kernels that it
/// starts on this thread. With no line they name the Rust code, as they otherwise do.
pub fn on_behalf_of<T>(line: Option<&str>, work: impl FnOnce() -> T) -> T {
    let _earlier = EarlierLine(SCRIPT_LINE.replace(line.map(Arc::from)));
    work()
}

/// The line that [`on_behalf_of`] has given this thread.
pub fn script_line() -> Option<Arc<str>> {
    SCRIPT_LINE.with_borrow(Clone::clone)
}
