//! A folder with a `model.onnx`, folders `test_data_set_N` of inputs and outputs, and perhaps a `data.json`.

use std::path::{Path, PathBuf};
use std::{fs, io};

use kernscope::Tolerance;
use serde_json::Value;

use crate::Result;
use crate::operators::Operators;

/// What ONNX's own runner allows for every type, unless a case's `data.json` gives an `rtol` or an `atol`.
const SUITE_TOLERANCE: Tolerance = Tolerance {
    absolute: 1e-7,
    relative: 1e-3,
};

pub(crate) struct Case {
    pub(crate) name: String,
    pub(crate) operator: String,
    pub(crate) model: PathBuf,
    pub(crate) operators: Operators,
    pub(crate) data_sets: Vec<PathBuf>,
    /// Whether the list of expected failures disputes its expected values.
    pub(crate) is_disputed: bool,
    /// The contents of `data.json`.
    settings: Value,
}

impl Case {
    /// The cases in a folder by name, or the folder itself if it is a case.
    pub(crate) fn find_all(folder: &Path) -> Result<Vec<Self>> {
        let mut folders =
            entries(folder).map_err(|error| format!("{}: {error}", folder.display()))?;
        folders.push(folder.to_owned());
        folders.retain(|folder| folder.join("model.onnx").exists());
        let read = |folder: &PathBuf| {
            Self::read(folder).map_err(|error| format!("{}: {error}", folder.display()))
        };
        let mut cases = folders
            .iter()
            .map(read)
            .collect::<std::result::Result<Vec<_>, _>>()?;
        group_expansions(&mut cases);
        Ok(cases)
    }

    pub(crate) fn matches(&self, filter: &str) -> bool {
        self.name.contains(filter) || self.operator == filter
    }

    /// Beyond ONNX's layout, `data.json` may give each output an `atol` of its own under `atol_by_output`.
    pub(crate) fn tolerance(&self, output: &str) -> Tolerance {
        let absolute = self.settings["atol_by_output"][output]
            .as_f64()
            .or(self.settings["atol"].as_f64());
        Tolerance {
            absolute: absolute.unwrap_or(SUITE_TOLERANCE.absolute),
            relative: self.settings["rtol"]
                .as_f64()
                .unwrap_or(SUITE_TOLERANCE.relative),
        }
    }

    /// Whether its values count even if it draws random numbers, as Piper's do, whose noise is scaled by zero.
    /// A case says so by having bounds for single outputs.
    pub(crate) fn is_repeatable(&self) -> bool {
        self.settings["atol_by_output"].is_object()
    }

    fn read(folder: &Path) -> Result<Self> {
        let model = folder.join("model.onnx");
        let settings = folder.join("data.json");
        let operators = Operators::decode(fs::read(&model)?)?;
        let mut data_sets = entries(folder)?;
        data_sets.retain(|path| file_name(path).starts_with("test_data_set"));
        if data_sets.is_empty() {
            return Err("it has no test_data_set_0".into());
        }
        let settings = if settings.exists() {
            serde_json::from_slice(&fs::read(settings)?)?
        } else {
            Value::Null
        };
        let operator = operators.subject().to_owned();
        Ok(Self {
            name: file_name(folder),
            operator,
            model,
            operators,
            data_sets,
            is_disputed: false,
            settings,
        })
    }
}

/// A case named `X_expanded` spells out the function that case `X` calls, so it counts under that operator.
fn group_expansions(cases: &mut [Case]) {
    for index in 0..cases.len() {
        let Some((name, _)) = cases[index].name.split_once("_expanded") else {
            continue;
        };
        if let Some(original) = cases.iter().find(|case| case.name == name) {
            cases[index].operator = original.operator.clone();
        }
    }
}

fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(folder)?
        .map(|entry| Ok(entry?.path()))
        .collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

fn file_name(path: &Path) -> String {
    path.file_name()
        .unwrap_or(path.as_os_str())
        .to_string_lossy()
        .into_owned()
}
