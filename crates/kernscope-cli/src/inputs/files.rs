//! Reads inputs from files.

use std::ffi::OsStr;
use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use kernscope::{HostTensor, Port, Value, npy, read_onnx_tensor};

use super::{Input, by_name};
use crate::arguments::InputArguments;

/// The inputs that `--inputs` and `--input` name.
pub(super) fn read_given(arguments: &InputArguments) -> Result<Vec<Input>> {
    let mut inputs = match &arguments.archive {
        Some(path) => read_archive(path)?,
        None => Vec::new(),
    };
    for (name, path) in &arguments.files {
        inputs.push((name.clone(), read_tensor(path)?));
    }
    Ok(inputs
        .into_iter()
        .map(|(name, value)| Input { name, value })
        .collect())
}

pub(crate) fn read_archive(path: &Path) -> Result<Vec<(String, HostTensor)>> {
    parse_file(path, npy::read_archive)
}

/// The inputs that are not yet given, from a folder of ONNX's test data, whose files go by position.
pub(super) fn read_test_data(folder: &Path, ports: &[Port], given: &[Input]) -> Result<Vec<Input>> {
    let given = by_name(given);
    let mut inputs = Vec::new();
    for (position, port) in ports
        .iter()
        .enumerate()
        .filter(|(_, port)| !given.contains_key(&*port.name))
    {
        let path = folder.join(format!("input_{position}.pb"));
        match if path.exists() {
            port.read(&path)?
        } else {
            Value::Absent
        } {
            Value::Tensor(value) => inputs.push(Input {
                name: port.name.clone(),
                value,
            }),
            Value::Absent => {}
            _ => bail!(
                "{}: it holds a sequence, which only the library can give",
                path.display()
            ),
        }
    }
    Ok(inputs)
}

fn read_tensor(path: &Path) -> Result<HostTensor> {
    match path
        .extension()
        .and_then(OsStr::to_str)
        .map(str::to_lowercase)
        .as_deref()
    {
        Some("npy") => parse_file(path, npy::read),
        Some("pb") => Ok(read_onnx_tensor(path)?.1),
        _ => bail!(
            "{}: --input takes an .npy or a .pb file, and --inputs an .npz archive",
            path.display()
        ),
    }
}

fn parse_file<T>(path: &Path, parse: fn(BufReader<File>) -> kernscope::Result<T>) -> Result<T> {
    let place = || path.display().to_string();
    ensure!(!path.is_dir(), "{}: it is a folder, not a file", place());
    parse(BufReader::new(File::open(path).with_context(place)?)).with_context(place)
}
