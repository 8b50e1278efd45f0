//! The cases in `tests/cases/{debug,check,compare,half}`, on every kind of device.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use kernscope::{
    DebugOptions, Device, Diagnosis, FindingKind, HostTensor, Model, ModelOptions, Reference,
    Result, Tensor, Tolerance, npy, read_onnx_tensor,
};

use super::on_all;

fn cases(kind: &str) -> Vec<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("cases")
        .join(kind);
    let cases: Vec<_> = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    assert!(!cases.is_empty());
    cases
}

/// A model with its inputs, from a folder in the layout of ONNX's tests.
pub(super) struct Folder {
    pub(super) model: Model,
    inputs: Vec<(String, Tensor)>,
}

impl Folder {
    pub(super) fn open(device: &Device, path: &Path, options: &ModelOptions) -> Result<Self> {
        println!("{}", path.display());
        let model = Model::from_bytes(device, fs::read(path.join("model.onnx"))?, options)?;
        let mut inputs = Vec::new();
        for position in 0..model.inputs().len() {
            let file = path.join(format!("test_data_set_0/input_{position}.pb"));
            let (name, value) = read_onnx_tensor(file)?;
            inputs.push((name, device.upload(&value)?));
        }
        Ok(Self { model, inputs })
    }

    pub(super) fn inputs(&self) -> Vec<(&str, &Tensor)> {
        self.inputs.iter().map(|(name, x)| (&**name, x)).collect()
    }

    fn compare(&self, reference: Reference) -> Result<Diagnosis> {
        self.model
            .compare(&self.inputs(), &reference, &DebugOptions::new())
    }
}

fn archive(path: PathBuf) -> Result<Vec<(String, HostTensor)>> {
    npy::read_archive(File::open(path)?)
}

#[test]
fn a_check_names_just_the_listed_nodes() {
    on_all(|device| {
        for case in [cases("debug"), cases("check")].concat() {
            let folder = Folder::open(device, &case, &ModelOptions::new())?;
            let diagnosis = folder.model.check(&folder.inputs(), &DebugOptions::new())?;
            let listed: Vec<String> =
                serde_json::from_slice(&fs::read(case.join("findings.json"))?).unwrap();
            let named: Vec<_> = diagnosis.findings.iter().map(|it| &*it.node).collect();
            assert_eq!(named, listed, "{diagnosis}");
        }
        Ok(())
    });
}

/// Each `right.npz` has the outputs of ONNX Runtime's CPU provider.
#[test]
fn wrong_outputs_are_a_finding_and_right_ones_pass() {
    on_all(|device| {
        for case in cases("compare") {
            let folder = Folder::open(device, &case, &ModelOptions::new())?;
            let wrong = folder.compare(Reference::Saved(archive(case.join("wrong.npz"))?))?;
            assert_eq!(wrong.findings.len(), 1, "{wrong}");
            for reference in [
                Reference::Saved(archive(case.join("right.npz"))?),
                Reference::Cpu,
            ] {
                let right = folder.compare(reference)?;
                assert!(right.passed(), "{right}");
            }
        }
        Ok(())
    });
}

#[test]
fn the_repair_of_a_half_file_gives_the_saved_output() {
    on_all(|device| {
        for case in cases("half") {
            let broken =
                Folder::open(device, &case, &ModelOptions::new())?.compare(Reference::F32)?;
            assert_eq!(broken.findings[0].kind, FindingKind::Precision, "{broken}");
            assert!(
                broken.to_string().contains("only because it is fused"),
                "{broken}"
            );

            let kept = broken.keep_f32.iter();
            let options = kept.fold(ModelOptions::new(), |options, node| options.keep_f32(node));
            let repaired = Folder::open(device, &case, &options)?;
            // This runs it node by node too.
            let diagnosis = repaired.compare(Reference::F32)?;
            assert!(diagnosis.passed(), "{diagnosis}");

            let (_, expected) = read_onnx_tensor(case.join("test_data_set_0/output_0.pb"))?;
            let output = repaired.model.run(&repaired.inputs())?[0].to_host()?;
            let tolerance = Tolerance {
                absolute: 1e-5,
                relative: 2e-3,
            };
            assert!(tolerance.check(&output, &expected).is_ok(), "{output}");
        }
        Ok(())
    });
}
