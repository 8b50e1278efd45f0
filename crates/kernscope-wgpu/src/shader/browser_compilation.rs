//! A browser's compilation of a pipeline, which goes on in the background.
//!
//! `createComputePipeline` compiles one pipeline after another, and holds up all other work on the device.
//! `createComputePipelineAsync` compiles them in parallel, but wgpu neither calls it nor adopts a pipeline that it did
//! not make. So wgpu is asked for the pipeline twice, while the device's method is shadowed: first by one that starts
//! the compilation, and then by one that returns its result.

use std::borrow::Cow;
use std::cell::RefCell;
use std::rc::Rc;
use std::sync::OnceLock;

use js_sys::futures::JsFuture;
use js_sys::{Object, Promise, Reflect};
use kernscope_platform::block_on;
use kernscope_tensor::{Result, error};
use wasm_bindgen::prelude::*;

use crate::device::browser::{JsDevice, js_device, message_of, send_commands};
use crate::device::{DeviceContext, Validity};

pub(crate) struct Compilation {
    context: DeviceContext,
    module: wgpu::ShaderModule,
    /// Of the module and the layout.
    validity: Validity,
    promise: Promise,
    place: String,
    result: OnceLock<Result<wgpu::ComputePipeline>>,
}

impl Compilation {
    /// `validity` is that of the descriptor's module and layout. Errors start with `place`.
    pub(super) fn start(
        context: &DeviceContext,
        descriptor: &wgpu::ComputePipelineDescriptor,
        validity: Validity,
        place: String,
    ) -> Result<Self> {
        let js_descriptor = Rc::new(RefCell::new(JsValue::UNDEFINED));
        let keep_descriptor = {
            let js_descriptor = js_descriptor.clone();
            move |given| js_descriptor.replace(given)
        };
        create_through(&context.device, descriptor, keep_descriptor);
        let promise =
            js_device(&context.device).create_compute_pipeline_async(&js_descriptor.take());
        // A browser logs a rejection that has no handler yet.
        drop(JsFuture::from(promise.clone()));
        send_commands();
        Ok(Self {
            context: context.clone(),
            module: descriptor.module.clone(),
            validity,
            promise,
            place,
            result: OnceLock::new(),
        })
    }

    /// Blocks until the pipeline is compiled.
    pub(crate) fn wait(&self) -> Result<&wgpu::ComputePipeline> {
        let finish = || self.finish().map_err(|error| error.at(&self.place));
        self.result
            .get_or_init(finish)
            .as_ref()
            .map_err(Clone::clone)
    }

    fn finish(&self) -> Result<wgpu::ComputePipeline> {
        let compiled = block_on(JsFuture::from(self.promise.clone()));
        self.context.check()?;
        // The module's own error has the compiler's message.
        self.validity.wait()?;
        let pipeline = compiled.map_err(|cause| error!(Shader, "{}", message_of(&cause)))?;
        let unread_descriptor = wgpu::ComputePipelineDescriptor {
            label: None,
            layout: None,
            module: &self.module,
            entry_point: None,
            compilation_options: Default::default(),
            cache: None,
        };
        let give_pipeline = move |_| pipeline.clone();
        Ok(create_through(
            &self.context.device,
            &unread_descriptor,
            give_pipeline,
        ))
    }
}

/// Has wgpu make a pipeline with `create` in place of the browser's method.
fn create_through(
    device: &wgpu::Device,
    descriptor: &wgpu::ComputePipelineDescriptor,
    create: impl Fn(JsValue) -> JsValue + 'static,
) -> wgpu::ComputePipeline {
    let js_device: &JsDevice = js_device(device);
    let create = Closure::<dyn Fn(JsValue) -> JsValue>::new(create);
    js_device.shadow_create_compute_pipeline(create.as_ref());
    let pipeline = device.create_compute_pipeline(descriptor);
    // Deleting an ordinary property throws nothing.
    drop(Reflect::delete_property(
        js_device.unchecked_ref::<Object>(),
        &"createComputePipeline".into(),
    ));
    pipeline
}

/// The text that the browser is given for a shader. It needs a directive for subgroups, which naga refuses. That goes
/// on the first line, so that the browser's messages count lines as the file does.
pub(super) fn source(text: &str, features: wgpu::Features) -> Cow<'_, str> {
    if features.contains(wgpu::Features::SUBGROUP) && text.contains("subgroup") {
        return format!("enable subgroups; {text}").into();
    }
    text.into()
}
