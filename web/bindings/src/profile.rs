//! Profiles, which cross as the JSON that they are saved in.

use std::time::Duration;

use anyhow::Context;
use kernscope::Report;
use wasm_bindgen::prelude::*;

use crate::call::{JsResult, call, pure_call};
use crate::inputs;
use crate::values::NativeTensor;

pub(crate) fn length_of(seconds: f64) -> anyhow::Result<Duration> {
    let length = Duration::try_from_secs_f64(seconds).ok();
    length.with_context(|| format!("{seconds} is not a number of seconds"))
}

/// Warms up for `seconds`, and then profiles runs for as long again.
#[wasm_bindgen(jspi)]
pub fn profile(
    session: u32,
    feeds: Vec<NativeTensor>,
    request_json: String,
    seconds: f64,
    title: Option<String>,
) -> JsResult<String> {
    call(|| {
        let length = length_of(seconds)?;
        let workload = inputs::workload(session, &feeds, &request_json)?;
        let mut report = kernscope_workload::profile(workload, length)?;
        if let Some(title) = title {
            report.title = title;
        }
        Ok(report.to_json()?)
    })
}

/// A profile's tables, as the command prints them.
#[wasm_bindgen(js_name = profileText)]
pub fn profile_text(json: &str) -> JsResult<String> {
    pure_call(|| Ok(Report::from_json(json)?.to_string()))
}

/// A profile's page.
#[wasm_bindgen(js_name = profilePage)]
pub fn profile_page(json: &str) -> JsResult<String> {
    pure_call(|| Ok(Report::from_json(json)?.to_html()?))
}

/// A profile's trace.
#[wasm_bindgen(js_name = profileTrace)]
pub fn profile_trace(json: &str) -> JsResult<String> {
    pure_call(|| Ok(Report::from_json(json)?.to_trace()?))
}
