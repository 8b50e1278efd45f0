//! Tensors as they cross between JavaScript and the library.

use std::ops::RangeInclusive;

use anyhow::{Context, Result, bail};
use js_sys::futures::jspi_block_on_promise;
use js_sys::{Array, Object, Uint8Array};
use kernscope::{
    Bytes, DType, Error, ErrorKind, HostTensor, Shape, Tensor, TensorType, room_for, wgpu,
};
use wasm_bindgen::prelude::*;

use crate::call::{JsResult, call};
use crate::device::device;
use crate::{handles, host};

/// The sizes that are worth writing straight to a buffer, up to the most that one holds on every device.
const DIRECT_BYTES: RangeInclusive<usize> = 1 << 20..=128 << 20;

/// The element types, by onnxruntime-web's names.
const TYPE_NAMES: [(DType, &str); 13] = [
    (DType::F16, "float16"),
    (DType::BF16, "bfloat16"),
    (DType::F32, "float32"),
    (DType::F64, "float64"),
    (DType::I8, "int8"),
    (DType::I16, "int16"),
    (DType::I32, "int32"),
    (DType::I64, "int64"),
    (DType::U8, "uint8"),
    (DType::U16, "uint16"),
    (DType::U32, "uint32"),
    (DType::U64, "uint64"),
    (DType::Bool, "bool"),
];

#[wasm_bindgen(typescript_custom_section)]
const NATIVE_TENSOR: &str = r#"
/** A tensor has either its bytes, or the handle of a tensor on the device. */
export interface NativeTensor {
    name?: string;
    type: string;
    dims: readonly number[];
    bytes?: Uint8Array;
    handle?: number;
    /** Where the elements of a tensor on the device lie, if they were lent. */
    gpuBuffer?: GPUBuffer;
}"#;

#[wasm_bindgen]
extern "C" {
    /// A plain object that describes a tensor.
    #[wasm_bindgen(typescript_type = "NativeTensor")]
    pub type NativeTensor;

    #[wasm_bindgen(method, getter)]
    pub(crate) fn name(this: &NativeTensor) -> String;

    #[wasm_bindgen(method, setter)]
    fn set_name(this: &NativeTensor, name: &str);

    #[wasm_bindgen(method, getter, js_name = "type")]
    fn type_name(this: &NativeTensor) -> String;

    #[wasm_bindgen(method, setter, js_name = "type")]
    fn set_type_name(this: &NativeTensor, name: &str);

    #[wasm_bindgen(method, getter)]
    fn dims(this: &NativeTensor) -> Vec<f64>;

    #[wasm_bindgen(method, setter)]
    fn set_dims(this: &NativeTensor, dims: &Array);

    #[wasm_bindgen(method, getter)]
    fn bytes(this: &NativeTensor) -> Uint8Array;

    #[wasm_bindgen(method, setter)]
    fn set_bytes(this: &NativeTensor, bytes: &Uint8Array);

    #[wasm_bindgen(method, getter)]
    pub(crate) fn handle(this: &NativeTensor) -> Option<u32>;

    #[wasm_bindgen(method, setter)]
    fn set_handle(this: &NativeTensor, handle: u32);

    #[wasm_bindgen(method, setter, js_name = gpuBuffer)]
    fn set_gpu_buffer(this: &NativeTensor, buffer: &JsValue);
}

fn js_buffer(buffer: &wgpu::Buffer) -> Result<&JsValue> {
    Ok(buffer
        .as_webgpu()
        .context("the buffer is not the browser's")?)
}

pub(crate) fn type_name(dtype: DType) -> Result<&'static str> {
    match TYPE_NAMES.iter().find(|&&(known, _)| known == dtype) {
        Some((_, name)) => Ok(name),
        None => {
            let message = format_args!("JavaScript has no tensors of {dtype}");
            Err(Error::new(ErrorKind::Unsupported, message).into())
        }
    }
}

pub(crate) fn dtype(name: &str) -> Result<DType> {
    match TYPE_NAMES.iter().find(|&&(_, known)| known == name) {
        Some(&(dtype, _)) => Ok(dtype),
        None => bail!("there is no element type '{}'", name.escape_debug()),
    }
}

/// Copies bytes into WebAssembly's memory, or fails if that is full.
pub(crate) fn copy_in(source: &Uint8Array) -> Result<Bytes> {
    let mut bytes = room_for(source.length() as usize)?;
    append(&mut bytes, source);
    Ok(bytes.into())
}

/// Appends to a vector that has the room, without zeroing that first.
#[expect(
    unsafe_code,
    reason = "a model's bytes would otherwise be written twice"
)]
pub(crate) fn append(bytes: &mut Vec<u8>, source: &Uint8Array) {
    let length = source.length() as usize;
    source.copy_to_uninit(&mut bytes.spare_capacity_mut()[..length]);
    // SAFETY: the copy has initialised that many bytes past the end.
    unsafe { bytes.set_len(bytes.len() + length) };
}

impl NativeTensor {
    /// A copy of a host tensor.
    pub(crate) fn of_host(value: &HostTensor) -> Result<Self> {
        let tensor = Self::of_type(value.ty())?;
        tensor.set_bytes(&Uint8Array::new_from_slice(value.bytes()));
        Ok(tensor)
    }

    /// A tensor of zeros, for [`NativeTensor::fill`]. The system finds memory for a new array only when that is first
    /// written to, which takes several times as long as a copy. So this writes to all of it.
    pub(crate) fn zeros(ty: &TensorType) -> Result<Self> {
        let tensor = Self::of_type(ty)?;
        let length = ty.bytes() as u32;
        tensor.set_bytes(&Uint8Array::new_with_length(length).fill(0, 0, length));
        Ok(tensor)
    }

    /// Overwrites its bytes with those of a value of the same type.
    pub(crate) fn fill(&self, value: &HostTensor) {
        self.bytes().copy_from(value.bytes());
    }

    /// A new handle of a tensor that stays on the device.
    pub(crate) fn of_device(value: &Tensor) -> Result<Self> {
        let tensor = Self::of_type(value.ty())?;
        tensor.set_handle(handles::insert(value.clone()));
        Ok(tensor)
    }

    /// Like [`NativeTensor::of_device`], with the `GPUBuffer` that holds its elements.
    ///
    /// JavaScript can write to that, so the tensor must be a new one, which shares its memory with no other.
    pub(crate) fn with_buffer(value: &Tensor) -> Result<Self> {
        let (dense, buffer) = device()?.lend_buffer(value)?;
        let tensor = Self::of_device(&dense)?;
        tensor.set_gpu_buffer(js_buffer(&buffer)?);
        Ok(tensor)
    }

    pub(crate) fn named(self, name: &str) -> Self {
        self.set_name(name);
        self
    }

    fn of_type(ty: &TensorType) -> Result<Self> {
        let tensor: Self = Object::new().unchecked_into();
        tensor.set_type_name(type_name(ty.dtype)?);
        tensor.set_dims(&ty.shape.iter().map(|&size| JsValue::from(size)).collect());
        Ok(tensor)
    }

    pub(crate) fn ty(&self) -> Result<TensorType> {
        let shape: Shape = self.dims().into_iter().map(|size| size as usize).collect();
        shape.check()?;
        Ok(TensorType::new(dtype(&self.type_name())?, shape))
    }

    /// Its value, which is downloaded if it is on the device.
    pub(crate) fn to_host(&self) -> Result<HostTensor> {
        Ok(match self.handle() {
            Some(handle) => handles::get::<Tensor>(handle)?.to_host()?,
            None => HostTensor::from_bytes(self.ty()?, copy_in(&self.bytes())?)?,
        })
    }

    /// Like [`NativeTensor::to_device`], but the bytes of a large tensor go straight to its buffer. That saves their
    /// copy through WebAssembly's memory.
    pub(crate) fn to_device_directly(&self) -> Result<Tensor> {
        let ty = self.ty()?;
        // Bytes that become booleans are changed to 0 and 1, and WebGPU writes only whole words.
        let is_suitable = DIRECT_BYTES.contains(&ty.bytes())
            && ty.dtype != DType::Bool
            && ty.bytes().is_multiple_of(4)
            && self.handle().is_none()
            && self.bytes().length() as usize == ty.bytes();
        if !is_suitable {
            return self.to_device();
        }
        let (tensor, buffer) = device()?.lend_new_buffer(&ty)?;
        let target = js_buffer(&buffer)?;
        let writing = host::with(|host| host.upload(target, &self.bytes()));
        if let Err(cause) = jspi_block_on_promise(&writing) {
            let kind = if cause.has_type::<js_sys::TypeError>() {
                ErrorKind::Invalid
            } else {
                ErrorKind::OutOfMemory
            };
            let message = cause.unchecked_into::<js_sys::Error>().message();
            return Err(Error::new(kind, message).into());
        }
        Ok(tensor)
    }

    /// The tensor on the device, to which it is uploaded if it is not there.
    pub(crate) fn to_device(&self) -> Result<Tensor> {
        Ok(match self.handle() {
            Some(handle) => Tensor::clone(&*handles::get(handle)?),
            None => device()?.upload(&self.to_host()?)?,
        })
    }
}

/// The value of a tensor that is on the device.
#[wasm_bindgen(jspi)]
pub fn download(tensor: NativeTensor) -> JsResult<NativeTensor> {
    call(|| NativeTensor::of_host(&tensor.to_host()?))
}

/// A new tensor of this type on the device, whose buffer JavaScript must fill.
#[wasm_bindgen(jspi)]
pub fn allocate(tensor: NativeTensor) -> JsResult<NativeTensor> {
    call(|| {
        let (unfilled, _) = device()?.lend_new_buffer(&tensor.ty()?)?;
        NativeTensor::with_buffer(&unfilled)
    })
}
