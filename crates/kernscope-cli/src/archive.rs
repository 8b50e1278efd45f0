//! The `.npz` archive in which `--outputs` saves a model's outputs.

use std::collections::HashSet;
use std::io::Cursor;

use anyhow::{Context, Result};
use kernscope::{HostTensor, npy};

use crate::console;

/// An upper bound on what an archive adds to each array and its name.
const HEADER_BYTES: usize = 2048;

/// The contents of an archive that holds the outputs under their names.
pub(crate) fn encode(outputs: &[(String, HostTensor)]) -> Result<Vec<u8>> {
    let mut arrays = Vec::new();
    let mut names = HashSet::new();
    for (name, value) in outputs {
        // A model may list one value twice, but an archive's names must differ.
        if !names.insert(name) {
            continue;
        }
        let dtype = value.dtype();
        let saved = dtype.for_numpy();
        if saved != dtype {
            console::notice(format_args!(
                "saving '{}' as {saved}, because NumPy has no {dtype}",
                name.escape_debug()
            ));
        }
        arrays.push((name, value.cast(saved)?));
    }

    // Reserving first turns a lack of memory into an error. A zip file stores each name twice.
    let size = arrays
        .iter()
        .map(|(name, value)| value.bytes().len() + 2 * name.len() + HEADER_BYTES)
        .sum();
    let mut contents = Vec::new();
    contents
        .try_reserve_exact(size)
        .context("no memory to save the outputs")?;
    npy::write_archive(Cursor::new(&mut contents), &arrays)?;
    Ok(contents)
}
