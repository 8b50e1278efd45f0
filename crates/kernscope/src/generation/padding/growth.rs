//! How each node of a model depends on the length of its cache, from probes at two lengths.
//!
//! A *slope* is how much a size or an index grows for each token.

use std::collections::HashMap;

use kernscope_tensor::{Result, bail};

use super::probe::{Probe, ProbedNode, ProbedTensor};

/// The operators that may read keys, values or scores. Each treats the rows of a cache apart, or weighs them by a
/// softmax, so that rows of padding reach no result.
const ROW_BY_ROW: &[&str] = &[
    "Add",
    "Cast",
    "CastLike",
    "Clip",
    "Concat",
    "Div",
    "Dropout",
    "Expand",
    "Gather",
    "Identity",
    "IsNaN",
    "Max",
    "Min",
    "Mul",
    "Neg",
    "Reshape",
    "Slice",
    "Softmax",
    "Split",
    "Squeeze",
    "Sub",
    "Tanh",
    "Tile",
    "Transpose",
    "Unsqueeze",
    "Where",
];
/// Those that may also leave no axis of rows in their result.
const ENDS_ROWS: &[&str] = &[
    "FusedMatMul",
    "GroupQueryAttention",
    "MatMul",
    "Shape",
    "Size",
];

/// The last input of the standard `Attention` when it has no past of its own.
pub(super) const ATTENTION_MASK: usize = 3;

/// What a node needs in order to run on a cache that has padding after its tokens.
pub(super) enum NodeGrowth {
    /// Nothing but the true values of its inputs.
    Plain,
    /// It gives sizes, with these slopes.
    Measures(Vec<i64>),
    /// Its result must be that of the padded shapes: it picks a size that does not grow, or makes a stride.
    OfPaddedShapes,
    /// It puts its other inputs after the first, which grows along this axis. They are keys or values, or else a mask.
    Appends { axis: usize, holds_tokens: bool },
    /// It joins this input with nothing.
    PassesOn { input: usize },
    /// It is a slice whose start moves.
    Slides(Vec<SlicedAxis>),
    /// It is a slice that keeps all keys along this axis.
    KeepsKeys { axis: usize },
    /// It is a softmax over the keys.
    WeighsKeys,
    /// It is the standard `Attention` on a cache that the model has joined, with a mask over the keys.
    MasksKeys,
}

pub(super) struct SlicedAxis {
    pub(super) axis: usize,
    pub(super) start_slope: i64,
}

/// The growth of each node, by the name of its first output.
pub(super) struct Growth(HashMap<String, NodeGrowth>);

/// Two probes of a model that differ only in their number of keys.
#[derive(Clone, Copy)]
pub(super) struct ProbePair<'a> {
    pub(super) short: &'a Probe,
    pub(super) long: &'a Probe,
    pub(super) short_keys: usize,
    pub(super) long_keys: usize,
}

/// One node in both probes.
struct NodePair<'a> {
    probes: ProbePair<'a>,
    short: &'a ProbedNode,
    long: &'a ProbedNode,
}

impl Growth {
    pub(super) fn of(probes: ProbePair<'_>) -> Result<Self> {
        let mut nodes = HashMap::new();
        for pair in probes.nodes() {
            let growth = pair
                .growth()
                .map_err(|error| error.at(pair.short.place()))?;
            nodes.insert(pair.short.key.clone(), growth);
        }
        Ok(Self(nodes))
    }

    /// There is nothing for a node in a branch that the probes did not both take.
    pub(super) fn node(&self, key: &str) -> Option<&NodeGrowth> {
        self.0.get(key)
    }
}

impl<'a> ProbePair<'a> {
    fn nodes(self) -> impl Iterator<Item = NodePair<'a>> {
        self.short.nodes.iter().filter_map(move |short| {
            Some(NodePair {
                probes: self,
                short,
                long: self.long.node(&short.key)?,
            })
        })
    }

    /// The most keys for which no position lies past the end of a table. Indices with more growing axes than
    /// `position_axes` are distances between tokens.
    pub(super) fn table_length(self, position_axes: usize) -> Option<usize> {
        let spare_rows = self
            .nodes()
            .filter_map(|pair| pair.spare_rows(position_axes));
        Some(self.short_keys + usize::try_from(spare_rows.min()?).ok()?)
    }

    fn slope(self, short: i64, long: i64) -> Result<i64> {
        let tokens = (self.long_keys - self.short_keys) as i64;
        let difference = long.saturating_sub(short);
        if difference % tokens != 0 {
            bail!(Unsupported, "it does not grow evenly with the cache");
        }
        Ok(difference / tokens)
    }
}

impl NodePair<'_> {
    fn growth(&self) -> Result<NodeGrowth> {
        let operator = self.short.operator.as_str();
        let growing_axes = growing_axes(&self.short.output, &self.long.output);
        let reads_rows = (0..self.short.inputs.len()).any(|input| {
            self.short.inputs[input].value.is_none() && !self.growing_axes(input).is_empty()
        });
        if self.masks_keys() {
            return Ok(NodeGrowth::MasksKeys);
        }
        let keeps_rows = ROW_BY_ROW.contains(&operator) && !growing_axes.is_empty();
        if reads_rows && !keeps_rows && !ENDS_ROWS.contains(&operator) {
            bail!(Unsupported, "it would take padding for tokens");
        }
        let has_fixed_value =
            self.short.output.value.is_some() && self.short.output.value == self.long.output.value;
        match operator {
            "Shape" | "Size" if !has_fixed_value => self.measures(),
            "Concat" => self.concatenation(reads_rows),
            "Slice" => match self.slice(&growing_axes)? {
                NodeGrowth::Plain if has_fixed_value && self.reads_sizes() => {
                    Ok(NodeGrowth::OfPaddedShapes)
                }
                growth => Ok(growth),
            },
            "Gather" if has_fixed_value && self.reads_sizes() => Ok(NodeGrowth::OfPaddedShapes),
            "Mul" if self.makes_stride() => Ok(NodeGrowth::OfPaddedShapes),
            "Softmax" if reads_rows => match growing_axes[..] {
                [axis] if axis + 1 == self.short.output.shape.rank() && self.spans_keys(axis) => {
                    Ok(NodeGrowth::WeighsKeys)
                }
                _ => bail!(Unsupported, "its last axis does not count the keys"),
            },
            _ => Ok(NodeGrowth::Plain),
        }
    }

    fn growing_axes(&self, input: usize) -> Vec<usize> {
        growing_axes(&self.short.inputs[input], &self.long.inputs[input])
    }

    fn masks_keys(&self) -> bool {
        let spans_keys = |node: &ProbedNode, keys: usize| {
            node.inputs[ATTENTION_MASK].shape.last() == Some(&keys)
        };
        self.short.operator == "Attention"
            && self.short.inputs.len() == ATTENTION_MASK + 1
            && !self.growing_axes(1).is_empty()
            && spans_keys(self.short, self.probes.short_keys)
            && spans_keys(self.long, self.probes.long_keys)
    }

    /// Whether an axis of the result has an entry for each key.
    fn spans_keys(&self, axis: usize) -> bool {
        self.short.output.shape[axis] == self.probes.short_keys
            && self.long.output.shape[axis] == self.probes.long_keys
    }

    /// Whether the first input is a list of integers, some of which grow, and the other inputs do not change.
    fn reads_sizes(&self) -> bool {
        let changes =
            |input: usize| self.short.inputs[input].value != self.long.inputs[input].value;
        self.short.inputs[0].shape.rank() == 1
            && changes(0)
            && !(1..self.short.inputs.len()).any(changes)
    }

    /// Whether it multiplies a growing size by counts, as in the index into a flattened mask.
    fn makes_stride(&self) -> bool {
        let is_size = |input: usize| {
            let [short, long] = [&self.short.inputs[input], &self.long.inputs[input]];
            short.shape.rank() <= 1 && short.shape.elements() == 1 && short.value != long.value
        };
        let are_counts = |input: &ProbedTensor| {
            input
                .integers()
                .is_some_and(|counts| counts.iter().all(|&count| count >= 0))
        };
        self.short.inputs.iter().all(are_counts) && (0..self.short.inputs.len()).any(is_size)
    }

    fn measures(&self) -> Result<NodeGrowth> {
        let short = self.short.output.integers().unwrap_or_default();
        let long = self.long.output.integers().unwrap_or_default();
        let slopes = short
            .into_iter()
            .zip(long)
            .map(|(short, long)| self.probes.slope(short, long));
        Ok(NodeGrowth::Measures(slopes.collect::<Result<_>>()?))
    }

    fn concatenation(&self, reads_rows: bool) -> Result<NodeGrowth> {
        let inputs = &self.short.inputs;
        let output = &self.short.output.shape;
        let mut growing = (0..inputs.len()).filter(|&input| !self.growing_axes(input).is_empty());
        let Some(first_growing) = growing.next() else {
            return Ok(NodeGrowth::Plain);
        };
        let shape = &inputs[first_growing].shape;
        let Some(axis) = (0..shape.rank()).find(|&axis| Some(&shape[axis]) != output.get(axis))
        else {
            return Ok(NodeGrowth::PassesOn {
                input: first_growing,
            });
        };
        if !self.growing_axes(first_growing).contains(&axis) || first_growing + 1 == inputs.len() {
            return Ok(NodeGrowth::Plain);
        }
        if first_growing == 0 && growing.next().is_none() && self.spans_keys(axis) {
            return Ok(NodeGrowth::Appends {
                axis,
                holds_tokens: reads_rows,
            });
        }
        if reads_rows {
            bail!(
                Unsupported,
                "it does more than append the new tokens to the cache"
            );
        }
        Ok(NodeGrowth::Plain)
    }

    fn slice(&self, growing_axes: &[usize]) -> Result<NodeGrowth> {
        let (Some(short), Some(long)) = (SliceBounds::of(self.short), SliceBounds::of(self.long))
        else {
            return Ok(NodeGrowth::Plain);
        };
        let mut sliced = Vec::new();
        for (short, long) in short.iter().zip(&long) {
            sliced.push(SlicedAxis {
                axis: short.axis,
                start_slope: self.probes.slope(short.start, long.start)?,
            });
        }
        if sliced.iter().any(|sliced| sliced.start_slope != 0) {
            return Ok(NodeGrowth::Slides(sliced));
        }
        let keeps_keys = |axis: &usize| growing_axes.contains(axis) && self.spans_keys(*axis);
        Ok(
            match sliced.iter().map(|sliced| sliced.axis).find(keeps_keys) {
                Some(axis) => NodeGrowth::KeepsKeys { axis },
                None => NodeGrowth::Plain,
            },
        )
    }

    /// If the node looks positions up in a table, how many more tokens than the short probe's the table serves.
    fn spare_rows(&self, position_axes: usize) -> Option<i64> {
        let table = &self.short.inputs.first()?.shape;
        let moves_by = |short, long, slope| self.probes.slope(short, long) == Ok(slope);
        let rows_of = |input: usize| match self.short.inputs.get(input)?.shape[..] {
            [rows, _] if self.growing_axes(input).is_empty() => {
                Some(rows as i64 - self.probes.short_keys as i64)
            }
            _ => None,
        };
        match self.short.operator.as_str() {
            "GroupQueryAttention" => rows_of(7),
            "RotaryEmbedding" => rows_of(2),
            "Gather"
                if self.growing_axes(0).is_empty()
                    && self.growing_axes(1).len() <= position_axes =>
            {
                let short = self.short.inputs[1].integers()?.into_iter().max()?;
                let long = self.long.inputs[1].integers()?.into_iter().max()?;
                let picks_rows =
                    table.rank() == 2 && self.short.output.shape.last() == table.last();
                (picks_rows && moves_by(short, long, 1)).then(|| table[0] as i64 - 1 - short)
            }
            "Slice" if self.growing_axes(0).is_empty() => {
                let bounds = SliceBounds::of(self.short)?
                    .into_iter()
                    .zip(SliceBounds::of(self.long)?);
                let spare = bounds.filter_map(|(short, long)| {
                    if moves_by(short.end, long.end, 1) {
                        Some(table[short.axis] as i64 - short.end)
                    } else if moves_by(short.start, long.start, -1) {
                        Some(short.start)
                    } else {
                        None
                    }
                });
                spare.min()
            }
            _ => None,
        }
    }
}

/// The entries that a slice takes along one axis, counted from its start.
struct SliceBounds {
    axis: usize,
    start: i64,
    end: i64,
}

impl SliceBounds {
    /// There are none unless the node's inputs give them, and each step is one.
    fn of(node: &ProbedNode) -> Option<Vec<Self>> {
        let shape = &node.inputs[0].shape;
        let integers = |input: usize| node.inputs.get(input)?.integers();
        let starts = integers(1)?;
        let axes = integers(3).unwrap_or_else(|| (0..starts.len() as i64).collect());
        if integers(4).is_some_and(|steps| steps.iter().any(|&step| step != 1)) {
            return None;
        }
        let bounds = axes.into_iter().zip(starts).map(|(axis, start)| {
            let axis = shape.axis(axis as isize).ok()?;
            let start = slice_start(start, shape[axis]);
            let end = start + node.output.shape[axis] as i64;
            Some(Self { axis, start, end })
        });
        bounds.collect()
    }
}

/// The first entry of a slice, from the number that ONNX's `Slice` is given.
pub(super) fn slice_start(start: i64, size: usize) -> i64 {
    let size = size as i64;
    let from_front = if start < 0 {
        start.saturating_add(size)
    } else {
        start
    };
    from_front.clamp(0, size)
}

fn growing_axes(short: &ProbedTensor, long: &ProbedTensor) -> Vec<usize> {
    let differs = |&axis: &usize| Some(&short.shape[axis]) != long.shape.get(axis);
    (0..short.shape.rank()).filter(differs).collect()
}
