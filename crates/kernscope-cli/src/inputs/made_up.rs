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
    let settled = sizes.clone();
    let mut inputs = Vec::new();
    let mut described = Vec::new();
    for (seed, port) in (0..)
        .zip(ports)
        .filter(|(_, port)| !port.is_optional && !given.contains_key(&*port.name))
    {
        let (value, how) = choose_type(port, &mut sizes)
            .and_then(|ty| values(ty, port.index_bound, seed))
            .with_context(|| format!("cannot make up input '{}'", port.name.escape_debug()))?;
        let input = Input {
            name: port.name.clone(),
            value,
        };
        described.push(format!("{input} ({how})"));
        inputs.push(input);
    }
    let chosen = sizes
        .iter()
        .filter(|(name, _)| !settled.contains_key(*name));
    let flags: BTreeSet<_> = chosen
        .map(|(name, size)| format!(" --dim {}={size}", name.escape_debug()))
        .collect();
    let sized = if flags.is_empty() {
        String::new()
    } else {
        format!(", as if by{}", String::from_iter(flags))
    };
    let notice = (!inputs.is_empty()).then(|| format!("made up {}{sized}", described.join(", ")));
    Ok(MadeUp { inputs, notice })
}

/// The name of each axis of a port, if it has one.
fn dim_names(port: &Port) -> impl Iterator<Item = Option<&str>> {
    port.dims.iter().flatten().map(|dim| {
        if let Dim::Named(name) = dim {
            Some(name.as_str())
        } else {
            None
        }
    })
}

fn sizes_of_given<'a>(ports: &'a [Port], given: &HashMap<&str, &HostTensor>) -> Sizes<'a> {
    let shapes = ports
        .iter()
        .filter_map(|port| Some((port, given.get(&*port.name)?.shape())));
    let axes = shapes.flat_map(|(port, shape)| dim_names(port).zip(shape.iter()));
    axes.filter_map(|(name, &size)| Some((name?, size)))
        .collect()
}

fn request_sizes<'a>(
    sizes: &mut Sizes<'a>,
    ports: &[Port],
    dims: &'a [(String, usize)],
) -> Result<()> {
    let known: BTreeSet<_> = ports.iter().flat_map(dim_names).flatten().collect();
    for (name, size) in dims {
        let flag = format!("--dim {}={size}", name.escape_debug());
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
fn values(ty: TensorType, index_bound: Option<usize>, seed: u64) -> Result<(HostTensor, String)> {
    let mut random = fastrand::Rng::with_seed(seed);
    let elements = 0..ty.shape.elements();
    Ok(if ty.dtype.is_float() {
        (
            HostTensor::from_scalars(ty, elements.map(|_| random.f32()))?,
            "random in 0..1".to_owned(),
        )
    } else if let Some(bound) = index_bound {
        let bound = (bound as i128).min(ty.dtype.range().1.to_i128() + 1) as u64;
        (
            HostTensor::from_scalars(ty, elements.map(|_| random.u64(..bound)))?,
            format!("random below {bound}"),
        )
    } else {
        (
            HostTensor::from_scalars(ty, elements.map(|_| 1))?,
            "ones".to_owned(),
        )
    })
}
