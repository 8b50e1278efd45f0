//! Makes a model's random numbers repeat, so that two ways to run it can be compared.

use std::cell::Cell;
use std::hash::{DefaultHasher, Hash, Hasher};

use kernscope_graph::{Tensor, Value, Visit, Visitor};
use kernscope_tensor::{HostTensor, Result};

pub(crate) const SEED: u64 = 0;

/// A visitor that gives each node random bits which depend only on the seed and on the node's name.
pub(crate) struct Seeded<'a> {
    inner: &'a dyn Visitor,
    seed: u64,
    has_drawn: Cell<bool>,
}

impl<'a> Seeded<'a> {
    pub(crate) fn new(inner: &'a dyn Visitor, seed: u64) -> Self {
        Self {
            inner,
            seed,
            has_drawn: Cell::new(false),
        }
    }

    /// Whether any node has asked for random bits.
    pub(crate) fn has_drawn(&self) -> bool {
        self.has_drawn.get()
    }
}

impl Visitor for Seeded<'_> {
    fn weight(&self, name: &str, value: HostTensor) -> Result<Tensor> {
        self.inner.weight(name, value)
    }

    fn entropy(&self) -> Result<Tensor> {
        self.has_drawn.set(true);
        let bits = HostTensor::new(&[self.seed as u32, (self.seed >> 32) as u32], [2])?;
        // As a plain constant the bits would be folded with all that follows, and the device would compute none of it.
        let computed_zeros = self.inner.entropy()?.and(0_u32)?;
        computed_zeros.or(self.inner.weight("", bits)?)
    }

    fn node(&self, visit: &Visit<'_>) -> Result<Vec<Value>> {
        let mut hasher = DefaultHasher::new();
        (self.seed, visit.name).hash(&mut hasher);
        let lower = |inner: &dyn Visitor, inputs: &[Value], in_f32| {
            let own = Seeded::new(inner, hasher.finish());
            let outputs = (visit.lower)(&own, inputs, in_f32);
            self.has_drawn.set(self.has_drawn() || own.has_drawn());
            outputs
        };
        let mut visit = *visit;
        visit.lower = &lower;
        self.inner.node(&visit)
    }

    fn group(&self, visit: &Visit<'_>) -> Result<Vec<Value>> {
        let lower = |_: &dyn Visitor, inputs: &[Value], in_f32| (visit.lower)(self, inputs, in_f32);
        let mut visit = *visit;
        visit.lower = &lower;
        self.inner.group(&visit)
    }
}
