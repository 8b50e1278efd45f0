//! The inputs of one run, each with what the caller has settled about it.

use std::collections::HashMap;

use kernscope_onnx::{Dim, Port};
use kernscope_tensor::{DType, HostTensor, Result, Scalar, Shape, TensorType, bail, ensure};

use super::conventions::dims;
use super::options::MakeUpOptions;
use super::spelling::Setting;
use crate::spelling::Spelling;

/// An input that a run will have.
pub(super) struct Demand<'a> {
    pub(super) port: &'a Port,
    pub(super) dtype: DType,
    pub(super) given: Option<&'a HostTensor>,
    /// The shape of the given tensor, or the one that the options set.
    pub(super) shape: Option<&'a Shape>,
    /// The values that the options set: one, or those along the last axis.
    pub(super) values: Option<&'a [Scalar]>,
    /// The position of the port among the model's, which seeds its random values.
    pub(super) position: usize,
}

/// Lists the inputs that are required, given or set by the options, in the model's order.
pub(super) fn list<'a>(
    model: &'a kernscope_onnx::Model,
    given: &[(&str, &'a HostTensor)],
    options: &'a MakeUpOptions,
) -> Result<Vec<Demand<'a>>> {
    let ports: Vec<_> = model
        .inputs()
        .iter()
        .chain(model.overridable_inputs())
        .collect();
    let given: HashMap<_, _> = given.iter().copied().collect();
    let check_target = |input: &str, setting| {
        let setting = options.spelling.write(&[setting]);
        ensure!(
            ports.iter().any(|port| port.name == input),
            "{setting}: the model has no such input; it takes {}",
            quoted_list(model.inputs().iter().map(|port| port.name.as_str()))
        );
        ensure!(
            !given.contains_key(input),
            "{setting}: that input is already given"
        );
        Ok(())
    };
    for (input, shape) in &options.shapes {
        check_target(input, Setting::Shape(input, shape))?;
    }
    for (input, values) in &options.values {
        check_target(input, Setting::Value(input, values.clone()))?;
    }

    let mut demands = Vec::new();
    for (position, port) in ports.into_iter().enumerate() {
        if let Some(&tensor) = given.get(port.name.as_str()) {
            demands.push(Demand {
                port,
                dtype: tensor.dtype(),
                given: Some(tensor),
                shape: Some(tensor.shape()),
                values: None,
                position,
            });
        } else if !port.is_optional || options.sets_input(&port.name) {
            demands.push(Demand::to_make_up(port, position, options)?);
        }
    }
    Ok(demands)
}

impl<'a> Demand<'a> {
    fn to_make_up(port: &'a Port, position: usize, options: &'a MakeUpOptions) -> Result<Self> {
        let name = port.name.escape_debug();
        let spelling = options.spelling;
        let Some(dtype) = port.dtype.filter(|_| !port.is_sequence) else {
            bail!(
                Invalid,
                "cannot make up input '{name}': the model declares it only as {port}; give it with {}",
                spelling.real_inputs()
            );
        };
        let demand = Self {
            port,
            dtype,
            given: None,
            shape: options.shapes.get(&port.name),
            values: options.values.get(&port.name).map(Vec::as_slice),
            position,
        };
        let is_scalar = matches!(demand.values, Some([_]));
        ensure!(
            port.dims.is_some() || demand.shape.is_some() || is_scalar,
            "cannot make up input '{name}': the model declares it only as {port}; give its shape, as in {}",
            spelling.write(&[Setting::Shape(&port.name, &[1, 3, 224, 224])])
        );
        demand.check_shape(spelling)?;
        demand.check_values(spelling)?;
        Ok(demand)
    }

    fn check_shape(&self, spelling: Spelling) -> Result<()> {
        let (Some(shape), Some(dims)) = (self.shape, &self.port.dims) else {
            return Ok(());
        };
        let allows = |(dim, size): (&Dim, &usize)| match dim {
            Dim::Fixed(fixed) => fixed == size,
            _ => true,
        };
        ensure!(
            dims.len() == shape.rank() && dims.iter().zip(shape.iter()).all(allows),
            "{}: the model takes {}",
            spelling.write(&[Setting::Shape(&self.port.name, shape)]),
            self.port
        );
        Ok(())
    }

    fn check_values(&self, spelling: Spelling) -> Result<()> {
        let Some(values) = self.values else {
            return Ok(());
        };
        let setting = spelling.write(&[Setting::Value(&self.port.name, values.to_vec())]);
        ensure!(
            values.iter().all(|value| value.fits(self.dtype)),
            "{setting}: the input's type, {}, cannot hold that",
            self.dtype
        );
        let last_size = match (self.shape, dims(self.port).last()) {
            (Some(shape), _) => shape.last().copied().unwrap_or(1),
            (None, Some(Dim::Fixed(size))) => *size,
            (None, Some(_)) => values.len().max(1),
            (None, None) => 1,
        };
        ensure!(
            values.len() == 1 || values.len() == last_size,
            "{setting}: give one value, or one for each place along the last axis, whose size is {last_size}"
        );
        Ok(())
    }

    /// The size that the caller has set for an axis of the port.
    pub(super) fn set_size(&self, axis: usize) -> Option<usize> {
        if let Some(shape) = self.shape {
            return shape.get(axis).copied();
        }
        let is_last = axis + 1 == dims(self.port).len();
        let count = self.values?.len();
        Some(count).filter(|&count| is_last && count > 1)
    }

    pub(super) fn ty(&self, shape: &Shape) -> TensorType {
        TensorType::new(self.dtype, shape)
    }
}

/// Names for an error, of which there may be none or very many.
pub(super) fn quoted_list<'a>(names: impl Iterator<Item = &'a str>) -> String {
    const MAX_LISTED: usize = 12;
    let mut quoted: Vec<_> = names
        .take(MAX_LISTED + 1)
        .map(|name| format!("'{}'", name.escape_debug()))
        .collect();
    if quoted.is_empty() {
        return "none".to_owned();
    }
    if let Some(last) = quoted.get_mut(MAX_LISTED) {
        *last = "...".to_owned();
    }
    quoted.join(", ")
}
