//! `kernscope inspect`: what a model is made of, and what of it Kernscope cannot keep on the GPU.

use std::collections::BTreeMap;

use anyhow::Result;
use kernscope::{Device, Kernel, ModelNode, ModelOptions, Outline, Port, Profile};

use crate::arguments::WorkloadArguments;
use crate::console;
use crate::inputs::required_sequence;
use crate::source::Source;
use crate::workload::Workload;

const ON_HOST: &str = "nodes that leave the GPU";
const WAITING: &str = "nodes that wait for a shape or a condition";

pub(crate) fn inspect(arguments: &WorkloadArguments) -> Result<()> {
    let source = Source::find(&arguments.model)?;
    // Operators are the same on every device, so none need be opened for a model that cannot run.
    let outline = Outline::read(
        &Device::cpu(),
        &source.file,
        &ModelOptions::new().follow_links(arguments.follow_links),
    )?;
    let workload =
        obstacle(&outline).map_or_else(|| Workload::open(arguments).map(Ok), |why| Ok(Err(why)))?;

    print_section("inputs", outline.inputs.iter().map(describe_port))?;
    print_section("outputs", outline.outputs.iter().map(describe_port))?;
    let count = outline.nodes.len();
    let plural = if outline.nodes.len() == 1 { "" } else { "s" };
    print_section(
        &format!("operators in {count} node{plural}"),
        operators(&outline.nodes),
    )?;
    let unsupported = outline
        .unsupported
        .iter()
        .map(|node| format!("{} ({})", node.name, node.operator));
    print_section("unsupported nodes", unsupported)?;
    match workload.and_then(|workload| Ok((trial_run(&workload)?, workload.device.is_gpu()))) {
        Ok((profile, on_gpu)) => print_run(&profile, on_gpu),
        Err(why) => console::print(format_args!("{ON_HOST} or wait: not known, because {why}")),
    }
}

/// Why there can be no trial run.
fn obstacle(outline: &Outline) -> Option<String> {
    match (&outline.refusal, required_sequence(&outline.inputs)) {
        (Some(_), _) if !outline.unsupported.is_empty() => Some("the model cannot run".to_owned()),
        (Some(refusal), _) => Some(format!("the model cannot run: {refusal}")),
        (None, port) => {
            port.map(|port| format!("input '{}' is a sequence", port.name.escape_debug()))
        }
    }
}

/// Kernels are chosen for concrete types and shapes, and attributes are judged with them, so only a run can tell.
fn trial_run(workload: &Workload) -> Result<Profile, String> {
    let profiled = workload.device.profile(|| workload.run());
    profiled
        .map(|(_, profile)| profile)
        .map_err(|error| format!("a run failed: {error}"))
}

fn print_run(profile: &Profile, on_gpu: bool) -> Result<()> {
    let kernels = || profile.kernels.iter().map(|record| &*record.kernel);
    if on_gpu {
        let on_host = |kernel: &Kernel| Some(describe_step(kernel, kernel.on_host.as_ref()?));
        print_section(ON_HOST, counted(kernels().filter_map(on_host)))?;
    } else {
        console::print(format_args!(
            "{ON_HOST}: not known, because the run was on the CPU"
        ))?;
    }
    let wait = |kernel: &Kernel| describe_step(kernel, &format!("reads {} bytes", kernel.bytes));
    print_section(
        WAITING,
        counted(
            kernels()
                .filter(|kernel| kernel.op == Kernel::WAIT)
                .map(wait),
        ),
    )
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

/// The commonest first.
fn operators(nodes: &[ModelNode]) -> Vec<String> {
    let mut counts = BTreeMap::<_, usize>::new();
    nodes
        .iter()
        .for_each(|node| *counts.entry(&node.operator).or_default() += 1);
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    let width = counts
        .first()
        .map_or(0, |(_, count)| count.to_string().len());
    counts
        .iter()
        .map(|(operator, count)| format!("{count:>width$} {operator}"))
        .collect()
}

/// Lists a line that recurs, as that of a node in a loop does, only where it first came.
fn counted(lines: impl Iterator<Item = String>) -> Vec<String> {
    let mut order = Vec::new();
    let mut counts = BTreeMap::<_, usize>::new();
    for line in lines {
        *counts.entry(line).or_insert_with_key(|line| {
            order.push(line.clone());
            0
        }) += 1;
    }
    let with_count = |line: String| match counts[&line] {
        1 => line,
        times => format!("{line} ({times} times)"),
    };
    order.into_iter().map(with_count).collect()
}

fn print_section(title: &str, lines: impl IntoIterator<Item = String>) -> Result<()> {
    // Names come from the file, and must not be able to steer the terminal.
    let shown = |letter: char| {
        if letter.is_control() {
            letter.escape_debug().to_string()
        } else {
            letter.into()
        }
    };
    let indented = |line: String| format!("\n  {}", line.chars().map(shown).collect::<String>());
    let body: String = lines.into_iter().map(indented).collect();
    console::print(format_args!(
        "{title}:{}",
        if body.is_empty() { " none" } else { &body }
    ))
}
