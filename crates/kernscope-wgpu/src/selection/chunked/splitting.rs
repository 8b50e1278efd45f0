//! Decides where to split a call.

use kernscope_tensor::{Error, Result, bail, error};

use super::region::Region;
use super::strategy::SplitAxis;

/// Real tensors need a few hundred sub-calls. Only a view that is broadcast to an absurd size gets to this.
const MAX_SUB_CALLS: usize = 1 << 16;
/// Kernels are fastest on whole vec4s, so sub-calls have a multiple of this many entries where they can.
const VEC4: usize = 4;

/// The operands of a call, or of a part of one.
#[derive(Clone)]
pub(super) struct SubCall {
    /// The inputs, and then the output.
    pub(super) operands: Vec<Region>,
}

impl SubCall {
    pub(super) fn new(inputs: &[Region], output: &Region) -> Self {
        let mut operands = inputs.to_vec();
        operands.push(output.clone());
        Self { operands }
    }

    pub(super) fn inputs(&self) -> &[Region] {
        &self.operands[..self.operands.len() - 1]
    }

    pub(super) fn output(&self) -> &Region {
        &self.operands[self.operands.len() - 1]
    }

    fn split(&self, point: &SplitPoint<'_>) -> Result<[Self; 2]> {
        let mut first = self.clone();
        let mut second = self.clone();
        for (index, region) in self.operands.iter().enumerate() {
            if let Some(axis) = point.along[index] {
                let remaining = region.shape()[axis] - point.entries;
                first.operands[index] = region.slice(axis, 0, point.entries)?;
                second.operands[index] = region.slice(axis, point.entries, remaining)?;
            }
        }
        Ok([first, second])
    }
}

/// Where to split a call in two.
struct SplitPoint<'a> {
    along: &'a SplitAxis,
    /// How many entries of that axis go to the first.
    entries: usize,
}

/// Splits a call along the given axes, for a device with chunks of the given size.
pub(super) struct Splitter<'a> {
    pub(super) axes: &'a [SplitAxis],
    pub(super) chunk_bytes: usize,
}

impl<'a> Splitter<'a> {
    /// Splits until every operand lies in one chunk. Each axis of each operand must be splittable.
    pub(super) fn until_in_chunks(&self, whole: &SubCall) -> Result<Vec<SubCall>> {
        split_repeatedly(whole, |sub_call| {
            for (index, region) in sub_call.operands.iter().enumerate() {
                if !region.is_in_one_chunk(self.chunk_bytes) {
                    let (along, axis) = self
                        .outermost(index, region)
                        .ok_or_else(|| self.too_large(region))?;
                    let entries = region
                        .entries_in_first_chunk(axis, self.chunk_bytes)?
                        .max(1);
                    return Ok(Some(SplitPoint { along, entries }));
                }
            }
            Ok(None)
        })
    }

    /// Splits until every input lies in one chunk or would fit one, and the output would fit one. Where it can, it
    /// splits at the end of a chunk, so that only the few entries around that point need to be copied.
    pub(super) fn until_copyable(&self, whole: &SubCall) -> Result<Vec<SubCall>> {
        split_repeatedly(whole, |sub_call| {
            for (index, region) in sub_call.operands.iter().enumerate() {
                let is_input = index < sub_call.inputs().len();
                if is_input {
                    if region.is_in_one_chunk(self.chunk_bytes) {
                        continue;
                    }
                    if let Some(point) = self.at_end_of_chunk(index, region)? {
                        return Ok(Some(point));
                    }
                }
                if region.view.ty().bytes() > self.chunk_bytes {
                    let point = self
                        .where_a_copy_fits(index, region)
                        .ok_or_else(|| self.too_large(&whole.operands[index]))?;
                    return Ok(Some(point));
                }
            }
            Ok(None)
        })
    }

    /// The last whole vec4 of entries in an operand's first chunk, unless its outermost axis is short or cannot be split.
    fn at_end_of_chunk(&self, index: usize, region: &Region) -> Result<Option<SplitPoint<'a>>> {
        let Some((along, axis)) = self.outermost(index, region) else {
            return Ok(None);
        };
        if region.shape()[axis] <= VEC4 {
            return Ok(None);
        }
        let in_chunk = region.entries_in_first_chunk(axis, self.chunk_bytes)?;
        let entries = (in_chunk / VEC4).max(1) * VEC4;
        Ok(Some(SplitPoint { along, entries }))
    }

    /// As much of an operand's longest splittable axis as fits a chunk when it is dense.
    fn where_a_copy_fits(&self, index: usize, region: &Region) -> Option<SplitPoint<'a>> {
        let length = |along: &SplitAxis| along[index].map_or(0, |axis| region.shape()[axis]);
        let along = self
            .axes
            .iter()
            .filter(|along| length(along) > 1)
            .max_by_key(|along| length(along))?;
        let entry_bytes = region.view.ty().bytes().div_ceil(length(along));
        let fitting = self.chunk_bytes / entry_bytes;
        let entries = if fitting < VEC4 {
            fitting.max(1)
        } else {
            fitting / VEC4 * VEC4
        };
        Some(SplitPoint { along, entries })
    }

    /// The split through an operand's outermost axis, and that axis.
    fn outermost(&self, index: usize, region: &Region) -> Option<(&'a SplitAxis, usize)> {
        let axis = region.outermost_axis()?;
        let along = self.axes.iter().find(|along| along[index] == Some(axis))?;
        Some((along, axis))
    }

    fn too_large(&self, region: &Region) -> Error {
        let ty = region.view.ty();
        error!(
            Unsupported,
            "{ty} has {} bytes, past the device's limit of {} for a binding, and this op cannot take it in chunks",
            ty.bytes(),
            self.chunk_bytes
        )
    }
}

/// Splits the call and then its halves, for as long as `next_point` finds a place.
fn split_repeatedly<'a>(
    whole: &SubCall,
    next_point: impl Fn(&SubCall) -> Result<Option<SplitPoint<'a>>>,
) -> Result<Vec<SubCall>> {
    let mut unfinished = vec![whole.clone()];
    let mut finished = Vec::new();
    while let Some(sub_call) = unfinished.pop() {
        let Some(point) = next_point(&sub_call)? else {
            finished.push(sub_call);
            continue;
        };
        if finished.len() >= MAX_SUB_CALLS {
            bail!(
                Unsupported,
                "it would take more than {MAX_SUB_CALLS} calls on chunks that fit a binding"
            );
        }
        let [first, second] = sub_call.split(&point)?;
        unfinished.push(second);
        unfinished.push(first);
    }
    Ok(finished)
}
