//! Profiles eager work over many runs, by replaying the primitives that a script called once.

use std::collections::HashMap;

use anyhow::Context;
use kernscope::{Benchmark, Tensor, on_behalf_of};
use serde::Deserialize;
use wasm_bindgen::prelude::*;

use super::primitive::Primitive;
use super::tensors_of;
use crate::call::{JsResult, call};
use crate::device::device;
use crate::profile::length_of;

/// One call of a primitive. Tensors go by the ids that they have in the package.
#[derive(Deserialize)]
struct RecordedCall {
    primitive: Primitive,
    inputs: Vec<u32>,
    outputs: Vec<u32>,
    line: Option<String>,
}

struct Tape {
    calls: Vec<RecordedCall>,
    /// The tensors that no call makes.
    given: HashMap<u32, Tensor>,
    /// For each tensor that a call reads, the position of the last that does.
    last_readers: HashMap<u32, usize>,
}

impl Tape {
    fn new(calls: Vec<RecordedCall>, given: HashMap<u32, Tensor>) -> Self {
        let mut last_readers = HashMap::new();
        for (position, call) in calls.iter().enumerate() {
            last_readers.extend(call.inputs.iter().map(|&id| (id, position)));
        }
        Self {
            calls,
            given,
            last_readers,
        }
    }

    /// Queues all the calls, and returns the tensors that none of them reads.
    fn play(&self) -> kernscope::Result<HashMap<u32, Tensor>> {
        let mut live = self.given.clone();
        for (position, call) in self.calls.iter().enumerate() {
            let inputs: Vec<_> = call
                .inputs
                .iter()
                .filter_map(|id| live.get(id).cloned())
                .collect();
            let outputs = on_behalf_of(call.line.as_deref(), || call.primitive.apply(&inputs))?;
            live.extend(call.outputs.iter().copied().zip(outputs));
            for id in &call.inputs {
                if self.last_readers[id] == position {
                    live.remove(id);
                }
            }
        }
        Ok(live)
    }
}

/// Warms up for `seconds`, profiles the calls for as long again, and returns the report's JSON.
#[wasm_bindgen(jspi, js_name = profileCalls)]
pub fn profile_calls(
    calls_json: String,
    given_ids: Vec<u32>,
    given_handles: Vec<u32>,
    seconds: f64,
) -> JsResult<String> {
    call(|| {
        let length = length_of(seconds)?;
        let calls = serde_json::from_str(&calls_json).context("the calls cannot be replayed")?;
        let given = given_ids.into_iter().zip(tensors_of(&given_handles)?);
        let tape = Tape::new(calls, given.collect());
        let device = device()?;
        let report = device.report(Benchmark::new(length, length), || tape.play())?;
        Ok(kernscope_workload::with_peaks(report, &device).to_json()?)
    })
}
