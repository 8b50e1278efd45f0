//! Users' ops and WGSL kernels, whose rules are JavaScript functions.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow};
use kernscope::{
    Attribute, Attributes, Cost, CustomOp, Dispatch, KernelCall, TensorType, Wgsl, WgslKernel,
};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use wasm_bindgen::prelude::*;

use super::TensorSpec;
use super::primitive::invalid;
use crate::call::{JsResult, call};
use crate::device::device;
use crate::handles;

#[wasm_bindgen(typescript_custom_section)]
const KERNEL_RULES: &str = r#"
/** Each rule takes the JSON of a call, and all but `flops` answer in JSON. What a rule throws is a string. */
export interface KernelRules {
    outputs(call: string): string;
    flops(call: string): number;
    dispatch(call: string): string;
}"#;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(typescript_type = "KernelRules")]
    #[derive(Clone)]
    pub type KernelRules;

    #[wasm_bindgen(method, catch)]
    fn outputs(this: &KernelRules, call_json: &str) -> JsResult<String>;

    #[wasm_bindgen(method, catch)]
    fn flops(this: &KernelRules, call_json: &str) -> JsResult<f64>;

    #[wasm_bindgen(method, catch)]
    fn dispatch(this: &KernelRules, call_json: &str) -> JsResult<String>;
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct KernelRequest {
    name: String,
    /// A kernel that replaces a built-in op has none.
    input_names: Option<Vec<String>>,
    file: String,
    wgsl: String,
    entry_point: Option<String>,
    zero_outputs: bool,
}

#[derive(Deserialize)]
struct DispatchAnswer {
    grid: GridAnswer,
    uniform: Vec<u8>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum GridAnswer {
    Threads([usize; 3]),
    Workgroups([usize; 3]),
    Decline(String),
}

/// The value of an attribute in JavaScript, where only its having a fraction tells a float from an integer.
#[derive(Deserialize)]
#[serde(untagged)]
pub(super) enum JsAttribute {
    Switch(bool),
    Int(i64),
    Float(f32),
    Text(String),
    Ints(Vec<i64>),
    Floats(Vec<f32>),
}

pub(super) fn library_attributes(given: &BTreeMap<String, JsAttribute>) -> Attributes {
    let mut attributes = Attributes::new();
    for (name, value) in given {
        let value = match value {
            JsAttribute::Switch(is_on) => Attribute::from(i64::from(*is_on)),
            JsAttribute::Int(whole) => Attribute::from(*whole),
            JsAttribute::Float(real) => Attribute::from(*real),
            JsAttribute::Text(text) => Attribute::from(text.as_str()),
            JsAttribute::Ints(list) => Attribute::Ints(list.clone()),
            JsAttribute::Floats(list) => Attribute::Floats(list.clone()),
        };
        attributes = attributes.with(name, value);
    }
    attributes
}

/// The library keeps one number as a list of one, which here becomes that number.
fn attributes_json(attributes: &Attributes) -> Map<String, Value> {
    let mut fields = Map::new();
    for (name, value) in attributes.iter() {
        let value = match value {
            Attribute::Ints(list) if list.len() == 1 => json!(list[0]),
            Attribute::Floats(list) if list.len() == 1 => json!(list[0]),
            Attribute::Ints(list) => json!(list),
            Attribute::Floats(list) => json!(list),
            Attribute::Text(text) => json!(text),
            _ => continue,
        };
        fields.insert(name.to_owned(), value);
    }
    fields
}

fn call_json(
    inputs: &[TensorType],
    outputs: &[TensorType],
    attributes: &Attributes,
) -> Result<String> {
    let call = json!({
        "inputs": TensorSpec::list(inputs)?,
        "outputs": TensorSpec::list(outputs)?,
        "attributes": attributes_json(attributes),
    });
    Ok(call.to_string())
}

fn rule_failure(thrown: JsValue) -> anyhow::Error {
    anyhow!(thrown.as_string().unwrap_or_default())
}

impl KernelRules {
    fn output_types(
        &self,
        inputs: &[TensorType],
        attributes: &Attributes,
    ) -> Result<Vec<TensorType>> {
        let answer = self.outputs(&call_json(inputs, &[], attributes)?);
        TensorSpec::parse_list(&answer.map_err(rule_failure)?)
    }

    /// The user's count of operations, and each tensor's bytes once.
    fn cost(&self, inputs: &[TensorType], attributes: &Attributes) -> Result<Cost> {
        let outputs = self.output_types(inputs, attributes)?;
        let flops = self.flops(&call_json(inputs, &outputs, attributes)?);
        let bytes = inputs.iter().chain(&outputs).map(|ty| ty.bytes() as u64);
        Ok(Cost::new(flops.map_err(rule_failure)? as u64, bytes.sum()))
    }

    fn launch(&self, call: &KernelCall<'_>) -> Result<Dispatch> {
        let answer = self.dispatch(&call_json(call.inputs, call.outputs, call.attributes)?);
        let answer: DispatchAnswer = serde_json::from_str(&answer.map_err(rule_failure)?)?;
        let dispatch = match answer.grid {
            GridAnswer::Threads(counts) => Dispatch::threads(counts),
            GridAnswer::Workgroups(counts) => Dispatch::workgroups(counts),
            GridAnswer::Decline(reason) => Dispatch::decline(&reason),
        };
        Ok(dispatch.uniform(&answer.uniform))
    }
}

fn define_op(name: &str, input_names: &[String], rules: &KernelRules) -> CustomOp {
    let input_names: Vec<_> = input_names.iter().map(String::as_str).collect();
    let shape_rules = rules.clone();
    let cost_rules = rules.clone();
    let op = CustomOp::new(name, &input_names, move |inputs, attributes| {
        shape_rules
            .output_types(inputs, attributes)
            .map_err(invalid)
    });
    // A cost cannot fail. The package's shape rule counts the operations too, so both have answered for this call.
    op.with_cost(move |inputs, attributes| cost_rules.cost(inputs, attributes).unwrap_or_default())
}

/// Compiles a kernel and ranks it above all others. Returns the handle of its op, if that is a new one.
#[wasm_bindgen(jspi, js_name = registerKernel)]
pub fn register_kernel(request_json: String, rules: KernelRules) -> JsResult<Option<u32>> {
    call(|| {
        let request: KernelRequest = serde_json::from_str(&request_json)?;
        let shader = Wgsl::new(&request.file, &request.wgsl);
        let mut kernel = match &request.input_names {
            Some(names) => WgslKernel::new(&define_op(&request.name, names, &rules), shader),
            None => WgslKernel::replacing(&request.name, shader),
        };
        if let Some(name) = &request.entry_point {
            kernel = kernel.entry_point(name);
        }
        let kernel = kernel
            .zero_outputs(request.zero_outputs)
            .dispatch(move |call| rules.launch(call).map_err(invalid));
        device()?.register(&kernel)?;
        Ok(kernel.custom_op().cloned().map(handles::insert))
    })
}
