//! The package's object that hears from this instance of the module.

use std::cell::OnceCell;
use std::panic;

use js_sys::{Promise, Uint8Array};
use kernscope::Spelling;
use kernscope_workload::{Listener, Message, ProgressUnit};
use wasm_bindgen::prelude::*;

#[wasm_bindgen(typescript_custom_section)]
const HOST: &str = r#"
export interface Host {
    nextHandle(): number;
    shouldStop(): boolean;
    notice(text: string, isWarning: boolean): void;
    progress(label: string, done: number, total: number, unit: "bytes" | "steps"): void;
    panicked(message: string): void;
    /** Writes whole words to the start of a buffer. It rejects if memory is short, and with a `TypeError` if the array is detached. */
    upload(target: GPUBuffer, bytes: Uint8Array): Promise<void>;
}"#;

#[wasm_bindgen]
extern "C" {
    /// None of its methods throws.
    #[wasm_bindgen(typescript_type = "Host")]
    pub type Host;

    #[wasm_bindgen(method, js_name = nextHandle)]
    pub(crate) fn next_handle(this: &Host) -> u32;

    #[wasm_bindgen(method, js_name = shouldStop)]
    pub(crate) fn should_stop(this: &Host) -> bool;

    #[wasm_bindgen(method)]
    fn notice(this: &Host, text: &str, is_warning: bool);

    #[wasm_bindgen(method)]
    fn progress(this: &Host, label: &str, done: f64, total: f64, unit: &str);

    #[wasm_bindgen(method)]
    fn panicked(this: &Host, message: &str);

    #[wasm_bindgen(method)]
    pub(crate) fn upload(this: &Host, target: &JsValue, bytes: &Uint8Array) -> Promise;
}

thread_local! {
    static HOST_OBJECT: OnceCell<Host> = const { OnceCell::new() };
}

/// Prepares a new instance. It must be the first call.
#[wasm_bindgen]
pub fn start(host: Host) {
    HOST_OBJECT.with(|cell| drop(cell.set(host)));
    // The trap that follows a panic has no message.
    panic::set_hook(Box::new(|panic| {
        with(|host| host.panicked(&panic.to_string()))
    }));
    // WebAssembly has no entropy of its own, so a model's random operators would repeat from page to page.
    fastrand::seed(js_sys::Math::random().to_bits());
}

pub(crate) fn with<T>(use_host: impl FnOnce(&Host) -> T) -> T {
    HOST_OBJECT.with(|cell| use_host(cell.get().expect("`start` is the first call")))
}

/// Passes a task's messages to the callbacks of the call that is running.
pub(crate) fn listener() -> Listener {
    Listener::new(|message| {
        with(|host| match message {
            Message::Notice(text) => host.notice(&text, false),
            Message::Warning(text) => host.notice(&text, true),
            Message::Progress {
                label,
                done,
                total,
                unit,
            } => {
                let unit = match unit {
                    ProgressUnit::Bytes => "bytes",
                    ProgressUnit::Steps => "steps",
                };
                host.progress(&label, done as f64, total as f64, unit);
            }
            Message::ProgressEnded => {}
        });
    })
    .spelling(Spelling::Properties)
}
