//! The WebAssembly half of the npm package. The package itself is `web/src/`.
//!
//! There are two kinds of export. One that touches the device is marked `#[wasm_bindgen(jspi)]`, so that it can block,
//! and the package makes one such call at a time, through its queue. A *pure* export has no mark and touches no
//! device, so it may be called at any time, even while another call is suspended.

#![cfg(target_family = "wasm")]
#![expect(
    deprecated,
    reason = "wasm-bindgen marks JSPI as experimental in this way"
)]
#![expect(unreachable_pub, reason = "wasm-bindgen exports only what is `pub`")]

mod call;
mod data_files;
mod device;
mod diagnosis;
mod eager;
mod export;
mod generation;
mod handles;
mod host;
mod inputs;
mod profile;
mod session;
mod values;
