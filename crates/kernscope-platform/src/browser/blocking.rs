//! Blocking in a browser, whose thread must never block.
//!
//! JavaScript Promise Integration (JSPI) suspends the WebAssembly stack until a promise settles. The event loop goes
//! on meanwhile, and JavaScript sees a call that returns a promise.

use std::cell::RefCell;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use js_sys::wasm_bindgen::JsValue;
use js_sys::{Function, Promise};

thread_local! {
    /// The functions that resume the suspended stacks. A waker must be `Send`, so it cannot hold one itself.
    static RESUMERS: RefCell<Vec<Function>> = const { RefCell::new(Vec::new()) };
}

#[derive(Default)]
struct WakeFlag(AtomicBool);

impl Wake for WakeFlag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
        for resume in RESUMERS.take() {
            // Resolving a promise throws nothing.
            drop(resume.call0(&JsValue::UNDEFINED));
        }
    }
}

/// Suspends the caller until the future is ready. It must have been reached through an export that is marked
/// `#[wasm_bindgen(jspi)]`.
///
/// Callbacks run meanwhile on the same thread, so they must want no lock that the caller holds.
pub fn block_on<F: Future>(future: F) -> F::Output {
    let mut future = pin!(future);
    let is_woken = Arc::new(WakeFlag::default());
    let waker = Waker::from(is_woken.clone());
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return output;
        }
        while !is_woken.0.swap(false, Ordering::Relaxed) {
            suspend_until_a_wake();
        }
    }
}

#[expect(
    deprecated,
    reason = "wasm-bindgen marks JSPI as experimental in this way"
)]
fn suspend_until_a_wake() {
    let woken = Promise::new(&mut |resolve, _reject| {
        RESUMERS.with_borrow_mut(|resumers| resumers.push(resolve));
    });
    // Nothing rejects the promise.
    drop(js_sys::futures::jspi_block_on_promise(&woken));
}
