//! Lowers a model on a cache that has padding after its tokens, so that it computes what it would without.
//!
//! Shapes count the padding. But wherever the model uses a size as a number, as for a position, it gets the true size,
//! which is data. Such a number has a *padded twin*: the constant that the padded shapes give, which takes its place
//! wherever it decides a shape.

use std::cell::RefCell;
use std::collections::HashMap;

use kernscope_graph::{Tensor, Value, Visit, Visitor, builder};
use kernscope_tensor::{DType, HostTensor, Result, bail, ensure};

use super::growth::{ATTENTION_MASK, Growth, NodeGrowth, SlicedAxis, slice_start};
use crate::generation::signature::InputRole;
use crate::generation::step::{StepInputs, counting};

/// A list of sizes has at most this many.
const MAX_SIZES: usize = 16;
/// The inputs of `GroupQueryAttention` that are caches.
const GROUPED_CACHES: [usize; 2] = [3, 4];

/// The operators that quantise their first input by its range.
const BY_OWN_RANGE: [&str; 2] = ["DynamicQuantizeLinear", "DynamicQuantizeMatMul"];

/// Computes the node that is being visited, on any inputs.
type Lower<'a> = &'a dyn Fn(&[Value]) -> Result<Vec<Value>>;

/// Whether this input of the operator decides the shape of its result.
pub(super) fn decides_shape(operator: &str, input: usize) -> bool {
    match operator {
        "ConstantOfShape" | "Range" => true,
        "Expand" | "Pad" | "Reshape" | "Split" | "Tile" => input == 1,
        "Slice" => input > 0,
        "GroupQueryAttention" => input == 6,
        _ => false,
    }
}

/// A second tensor for each of some tensors. It keeps the first ones alive, since that keeps their identities apart.
#[derive(Default)]
struct TensorMap(RefCell<HashMap<usize, (Tensor, Tensor)>>);

impl TensorMap {
    fn insert(&self, key: &Tensor, value: Tensor) {
        self.0
            .borrow_mut()
            .insert(builder::identity(key), (key.clone(), value));
    }

    fn get(&self, key: &Value) -> Option<Tensor> {
        let Value::Tensor(key) = key else { return None };
        let entries = self.0.borrow();
        entries
            .get(&builder::identity(key))
            .map(|(_, value)| value.clone())
    }
}

pub(super) struct TrueLengths<'a> {
    inner: &'a dyn Visitor,
    growth: &'a Growth,
    step: &'a StepInputs,
    /// The true length of the past, as an `i32` scalar.
    past_length: Tensor,
    /// The true length less the padded one.
    shift: Tensor,
    padded_twins: TensorMap,
    /// For each past that the model is given, the cache of which it is the first rows.
    whole_caches: TensorMap,
}

impl<'a> TrueLengths<'a> {
    pub(super) fn new(
        inner: &'a dyn Visitor,
        growth: &'a Growth,
        step: &'a StepInputs,
        roles: &[InputRole],
        inputs: &[Tensor],
    ) -> Result<Self> {
        let past_length = step.past_length()?;
        let padded_length = (step.capacity - step.new_tokens()) as i32;
        let visitor = Self {
            inner,
            growth,
            step,
            shift: past_length.sub(padded_length)?,
            past_length,
            padded_twins: TensorMap::default(),
            whole_caches: TensorMap::default(),
        };
        for (&role, input) in roles.iter().zip(inputs) {
            match role {
                InputRole::Past(index) => {
                    visitor.whole_caches.insert(input, step.past[index].clone())
                }
                InputRole::CacheRows => {
                    let rows = counting(input, padded_length..step.capacity as i32)?;
                    visitor
                        .padded_twins
                        .insert(input, rows.cast(input.dtype())?);
                }
                _ => {}
            }
        }
        Ok(visitor)
    }

    fn compute(&self, visit: &Visit<'_>, inputs: &[Value], lower: Lower<'_>) -> Result<Vec<Value>> {
        let operator = visit.operator;
        let growth = match visit.output_names.first() {
            Some(key) => self.growth.node(key),
            None => Some(&NodeGrowth::Plain),
        };
        let result = match growth {
            Some(NodeGrowth::Measures(slopes)) => self.measure(&first(lower(inputs)?)?, slopes)?,
            Some(NodeGrowth::OfPaddedShapes) => return lower(&self.with_twins(inputs, |_| true)),
            Some(&NodeGrowth::Appends { axis, holds_tokens }) => {
                self.append(inputs, axis, holds_tokens, lower)?
            }
            Some(&NodeGrowth::PassesOn { input }) => return Ok(vec![inputs[input].clone()]),
            Some(NodeGrowth::Slides(axes)) => self.slide(inputs, axes, lower)?,
            Some(&NodeGrowth::KeepsKeys { axis }) => {
                let kept = first(self.plain(operator, inputs, lower)?)?;
                let capacity = self.step.capacity;
                if kept.shape()[axis] != capacity {
                    bail!(
                        Unsupported,
                        "it keeps only {} of {capacity} keys",
                        kept.shape()[axis]
                    );
                }
                kept
            }
            Some(NodeGrowth::WeighsKeys) => {
                return lower(&[self.hide_padding(&tensor(&inputs[0])?)?.into()]);
            }
            Some(NodeGrowth::MasksKeys) => return lower(&self.with_padding_masked(inputs)?),
            Some(NodeGrowth::Plain) if operator == "Range" => self.range(inputs, lower)?,
            Some(NodeGrowth::Plain) if operator == "GroupQueryAttention" => {
                return lower(&self.with_whole_caches(inputs)?);
            }
            Some(NodeGrowth::Plain) if BY_OWN_RANGE.contains(&operator) => {
                return lower(&self.without_filler_in(inputs, &[0])?);
            }
            Some(NodeGrowth::Plain) => return self.plain(operator, inputs, lower),
            None if matches!(operator, "Constant" | "Identity" | "Cast") => {
                return self.plain(operator, inputs, lower);
            }
            None => bail!(
                Unsupported,
                "it runs only at some lengths, so what padding does to it is not known"
            ),
        };
        Ok(vec![result.into()])
    }

    /// The inputs, with the padded twins of those that `is_wanted` picks by their position.
    fn with_twins(&self, inputs: &[Value], is_wanted: impl Fn(usize) -> bool) -> Vec<Value> {
        let twin_or_input = |(at, input): (usize, &Value)| match self.padded_twins.get(input) {
            Some(twin) if is_wanted(at) => twin.into(),
            _ => input.clone(),
        };
        inputs.iter().enumerate().map(twin_or_input).collect()
    }

    /// Computes on true numbers in padded shapes, and gives a twin to each result that may yet decide a shape.
    fn plain(&self, operator: &str, inputs: &[Value], lower: Lower<'_>) -> Result<Vec<Value>> {
        let outputs = lower(&self.with_twins(inputs, |at| decides_shape(operator, at)))?;
        let reads_true_size = (0..inputs.len())
            .any(|at| !decides_shape(operator, at) && self.padded_twins.get(&inputs[at]).is_some());
        let max_elements = self.step.new_tokens().max(MAX_SIZES);
        let results = || outputs.iter().flat_map(Value::tensors);
        if reads_true_size && results().all(|result| result.shape().elements() <= max_elements) {
            let twins = lower(&self.with_twins(inputs, |_| true))?;
            for (result, twin) in results().zip(twins.iter().flat_map(Value::tensors)) {
                self.padded_twins.insert(result, twin.clone());
            }
        }
        Ok(outputs)
    }

    fn measure(&self, padded_sizes: &Tensor, slopes: &[i64]) -> Result<Tensor> {
        let slopes = padded_sizes.beside(HostTensor::new(slopes, padded_sizes.shape().clone())?)?;
        let sizes = padded_sizes.add(slopes.mul(self.shift.cast(DType::I64)?)?)?;
        self.padded_twins.insert(&sizes, padded_sizes.clone());
        Ok(sizes)
    }

    /// A range has the padded count, and starts at the true number.
    fn range(&self, inputs: &[Value], lower: Lower<'_>) -> Result<Tensor> {
        let padded = first(lower(&self.with_twins(inputs, |_| true))?)?;
        let Some(padded_start) = self.padded_twins.get(&inputs[0]) else {
            return Ok(padded);
        };
        let numbers = padded.sub(padded_start)?.add(tensor(&inputs[0])?)?;
        self.padded_twins.insert(&numbers, padded);
        Ok(numbers)
    }

    /// Writes the new rows just after the true past. A plan does that in place if the past is the cache itself.
    fn append(
        &self,
        inputs: &[Value],
        axis: usize,
        holds_tokens: bool,
        lower: Lower<'_>,
    ) -> Result<Tensor> {
        let padded_length = tensor(&inputs[0])?.shape()[axis];
        let joined = first(lower(inputs)?)?;
        let mut new_rows = match inputs {
            [_, new_rows] => tensor(new_rows)?,
            _ => joined.slice(axis as isize, padded_length..)?,
        };
        let start = if padded_length + self.step.new_tokens() == self.step.capacity {
            self.past_length.clone()
        } else {
            self.shift.add(padded_length as i64)?
        };
        if holds_tokens {
            new_rows = self.without_filler(&new_rows, axis)?;
        }
        let cache = self.whole_caches.get(&inputs[0]).unwrap_or(joined);
        cache.dynamic_update_slice(&new_rows, &start, axis as isize)
    }

    /// A slice has the padded size, and starts at the true entry. So it is a gather.
    fn slide(&self, inputs: &[Value], axes: &[SlicedAxis], lower: Lower<'_>) -> Result<Tensor> {
        let padded_inputs = self.with_twins(inputs, |_| true);
        let padded = first(lower(&padded_inputs)?)?;
        let starts = tensor(&padded_inputs[1])?
            .to_host()?
            .cast(DType::I64)?
            .to_vec()?;
        let mut sliced = tensor(&inputs[0])?;
        for (&SlicedAxis { axis, start_slope }, start) in axes.iter().zip(starts) {
            let entries = sliced.shape()[axis];
            let start = slice_start(start, entries) as usize;
            let end = start + padded.shape()[axis];
            sliced = if start_slope == 0 {
                sliced.slice(axis as isize, start..end)?
            } else {
                let indices = counting(&sliced, start as i32..end as i32)?
                    .add(self.shift.mul(start_slope)?)?;
                sliced.gather(&indices.clamp(0, entries as i64 - 1)?, axis as isize)?
            };
        }
        if padded.shape().elements() <= self.step.new_tokens().max(MAX_SIZES) {
            self.padded_twins.insert(&sliced, padded);
        }
        Ok(sliced)
    }

    /// The scores, with `-inf` for each row of padding. Fused attention recognises this form, and skips those rows.
    fn hide_padding(&self, scores: &Tensor) -> Result<Tensor> {
        let matrices = scores.shape()[0];
        let is_token = self.rows_of_tokens(matrices, scores.rank())?;
        is_token.select(scores, f32::NEG_INFINITY)
    }

    /// The inputs of the standard `Attention`, with a mask that hides each row of padding.
    fn with_padding_masked(&self, inputs: &[Value]) -> Result<Vec<Value>> {
        let mut inputs = inputs.to_vec();
        let mask = tensor(&inputs[ATTENTION_MASK])?;
        let is_token = self.rows_of_tokens(self.step.sequences(), 4)?;
        let masked = match mask.dtype() {
            DType::Bool => is_token.and(&mask)?,
            _ => is_token.select(&mask, f32::NEG_INFINITY)?,
        };
        inputs[ATTENTION_MASK] = masked.into();
        Ok(inputs)
    }

    /// Which rows of the cache hold tokens, as `bool[matrices, 1, ..., capacity]` of this rank.
    fn rows_of_tokens(&self, matrices: usize, rank: usize) -> Result<Tensor> {
        let sequences = self.step.sequences();
        ensure!(
            matrices.is_multiple_of(sequences) && rank > 2,
            "its scores do not start with the {sequences} sequences"
        );
        // Some exporters merge the heads into the first axis.
        let pairs = self.step.bounds()?.unsqueeze(1)?;
        let pairs = pairs.broadcast_to([sequences, matrices / sequences, 2])?;
        let bounds = pairs.reshape([&[matrices], &vec![1; rank - 2][..], &[2]].concat())?;

        let keys = counting(&bounds, 0..self.step.capacity as i32)?;
        let has_begun = bounds.slice(-1, ..1)?.le(&keys)?;
        let has_not_ended = keys.lt(bounds.slice(-1, 1..)?)?;
        has_begun.and(has_not_ended)
    }

    /// The tensor, with zeros along `axis` for the tokens that only fill a chunk. So they widen no range of quantisation,
    /// and a NaN of theirs is not there to be multiplied by a weight of zero.
    fn without_filler(&self, tensor: &Tensor, axis: usize) -> Result<Tensor> {
        let new_tokens = self.step.new_tokens();
        if new_tokens == 1 || tensor.shape().get(axis) != Some(&new_tokens) {
            return Ok(tensor.clone());
        }
        let column = [&[new_tokens], &vec![1; tensor.rank() - axis - 1][..]].concat();
        let tokens = counting(tensor, 0..new_tokens as i32)?.reshape(column)?;
        tokens.le(self.step.last_token()?)?.select(tensor, 0)
    }

    /// The inputs, without the filler in those at these positions, which have a row for each token.
    fn without_filler_in(&self, inputs: &[Value], positions: &[usize]) -> Result<Vec<Value>> {
        let mut inputs = inputs.to_vec();
        for &at in positions {
            if let Some(Value::Tensor(rows)) = inputs.get_mut(at) {
                *rows = self.without_filler(rows, rows.rank().saturating_sub(2))?;
            }
        }
        Ok(inputs)
    }

    /// The inputs of `GroupQueryAttention`, with room in its caches for the new tokens.
    fn with_whole_caches(&self, inputs: &[Value]) -> Result<Vec<Value>> {
        let is_packed = matches!(inputs.get(1), None | Some(Value::Absent));
        let keys_and_values: &[usize] = if is_packed { &[0] } else { &[1, 2] };
        let mut inputs = self.without_filler_in(inputs, keys_and_values)?;
        for at in GROUPED_CACHES {
            let Some(input @ Value::Tensor(_)) = inputs.get_mut(at) else {
                continue;
            };
            let past = tensor(input)?;
            if let Some(cache) = self.whole_caches.get(input) {
                *input = cache.into();
            } else if past.rank() == 4 && past.shape()[2] < self.step.capacity {
                // The model has converted its past, so this is a copy anyway.
                let room = past.shape().with(2, self.step.capacity - past.shape()[2]);
                let zeros = counting(&past, 0..1)?
                    .cast(past.dtype())?
                    .broadcast_to(room)?;
                *input = Tensor::concat(&[&past, &zeros], 2)?.into();
            }
        }
        Ok(inputs)
    }
}

impl Visitor for TrueLengths<'_> {
    fn weight(&self, name: &str, value: HostTensor) -> Result<Tensor> {
        self.inner.weight(name, value)
    }

    fn entropy(&self) -> Result<Tensor> {
        self.inner.entropy()
    }

    fn node(&self, visit: &Visit<'_>) -> Result<Vec<Value>> {
        let lower = |visitor: &dyn Visitor, inputs: &[Value], in_f32| {
            self.compute(visit, inputs, &|inputs| {
                (visit.lower)(visitor, inputs, in_f32)
            })
        };
        let mut edited = *visit;
        edited.lower = &lower;
        self.inner.node(&edited)
    }

    fn group(&self, visit: &Visit<'_>) -> Result<Vec<Value>> {
        self.inner.group(visit)
    }
}

fn tensor(value: &Value) -> Result<Tensor> {
    value.clone().into_tensor()
}

fn first(outputs: Vec<Value>) -> Result<Tensor> {
    outputs
        .into_iter()
        .next()
        .unwrap_or(Value::Absent)
        .into_tensor()
}
