//! Names the tensors inside branches, loops and functions as a run computes them, and collects those that are kept.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use kernscope_graph::{Tensor, Value};

/// The inner tensors of one lowering.
#[derive(Default)]
pub(super) struct InnerTensors {
    /// The loops that the lowering is inside.
    pub(super) open_loops: Cell<usize>,
    /// How often each has been computed.
    counts: RefCell<HashMap<String, usize>>,
    /// Each value so far of those that are kept.
    kept: RefCell<HashMap<String, Vec<Value>>>,
}

impl InnerTensors {
    /// The name of a tensor's next value. In a loop those are `name[0]`, `name[1]` and so on.
    pub(super) fn next_name(&self, tensor: String) -> String {
        let mut counts = self.counts.borrow_mut();
        let count = counts.entry(tensor.clone()).or_default();
        let index = *count;
        *count += 1;
        if index > 0 || self.open_loops.get() > 0 {
            format!("{tensor}[{index}]")
        } else {
            tensor
        }
    }

    pub(super) fn keep(&self, tensor: String, value: Value) {
        let mut kept = self.kept.borrow_mut();
        kept.entry(tensor).or_default().push(value);
    }

    /// The output for a kept tensor. It is absent if the run never came to it, unless it is to be a sequence.
    pub(super) fn take(&self, tensor: &str, as_sequence: bool) -> Value {
        let mut values = self.kept.borrow_mut().remove(tensor).unwrap_or_default();
        if as_sequence || values.len() > 1 {
            let tensors: Vec<Tensor> = values.iter().flat_map(Value::tensors).cloned().collect();
            return Value::Sequence(tensors);
        }
        values.pop().unwrap_or(Value::Absent)
    }
}
