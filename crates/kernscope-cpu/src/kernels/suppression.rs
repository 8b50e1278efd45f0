//! Non-maximum suppression.

use kernscope_platform::threads;
use kernscope_tensor::{HostTensor, Result, TensorType, room_for};

type Corners = [f32; 4];

pub(super) fn non_max_suppression(
    boxes: &HostTensor,
    candidates: &HostTensor,
    threshold: &HostTensor,
    ty: &TensorType,
) -> Result<HostTensor> {
    let count = boxes.shape()[1];
    let classes = ty.shape[1];
    let length = candidates.shape()[2];
    let limit = ty.shape[2];
    let boxes = boxes.to_vec::<f32>()?;
    let candidates = candidates.to_vec::<i32>()?;
    let threshold = threshold.to_vec::<f32>()?[0];
    let mut result = room_for(ty.shape.elements())?;
    result.resize(ty.shape.elements(), -1);
    threads::for_each_chunk(&mut result, limit, |row, numbers| {
        let boxes: &[Corners] = &boxes.as_chunks().0[row / classes * count..][..count];
        let mut kept: Vec<&Corners> = Vec::new();
        for &number in &candidates[row * length..][..length] {
            let Some(corners) = usize::try_from(number).ok().and_then(|at| boxes.get(at)) else {
                continue;
            };
            if kept.len() < limit
                && !kept
                    .iter()
                    .any(|better| overlaps(corners, better, threshold))
            {
                numbers[kept.len()] = number;
                kept.push(corners);
            }
        }
    })?;
    HostTensor::new(&result, &ty.shape)
}

/// This stays in `f32`, where a ratio that equals the threshold on paper rounds to the same number.
fn overlaps(a: &Corners, b: &Corners, threshold: f32) -> bool {
    let area = |corners: &Corners| (corners[2] - corners[0]) * (corners[3] - corners[1]);
    let overlap = |axis: usize| a[axis + 2].min(b[axis + 2]) - a[axis].max(b[axis]);
    let height = overlap(0);
    let width = overlap(1);
    let shared = height * width;
    height > 0.0 && width > 0.0 && shared / (area(a) + area(b) - shared) > threshold
}
