//! NumPy's arrays as host tensors, and the reverse.

use std::ffi::c_int;

use kernscope::{Bytes, DType, ErrorKind, HostTensor, TensorType, room_for};
use pyo3::buffer::PyUntypedBuffer;
use pyo3::exceptions::{PyNotImplementedError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyTuple, PyType};
use pyo3::{ffi, intern};

use crate::errors;

/// Each element type with NumPy's letter for its kind, and its name there.
const TYPES: [(DType, char, &str); 25] = [
    (DType::F16, 'f', "float16"),
    (DType::BF16, 'V', "bfloat16"),
    (DType::F32, 'f', "float32"),
    (DType::F64, 'f', "float64"),
    (DType::I8, 'i', "int8"),
    (DType::I16, 'i', "int16"),
    (DType::I32, 'i', "int32"),
    (DType::I64, 'i', "int64"),
    (DType::U8, 'u', "uint8"),
    (DType::U16, 'u', "uint16"),
    (DType::U32, 'u', "uint32"),
    (DType::U64, 'u', "uint64"),
    (DType::Bool, 'b', "bool"),
    (DType::F8E4M3FN, 'V', "float8_e4m3fn"),
    (DType::F8E4M3FNUZ, 'V', "float8_e4m3fnuz"),
    (DType::F8E5M2, 'f', "float8_e5m2"),
    (DType::F8E5M2FNUZ, 'V', "float8_e5m2fnuz"),
    (DType::F8E8M0, 'V', "float8_e8m0fnu"),
    (DType::F6E2M3, 'V', "float6_e2m3fn"),
    (DType::F6E3M2, 'V', "float6_e3m2fn"),
    (DType::F4E2M1, 'V', "float4_e2m1fn"),
    (DType::I4, 'V', "int4"),
    (DType::U4, 'V', "uint4"),
    (DType::I2, 'V', "int2"),
    (DType::U2, 'V', "uint2"),
];

/// Whether NumPy has the type only from the package `ml_dtypes`.
fn needs_ml_dtypes(dtype: DType) -> bool {
    dtype.for_numpy() != dtype
}

/// An array's memory, which stays in place while this lives.
struct ArrayMemory(PyUntypedBuffer);

impl AsRef<[u8]> for ArrayMemory {
    #[expect(unsafe_code, reason = "the buffer protocol gives a pointer")]
    fn as_ref(&self) -> &[u8] {
        let length = self.0.len_bytes();
        if length == 0 {
            return &[];
        }
        // SAFETY: the buffer is contiguous, and its exporter keeps it alive and in place until it is released. As
        // with NumPy's own functions that release the GIL, the caller must not write to the array during a call.
        unsafe { std::slice::from_raw_parts(self.0.buf_ptr().cast(), length) }
    }
}

/// The memory of an array that the library made.
#[pyclass(frozen, module = "kernscope._native")]
struct ResultMemory {
    /// What owns the bytes. They are reached only through `address`.
    _owner: Box<dyn Send + Sync>,
    address: usize,
    length: usize,
}

#[pymethods]
#[expect(unsafe_code, reason = "the buffer protocol takes a pointer")]
impl ResultMemory {
    unsafe fn __getbuffer__(
        this: Bound<'_, Self>,
        view: *mut ffi::Py_buffer,
        flags: c_int,
    ) -> PyResult<()> {
        let memory = this.get();
        let start = std::ptr::with_exposed_provenance_mut(memory.address);
        // SAFETY: Python gives a valid view. That keeps `this` alive, whose owner alone has these bytes.
        let status = unsafe {
            ffi::PyBuffer_FillInfo(view, this.as_ptr(), start, memory.length as isize, 0, flags)
        };
        match status {
            0 => Ok(()),
            _ => Err(PyErr::fetch(this.py())),
        }
    }
}

/// A tensor that shares the memory of an array, or of whatever NumPy can make one of. Only an array that is not
/// dense, row-major and in the host's byte order is copied.
///
/// The user can change the array later, so whatever outlives the call needs a [`private_copy`].
pub(crate) fn borrow(value: &Bound<'_, PyAny>) -> PyResult<HostTensor> {
    static AS_ARRAY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let py = value.py();
    let mut array = AS_ARRAY.import(py, "numpy", "asarray")?.call1((value,))?;
    let numpy_type = array.getattr(intern!(py, "dtype"))?;
    let dtype = element_type(&numpy_type)?;
    let shape: Vec<usize> = array.getattr(intern!(py, "shape"))?.extract()?;
    if !numpy_type.getattr(intern!(py, "isnative"))?.is_truthy()? {
        array = array.call_method0("byteswap")?;
    }
    array = array.call_method0(intern!(py, "ravel"))?;
    if needs_ml_dtypes(dtype) {
        // The buffer protocol has no letter for these types.
        array = array.call_method1("view", ("uint8",))?;
    }
    let buffer = PyUntypedBuffer::get(&array)?;
    if !buffer.is_c_contiguous() {
        return Err(errors::invalid(
            "NumPy did not give the array's elements in order",
        ));
    }
    let bytes = Bytes::from_owner(ArrayMemory(buffer));
    HostTensor::from_bytes(TensorType::new(dtype, shape), bytes).map_err(errors::from_library)
}

/// A tensor with memory of its own.
pub(crate) fn private_copy(value: &HostTensor) -> kernscope::Result<HostTensor> {
    HostTensor::from_bytes(value.ty().clone(), copy_bytes(value.bytes())?)
}

fn copy_bytes(bytes: &[u8]) -> kernscope::Result<Vec<u8>> {
    let mut copy = room_for(bytes.len())?;
    copy.extend_from_slice(bytes);
    Ok(copy)
}

/// An array that the user may write to. It takes over the tensor's memory, unless something else shares that.
pub(crate) fn to_array(py: Python<'_>, value: HostTensor) -> PyResult<Bound<'_, PyAny>> {
    static ARRAY_TYPE: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    let ty = value.ty().clone();
    let bytes = value.bytes().clone();
    drop(value);

    let is_aligned = bytes.as_ptr().addr().is_multiple_of(ty.dtype.size());
    let memory = match bytes.try_into_mut() {
        Ok(unshared) if is_aligned => ResultMemory::of(unshared),
        Ok(unaligned) => ResultMemory::copy_of(&unaligned)?,
        Err(shared) => ResultMemory::copy_of(&shared)?,
    };
    let shape = PyTuple::new(py, ty.shape.iter())?;
    let array_type = ARRAY_TYPE.import(py, "numpy", "ndarray")?;
    array_type.call1((shape, numpy_type(py, ty.dtype)?, memory))
}

impl ResultMemory {
    fn of(mut owner: impl AsMut<[u8]> + Send + Sync + 'static) -> Self {
        let bytes = owner.as_mut();
        Self {
            address: bytes.as_mut_ptr().expose_provenance(),
            length: bytes.len(),
            _owner: Box::new(owner),
        }
    }

    fn copy_of(bytes: &[u8]) -> PyResult<Self> {
        Ok(Self::of(copy_bytes(bytes).map_err(errors::from_library)?))
    }
}

/// The element type that a `numpy.dtype` stands for.
pub(crate) fn element_type(numpy_type: &Bound<'_, PyAny>) -> PyResult<DType> {
    let py = numpy_type.py();
    // Asking for a type's name runs Python code, which would be much of the cost of a small run.
    let kind: char = numpy_type.getattr(intern!(py, "kind"))?.extract()?;
    let size: usize = numpy_type.getattr(intern!(py, "itemsize"))?.extract()?;
    for (dtype, letter, name) in TYPES {
        let is_match = kind == letter
            && size == dtype.size()
            && (!needs_ml_dtypes(dtype) || numpy_type.to_string() == name);
        if is_match {
            return Ok(dtype);
        }
    }
    let message = format!("a tensor cannot hold elements of the type {numpy_type}");
    Err(errors::exception(ErrorKind::Unsupported, &message))
}

/// The `numpy.dtype` of an element type.
pub(crate) fn numpy_type(py: Python<'_>, dtype: DType) -> PyResult<&Bound<'_, PyAny>> {
    static NUMPY_TYPES: [PyOnceLock<Py<PyAny>>; TYPES.len()] =
        [const { PyOnceLock::new() }; TYPES.len()];
    let unsupported = |message: &str| errors::exception(ErrorKind::Unsupported, message);
    let Some(index) = TYPES.iter().position(|&(known, ..)| known == dtype) else {
        return Err(unsupported(&format!("NumPy has no type for {dtype}")));
    };
    let make = || {
        if needs_ml_dtypes(dtype) && py.import("ml_dtypes").is_err() {
            return Err(unsupported(&format!(
                "NumPy has no {dtype} of its own; install the package ml_dtypes"
            )));
        }
        let (_, _, name) = TYPES[index];
        Ok(py.import("numpy")?.call_method1("dtype", (name,))?.unbind())
    };
    Ok(NUMPY_TYPES[index].get_or_try_init(py, make)?.bind(py))
}

/// Like [`borrow`], with an error that names the tensor. `role` is what it is to the model, such as `input`.
pub(crate) fn borrow_named(
    role: &str,
    name: &str,
    value: &Bound<'_, PyAny>,
) -> PyResult<HostTensor> {
    let py = value.py();
    borrow(value).map_err(|error| {
        let kind = if error.is_instance_of::<PyNotImplementedError>(py) {
            ErrorKind::Unsupported
        } else if error.is_instance_of::<PyValueError>(py)
            || error.is_instance_of::<PyTypeError>(py)
        {
            ErrorKind::Invalid
        } else {
            return error;
        };
        errors::exception(
            kind,
            &format!("{role} '{}': {}", name.escape_debug(), error.value(py)),
        )
    })
}
