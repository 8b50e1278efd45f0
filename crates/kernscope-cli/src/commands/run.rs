//! `kernscope run`: one run, whose outputs are printed and may be saved.

use std::{io::Cursor, path::Path};

use anyhow::Result;
use kernscope::{DType, HostTensor, npy};

use crate::arguments::WorkloadArguments;
use crate::console;
use crate::output_file::OutputFile;
use crate::workload::Workload;

pub(crate) fn run(arguments: &WorkloadArguments, save_to: Option<&Path>) -> Result<()> {
    let file = save_to.map(OutputFile::check).transpose()?;
    let workload = Workload::open(arguments)?;
    let outputs = workload.run()?;
    if let Some(file) = file {
        file.write(&archive(&outputs)?)?;
    }
    outputs
        .iter()
        .try_for_each(|(name, value)| console::print(format_args!("{}: {value}", name.escape_debug())))
}

pub(super) fn archive(outputs: &[(String, HostTensor)]) -> Result<Vec<u8>> {
    let mut arrays = outputs.iter().map(|(name, value)| (name.as_str(), value.clone())).collect::<Vec<_>>();
    for (name, value) in arrays.iter_mut().filter(|(_, value)| value.dtype() == DType::BF16) {
        console::notice(format_args!("saving '{}' as f32, because NumPy has no bf16", name.escape_debug()));
        *value = value.cast(DType::F32)?;
    }
    let mut archive = Cursor::new(Vec::new());
    npy::write_archive(&mut archive, &arrays)?;
    Ok(archive.into_inner())
}
