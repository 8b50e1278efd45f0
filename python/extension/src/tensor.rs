//! Tensors on a device, and the eager ops that Python offers on them.

use kernscope::{Device, HostTensor, Reduction, Scalar, Tensor, TensorType};
use pyo3::prelude::*;

use crate::call::work;
use crate::process::Held;
use crate::{arrays, errors};

#[pyclass(frozen, module = "kernscope._native")]
pub(crate) struct TensorHandle(pub(crate) Held<Tensor>);

/// One side of a binary op.
#[derive(FromPyObject)]
enum BinaryArgument<'py> {
    Tensor(Bound<'py, TensorHandle>),
    Int(i128),
    Float(f64),
}

/// Queues a copy of an array's contents to a device.
///
/// A GPU has copied the bytes when this returns. The CPU backend keeps them, so it is given a copy.
pub(crate) fn upload(device: &Device, borrowed: &HostTensor) -> kernscope::Result<Tensor> {
    if device.is_gpu() {
        device.upload(borrowed)
    } else {
        device.upload(&arrays::private_copy(borrowed)?)
    }
}

impl TensorHandle {
    fn apply(
        &self,
        py: Python<'_>,
        op: impl FnOnce(&Tensor) -> kernscope::Result<Tensor> + Send,
    ) -> PyResult<Self> {
        let tensor = self.0.get()?;
        Ok(Self(self.0.beside(work(py, || op(tensor))?)))
    }

    /// The argument as a tensor. A number takes this tensor's type.
    fn operand(&self, py: Python<'_>, argument: BinaryArgument<'_>) -> PyResult<Self> {
        let number = match argument {
            BinaryArgument::Tensor(other) => {
                return Ok(Self(self.0.beside(other.get().0.get()?.clone())));
            }
            BinaryArgument::Int(whole) => Scalar::Int(whole),
            BinaryArgument::Float(real) => Scalar::Float(real),
        };
        let dtype = self.0.get()?.dtype();
        if !number.fits(dtype) {
            return Err(errors::invalid(&format!(
                "{number} does not fit the tensor's {dtype}"
            )));
        }
        self.apply(py, |x| {
            x.beside(HostTensor::from_scalars(
                TensorType::new(dtype, []),
                [number],
            )?)
        })
    }
}

#[pymethods]
impl TensorHandle {
    #[getter]
    fn shape(&self) -> PyResult<Vec<usize>> {
        Ok(self.0.get()?.shape().to_vec())
    }

    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        arrays::numpy_type(py, self.0.get()?.dtype()).cloned()
    }

    fn describe(&self) -> PyResult<String> {
        Ok(self.0.get()?.ty().to_string())
    }

    fn numpy<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let tensor = self.0.get()?;
        arrays::to_array(py, work(py, || tensor.to_host())?)
    }

    fn unary(&self, py: Python<'_>, name: &str) -> PyResult<Self> {
        let op = match name {
            "abs" => Tensor::abs,
            "exp" => Tensor::exp,
            "gelu" => Tensor::gelu,
            "log" => Tensor::log,
            "neg" => Tensor::neg,
            "relu" => Tensor::relu,
            "sigmoid" => Tensor::sigmoid,
            "sqrt" => Tensor::sqrt,
            "tanh" => Tensor::tanh,
            _ => return Err(no_such_op(name)),
        };
        self.apply(py, op)
    }

    /// With `is_reflected`, this tensor is the right operand.
    fn binary(
        &self,
        py: Python<'_>,
        name: &str,
        other: BinaryArgument<'_>,
        is_reflected: bool,
    ) -> PyResult<Self> {
        let op: fn(&Tensor, &Tensor) -> kernscope::Result<Tensor> = match name {
            "add" => |a, b| a.add(b),
            "sub" => |a, b| a.sub(b),
            "mul" => |a, b| a.mul(b),
            "div" => |a, b| a.div(b),
            "pow" => |a, b| a.pow(b),
            "matmul" => Tensor::matmul,
            _ => return Err(no_such_op(name)),
        };
        let operand = self.operand(py, other)?;
        let other = operand.0.get()?;
        self.apply(py, |x| {
            if is_reflected {
                op(other, x)
            } else {
                op(x, other)
            }
        })
    }

    fn reduce(
        &self,
        py: Python<'_>,
        name: &str,
        axes: Vec<isize>,
        keep_dims: bool,
    ) -> PyResult<Self> {
        let reduction = match name {
            "sum" => Reduction::Sum,
            "mean" => Reduction::Mean,
            "max" => Reduction::Max,
            "min" => Reduction::Min,
            _ => return Err(no_such_op(name)),
        };
        self.apply(py, |x| x.reduce(reduction, &axes[..], keep_dims))
    }

    fn argmax(&self, py: Python<'_>, axis: isize) -> PyResult<Self> {
        self.apply(py, |x| x.argmax(axis))
    }

    fn softmax(&self, py: Python<'_>, axis: isize) -> PyResult<Self> {
        self.apply(py, |x| x.softmax(axis))
    }

    fn cast(&self, py: Python<'_>, dtype: &Bound<'_, PyAny>) -> PyResult<Self> {
        let dtype = arrays::element_type(dtype)?;
        self.apply(py, |x| x.cast(dtype))
    }

    fn reshape(&self, py: Python<'_>, shape: Vec<usize>) -> PyResult<Self> {
        self.apply(py, |x| x.reshape(shape))
    }

    fn permute(&self, py: Python<'_>, order: Vec<usize>) -> PyResult<Self> {
        self.apply(py, |x| x.permute(order))
    }

    fn slice(
        &self,
        py: Python<'_>,
        axis: isize,
        start: usize,
        end: usize,
        step: isize,
    ) -> PyResult<Self> {
        self.apply(py, |x| x.slice_by(axis, start..end, step))
    }

    fn squeeze(&self, py: Python<'_>, axis: isize) -> PyResult<Self> {
        self.apply(py, |x| x.squeeze(axis))
    }
}

fn no_such_op(name: &str) -> PyErr {
    errors::invalid(&format!("there is no op '{name}'"))
}
