//! The selection of boxes that ends an object detector.

use kernscope_tensor::Result;

use super::Tensor;
use crate::ops;

/// Object detection.
impl Tensor {
    /// Non-maximum suppression among these `[batch, count, 4]` boxes, each a least and then a greatest corner.
    ///
    /// Each row of the `i32` candidates `[batch, classes, length]` lists boxes, best first; a number that is
    /// no box's is skipped. A box is kept unless its intersection over union with one that was kept before
    /// it is above `threshold`, which has one element. The result `[batch, classes, limit]` lists the first
    /// boxes to be kept, and then -1.
    #[track_caller]
    pub fn non_max_suppression(
        &self,
        candidates: &Self,
        threshold: &Self,
        limit: usize,
    ) -> Result<Self> {
        Self::single(
            ops::NonMaxSuppression { limit },
            &[self, candidates, threshold],
        )
    }
}
