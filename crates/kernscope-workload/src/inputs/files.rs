//! Reads inputs from files. A file's extension tells its format.

use std::fs::{self, File};
use std::io::{BufReader, Cursor};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use kernscope::{
    Bytes, HostTensor, Port, Value, npy, parse_onnx_tensor, read_onnx_tensor, safetensors,
};

use super::input::{Input, by_name};
use super::options::{InputFile, InputOptions};
use crate::listener::Listener;

/// The tensors that `--inputs` and `--input` give.
#[derive(Default)]
pub(super) struct Given {
    pub(super) named: Vec<Input>,
    /// Those that only their order ties to the model's inputs.
    pub(super) unnamed: Vec<Unnamed>,
}

pub(super) struct Unnamed {
    /// Where it came from, such as `x.npy` or `arr_0 of in.npz`.
    pub(super) origin: String,
    pub(super) value: HostTensor,
}

enum Contents {
    /// One tensor. Only a `.pb` file can name it.
    Tensor {
        name: String,
        value: HostTensor,
    },
    Archive(Vec<(String, HostTensor)>),
}

#[derive(Clone, Copy)]
enum Format {
    Npy,
    Npz,
    Safetensors,
    TensorProto,
}

/// Reads the files of `--inputs` and `--input`. `ports` are all the inputs that the model accepts.
pub(super) fn read_given(options: &InputOptions, ports: &[Port]) -> Result<Given> {
    let mut given = Given::default();
    for (position, value) in options.in_order.iter().enumerate() {
        given.unnamed.push(Unnamed {
            origin: format!("array {position}"),
            value: value.clone(),
        });
    }
    if let Some(path) = &options.archive {
        let contents = read(path, Format::of(path).unwrap_or(Format::Npz))?;
        given.add(path, contents, ports)?;
    }
    if let Some((name, bytes)) = &options.archive_in_memory {
        let path = Path::new(name);
        let format = Format::of(path).unwrap_or(Format::Npz);
        let contents = parse(bytes, format).with_context(|| name.clone())?;
        given.add(path, contents, ports)?;
    }
    for InputFile { name, path } in &options.files {
        let Some(format) = Format::of(path) else {
            bail!(
                "{}: --input takes an .npy or a .pb file, or an .npz or a .safetensors archive",
                path.display()
            );
        };
        let contents = read(path, format)?;
        match name {
            Some(name) => given.named.push(Input {
                name: name.clone(),
                value: select(contents, name).with_context(|| path.display().to_string())?,
            }),
            None => given.add(path, contents, ports)?,
        }
    }
    Ok(given)
}

/// The named tensors of a safetensors file, or else of an `.npz` archive.
pub(crate) fn read_archive(path: &Path) -> Result<Vec<(String, HostTensor)>> {
    match Format::of(path) {
        Some(Format::Safetensors) => read_safetensors(path),
        _ => parse_file(path, npy::read_archive),
    }
}

/// The inputs that are not yet given, from a folder of ONNX's test data, whose files go by position.
pub(super) fn read_test_data(
    folder: &Path,
    ports: &[Port],
    given: &[Input],
    listener: &Listener,
) -> Result<Vec<Input>> {
    let given = by_name(given);
    let mut inputs = Vec::new();
    for (position, port) in ports.iter().enumerate() {
        let path = folder.join(format!("input_{position}.pb"));
        if given.contains_key(port.name.as_str()) || !path.exists() {
            continue;
        }
        match port.read(&path)? {
            Value::Tensor(value) => inputs.push(Input {
                name: port.name.clone(),
                value,
            }),
            Value::Absent => {}
            _ => bail!(
                "{}: it holds a sequence, which only {}",
                path.display(),
                listener.spelled("the library can give", "Model.run takes")
            ),
        }
    }
    Ok(inputs)
}

impl Given {
    /// Adds all the tensors of a file for which the user named no input.
    fn add(&mut self, path: &Path, contents: Contents, ports: &[Port]) -> Result<()> {
        let is_input = |name: &str| ports.iter().any(|port| port.name == name);
        let tensors = match contents {
            Contents::Archive(tensors) => tensors,
            Contents::Tensor { name, value } if is_input(&name) => vec![(name, value)],
            Contents::Tensor { value, .. } => {
                let origin = path.display().to_string();
                self.unnamed.push(Unnamed { origin, value });
                return Ok(());
            }
        };
        ensure!(
            !tensors.is_empty(),
            "{}: it holds no tensor",
            path.display()
        );

        let mut positional = Vec::new();
        for (name, value) in tensors {
            match position_in_key(&name) {
                Some(position) if !is_input(&name) => positional.push((position, value)),
                _ => self.named.push(Input { name, value }),
            }
        }
        positional.sort_by_key(|&(position, _)| position);
        for (expected, (position, value)) in positional.into_iter().enumerate() {
            ensure!(
                position == expected,
                "{}: it has arr_{position} but no arr_{expected}; save the arrays under the inputs' names",
                path.display()
            );
            let origin = format!("arr_{position} of {}", path.display());
            self.unnamed.push(Unnamed { origin, value });
        }
        Ok(())
    }
}

/// `np.savez(file, a, b)` stores its arrays as `arr_0` and `arr_1`.
pub(super) fn position_in_key(key: &str) -> Option<usize> {
    key.strip_prefix("arr_")?.parse().ok()
}

/// The file's only tensor, or else the one that has the input's name.
fn select(contents: Contents, name: &str) -> Result<HostTensor> {
    let mut tensors = match contents {
        Contents::Tensor { value, .. } => return Ok(value),
        Contents::Archive(tensors) => tensors,
    };
    let index = match tensors.iter().position(|(key, _)| key == name) {
        Some(index) => index,
        None if tensors.len() == 1 => 0,
        None => bail!(
            "it holds {} tensors, and none is named '{}'",
            tensors.len(),
            name.escape_debug()
        ),
    };
    Ok(tensors.swap_remove(index).1)
}

impl Format {
    fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()?.to_lowercase().as_str() {
            "npy" => Some(Self::Npy),
            "npz" => Some(Self::Npz),
            "safetensors" => Some(Self::Safetensors),
            "pb" => Some(Self::TensorProto),
            _ => None,
        }
    }
}

fn read(path: &Path, format: Format) -> Result<Contents> {
    Ok(match format {
        Format::Npy => Contents::Tensor {
            name: String::new(),
            value: parse_file(path, npy::read)?,
        },
        Format::TensorProto => {
            let (name, value) = read_onnx_tensor(path)?;
            Contents::Tensor { name, value }
        }
        Format::Npz | Format::Safetensors => Contents::Archive(read_archive(path)?),
    })
}

fn parse(bytes: &Bytes, format: Format) -> kernscope::Result<Contents> {
    Ok(match format {
        Format::Npy => Contents::Tensor {
            name: String::new(),
            value: npy::read(&bytes[..])?,
        },
        Format::TensorProto => {
            let (name, value) = parse_onnx_tensor(bytes.clone())?;
            Contents::Tensor { name, value }
        }
        Format::Npz => Contents::Archive(npy::read_archive(Cursor::new(bytes))?),
        Format::Safetensors => Contents::Archive(safetensors::read(bytes.clone())?),
    })
}

fn read_safetensors(path: &Path) -> Result<Vec<(String, HostTensor)>> {
    let place = || path.display().to_string();
    safetensors::read(fs::read(path).with_context(place)?).with_context(place)
}

fn parse_file<T>(path: &Path, parse: fn(BufReader<File>) -> kernscope::Result<T>) -> Result<T> {
    let place = || path.display().to_string();
    ensure!(!path.is_dir(), "{}: it is a folder, not a file", place());
    let file = File::open(path).with_context(place)?;
    parse(BufReader::new(file)).with_context(place)
}
