//! A reduced model as the files of a bug report.

use std::path::{Path, PathBuf};
use std::{fmt, fs};

use kernscope_debug::{Finding, Reduced, Reference};
use kernscope_onnx::write_tensor;
use kernscope_runtime::Precision;
use kernscope_tensor::{Error, Result, ensure};

use super::subject::Onnx;
use crate::Model;

const DATA: &str = "test_data_set_0";

/// The least model that [`Model::reduce`] found to show a finding. It prints as the note that is saved with it.
#[derive(Clone)]
#[non_exhaustive]
pub struct Reproducer {
    /// The finding, as the reduced model shows it.
    pub finding: Finding,
    /// The names of the nodes that are left.
    pub nodes: Vec<String>,
    note: String,
    files: Vec<(PathBuf, Vec<u8>)>,
}

impl Reproducer {
    pub(super) fn new(model: &Model, onnx: &Onnx, reduced: Reduced) -> Result<Self> {
        let all: Vec<_> = onnx.model.main_nodes().collect();
        let nodes: Vec<_> = reduced
            .excerpt
            .nodes
            .iter()
            .map(|&node| all[node].name.clone())
            .collect();
        let note = note(model, &reduced, all.len());

        let Reduced {
            excerpt,
            expected,
            finding,
            ..
        } = reduced;
        let mut files = vec![
            ("model.onnx".into(), onnx.write(&excerpt, &expected)?),
            ("README.md".into(), note.clone().into()),
        ];
        let inputs = excerpt
            .inputs
            .iter()
            .map(|(name, value)| (name, value))
            .enumerate()
            .map(|file| ("input", file));
        let outputs = excerpt
            .outputs
            .iter()
            .zip(&expected)
            .enumerate()
            .map(|file| ("output", file));
        for (role, (position, (name, value))) in inputs.chain(outputs) {
            files.push((
                Path::new(DATA).join(format!("{role}_{position}.pb")),
                write_tensor(name, value),
            ));
        }
        Ok(Self {
            finding,
            nodes,
            note,
            files,
        })
    }

    /// Refuses a path that [`Reproducer::save`] would: a file, or a folder that has anything in it.
    pub fn check_folder(folder: impl AsRef<Path>) -> Result<()> {
        let folder = folder.as_ref();
        let is_free = !folder.exists()
            || folder
                .read_dir()
                .is_ok_and(|mut entries| entries.next().is_none());
        ensure!(
            is_free,
            "{} exists, and is not an empty folder",
            folder.display()
        );
        Ok(())
    }

    /// Writes the model, its inputs and the reference's outputs in the layout of ONNX's tests, with the note
    /// as `README.md`. The folder must be new or empty.
    pub fn save(&self, folder: impl AsRef<Path>) -> Result<()> {
        let folder = folder.as_ref();
        Self::check_folder(folder)?;
        // The model comes last, so a folder that has one is complete.
        let write = || {
            fs::create_dir_all(folder.join(DATA))?;
            self.files
                .iter()
                .rev()
                .try_for_each(|(name, contents)| fs::write(folder.join(name), contents))
        };
        write().map_err(|cause| {
            Error::from(cause).at(format_args!("cannot write {}", folder.display()))
        })
    }
}

fn note(
    model: &Model,
    Reduced {
        excerpt,
        finding,
        reference,
        ..
    }: &Reduced,
    all_nodes: usize,
) -> String {
    let device = &model.0.device;
    let options = &model.0.options;
    let (command, outputs) = match reference {
        None => ("check .", "those of the CPU backend"),
        Some(Reference::Cpu) => ("compare .", "those of the CPU backend"),
        Some(Reference::F32) => ("compare . --against f32", "those of the CPU backend in f32"),
        Some(_) => ("compare . --against SAVED.npz", "the saved ones"),
    };
    let precision = if model.0.plans.options().precision == Precision::F16 {
        " --precision f16"
    } else {
        ""
    };
    let kept: String = options
        .kept_in_f32
        .iter()
        .map(|pattern| format!("\n- Kept in f32: {pattern:?}"))
        .collect();
    let inputs = excerpt
        .inputs
        .iter()
        .map(|(name, value)| format!("\n- Input: {name:?}, {}", value.ty()));
    format!(
        "{finding}\n\n\
         - Adapter: {}\n- Driver: {}\n- System: {} on {}, Kernscope {}\n- Nodes: {} of {all_nodes}{}{kept}\n\
         - Expected outputs: {outputs}\n- To see it, in this folder: `kernscope {command}{precision}`\n",
        device.name(),
        if device.is_gpu() {
            device.driver()
        } else {
            "none".to_owned()
        },
        std::env::consts::OS,
        std::env::consts::ARCH,
        env!("CARGO_PKG_VERSION"),
        excerpt.nodes.len(),
        inputs.collect::<String>(),
    )
}

impl fmt::Display for Reproducer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.note.trim_end())
    }
}

impl fmt::Debug for Reproducer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reproducer")
            .field("finding", &self.finding)
            .field("nodes", &self.nodes)
            .finish_non_exhaustive()
    }
}
