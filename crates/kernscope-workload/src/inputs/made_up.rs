//! Makes up the inputs that the user did not give: the same ones each time, and valid for the model.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Context, Result, bail, ensure};
use kernscope::{Dim, HostTensor, Port, Shape, TensorType};

use super::input::{Input, by_name};

/// A leading axis of open size is usually the batch, and any other a length.
const DEFAULT_BATCH: usize = 1;
const DEFAULT_LENGTH: usize = 128;

/// The size of each named dimension that has one so far.
type Sizes<'a> = HashMap<&'a str, usize>;

pub(super) struct MadeUp {
    pub(super) inputs: Vec<Input>,
    /// Says what was made up, if anything was.
    pub(super) notice: Option<String>,
}

/// Makes a value for each required port that `given` lacks, in sizes that agree with it and with `--dim`.
pub(super) fn complete(
    ports: &[Port],
    given: &[Input],
    dims: &[(String, usize)],
) -> Result<MadeUp> {
    let given = by_name(given);
    let mut sizes = sizes_of_given(ports, &given);
    request_sizes(&mut sizes, ports, dims)?;
    let requested = sizes.clone();

    let mut inputs = Vec::new();
    let mut descriptions = Vec::new();
    for (position, port) in ports.iter().enumerate() {
        if port.is_optional || given.contains_key(port.name.as_str()) {
            continue;
        }
        let seed = position as u64;
        let (value, description) = choose_type(port, &mut sizes)
            .and_then(|ty| make_values(ty, port.index_bound, seed))
            .with_context(|| format!("cannot make up input '{}'", port.name.escape_debug()))?;
        let input = Input {
            name: port.name.clone(),
            value,
        };
        descriptions.push(format!("{input} ({description})"));
        inputs.push(input);
    }
    if inputs.is_empty() {
        return Ok(MadeUp {
            inputs,
            notice: None,
        });
    }

    let mut notice = format!("made up {}", descriptions.join(", "));
    let mut default_flags = Vec::new();
    for (name, size) in sizes {
        if !requested.contains_key(name) {
            default_flags.push(dim_flag(name, size));
        }
    }
    default_flags.sort();
    if !default_flags.is_empty() {
        notice += &format!(", as if by {}", default_flags.join(" "));
    }
    Ok(MadeUp {
        inputs,
        notice: Some(notice),
    })
}

fn dim_flag(name: &str, size: usize) -> String {
    format!("--dim {}={size}", name.escape_debug())
}

/// The name of each axis of a port, if it has one.
fn dim_names(port: &Port) -> impl Iterator<Item = Option<&str>> {
    port.dims.iter().flatten().map(|dim| match dim {
        Dim::Named(name) => Some(name.as_str()),
        _ => None,
    })
}

fn sizes_of_given<'a>(ports: &'a [Port], given: &HashMap<&str, &HostTensor>) -> Sizes<'a> {
    let mut sizes = Sizes::new();
    for port in ports {
        let Some(value) = given.get(port.name.as_str()) else {
            continue;
        };
        for (name, &size) in dim_names(port).zip(value.shape().iter()) {
            if let Some(name) = name {
                sizes.insert(name, size);
            }
        }
    }
    sizes
}

/// Adds the sizes of `--dim`, each of which must name a dimension and agree with any size that it has.
fn request_sizes<'a>(
    sizes: &mut Sizes<'a>,
    ports: &[Port],
    dims: &'a [(String, usize)],
) -> Result<()> {
    let known: BTreeSet<_> = ports.iter().flat_map(dim_names).flatten().collect();
    for (name, size) in dims {
        let flag = dim_flag(name, *size);
        if !known.contains(name.as_str()) {
            let names: Vec<_> = known
                .iter()
                .map(|name| format!("'{}'", name.escape_debug()))
                .collect();
            let names = if names.is_empty() {
                "none".to_owned()
            } else {
                names.join(", ")
            };
            bail!("{flag}: the model's inputs have no such dimension; they name {names}");
        }
        let agreed = *sizes.entry(name).or_insert(*size);
        ensure!(
            agreed == *size,
            "{flag}: an input or another --dim has already made it {agreed}"
        );
    }
    Ok(())
}

/// The port's type, with a default for each size that is still open. A named one is added to `sizes`.
fn choose_type<'a>(port: &'a Port, sizes: &mut Sizes<'a>) -> Result<TensorType> {
    let (Some(dtype), Some(dims)) = (port.dtype, &port.dims) else {
        bail!("the model declares it only as {port}; give it with --input");
    };
    let size = |(axis, dim): (usize, &'a Dim)| {
        let default = if axis == 0 {
            DEFAULT_BATCH
        } else {
            DEFAULT_LENGTH
        };
        match dim {
            Dim::Fixed(size) => *size,
            Dim::Named(name) => *sizes.entry(name).or_insert(default),
            _ => default,
        }
    };
    Ok(TensorType::new(
        dtype,
        dims.iter().enumerate().map(size).collect::<Shape>(),
    ))
}

/// The values, and a description of them.
///
/// Floats are never negative, so that roots and logarithms of them exist. Integers that index no table are
/// most often a mask, a count or a divisor, for all of which one is valid.
fn make_values(
    ty: TensorType,
    index_bound: Option<usize>,
    seed: u64,
) -> Result<(HostTensor, String)> {
    let mut random = fastrand::Rng::with_seed(seed);
    let elements = 0..ty.shape.elements();
    if ty.dtype.is_float() {
        let value = HostTensor::from_scalars(ty, elements.map(|_| random.f32()))?;
        return Ok((value, "random in 0..1".to_owned()));
    }
    if let Some(table_size) = index_bound {
        // A table may have more entries than the type of its indices can count.
        let (_, largest) = ty.dtype.range();
        let bound = (table_size as i128).min(largest.to_i128() + 1) as u64;
        let value = HostTensor::from_scalars(ty, elements.map(|_| random.u64(..bound)))?;
        return Ok((value, format!("random below {bound}")));
    }
    let value = HostTensor::from_scalars(ty, elements.map(|_| 1))?;
    Ok((value, "ones".to_owned()))
}
