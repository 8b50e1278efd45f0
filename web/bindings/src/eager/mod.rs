//! Eager tensors. The package learns the type of an op's result from a pure call, so that it can return a tensor at
//! once, and then queues the call that does the work.

mod kernels;
mod observing;
mod primitive;
mod replay;

use anyhow::Result;
use kernscope::{Tensor, TensorType, infer_types, on_behalf_of};
use serde::{Deserialize, Serialize};
use wasm_bindgen::prelude::*;

use self::primitive::Primitive;
use crate::call::{JsResult, call, pure_call};
use crate::handles;
use crate::values::{self, NativeTensor};

/// A tensor's type as the package writes it.
#[derive(Deserialize, Serialize)]
struct TensorSpec {
    shape: Vec<usize>,
    dtype: String,
}

impl TensorSpec {
    fn list(types: &[TensorType]) -> Result<Vec<Self>> {
        let mut specs = Vec::new();
        for ty in types {
            specs.push(Self {
                shape: ty.shape.to_vec(),
                dtype: values::type_name(ty.dtype)?.to_owned(),
            });
        }
        Ok(specs)
    }

    fn parse_list(json: &str) -> Result<Vec<TensorType>> {
        let mut types = Vec::new();
        for spec in serde_json::from_str::<Vec<Self>>(json)? {
            types.push(TensorType::new(values::dtype(&spec.dtype)?, spec.shape));
        }
        Ok(types)
    }
}

fn tensors_of(tensor_handles: &[u32]) -> Result<Vec<Tensor>> {
    let tensor = |&handle: &u32| Ok(Tensor::clone(&*handles::get(handle)?));
    tensor_handles.iter().map(tensor).collect()
}

/// The JSON of the types that a primitive would give. It fails as the primitive would on inputs of the wrong types.
#[wasm_bindgen(js_name = inferPrimitive)]
pub fn infer_primitive(primitive_json: &str, inputs_json: &str) -> JsResult<String> {
    pure_call(|| {
        let primitive = Primitive::parse(primitive_json)?;
        let input_types = TensorSpec::parse_list(inputs_json)?;
        let output_types = infer_types(&input_types, |inputs| primitive.apply(inputs))?;
        Ok(serde_json::to_string(&TensorSpec::list(&output_types)?)?)
    })
}

/// Queues a primitive on the device, and returns the handles of its results. `line` is where a script asked for it.
#[wasm_bindgen(jspi, js_name = runPrimitive)]
pub fn run_primitive(
    primitive_json: String,
    inputs: Vec<u32>,
    line: Option<String>,
) -> JsResult<Vec<u32>> {
    call(|| {
        let primitive = Primitive::parse(&primitive_json)?;
        let inputs = tensors_of(&inputs)?;
        let outputs = on_behalf_of(line.as_deref(), || primitive.apply(&inputs))?;
        Ok(outputs.into_iter().map(handles::insert).collect())
    })
}

/// The handle of a tensor on the device with the given one's values, converted to an element type.
#[wasm_bindgen(jspi, js_name = toEagerTensor)]
pub fn to_eager_tensor(tensor: NativeTensor, type_name: String) -> JsResult<u32> {
    call(|| {
        let mut converted = tensor.to_device()?.cast(values::dtype(&type_name)?)?;
        // JavaScript can write to the buffer of a session's tensor.
        if tensor.handle().is_some() {
            converted = converted.copy()?;
        }
        Ok(handles::insert(converted))
    })
}

/// A tensor for a session, with a copy of an eager one's values in the given element type.
#[wasm_bindgen(jspi, js_name = toSessionTensor)]
pub fn to_session_tensor(handle: u32, type_name: String) -> JsResult<NativeTensor> {
    call(|| {
        let converted = handles::get::<Tensor>(handle)?.cast(values::dtype(&type_name)?)?;
        NativeTensor::with_buffer(&converted.copy()?)
    })
}
