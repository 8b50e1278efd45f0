//! The result of a check or a comparison, and its saved form.

use kernscope_graph::TensorStatistics;
use kernscope_profiler::{SourceNode, TensorInfo, layer_path};
use kernscope_tensor::{Error, Result, TensorType, ensure, error};
use serde::{Deserialize, Serialize};

use crate::generation::ExaminedGeneration;
use crate::options::Reference;

const VERSION: u32 = 1;

/// What a check or a comparison found. It prints as a report. `docs/debugging.md` describes its JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Diagnosis {
    /// The version of the format.
    pub version: u32,
    /// `check` or `compare`.
    pub command: String,
    /// What was examined, such as a model's path. It may be empty.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub model: String,
    /// The inputs that the model was given.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub inputs: Vec<TensorInfo>,
    /// The names of the model's outputs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub outputs: Vec<String>,
    /// The device's name.
    pub device: String,
    /// What a comparison took to be right.
    pub reference: Option<String>,
    /// The findings, in the order of execution.
    pub findings: Vec<Finding>,
    /// For a check, the bad values that cannot affect an output. They are no findings.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub harmless: Vec<Finding>,
    /// For a comparison, the outputs or nodes that it could not judge. The notes say why.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unjudged: Vec<String>,
    /// Each result that was examined: of a step of the real plan, or of a node in a comparison with `f32` or
    /// with saved tensors.
    pub steps: Vec<StepSummary>,
    /// For a check, each floating-point result of a node that ran alone.
    pub nodes: Vec<StepSummary>,
    /// The model's nodes with their tensors, as in a profile. It is empty if the real plan cannot run to its end.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub source_nodes: Vec<SourceNode>,
    /// What could not be examined, and anything else that qualifies the result.
    pub notes: Vec<String>,
    /// The patterns of the nodes to keep in `f32`, if half precision breaks the model.
    pub keep_f32: Vec<String>,
    /// Those patterns as options of the command.
    pub repair: Option<String>,
    /// For a language model that was given a prompt, its tokens and the first that went wrong.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub generation: Option<ExaminedGeneration>,
}

/// One thing that is wrong.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// The name of the node, or of the input or the weight.
    pub node: String,
    /// The node's operator.
    pub op: String,
    /// The layers that the node is in, joined by `/`.
    pub layer: String,
    /// The module that the node was exported from, such as `model.layers.3.mlp`, if the model says.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub module: String,
    /// The file and line that it was exported from, if the model says.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub location: String,
    /// The text of that line.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub code: String,
    /// What is wrong.
    pub kind: FindingKind,
    /// The finding in words.
    pub message: String,
    /// The nodes that show it: all those of a fused kernel, or the first reader of an input or a weight.
    pub nodes: Vec<String>,
    /// The first element that is not finite, or the one that differs most.
    pub index: Option<Vec<usize>>,
    /// The inputs at that index, or their ranges where no one element decides it.
    pub inputs: Vec<InputValue>,
    /// Whether a NaN or an infinity that stems from it is in an output of the model.
    pub reaches_output: Option<bool>,
    /// Whether it occurs in the real plan, node by node, or both.
    pub occurs: Option<Occurrence>,
    /// If the finding is of a whole `layer` that helps to change a token, its share of that change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub share: Option<f64>,
}

/// The kinds of [`Finding`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FindingKind {
    /// A node makes a NaN.
    Nan,
    /// A node makes an infinity from finite values.
    Inf,
    /// An input of the model is not finite.
    Input,
    /// A weight is not finite.
    Weight,
    /// A node's result differs from the reference's.
    Mismatch,
    /// Nodes are right one by one, and wrong when fused.
    Fusion,
    /// A node must stay in `f32` for the model to be right.
    Precision,
}

/// In which way of running the model a [`Finding`] shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Occurrence {
    /// In the real plan, and node by node.
    Both,
    /// Only in the real plan.
    Plan,
    /// Only node by node.
    Nodes,
}

/// What a node was given where its result went wrong.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct InputValue {
    /// The input's name.
    pub name: String,
    /// A number or a range. It is text because JSON has no infinity.
    pub value: String,
}

/// The statistics of one result. An error is relative to the size of its row in the reference, and at most 1.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct StepSummary {
    /// The kernel's name, or the node's operator.
    pub name: String,
    /// The source nodes.
    pub nodes: Vec<String>,
    /// The result's type.
    pub output: String,
    /// The number of NaNs.
    pub nans: u64,
    /// The number of infinities.
    pub infinities: u64,
    /// The least finite value.
    pub min: Option<f64>,
    /// The greatest finite value.
    pub max: Option<f64>,
    /// The difference from the reference when both get the same inputs.
    pub error: Option<f64>,
    /// The difference that stems from earlier steps.
    pub inherited: Option<f64>,
    /// The largest `error` that rounding explains.
    pub tolerance: Option<f64>,
}

impl Diagnosis {
    /// An empty diagnosis: of a comparison if it has a reference, and otherwise of a check.
    pub fn new(device: &str, reference: Option<&Reference>) -> Self {
        let command = match reference {
            Some(_) => "compare",
            None => "check",
        };
        Self {
            version: VERSION,
            command: command.to_owned(),
            device: device.to_owned(),
            reference: reference.map(ToString::to_string),
            ..Self::default()
        }
    }

    /// Whether there is no finding, and nothing was left unjudged.
    pub fn passed(&self) -> bool {
        self.findings.is_empty() && self.unjudged.is_empty()
    }

    /// The diagnosis as JSON.
    pub fn to_json(&self) -> Result<String> {
        serde_json::to_string_pretty(self).map_err(not_a_diagnosis)
    }

    /// Reads the JSON of this or any earlier version.
    pub fn from_json(json: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            version: u32,
        }
        // Some editors start a file with a byte order mark, which is not JSON.
        let json = json.trim_start_matches('\u{feff}');
        let Header { version } = serde_json::from_str(json).map_err(not_a_diagnosis)?;
        ensure!(
            version == VERSION,
            "its format has the version {version}, and this release reads {VERSION}"
        );
        let diagnosis: Self = serde_json::from_str(json).map_err(not_a_diagnosis)?;
        ensure!(
            !diagnosis.command.is_empty(),
            "it is not the result of a check or a comparison"
        );
        Ok(diagnosis)
    }
}

fn not_a_diagnosis(cause: serde_json::Error) -> Error {
    error!(
        Invalid,
        "it is not the result of a check or a comparison: {cause}"
    )
}

impl Finding {
    pub(crate) fn new(kind: FindingKind, node: &str, op: &str, message: String) -> Self {
        Self {
            node: node.to_owned(),
            op: op.to_owned(),
            layer: layer_path(node).join("/"),
            module: String::new(),
            location: String::new(),
            code: String::new(),
            kind,
            message,
            nodes: vec![node.to_owned()],
            index: None,
            inputs: Vec::new(),
            reaches_output: None,
            occurs: None,
            share: None,
        }
    }
}

impl StepSummary {
    pub(crate) fn new(
        name: &str,
        nodes: Vec<String>,
        output: &TensorType,
        statistics: &TensorStatistics,
    ) -> Self {
        Self {
            name: name.to_owned(),
            nodes,
            output: output.to_string(),
            nans: statistics.nans.count.into(),
            infinities: statistics.infinities().count.into(),
            min: statistics.range.map(|(min, _)| min),
            max: statistics.range.map(|(_, max)| max),
            ..Self::default()
        }
    }

    /// Its `error`, or zero if it was not compared.
    pub(crate) fn own_error(&self) -> f64 {
        self.error.unwrap_or(0.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = include_str!("diagnosis_v1.json");

    #[test]
    fn the_first_version_opens_whole() {
        let saved = Diagnosis::from_json(&format!("\u{feff}{SAMPLE}"))
            .unwrap()
            .to_json()
            .unwrap();
        let parse = |json| serde_json::from_str::<serde_json::Value>(json).unwrap();
        assert_eq!(parse(&saved), parse(SAMPLE));
    }

    #[test]
    fn harmless_values_and_unjudged_outputs_are_saved() {
        let mut diagnosis = Diagnosis::from_json(SAMPLE).unwrap();
        diagnosis.harmless = std::mem::take(&mut diagnosis.findings);
        assert!(diagnosis.passed());
        diagnosis.unjudged = vec!["y".to_owned()];
        assert!(!diagnosis.passed());
        let saved = diagnosis.to_json().unwrap();
        assert_eq!(Diagnosis::from_json(&saved).unwrap(), diagnosis);
    }

    #[test]
    fn other_files_are_refused() {
        let later = r#"{"version": 2, "findings": "of another form"}"#;
        for (json, cause) in [
            (later, "the version 2"),
            ("{\"version\": 1}", "not the result"),
            ("", "EOF"),
        ] {
            assert!(
                Diagnosis::from_json(json)
                    .unwrap_err()
                    .to_string()
                    .contains(cause)
            );
        }
    }
}
