//! What wgpu does not pass on of a browser's device.

use js_sys::Promise;
use js_sys::futures::JsFuture;
use kernscope_platform::block_on;
use wasm_bindgen::prelude::*;
use wgpu::{AdapterInfo, DeviceType};

/// The vendors as WebGPU names them, with their PCI ids and the kind of GPU that most of theirs are.
const VENDORS: [(&str, u32, DeviceType); 6] = [
    ("amd", 0x1002, DeviceType::Other),
    ("apple", 0x106b, DeviceType::IntegratedGpu),
    ("arm", 0x13b5, DeviceType::IntegratedGpu),
    ("intel", 0x8086, DeviceType::IntegratedGpu),
    ("nvidia", 0x10de, DeviceType::DiscreteGpu),
    ("qualcomm", 0x5143, DeviceType::IntegratedGpu),
];

#[wasm_bindgen]
extern "C" {
    /// A `GPUDevice`.
    pub(crate) type JsDevice;

    #[wasm_bindgen(method, getter, js_name = adapterInfo)]
    fn adapter_info(this: &JsDevice) -> JsAdapterInfo;

    #[wasm_bindgen(method, js_name = createComputePipelineAsync)]
    pub(crate) fn create_compute_pipeline_async(this: &JsDevice, descriptor: &JsValue) -> Promise;

    #[wasm_bindgen(method, setter, js_name = createComputePipeline)]
    pub(crate) fn shadow_create_compute_pipeline(this: &JsDevice, function: &JsValue);

    type JsAdapterInfo;

    #[wasm_bindgen(method, getter)]
    fn vendor(this: &JsAdapterInfo) -> String;

    #[wasm_bindgen(method, getter)]
    fn architecture(this: &JsAdapterInfo) -> String;
}

pub(crate) fn js_device(device: &wgpu::Device) -> &JsDevice {
    let js_device = device
        .as_webgpu()
        .expect("WebGPU is the only backend in WebAssembly");
    js_device.unchecked_ref()
}

/// Lets the browser send the commands so far to its GPU process, which it does only when the script yields. Otherwise
/// the work on them would not begin until the next wait.
pub(crate) fn send_commands() {
    drop(block_on(JsFuture::from(Promise::resolve(
        &JsValue::UNDEFINED,
    ))));
}

/// The text of what a promise was rejected with.
pub(crate) fn message_of(cause: &JsValue) -> String {
    cause.unchecked_ref::<js_sys::Error>().message().into()
}

/// A browser keeps the product's name to itself, and gives a vendor and perhaps an architecture, such as `apple metal-3`.
pub(super) fn adapter_info(device: &wgpu::Device) -> AdapterInfo {
    let mut info = device.adapter_info();
    let js_info = js_device(device).adapter_info();
    let vendor = js_info.vendor();
    if info.name.is_empty() {
        info.name = format!("{vendor} {}", js_info.architecture())
            .trim()
            .to_owned();
    }
    if info.name.is_empty() {
        info.name = "unnamed GPU".to_owned();
    }
    if let Some(&(_, id, device_type)) = VENDORS.iter().find(|(name, ..)| *name == vendor) {
        info.vendor = id;
        if info.device_type != DeviceType::Cpu {
            info.device_type = device_type;
        }
    }
    info
}
