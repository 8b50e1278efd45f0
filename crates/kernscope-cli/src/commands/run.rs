//! `kernscope run`: one run, whose outputs are printed and may be saved.

use std::{collections::HashSet, io::Cursor, path::Path};

use anyhow::{Context, Result};
use kernscope::{DType, HostTensor, npy};

use crate::arguments::WorkloadArguments;
use crate::console;
use crate::output_file::OutputFile;
use crate::workload::Workload;

/// More than the bytes that an archive adds to an array and its name.
const HEADERS: usize = 2048;

pub(crate) fn run(
    arguments: &WorkloadArguments,
    kept: &[String],
    save_to: Option<&Path>,
) -> Result<()> {
    let file = save_to.map(OutputFile::check).transpose()?;
    let workload = Workload::open_with(arguments, kept, &[])?;
    let outputs = workload.run()?;
    if let Some(file) = file {
        file.write(&archive(&outputs)?)?;
    }
    outputs.iter().try_for_each(|(name, value)| {
        console::print(format_args!("{}: {value}", name.escape_debug()))
    })
}

pub(super) fn archive(outputs: &[(String, HostTensor)]) -> Result<Vec<u8>> {
    let mut arrays = outputs
        .iter()
        .map(|(name, value)| (name.as_str(), value.clone()))
        .collect::<Vec<_>>();
    // A model may list one value twice, but an archive's names must differ.
    let mut names = HashSet::new();
    arrays.retain(|&(name, _)| names.insert(name));
    for (name, value) in arrays
        .iter_mut()
        .filter(|(_, value)| value.dtype() == DType::BF16)
    {
        console::notice(format_args!(
            "saving '{}' as f32, because NumPy has no bf16",
            name.escape_debug()
        ));
        *value = value.cast(DType::F32)?;
    }
    let mut archive = Cursor::new(Vec::new());
    let size = arrays
        .iter()
        .map(|(name, value)| value.bytes().len() + 2 * name.len() + HEADERS)
        .sum();
    archive
        .get_mut()
        .try_reserve_exact(size)
        .context("no memory to save the outputs")?;
    npy::write_archive(&mut archive, &arrays)?;
    Ok(archive.into_inner())
}
