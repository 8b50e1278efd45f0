//! Looks through the reshapes with which exporters merge and split the batch and the heads.

use kernscope_graph::{ValueId, View};

use crate::rewrite::matcher::Matcher;

/// The value before any reshapes that have a single use and leave its last two axes as they are.
pub(super) fn before_batch_reshapes(matcher: Matcher<'_>, mut value: ValueId) -> ValueId {
    let matrix = |value| matcher.shape(value).last_chunk::<2>();
    while let Some((View::Reshape(_), viewed)) = matcher.view(value)
        && matcher.graph.uses(value) == 1
        && matrix(viewed) == matrix(value)
    {
        value = viewed;
    }
    value
}
