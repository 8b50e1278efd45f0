//! The device that all of an instance's sessions and tensors share.

use std::cell::OnceCell;

use anyhow::{Context, Result};
use kernscope::Device;
use kernscope_workload::DeviceOptions;
use kernscope_workload::device::open;
use serde::Deserialize;
use serde_json::json;
use wasm_bindgen::prelude::*;

use crate::call::{JsResult, call, pure_call};
use crate::host;

thread_local! {
    static DEVICE: OnceCell<Device> = const { OnceCell::new() };
}

/// The settings of the package's `env.webgpu`.
#[derive(Deserialize)]
struct DeviceRequest {
    portable: bool,
    disable: Vec<String>,
    strict: bool,
}

pub(crate) fn device() -> Result<Device> {
    let device = DEVICE.with(|cell| cell.get().cloned());
    device.context("the device is not open")
}

/// Opens the device, and returns its `GPUDevice`.
#[wasm_bindgen(jspi, js_name = openDevice)]
pub fn open_device(request_json: String) -> JsResult<JsValue> {
    call(|| {
        let request: DeviceRequest = serde_json::from_str(&request_json)?;
        let options = DeviceOptions {
            choice: Some("gpu".to_owned()),
            portable: request.portable,
            disabled: request.disable,
            strict: request.strict,
            ..DeviceOptions::default()
        };
        let device = open(&options, &host::listener())?;
        let js_device = device.wgpu().and_then(|(device, _)| device.as_webgpu());
        let js_device = JsValue::from(js_device.context("the device is not the browser's")?);
        DEVICE.with(|cell| drop(cell.set(device)));
        Ok(js_device)
    })
}

/// The JSON of the device's name and kind.
#[wasm_bindgen(js_name = describeDevice)]
pub fn describe_device() -> JsResult<String> {
    pure_call(|| {
        let device = device()?;
        Ok(json!({"name": device.name(), "isSoftware": device.is_software()}).to_string())
    })
}

/// Frees the buffers that are kept only for reuse.
#[wasm_bindgen(jspi)]
pub fn trim() -> JsResult<()> {
    call(|| device().map(|device| device.trim()))
}
