//! Users' ops and WGSL kernels, whose rules are Python functions.
//!
//! `kernscope._kernels` wraps each rule, so that here it takes and gives lists. A type is a dtype with a shape.

use std::collections::HashMap;

use kernscope::{
    Attribute, Attributes, Cost, CustomOp, Dispatch, HostTensor, KernelCall, Tensor, TensorType,
    Wgsl, WgslKernel,
};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::call::{call_back, work};
use crate::tensor::TensorHandle;
use crate::{arrays, errors};

type PythonType<'py> = (Bound<'py, PyAny>, Vec<usize>);

#[pyclass(frozen, module = "kernscope._native")]
pub(crate) struct OpHandle(pub(crate) CustomOp);

#[pyclass(frozen, module = "kernscope._native")]
pub(crate) struct KernelHandle(pub(crate) WgslKernel);

#[derive(FromPyObject)]
enum AttributeArgument {
    Text(String),
    Ints(Vec<i64>),
    Floats(Vec<f32>),
}

#[derive(FromPyObject)]
enum KernelTarget<'py> {
    Custom(Bound<'py, OpHandle>),
    BuiltIn(String),
}

/// The fields of `kernscope.Dispatch`, of which one of the first three is set.
#[derive(FromPyObject)]
struct DispatchAnswer(
    Option<[usize; 3]>,
    Option<[usize; 3]>,
    Option<String>,
    Vec<u8>,
);

#[pymethods]
impl OpHandle {
    #[new]
    fn new(
        name: &str,
        inputs: Vec<String>,
        shape_rule: Py<PyAny>,
        reference: Option<Py<PyAny>>,
        flops: Option<Py<PyAny>>,
    ) -> Self {
        let inputs: Vec<_> = inputs.iter().map(String::as_str).collect();
        let shape_rule = std::sync::Arc::new(shape_rule);
        let rule_for_cost = shape_rule.clone();
        let mut op = CustomOp::new(name, &inputs, move |types, attributes| {
            infer(&shape_rule, types, attributes)
        });
        if let Some(reference) = reference {
            op = op.with_reference(move |inputs, attributes| {
                run_reference(&reference, inputs, attributes)
            });
        }
        if let Some(flops) = flops {
            op = op.with_cost(move |types, attributes| {
                cost(&flops, &rule_for_cost, types, attributes)
            });
        }
        Self(op)
    }

    fn apply(
        &self,
        py: Python<'_>,
        inputs: Vec<Bound<'_, TensorHandle>>,
        attributes: HashMap<String, AttributeArgument>,
    ) -> PyResult<Vec<TensorHandle>> {
        let Some(first) = inputs.first() else {
            return Err(errors::invalid("an op needs at least one input"));
        };
        let mut settings = Attributes::new();
        for (name, value) in attributes {
            let value = match value {
                AttributeArgument::Text(text) => Attribute::Text(text),
                AttributeArgument::Ints(values) => Attribute::Ints(values),
                AttributeArgument::Floats(values) => Attribute::Floats(values),
            };
            settings = settings.with(&name, value);
        }
        let tensors = inputs
            .iter()
            .map(|input| input.get().0.get())
            .collect::<PyResult<Vec<_>>>()?;
        let outputs = work(py, || Tensor::custom(&self.0, &tensors, settings))?;
        let handle = |output| TensorHandle(first.get().0.beside(output));
        Ok(outputs.into_iter().map(handle).collect())
    }
}

#[pymethods]
impl KernelHandle {
    #[new]
    fn new(
        target: KernelTarget<'_>,
        file: &str,
        source: &str,
        entry_point: Option<&str>,
        rule: Option<Py<PyAny>>,
        zero_outputs: bool,
    ) -> Self {
        let shader = Wgsl::new(file, source);
        let mut kernel = match target {
            KernelTarget::Custom(op) => WgslKernel::new(&op.get().0, shader),
            KernelTarget::BuiltIn(name) => WgslKernel::replacing(&name, shader),
        };
        if let Some(name) = entry_point {
            kernel = kernel.entry_point(name);
        }
        if let Some(rule) = rule {
            kernel = kernel.dispatch(move |call| dispatch(&rule, call));
        }
        Self(kernel.zero_outputs(zero_outputs))
    }
}

fn infer(
    rule: &Py<PyAny>,
    inputs: &[TensorType],
    attributes: &Attributes,
) -> kernscope::Result<Vec<TensorType>> {
    call_back("its shape rule", |py| {
        let answer = rule.bind(py).call1((
            python_types(py, inputs)?,
            python_attributes(py, attributes)?,
        ))?;
        let mut outputs = Vec::new();
        for (dtype, shape) in answer.extract::<Vec<PythonType<'_>>>()? {
            outputs.push(TensorType::new(arrays::element_type(&dtype)?, shape));
        }
        Ok(outputs)
    })
}

fn run_reference(
    reference: &Py<PyAny>,
    inputs: &[HostTensor],
    attributes: &Attributes,
) -> kernscope::Result<Vec<HostTensor>> {
    call_back("its reference", |py| {
        let arrays = inputs
            .iter()
            .map(|input| arrays::to_array(py, input.clone()))
            .collect::<PyResult<Vec<_>>>()?;
        let answer = reference
            .bind(py)
            .call1((arrays, python_attributes(py, attributes)?))?;
        let mut outputs = Vec::new();
        for array in answer.try_iter()? {
            let borrowed = arrays::borrow(&array?)?;
            outputs.push(arrays::private_copy(&borrowed).map_err(errors::from_library)?);
        }
        Ok(outputs)
    })
}

/// The user's count of operations, and each tensor's bytes once.
///
/// A cost cannot fail. Both rules have already answered for this call, since the wrapped shape rule calls the other.
fn cost(
    flops: &Py<PyAny>,
    shape_rule: &Py<PyAny>,
    inputs: &[TensorType],
    attributes: &Attributes,
) -> Cost {
    let outputs = infer(shape_rule, inputs, attributes).unwrap_or_default();
    let bytes = inputs
        .iter()
        .chain(&outputs)
        .map(|ty| ty.bytes() as u64)
        .sum();
    let count = call_back("its count of FLOPs", |py| {
        flops
            .bind(py)
            .call1((
                python_types(py, inputs)?,
                python_attributes(py, attributes)?,
            ))?
            .extract()
    });
    Cost::new(count.unwrap_or(0), bytes)
}

fn dispatch(rule: &Py<PyAny>, call: &KernelCall<'_>) -> kernscope::Result<Dispatch> {
    call_back("its dispatch rule", |py| {
        let inputs = python_types(py, call.inputs)?;
        let outputs = python_types(py, call.outputs)?;
        let attributes = python_attributes(py, call.attributes)?;
        let DispatchAnswer(threads, workgroups, declined, uniform) = rule
            .bind(py)
            .call1((inputs, outputs, attributes))?
            .extract()?;
        let grid = if let Some(threads) = threads {
            Dispatch::threads(threads)
        } else if let Some(workgroups) = workgroups {
            Dispatch::workgroups(workgroups)
        } else {
            Dispatch::decline(&declined.unwrap_or_default())
        };
        Ok(grid.uniform(&uniform))
    })
}

fn python_types<'py>(py: Python<'py>, types: &[TensorType]) -> PyResult<Vec<PythonType<'py>>> {
    let convert =
        |ty: &TensorType| Ok((arrays::numpy_type(py, ty.dtype)?.clone(), ty.shape.to_vec()));
    types.iter().map(convert).collect()
}

/// The library keeps one number as a list of one, which here becomes that number.
fn python_attributes<'py>(
    py: Python<'py>,
    attributes: &Attributes,
) -> PyResult<Bound<'py, PyDict>> {
    let dict = PyDict::new(py);
    for (name, value) in attributes.iter() {
        match value {
            Attribute::Ints(values) if values.len() == 1 => dict.set_item(name, values[0]),
            Attribute::Floats(values) if values.len() == 1 => dict.set_item(name, values[0]),
            Attribute::Ints(values) => dict.set_item(name, values),
            Attribute::Floats(values) => dict.set_item(name, values),
            Attribute::Text(text) => dict.set_item(name, text),
            _ => Err(errors::invalid(&format!(
                "the attribute '{name}' has no form in Python"
            ))),
        }?;
    }
    Ok(dict)
}
