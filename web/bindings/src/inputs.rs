//! Gathers a value for each of a model's inputs, as the command does.

use std::collections::BTreeMap;

use anyhow::Result;
use kernscope::{MakeUpOptions, Scalar, Spelling};
use kernscope_workload::{Input, InputOptions, Workload};
use serde::Deserialize;
use serde_json::Number;
use wasm_bindgen::prelude::*;

use crate::call::{JsResult, call};
use crate::values::NativeTensor;
use crate::{host, session};

/// The package's `InputRequest`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct InputRequest {
    dims: BTreeMap<String, usize>,
    shapes: BTreeMap<String, Vec<usize>>,
    values: BTreeMap<String, Vec<Number>>,
    config: Option<String>,
    preprocessor_config: Option<String>,
    /// The name and the handle of a file of inputs.
    file: Option<(String, u32)>,
}

/// The options that give the feeds, and make up the other inputs as the request says.
pub(crate) fn input_options(feeds: &[NativeTensor], request_json: &str) -> Result<InputOptions> {
    let request: InputRequest = serde_json::from_str(request_json)?;
    let mut make_up = MakeUpOptions::new().spelling(Spelling::Properties);
    for (name, size) in request.dims {
        make_up = make_up.dim(&name, size);
    }
    for (name, shape) in request.shapes {
        make_up = make_up.shape(&name, shape);
    }
    for (name, values) in request.values {
        make_up = make_up.values(&name, values.iter().map(scalar));
    }
    if let Some(text) = request.config {
        make_up = make_up.config(text);
    }
    if let Some(text) = request.preprocessor_config {
        make_up = make_up.preprocessor_config(text);
    }

    let mut options = InputOptions {
        make_up,
        ..InputOptions::default()
    };
    for feed in feeds {
        options.tensors.push(Input {
            name: feed.name(),
            value: feed.to_host()?,
        });
    }
    if let Some((name, file)) = request.file {
        options.archive_in_memory = Some((name, session::take_file(file)?));
    }
    Ok(options)
}

fn scalar(number: &Number) -> Scalar {
    match number.as_i64() {
        Some(whole) => whole.into(),
        None => number.as_f64().unwrap_or(f64::NAN).into(),
    }
}

/// A session's model with the feeds, and with made-up values for its other inputs.
pub(crate) fn workload(
    session: u32,
    feeds: &[NativeTensor],
    request_json: &str,
) -> Result<Workload> {
    let options = input_options(feeds, request_json)?;
    Workload::new(session::loaded_model(session)?, &options, &host::listener())
}

/// A value for each input.
#[wasm_bindgen(jspi, js_name = gatherInputs)]
pub fn gather_inputs(
    session: u32,
    feeds: Vec<NativeTensor>,
    request_json: String,
) -> JsResult<Vec<NativeTensor>> {
    call(|| {
        let mut tensors = Vec::new();
        for input in workload(session, &feeds, &request_json)?.inputs {
            tensors.push(NativeTensor::of_host(&input.value)?.named(&input.name));
        }
        Ok(tensors)
    })
}

/// Runs a model once on made-up inputs, which compiles its shaders and uploads its weights.
#[wasm_bindgen(jspi, js_name = warmUp)]
pub fn warm_up(session: u32, request_json: String) -> JsResult<()> {
    call(|| {
        let workload = workload(session, &[], &request_json)?;
        workload
            .loaded
            .model
            .run_values(&workload.upload_inputs()?)?;
        Ok(workload.loaded.device.wait()?)
    })
}
