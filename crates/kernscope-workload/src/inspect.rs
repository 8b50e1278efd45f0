//! What a model is made of, and what of it Kernscope cannot keep on the GPU.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

use anyhow::Result;
use kernscope::{Device, Kernel, ModelNode, Outline, Port, Profile};

use crate::inputs::required_sequence;
use crate::loading::{LoadOptions, ModelSource};
use crate::workload::Workload;

const ON_HOST: &str = "nodes that leave the GPU";
const WAITING: &str = "nodes that wait for a shape or a condition";

/// What [`inspect`] found. It prints as a list of sections.
pub struct Inspection {
    /// What the model's file holds.
    pub outline: Outline,
    /// What a run showed, or why there was none.
    pub run: Result<ObservedRun, String>,
}

/// The steps of a run that the host takes part in, each as its nodes and the reason.
pub struct ObservedRun {
    /// The steps that leave the GPU. They are not known if the run was on the CPU.
    pub host_steps: Option<Vec<String>>,
    /// The steps that wait for a shape or a condition.
    pub waits: Vec<String>,
}

/// Reads a model's outline and, if it can run, watches one run of the workload that `open` gives.
///
/// `device` says which custom ops there are. Other operators are the same on every device, so with the CPU here
/// no GPU is opened for a model that cannot run.
pub fn inspect(
    source: &ModelSource,
    device: &Device,
    options: &LoadOptions,
    open: impl FnOnce() -> Result<Workload>,
) -> Result<Inspection> {
    let outline = source.outline(device, &options.model_options())?;
    if let Some(reason) = why_it_cannot_run(&outline) {
        return Ok(Inspection {
            outline,
            run: Err(reason),
        });
    }

    let workload = open()?;
    let device = &workload.loaded.device;
    // Kernels are chosen and attributes are checked for concrete types and shapes, so only a run can tell the rest.
    let run = match device.profile(|| workload.run()) {
        Ok((_, profile)) => Ok(observe(&profile, device.is_gpu())),
        Err(error) => Err(format!("a run failed: {error}")),
    };
    Ok(Inspection { outline, run })
}

impl fmt::Display for Inspection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut sections = outline_sections(&self.outline);
        match &self.run {
            Ok(run) => {
                sections.push(match &run.host_steps {
                    Some(steps) => section(ON_HOST, steps.clone()),
                    None => format!("{ON_HOST}: not known, because the run was on the CPU"),
                });
                sections.push(section(WAITING, run.waits.clone()));
            }
            Err(reason) => sections.push(format!("{ON_HOST} or wait: not known, because {reason}")),
        }
        f.write_str(&sections.join("\n"))
    }
}

fn why_it_cannot_run(outline: &Outline) -> Option<String> {
    if let Some(refusal) = &outline.refusal {
        // Unsupported nodes have a section of their own, which the refusal would repeat.
        return Some(if outline.unsupported.is_empty() {
            format!("the model cannot run: {refusal}")
        } else {
            "the model cannot run".to_owned()
        });
    }
    let port = required_sequence(&outline.inputs)?;
    Some(format!(
        "input '{}' is a sequence",
        port.name.escape_debug()
    ))
}

fn outline_sections(outline: &Outline) -> Vec<String> {
    let title = match outline.nodes.len() {
        1 => "operators in 1 node".to_owned(),
        count => format!("operators in {count} nodes"),
    };
    let unsupported = outline
        .unsupported
        .iter()
        .map(|node| format!("{} ({})", node.name, node.operator));
    vec![
        section("inputs", outline.inputs.iter().map(describe_port)),
        section("outputs", outline.outputs.iter().map(describe_port)),
        section(&title, count_operators(&outline.nodes)),
        section("unsupported nodes", unsupported),
    ]
}

fn observe(profile: &Profile, on_gpu: bool) -> ObservedRun {
    let mut host_steps = Vec::new();
    let mut waits = Vec::new();
    for record in &profile.kernels {
        let kernel = &record.kernel;
        if let Some(reason) = &kernel.on_host {
            host_steps.push(describe_step(kernel, reason));
        }
        if kernel.op == Kernel::WAIT {
            waits.push(describe_step(
                kernel,
                &format!("reads {} bytes", kernel.bytes),
            ));
        }
    }
    ObservedRun {
        host_steps: on_gpu.then(|| merge_repeats(host_steps)),
        waits: merge_repeats(waits),
    }
}

fn describe_port(port: &Port) -> String {
    format!("{}: {port}", port.name)
}

fn describe_step(kernel: &Kernel, what: &str) -> String {
    let nodes = if kernel.nodes.is_empty() {
        kernel.name.clone()
    } else {
        kernel.nodes.join(", ")
    };
    format!("{nodes}: {what}")
}

/// A line for each operator with its count, the commonest first.
fn count_operators(nodes: &[ModelNode]) -> Vec<String> {
    let mut by_operator = BTreeMap::<_, usize>::new();
    for node in nodes {
        *by_operator.entry(&node.operator).or_default() += 1;
    }
    let mut counts = Vec::from_iter(by_operator);
    counts.sort_by_key(|&(_, count)| Reverse(count));
    let width = counts
        .first()
        .map_or(0, |(_, count)| count.to_string().len());
    counts
        .iter()
        .map(|(operator, count)| format!("{count:>width$} {operator}"))
        .collect()
}

/// Keeps only the first of a line that recurs, as that of a node in a loop does, and adds its count.
fn merge_repeats(lines: Vec<String>) -> Vec<String> {
    let mut counts = BTreeMap::<_, usize>::new();
    for line in &lines {
        *counts.entry(line).or_default() += 1;
    }
    let mut merged = Vec::new();
    for line in &lines {
        match counts.remove(line) {
            Some(1) => merged.push(line.clone()),
            Some(times) => merged.push(format!("{line} ({times} times)")),
            None => {}
        }
    }
    merged
}

fn section(title: &str, lines: impl IntoIterator<Item = String>) -> String {
    let mut body = String::new();
    for line in lines {
        body += "\n  ";
        body += &escape_controls(&line);
    }
    if body.is_empty() {
        body += " none";
    }
    format!("{title}:{body}")
}

/// Escapes control characters, so that a name from a file cannot steer the terminal.
pub fn escape_controls(text: &str) -> String {
    let mut escaped = String::new();
    for letter in text.chars() {
        if letter.is_control() {
            escaped.extend(letter.escape_debug());
        } else {
            escaped.push(letter);
        }
    }
    escaped
}
