//! Loading and running a model.

use std::cell::RefCell;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use js_sys::Uint8Array;
use kernscope::{Bytes, Device, Dim, ErrorKind, Port, Spelling, Tensor, Value, room_for};
use kernscope_workload::{ComputeType, LoadOptions, LoadedModel, ModelSource, error_kind};
use serde::Deserialize;
use serde_json::json;
use wasm_bindgen::prelude::*;

use crate::call::{JsResult, call, pure_call};
use crate::data_files::NativeDataFiles;
use crate::device::device;
use crate::handles;
use crate::values::{self, NativeTensor};

/// Preparing an array of this size takes longer than one more submission does.
const LARGE_OUTPUT_BYTES: usize = 1 << 20;

/// A file that is being copied into WebAssembly's memory, part by part.
type ArrivingFile = RefCell<Vec<u8>>;

/// A model, which is replaced if it has to be loaded again.
type Session = RefCell<LoadedModel>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct LoadRequest {
    name: String,
    precision: Option<String>,
    #[serde(default)]
    keep_f32: Vec<String>,
    #[serde(default)]
    keep: Vec<String>,
}

/// The handle of an empty file with room for `size` bytes.
#[wasm_bindgen(js_name = createFile)]
pub fn create_file(size: usize) -> JsResult<u32> {
    pure_call(|| Ok(handles::insert(ArrivingFile::new(room_for(size)?))))
}

/// Adds the next part of a file.
#[wasm_bindgen(js_name = appendToFile)]
pub fn append_to_file(file: u32, part: &Uint8Array) -> JsResult<()> {
    pure_call(|| {
        let file = handles::get::<ArrivingFile>(file)?;
        let mut bytes = file.borrow_mut();
        let room = bytes.capacity() - bytes.len();
        ensure!(
            part.length() as usize <= room,
            "the file grew while it was read"
        );
        values::append(&mut bytes, part);
        Ok(())
    })
}

/// Takes the contents of a file, which is then empty.
pub(crate) fn take_file(file: u32) -> Result<Bytes> {
    Ok(handles::get::<ArrivingFile>(file)?.take().into())
}

pub(crate) fn loaded_model(session: u32) -> Result<LoadedModel> {
    Ok(handles::get::<Session>(session)?.borrow().clone())
}

/// Takes a model's file, and returns the handle of its session.
#[wasm_bindgen(jspi, js_name = loadModel)]
pub fn load_model(file: u32, data: NativeDataFiles, request_json: String) -> JsResult<u32> {
    call(|| {
        let request: LoadRequest = serde_json::from_str(&request_json)?;
        let precision = match request.precision.as_deref() {
            None => None,
            Some("f16") => Some(ComputeType::F16),
            Some("f32") => Some(ComputeType::F32),
            Some(other) => bail!(
                "the precision is 'f16' or 'f32', not '{}'",
                other.escape_debug()
            ),
        };
        let options = LoadOptions {
            precision,
            kept_in_f32: request.keep_f32,
            kept: request.keep,
            spelling: Spelling::Properties,
            ..LoadOptions::default()
        };
        let source = ModelSource::with_data_files(&request.name, take_file(file)?, Arc::new(data));
        let loaded = LoadedModel::on(&device()?, &source, &options).context(request.name)?;
        Ok(handles::insert(Session::new(loaded)))
    })
}

/// The JSON of a model's inputs and outputs, and of the names of the inputs that are scalars. Their metadata is
/// also that of an input of any rank.
#[wasm_bindgen(js_name = describeModel)]
pub fn describe_model(session: u32) -> JsResult<String> {
    pure_call(|| {
        let model = loaded_model(session)?.model;
        let describe = |ports: &[Port]| Vec::from_iter(ports.iter().map(describe_port));
        let scalars: Vec<&str> = model
            .inputs()
            .iter()
            .filter(|port| port.dims.as_ref().is_some_and(Vec::is_empty))
            .map(|port| port.name.as_str())
            .collect();
        let ports = json!({
            "inputs": describe(model.inputs()),
            "outputs": describe(model.outputs()),
            "scalars": scalars,
        });
        Ok(ports.to_string())
    })
}

/// A port as onnxruntime-web's `ValueMetadata`.
fn describe_port(port: &Port) -> serde_json::Value {
    let type_name = port.dtype.and_then(|dtype| values::type_name(dtype).ok());
    if port.is_sequence {
        return json!({"name": port.name, "isTensor": false});
    }
    let describe_dim = |dim: &Dim| match dim {
        Dim::Fixed(size) => json!(size),
        Dim::Named(name) => json!(name),
        _ => json!(""),
    };
    let shape: Vec<_> = port.dims.iter().flatten().map(describe_dim).collect();
    json!({"name": port.name, "isTensor": true, "type": type_name, "shape": shape})
}

/// Runs a model, and returns the outputs at the `wanted` positions. Those at the `resident` positions stay on the
/// device. An optional output that is absent is left out.
#[wasm_bindgen(jspi)]
pub fn run(
    session: u32,
    feeds: Vec<NativeTensor>,
    wanted: Vec<usize>,
    resident: Vec<usize>,
) -> JsResult<Vec<NativeTensor>> {
    call(|| {
        let session = handles::get::<Session>(session)?;
        let loaded = session.borrow().clone();
        match run_once(&loaded, &feeds, &wanted, &resident) {
            // A browser reports a failed allocation late, when a plan may already hold the buffer as a weight.
            Err(error) if error_kind(&error) == ErrorKind::OutOfMemory => {
                let reloaded = LoadedModel::on(&loaded.device, &loaded.source, &loaded.options)?;
                drop((loaded, session.replace(reloaded.clone())));
                reloaded.device.trim();
                run_once(&reloaded, &feeds, &wanted, &resident)
            }
            result => result,
        }
    })
}

fn run_once(
    loaded: &LoadedModel,
    feeds: &[NativeTensor],
    wanted: &[usize],
    resident: &[usize],
) -> Result<Vec<NativeTensor>> {
    let names: Vec<_> = feeds.iter().map(NativeTensor::name).collect();
    let mut inputs = Vec::new();
    for (name, feed) in names.iter().zip(feeds) {
        let place = || format!("input '{}'", name.escape_debug());
        inputs.push((
            name.as_str(),
            feed.to_device_directly().with_context(place)?.into(),
        ));
    }
    let outputs = loaded.model.run_values(&inputs)?;

    let mut for_host: Vec<(&str, &Tensor)> = Vec::new();
    let mut for_device = Vec::new();
    for &position in wanted {
        let name = loaded.model.outputs()[position].name.as_str();
        match &outputs[position] {
            Value::Tensor(tensor) if resident.contains(&position) => {
                // An output may be a weight, an input or another output.
                for_device.push((name, tensor.copy()?));
            }
            Value::Tensor(tensor) => for_host.push((name, tensor)),
            Value::Absent => {}
            _ => {
                let message = format!(
                    "output '{}' is a sequence; leave it out of the fetches",
                    name.escape_debug()
                );
                return Err(kernscope::Error::new(ErrorKind::Unsupported, message).into());
            }
        }
    }

    let mut results = download(&loaded.device, &for_host)?;
    for (name, tensor) in for_device {
        results.push(NativeTensor::with_buffer(&tensor)?.named(name));
    }
    Ok(results)
}

/// Copies named tensors to JavaScript. Their arrays are prepared while the GPU still computes them.
fn download(device: &Device, outputs: &[(&str, &Tensor)]) -> Result<Vec<NativeTensor>> {
    if outputs.is_empty() {
        return Ok(Vec::new());
    }
    let tensors: Vec<_> = outputs.iter().map(|&(_, tensor)| tensor).collect();
    if tensors
        .iter()
        .any(|tensor| tensor.ty().bytes() >= LARGE_OUTPUT_BYTES)
    {
        device.submit()?;
    }
    let mut results = Vec::new();
    for (name, tensor) in outputs {
        results.push(NativeTensor::zeros(tensor.ty())?.named(name));
    }
    for (result, value) in results.iter().zip(device.download(&tensors)?) {
        result.fill(&value);
    }
    Ok(results)
}
