//! Checks, comparisons and reductions. A diagnosis crosses as the JSON that it is saved in.

use anyhow::{Result, bail};
use js_sys::{Array, Uint8Array};
use kernscope::{DebugOptions, Diagnosis, Reference};
use kernscope_workload::{Workload, debug_options};
use serde::Deserialize;
use serde_json::json;
use wasm_bindgen::prelude::*;

use crate::call::{JsResult, call, pure_call};
use crate::values::NativeTensor;
use crate::{host, inputs, session};

#[derive(Deserialize)]
struct DebugRequest {
    ignore: Vec<String>,
    quick: bool,
    /// `cpu`, `f32`, or `saved` for the tensors that come with the request.
    against: Option<String>,
}

/// A model with its inputs, and how to examine it.
struct Examination {
    workload: Workload,
    options: DebugOptions,
    reference: Option<Reference>,
}

impl Examination {
    fn new(
        session: u32,
        feeds: &[NativeTensor],
        inputs_json: &str,
        request_json: &str,
        saved: &[NativeTensor],
    ) -> Result<Self> {
        let request: DebugRequest = serde_json::from_str(request_json)?;
        let mut reference = request
            .against
            .map(|word| reference_of(&word, saved))
            .transpose()?;
        let workload = Workload::for_reference(
            session::loaded_model(session)?,
            &inputs::input_options(feeds, inputs_json)?,
            reference.as_mut(),
            &host::listener(),
        )?;
        Ok(Self {
            workload,
            options: debug_options(&request.ignore).quick(request.quick),
            reference,
        })
    }
}

fn reference_of(word: &str, saved: &[NativeTensor]) -> Result<Reference> {
    let named_value = |tensor: &NativeTensor| Ok((tensor.name(), tensor.to_host()?));
    match word {
        "cpu" => Ok(Reference::Cpu),
        "f32" => Ok(Reference::F32),
        "saved" if !saved.is_empty() => Ok(Reference::Saved(
            saved.iter().map(named_value).collect::<Result<_>>()?,
        )),
        _ => bail!(
            "`against` is \"cpu\", \"f32\", or one or more tensors by their names in the model"
        ),
    }
}

/// The JSON of a comparison with the request's reference, or of a check if it has none.
#[wasm_bindgen(jspi)]
pub fn diagnose(
    session: u32,
    feeds: Vec<NativeTensor>,
    inputs_json: String,
    request_json: String,
    saved: Vec<NativeTensor>,
) -> JsResult<String> {
    call(|| {
        let Examination {
            workload,
            options,
            reference,
        } = Examination::new(session, &feeds, &inputs_json, &request_json, &saved)?;
        let diagnosis = match &reference {
            Some(reference) => {
                kernscope_workload::compare(&workload, reference, &reference.to_string(), &options)?
            }
            None => kernscope_workload::check(&workload, &options)?,
        };
        Ok(diagnosis.to_json()?)
    })
}

/// Shrinks a model to the least that shows its first finding. Returns the JSON of the note, the nodes, the finding and
/// the files' paths, and then each file's bytes.
#[wasm_bindgen(jspi, unchecked_return_type = "[string, ...Uint8Array<ArrayBuffer>[]]")]
pub fn reduce(
    session: u32,
    feeds: Vec<NativeTensor>,
    inputs_json: String,
    request_json: String,
    saved: Vec<NativeTensor>,
) -> JsResult<Array> {
    call(|| {
        let Examination {
            workload,
            options,
            reference,
        } = Examination::new(session, &feeds, &inputs_json, &request_json, &saved)?;
        let reproducer = kernscope_workload::reduce(&workload, reference.as_ref(), &options)?;
        let description = json!({
            "note": reproducer.to_string(),
            "nodes": reproducer.nodes,
            "finding": reproducer.finding,
            "paths": Vec::from_iter(reproducer.files().map(|(path, _)| path)),
        });
        let answer = Array::of1(&description.to_string().into());
        for (_, contents) in reproducer.files() {
            answer.push(&Uint8Array::new_from_slice(contents));
        }
        Ok(answer)
    })
}

/// A diagnosis as the command prints it.
#[wasm_bindgen(js_name = diagnosisText)]
pub fn diagnosis_text(json: &str) -> JsResult<String> {
    pure_call(|| Ok(Diagnosis::from_json(json)?.to_string()))
}

/// A diagnosis's page.
#[wasm_bindgen(js_name = diagnosisPage)]
pub fn diagnosis_page(json: &str) -> JsResult<String> {
    pure_call(|| Ok(Diagnosis::from_json(json)?.to_html()?))
}
