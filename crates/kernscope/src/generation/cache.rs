//! The padded cache of a batch: where its tokens lie, and how it grows, joins others and is taken apart.

use kernscope_graph::Tensor;
use kernscope_tensor::{DType, Result};

use super::language_model::LanguageModel;
use super::padding::TokenLayout;
use super::signature::CacheTensor;
use super::step::StepRows;

pub(super) struct PaddedCache {
    model: LanguageModel,
    /// No tensor outside shares their memory, so a plan may update them in place.
    pub(super) tensors: Vec<Tensor>,
    /// The rows of each tensor that is not a state.
    pub(super) capacity: usize,
    /// The tokens of each sequence.
    pub(super) lengths: Vec<usize>,
}

impl PaddedCache {
    /// The cache of one empty sequence.
    pub(super) fn empty(model: &LanguageModel, capacity: usize) -> Result<Self> {
        let zero = model.device().zeros(DType::I32, [])?;
        let mut tensors = Vec::new();
        for tensor in &model.0.carried {
            let ty = tensor.ty(1, capacity);
            tensors.push(filled(&zero, ty.dtype, &ty.shape)?);
        }
        Ok(Self {
            model: model.clone(),
            tensors,
            capacity,
            lengths: vec![0],
        })
    }

    /// The cache of one sequence, whose tokens are the first rows of these tensors.
    pub(super) fn holding(
        model: &LanguageModel,
        tensors: &[Tensor],
        length: usize,
        capacity: usize,
    ) -> Result<Self> {
        let mut cache = Self {
            model: model.clone(),
            tensors: Vec::new(),
            capacity,
            lengths: vec![length],
        };
        cache.tensors = cache.moved(tensors, cache.first_row(0) as isize, capacity)?;
        Ok(cache)
    }

    /// One cache for the sequences of several, each of which has one.
    pub(super) fn join(parts: &[&Self]) -> Result<Self> {
        let mut joined = Self {
            model: parts[0].model.clone(),
            tensors: Vec::new(),
            capacity: parts.iter().map(|part| part.capacity).max().unwrap_or(0),
            lengths: parts.iter().map(|part| part.lengths[0]).collect(),
        };
        let mut aligned = Vec::new();
        for (sequence, part) in parts.iter().enumerate() {
            let distance = joined.first_row(sequence) as isize - part.first_row(0) as isize;
            aligned.push(if distance == 0 && part.capacity == joined.capacity {
                part.tensors.clone()
            } else {
                part.moved(&part.tensors, distance, joined.capacity)?
            });
        }
        let tensors = (0..joined.model.0.carried.len())
            .map(|index| stack(aligned.iter().map(|part| &part[index])));
        joined.tensors = tensors.collect::<Result<_>>()?;
        Ok(joined)
    }

    /// A copy of one sequence's part.
    pub(super) fn part(&self, sequence: usize) -> Result<Self> {
        Self::holding(
            &self.model,
            &self.unpadded(sequence)?,
            self.lengths[sequence],
            self.capacity,
        )
    }

    /// Views of just one sequence's tokens.
    pub(super) fn unpadded(&self, sequence: usize) -> Result<Vec<Tensor>> {
        let first = self.first_row(sequence);
        let rows = first..first + self.lengths[sequence];
        let own_rows = |(held, tensor): (&Tensor, &CacheTensor)| {
            let own = share(held, sequence, self.lengths.len())?;
            match tensor.token_axis {
                Some(axis) => own.slice(axis as isize, rows.clone()),
                None => Ok(own),
            }
        };
        self.tensors
            .iter()
            .zip(&self.model.0.carried)
            .map(own_rows)
            .collect()
    }

    pub(super) fn longest(&self) -> usize {
        self.lengths.iter().copied().max().unwrap_or(0)
    }

    pub(super) fn bytes(&self) -> usize {
        self.tensors.iter().map(|tensor| tensor.ty().bytes()).sum()
    }

    /// The bytes of the states, and of the rows that hold tokens.
    pub(super) fn used_bytes(&self) -> usize {
        let mut bytes = 0;
        for tensor in &self.model.0.carried {
            for &length in &self.lengths {
                bytes += tensor.ty(1, length).bytes();
            }
        }
        bytes
    }

    /// Makes room for sequences of this length.
    pub(super) fn reserve(&mut self, length: usize) -> Result<()> {
        let capacity = doubled_to_hold(self.capacity, length, self.model.context());
        if capacity > self.capacity {
            let earlier_row = self.first_row(0);
            self.capacity = capacity;
            let distance = self.first_row(0) as isize - earlier_row as isize;
            self.tensors = self.moved(&self.tensors, distance, capacity)?;
        }
        Ok(())
    }

    /// The rows of a step that adds `chunk` tokens to each sequence, of which the first `tokens` count.
    pub(super) fn step_rows(&self, chunk: usize, tokens: usize) -> StepRows {
        let dropped = if self.layout() == TokenLayout::Sliding {
            chunk
        } else {
            0
        };
        let rows_of = |sequence: usize| {
            let first = self.first_row(sequence) - dropped;
            first..first + self.lengths[sequence] + chunk
        };
        StepRows {
            sequences: (0..self.lengths.len()).map(rows_of).collect(),
            past_length: match self.layout() {
                TokenLayout::Sliding => self.capacity - chunk,
                TokenLayout::FromStart | TokenLayout::SameEnd => self.longest(),
            },
            last_token: tokens - 1,
        }
    }

    /// Takes the tensors that such a step gave.
    pub(super) fn advance(
        &mut self,
        tensors: Vec<Tensor>,
        chunk: usize,
        tokens: usize,
    ) -> Result<()> {
        self.tensors = if self.layout() == TokenLayout::Sliding && tokens < chunk {
            self.moved(&tensors, (chunk - tokens) as isize, self.capacity)?
        } else {
            tensors
        };
        for length in &mut self.lengths {
            *length += tokens;
        }
        Ok(())
    }

    fn layout(&self) -> TokenLayout {
        let padding = self.model.0.padding.as_ref();
        padding.map_or(TokenLayout::FromStart, |padding| padding.layout)
    }

    fn first_row(&self, sequence: usize) -> usize {
        match self.layout() {
            TokenLayout::FromStart => 0,
            TokenLayout::SameEnd => self.longest() - self.lengths[sequence],
            TokenLayout::Sliding => self.capacity - self.lengths[sequence],
        }
    }

    /// Copies of `capacity` rows, in which each row lies `distance` further on. The padding repeats the nearest row.
    /// A state is copied as it is.
    fn moved(&self, tensors: &[Tensor], distance: isize, capacity: usize) -> Result<Vec<Tensor>> {
        let pairs = tensors.iter().zip(&self.model.0.carried);
        let rows = pairs
            .clone()
            .find_map(|(held, tensor)| Some(held.shape()[tensor.token_axis?]));
        let last_row = rows.unwrap_or(0) as isize - 1;
        let source = |row: isize| (row - distance).min(last_row).max(0) as i32;
        let sources: Vec<_> = (0..capacity as isize).map(source).collect();
        let sources = self.model.device().tensor(&sources, [capacity])?;
        pairs
            .map(|(held, tensor)| match tensor.token_axis {
                Some(axis) => held.gather(&sources, axis as isize),
                None => held.copy(),
            })
            .collect()
    }
}

/// The first capacity that holds `length` tokens among the doublings of `capacity`, but no more than the context.
pub(super) fn doubled_to_hold(mut capacity: usize, length: usize, context: Option<usize>) -> usize {
    while capacity < length {
        capacity *= 2;
    }
    capacity.min(context.unwrap_or(usize::MAX))
}

/// One sequence's share of a tensor that has several along its first axis.
pub(super) fn share(tensor: &Tensor, sequence: usize, sequences: usize) -> Result<Tensor> {
    let entries = tensor.shape()[0] / sequences;
    tensor.slice(0, sequence * entries..(sequence + 1) * entries)
}

/// The reverse of [`share`].
pub(super) fn stack<'a>(shares: impl Iterator<Item = &'a Tensor>) -> Result<Tensor> {
    Tensor::concat(&shares.collect::<Vec<_>>(), 0)
}

/// A tensor with memory of its own, which the device fills with a scalar.
fn filled(scalar: &Tensor, dtype: DType, shape: &[usize]) -> Result<Tensor> {
    let repeated = scalar.broadcast_to(shape.to_vec())?;
    if dtype == scalar.dtype() {
        return repeated.copy();
    }
    repeated.cast(dtype)
}
