//! Tells the user in one line what was made up, and with which settings to change it.

use std::collections::{BTreeMap, HashMap, HashSet};

use kernscope_tensor::TensorType;

use super::filling::{Filling, integer};
use super::spelling::Setting;
use super::variables::SizeVariables;
use crate::spelling::Spelling;

/// This many inputs of one type and filling, or more, are told as one.
const FOLD_FROM: usize = 3;
/// Inputs past this many entries are only counted.
const MAX_ENTRIES: usize = 8;
/// A notice sets at most this many named dimensions.
const MAX_DIMS: usize = 12;

/// An input that was made up.
pub(super) struct MadeUpInput<'a> {
    pub(super) demand: usize,
    pub(super) ty: TensorType,
    pub(super) filling: Filling<'a>,
}

pub(super) struct InputSummary {
    pub(super) notice: String,
    /// What the user can do if the model refuses the inputs.
    pub(super) advice: String,
}

pub(super) fn summarise(
    inputs: &[MadeUpInput],
    variables: &SizeVariables,
    sizes: &[usize],
    spelling: Spelling,
) -> InputSummary {
    let (entries, listed) = list(inputs, variables);
    let mut notice = format!("made up {}", entries.join(", "));
    let mut advice = format!(
        "the inputs were made up, so give real ones with {}",
        spelling.real_inputs()
    );
    let settings = spelling.write(&settings(inputs, &listed, variables, sizes));
    if !settings.is_empty() {
        notice += &format!(", as if by {settings}");
        advice += &format!(", or put what the model expects in {settings}");
    }
    if variables.variables.iter().any(|variable| variable.is_set) {
        advice += ", or change the sizes that you gave";
    }
    InputSummary { notice, advice }
}

/// The entries of the notice, and the inputs that they name.
fn list<'a>(
    inputs: &'a [MadeUpInput],
    variables: &SizeVariables,
) -> (Vec<String>, Vec<&'a MadeUpInput<'a>>) {
    let description = |input: &MadeUpInput| format!("{} ({})", input.ty, input.filling);
    let mut counts = HashMap::<_, usize>::new();
    for input in inputs {
        *counts.entry(description(input)).or_default() += 1;
    }

    let mut entries = Vec::new();
    let mut listed = Vec::new();
    let mut folded = HashSet::new();
    let mut untold = inputs.len();
    for input in inputs {
        let description = description(input);
        if entries.len() == MAX_ENTRIES || folded.contains(&description) {
            continue;
        }
        let name = variables.demands[input.demand].port.name.escape_debug();
        let count = counts[&description];
        if count < FOLD_FROM {
            entries.push(format!("'{name}' {description}"));
            untold -= 1;
        } else {
            entries.push(format!("'{name}' and {} like it {description}", count - 1));
            untold -= count;
            folded.insert(description);
        }
        listed.push(input);
    }
    if untold > 0 {
        entries.push(format!("and {untold} more"));
    }
    (entries, listed)
}

/// The settings that would repeat each choice.
///
/// An input with an open axis that has no name needs its whole shape set, which also sets its named axes. The
/// anonymous axes of inputs that are not listed need nothing, since they follow the listed ones.
fn settings<'a>(
    inputs: &[MadeUpInput],
    listed: &[&'a MadeUpInput],
    variables: &'a SizeVariables,
    sizes: &[usize],
) -> Vec<Setting<'a>> {
    let mut by_name = HashSet::new();
    for input in inputs {
        let open = variables.open_in(input.demand).into_iter();
        by_name.extend(open.filter(|&variable| !variables.variables[variable].is_anonymous()));
    }
    let mut by_shape = HashSet::new();
    let mut shapes = Vec::new();
    let mut values = Vec::new();
    for input in listed {
        let name = &variables.demands[input.demand].port.name;
        let open = variables.open_in(input.demand);
        let is_named = |&variable: &usize| variables.variables[variable].name.is_some();
        if open.iter().all(is_named) {
            by_name.extend(open);
        } else {
            shapes.push(Setting::Shape(name, &input.ty.shape));
            by_shape.extend(open);
        }
        if let Filling::Constant(value) = input.filling
            && input.ty.shape.rank() <= 1
        {
            values.push(Setting::Value(name, vec![integer(value)]));
        }
    }

    let mut named_sizes = BTreeMap::new();
    for &variable in by_name.difference(&by_shape) {
        let name = variables.variables[variable].name.unwrap_or_default();
        named_sizes.insert(name, sizes[variable]);
    }
    let dims = named_sizes
        .into_iter()
        .take(MAX_DIMS)
        .map(|(name, size)| Setting::Dim(name, size));
    dims.chain(shapes).chain(values).collect()
}
