//! A reduced model as the files of a bug report.

use std::collections::HashMap;
use std::env::consts::{ARCH, OS};
use std::path::{Path, PathBuf};
use std::{fmt, io};

use kernscope_debug::{Finding, Link, Reduced, Reference};
use kernscope_onnx::write_tensor;
use kernscope_platform::files;
use kernscope_runtime::Precision;
use kernscope_tensor::{Error, Result, ensure};

use super::subject::OnnxSubject;
use crate::model::Model;

const DATA: &str = "test_data_set_0";

/// The smallest model that [`Model::reduce`] found to show a finding. It prints as the note that is saved with it.
#[derive(Clone)]
#[non_exhaustive]
pub struct Reproducer {
    /// The finding, as the reduced model shows it.
    pub finding: Finding,
    /// The names of the nodes that are left.
    pub nodes: Vec<String>,
    note: String,
    /// Each file's path in the folder and its contents, in the order of writing.
    files: Vec<(PathBuf, Vec<u8>)>,
}

impl Reproducer {
    pub(super) fn new(model: &Model, subject: &OnnxSubject, mut reduced: Reduced) -> Result<Self> {
        number_namesakes(&mut reduced.excerpt.nodes);
        let excerpt = &reduced.excerpt;
        let note = note(model, &reduced, subject.model.nodes().len());

        let mut files = Vec::new();
        let data = Path::new(DATA);
        for (position, (name, value)) in excerpt.inputs.iter().enumerate() {
            files.push((
                data.join(format!("input_{position}.pb")),
                write_tensor(name, value),
            ));
        }
        for (position, (name, value)) in excerpt.outputs.iter().zip(&reduced.expected).enumerate() {
            files.push((
                data.join(format!("output_{position}.pb")),
                write_tensor(name, value),
            ));
        }
        files.push(("README.md".into(), note.clone().into_bytes()));
        // The model is written last, so a folder that has one is complete.
        files.push((
            "model.onnx".into(),
            subject.write(excerpt, &reduced.expected)?.to_bytes()?,
        ));
        Ok(Self {
            nodes: excerpt.nodes.iter().map(|node| node.name.clone()).collect(),
            finding: reduced.finding,
            note,
            files,
        })
    }

    /// The path in the folder and the contents of each file that [`Reproducer::save`] writes.
    pub fn files(&self) -> impl Iterator<Item = (&Path, &[u8])> {
        let files = self.files.iter();
        files.map(|(path, contents)| (path.as_path(), contents.as_slice()))
    }

    /// Refuses a path that [`Reproducer::save`] would: a file, or a folder that has anything in it.
    pub fn check_folder(folder: impl AsRef<Path>) -> Result<()> {
        let folder = folder.as_ref();
        let is_free = match files::read_dir(folder) {
            Ok(mut entries) => entries.next().is_none(),
            Err(_) => files::metadata(folder).is_err(),
        };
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
        self.write_files(folder).map_err(|cause| {
            Error::from(cause).at(format_args!("cannot write {}", folder.display()))
        })
    }

    fn write_files(&self, folder: &Path) -> io::Result<()> {
        files::create_dir_all(folder.join(DATA))?;
        for (name, contents) in &self.files {
            files::write(folder.join(name), contents)?;
        }
        Ok(())
    }
}

/// The iterations of a loop share the names of their nodes, which ONNX Runtime refuses in one graph.
fn number_namesakes(nodes: &mut [Link]) {
    let mut counts = HashMap::<String, usize>::new();
    for node in nodes {
        let count = counts.entry(node.name.clone()).or_default();
        *count += 1;
        if *count > 1 {
            node.name = format!("{}/{count}", node.name);
        }
    }
}

/// The text of the bug report: the finding, where it was seen, and how to see it again.
fn note(model: &Model, reduced: &Reduced, all_nodes: usize) -> String {
    let device = &model.0.device;
    let driver = if device.is_gpu() {
        device.driver()
    } else {
        "none".to_owned()
    };
    let (command, expected) = match reduced.reference {
        None => ("check .", "those of the CPU backend"),
        Some(Reference::Cpu) => ("compare .", "those of the CPU backend"),
        Some(Reference::F32) => ("compare . --against f32", "those of the CPU backend in f32"),
        Some(_) => ("compare . --against SAVED.npz", "the saved ones"),
    };
    let precision = match model.0.plans.options().precision {
        Precision::F16 => " --precision f16",
        _ => "",
    };

    let version = env!("CARGO_PKG_VERSION");
    let system = if cfg!(target_family = "wasm") {
        "a browser".to_owned()
    } else {
        format!("{OS} on {ARCH}")
    };
    let mut facts = vec![
        format!("Adapter: {}", device.name()),
        format!("Driver: {driver}"),
        format!("System: {system}, Kernscope {version}"),
        format!("Nodes: {} of {all_nodes}", reduced.excerpt.nodes.len()),
    ];
    for (name, value) in &reduced.excerpt.inputs {
        facts.push(format!("Input: {name:?}, {}", value.ty()));
    }
    for pattern in &model.0.options.kept_in_f32 {
        facts.push(format!("Kept in f32: {pattern:?}"));
    }
    facts.push(format!("Expected outputs: {expected}"));
    facts.push(format!(
        "To see it, in this folder: `kernscope {command}{precision}`"
    ));
    format!("{}\n\n- {}\n", reduced.finding, facts.join("\n- "))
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
