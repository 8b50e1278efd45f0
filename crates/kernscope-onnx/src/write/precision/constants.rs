//! Decides which constants are stored in `f16`, and rounds them.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use kernscope_tensor::{Bytes, DType, DataId, HostTensor, Result, f16};

use super::values::Provenance;

/// What has been computed from the constants' values. All conversions of a model share it.
#[derive(Default)]
pub(super) struct ConstantCache {
    peaks: RefCell<HashMap<DataId, f32>>,
    halves: RefCell<HashMap<DataId, Bytes>>,
}

impl ConstantCache {
    pub(super) fn provenance(&self, value: &HostTensor) -> Provenance {
        if value.dtype() == DType::F32 {
            let mut peaks = self.peaks.borrow_mut();
            let peak = *peaks.entry(value.data_id()).or_insert_with(|| peak(value));
            let rounded = f16::from_f32(peak);
            if rounded.is_infinite() {
                return Provenance::Huge;
            }
            if value.shape().elements() == 1 && peak > 0.0 && rounded == f16::ZERO {
                return Provenance::Tiny;
            }
        }
        if is_matrix(value) {
            Provenance::Data
        } else {
            Provenance::Exact
        }
    }

    /// The value's elements in `f16`. Tied weights share them.
    pub(super) fn half(&self, value: &HostTensor) -> Result<Bytes> {
        let mut halves = self.halves.borrow_mut();
        if let Some(half) = halves.get(&value.data_id()) {
            return Ok(half.clone());
        }
        let half = value.cast(DType::F16)?.bytes().clone();
        halves.insert(value.data_id(), half.clone());
        Ok(half)
    }
}

/// Whether more than one axis of the value is longer than one.
pub(super) fn is_matrix(value: &HostTensor) -> bool {
    value.shape().iter().filter(|&&size| size > 1).count() > 1
}

/// The greatest finite magnitude in a tensor of `f32`.
fn peak(value: &HostTensor) -> f32 {
    let (elements, _) = value.bytes().as_chunks();
    let mut peak = 0.0;
    for &element in elements {
        let magnitude = f32::from_le_bytes(element).abs();
        if magnitude > peak && magnitude.is_finite() {
            peak = magnitude;
        }
    }
    peak
}

/// How the constants of one conversion are read. Each goes by its number, in the order in which they are met.
#[derive(Default)]
pub(super) struct ConstantUses {
    pub(super) count: usize,
    pub(super) read_in_half: HashSet<usize>,
    pub(super) read_exactly: HashSet<usize>,
}

impl ConstantUses {
    /// The constants to store in `f16`. One that is also read exactly stays, and is cast for its other readers.
    pub(super) fn narrowed(&self) -> HashSet<usize> {
        &self.read_in_half - &self.read_exactly
    }
}
