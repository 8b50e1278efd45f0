//! Profiles of eager work, the device's memory, and debug mode.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use kernscope::{
    DebugMode, LogEntry, Logger, NoTime, OnNonFinite, OpenProfile, Record, Report, TensorInfo, Time,
};
use serde_json::{Value, json};
use wasm_bindgen::prelude::*;

use crate::call::{JsResult, call};
use crate::device::device;
use crate::handles;

/// A profile that is being recorded, until it is finished.
type ProfileUnderWay = Cell<Option<OpenProfile>>;

/// Waits for the device, and returns the handle of a new profile. Releasing that discards it.
#[wasm_bindgen(jspi, js_name = startProfile)]
pub fn start_profile() -> JsResult<u32> {
    call(|| {
        Ok(handles::insert(ProfileUnderWay::new(Some(
            device()?.start_profile()?,
        ))))
    })
}

/// Waits for the device. Returns the JSON of the run's figures under TensorFlow.js's names, and that of its report.
#[wasm_bindgen(jspi, js_name = finishProfile)]
pub fn finish_profile(handle: u32) -> JsResult<Vec<String>> {
    call(|| {
        let under_way = handles::get::<ProfileUnderWay>(handle)?.take();
        let profile = under_way
            .context("the profile has already ended")?
            .finish()?;
        let report = Report::from(&profile);
        let kernels = profile.kernels.iter().zip(&report.kernels);
        let kernels = kernels.map(|(record, saved)| kernel_info(record, saved.doubt_ms));
        let figures = json!({
            "timing": {
                "wallMs": milliseconds(profile.wall),
                "kernelMs": time_or_reason(profile.kernel_time()),
                "kernelDoubtMs": milliseconds(profile.kernel_doubt().unwrap_or_default()),
                "uploadWaitMs": milliseconds(profile.upload_wait),
                "downloadWaitMs": milliseconds(profile.download_wait),
            },
            "peakBytes": profile.peak_bytes,
            "kernels": Vec::from_iter(kernels),
        });
        Ok(vec![figures.to_string(), report.to_json()?])
    })
}

fn kernel_info(record: &Record, doubt_ms: Option<f64>) -> Value {
    let shapes =
        |tensors: &[TensorInfo]| Vec::from_iter(tensors.iter().map(|info| info.shape.clone()));
    let programs = record.programs.iter();
    let programs = programs.map(|program| format!("{}: {}", program.name, program.time));
    json!({
        "name": record.kernel.name,
        "bytesAdded": record.bytes_added,
        "totalBytesSnapshot": record.totals.bytes,
        "tensorsAdded": record.tensors_added,
        "totalTensorsSnapshot": record.totals.tensors,
        "inputShapes": shapes(&record.kernel.inputs),
        "outputShapes": shapes(&record.kernel.outputs),
        "kernelTimeMs": time_or_reason(record.self_time),
        "kernelDoubtMs": doubt_ms.unwrap_or(0.0),
        "extraInfo": Vec::from_iter(programs).join(", "),
    })
}

fn milliseconds(duration: Duration) -> f64 {
    duration.as_nanos() as f64 / 1e6
}

/// Milliseconds, or as in TensorFlow.js an object that says why there are none.
fn time_or_reason(time: Time) -> Value {
    match time {
        Time::Gpu(duration) | Time::Host(duration) => json!(milliseconds(duration)),
        Time::Unavailable(NoTime::NothingRan | NoTime::BelowResolution) => json!(0),
        Time::Unavailable(reason) => json!({"error": reason.to_string()}),
    }
}

/// The JSON of what the device holds, for sessions too.
#[wasm_bindgen(jspi, js_name = deviceMemory)]
pub fn device_memory() -> JsResult<String> {
    call(|| {
        let memory = device()?.memory();
        let figures = json!({
            "numDataBuffers": memory.buffers,
            "numBytesInGPU": memory.bytes_in_use,
            "numBytesAllocatedInGPU": memory.bytes_reserved,
            "peakBytes": memory.peak_bytes,
        });
        Ok(figures.to_string())
    })
}

/// Blocks until all queued work is done, and so logged.
#[wasm_bindgen(jspi, js_name = waitForDevice)]
pub fn wait_for_device() -> JsResult<()> {
    call(|| Ok(device()?.wait()?))
}

#[wasm_bindgen(typescript_custom_section)]
const DEBUG_LOG: &str = r#"
export interface DebugLog {
    log(line: string): void;
    warn(message: string): void;
}"#;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(typescript_type = "DebugLog")]
    pub type DebugLog;

    #[wasm_bindgen(method, catch)]
    fn log(this: &DebugLog, line: &str) -> JsResult<()>;

    #[wasm_bindgen(method, catch)]
    fn warn(this: &DebugLog, message: &str) -> JsResult<()>;
}

// A log that throws must not fail the program that is being logged.
impl Logger for DebugLog {
    fn kernel(&self, entry: &LogEntry<'_>) {
        drop(self.log(&entry.to_string()));
    }

    fn warning(&self, message: &str) {
        drop(self.warn(message));
    }
}

/// Turns debug mode on with a log, and off without.
#[wasm_bindgen(jspi, js_name = setDebugMode)]
pub fn set_debug_mode(log: Option<DebugLog>, fails_on_non_finite: bool) -> JsResult<()> {
    call(|| {
        let on_non_finite = if fails_on_non_finite {
            OnNonFinite::Fail
        } else {
            OnNonFinite::Warn
        };
        let mode = log.map(|log| {
            DebugMode::new()
                .logger(Arc::new(log))
                .on_non_finite(on_non_finite)
        });
        device()?.set_debug(mode);
        Ok(())
    })
}
