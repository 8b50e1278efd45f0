//! Tells the user in one line what was made up, and with which flags to change it.

use std::collections::{HashMap, HashSet};

use kernscope_tensor::TensorType;

use super::filling::{Filling, integer};
use super::flags;
use super::variables::SizeVariables;

/// This many inputs of one type and filling, or more, are told as one.
const FOLD_FROM: usize = 3;
/// Inputs past this many entries are only counted.
const MAX_ENTRIES: usize = 8;
const MAX_DIM_FLAGS: usize = 12;

/// An input that was made up.
pub(super) struct MadeUpInput<'a> {
    pub(super) demand: usize,
    pub(super) ty: TensorType,
    pub(super) filling: Filling<'a>,
}

pub(super) struct InputSummary {
    pub(super) notice: String,
    /// The flags that would repeat each choice, with a space between them.
    pub(super) flags: String,
}

pub(super) fn summarise(
    inputs: &[MadeUpInput],
    variables: &SizeVariables,
    sizes: &[usize],
) -> InputSummary {
    let description = |input: &MadeUpInput| format!("{} ({})", input.ty, input.filling);
    let mut counts = HashMap::<_, usize>::new();
    for input in inputs {
        *counts.entry(description(input)).or_default() += 1;
    }

    let mut entries = Vec::new();
    let mut named_inputs = Vec::new();
    let mut folded = HashSet::new();
    let mut untold = inputs.len();
    for input in inputs {
        let description = description(input);
        let count = counts[&description];
        let name = variables.demands[input.demand].port.name.escape_debug();
        if entries.len() == MAX_ENTRIES {
            break;
        } else if count < FOLD_FROM {
            entries.push(format!("'{name}' {description}"));
            untold -= 1;
        } else if folded.insert(description.clone()) {
            entries.push(format!("'{name}' and {} like it {description}", count - 1));
            untold -= count;
        } else {
            continue;
        }
        named_inputs.push(input);
    }
    if untold > 0 {
        entries.push(format!("and {untold} more"));
    }

    let mut notice = format!("made up {}", entries.join(", "));
    let flags = flags_for(inputs, &named_inputs, variables, sizes).join(" ");
    if !flags.is_empty() {
        notice += &format!(", as if by {flags}");
    }
    InputSummary { notice, flags }
}

/// An input with an open axis that has no name of its own needs `--shape`, which then also sets its named ones.
/// The inputs that the notice does not name follow those that it does, except in dimensions of their own.
fn flags_for(
    all_inputs: &[MadeUpInput],
    named_inputs: &[&MadeUpInput],
    variables: &SizeVariables,
    sizes: &[usize],
) -> Vec<String> {
    let mut shape_flags = Vec::new();
    let mut value_flags = Vec::new();
    let mut in_shapes = HashSet::new();
    let mut in_names = HashSet::new();
    for input in all_inputs {
        let open = variables.open_in(input.demand).into_iter();
        in_names.extend(open.filter(|&variable| !variables.variables[variable].is_anonymous()));
    }
    for input in named_inputs {
        let name = &variables.demands[input.demand].port.name;
        let open = variables.open_in(input.demand);
        let is_named = |&variable: &usize| variables.variables[variable].name.is_some();
        if open.iter().all(is_named) {
            in_names.extend(open);
        } else {
            shape_flags.push(flags::shape(name, &input.ty.shape));
            in_shapes.extend(open);
        }
        if let Filling::Constant(value) = input.filling
            && input.ty.shape.elements() == 1
        {
            value_flags.push(flags::value(name, &[integer(value)]));
        }
    }
    let mut dim_flags = Vec::new();
    for &variable in in_names.difference(&in_shapes) {
        let name = variables.variables[variable].name.unwrap_or_default();
        dim_flags.push(flags::dim(name, sizes[variable]));
    }
    dim_flags.sort();
    dim_flags.truncate(MAX_DIM_FLAGS);
    [dim_flags, shape_flags, value_flags].concat()
}
