//! `kernscope inspect`: what a model is made of, and what of it Kernscope cannot keep on the GPU.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;
use kernscope::{Device, Kernel, ModelNode, ModelOptions, Outline, Port, Profile};

use crate::arguments::WorkloadArguments;
use crate::console;
use crate::inputs::required_sequence;
use crate::workload::Workload;

const ON_HOST: &str = "nodes that leave the GPU";
const WAITING: &str = "nodes that wait for a shape or a condition";

pub(crate) fn inspect(arguments: &WorkloadArguments) -> Result<()> {
    let files = arguments.model_files()?;
    let options = ModelOptions::new().follow_links(arguments.follow_links);
    // Operators are the same on every device, so no GPU is opened for a model that cannot run.
    let outline = Outline::read(&Device::cpu(), &files.model, &options)?;
    if let Some(reason) = why_it_cannot_run(&outline) {
        print_outline(&outline)?;
        return print_no_run(&reason);
    }

    // A mistake in the flags is an error, which must come before any result is printed.
    let workload = Workload::open(arguments)?;
    print_outline(&outline)?;
    // Kernels are chosen and attributes are checked for concrete types and shapes, so only a run can tell the rest.
    match workload.device.profile(|| workload.run()) {
        Ok((_, profile)) => print_run(&profile, workload.device.is_gpu()),
        Err(error) => print_no_run(&format!("a run failed: {error}")),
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

fn print_outline(outline: &Outline) -> Result<()> {
    print_section("inputs", outline.inputs.iter().map(describe_port))?;
    print_section("outputs", outline.outputs.iter().map(describe_port))?;
    let title = match outline.nodes.len() {
        1 => "operators in 1 node".to_owned(),
        count => format!("operators in {count} nodes"),
    };
    print_section(&title, count_operators(&outline.nodes))?;
    let unsupported = outline
        .unsupported
        .iter()
        .map(|node| format!("{} ({})", node.name, node.operator));
    print_section("unsupported nodes", unsupported)
}

fn print_no_run(reason: &str) -> Result<()> {
    console::print(format_args!(
        "{ON_HOST} or wait: not known, because {reason}"
    ))
}

fn print_run(profile: &Profile, on_gpu: bool) -> Result<()> {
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
    if on_gpu {
        print_section(ON_HOST, merge_repeats(host_steps))?;
    } else {
        console::print(format_args!(
            "{ON_HOST}: not known, because the run was on the CPU"
        ))?;
    }
    print_section(WAITING, merge_repeats(waits))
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

fn print_section(title: &str, lines: impl IntoIterator<Item = String>) -> Result<()> {
    let mut body = String::new();
    for line in lines {
        body += "\n  ";
        body += &console::escape_controls(&line);
    }
    if body.is_empty() {
        body += " none";
    }
    console::print(format_args!("{title}:{body}"))
}
