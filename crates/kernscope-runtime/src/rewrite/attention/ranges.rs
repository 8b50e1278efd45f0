//! Recognises scores of which only a range of keys is left visible, so that attention can skip the other keys.
//!
//! That is how generation hides the unused rows of a padded cache.

use kernscope_graph::{Function, ValueId, View};
use kernscope_tensor::{DType, Result, Shape};

use crate::rewrite::editor::NodeEditor;
use crate::rewrite::matcher::Argument::{Number, Value};
use crate::rewrite::matcher::Matcher;

/// The parts of `where(bounds[..., :1] <= key & key < bounds[..., 1:], scores, -inf)`, where `key` counts from zero.
#[derive(Clone, Copy)]
pub(super) struct BoundedScores {
    pub(super) scores: ValueId,
    /// `i32[..., 1, 2]`, of the scores' rank. All queries of a matrix share their bounds.
    bounds: ValueId,
}

impl BoundedScores {
    pub(super) fn find(matcher: Matcher<'_>, result: ValueId) -> Option<Self> {
        let [visible, Value(scores), Number(f64::NEG_INFINITY)] =
            matcher.arguments(Function::Select, Value(result))?
        else {
            return None;
        };
        let [has_begun, has_not_ended] = matcher.arguments(Function::And, visible)?;
        let [Value(first), Value(keys)] = matcher.arguments(Function::LessEqual, has_begun)? else {
            return None;
        };
        let [same_keys, Value(end)] = matcher.arguments(Function::Less, has_not_ended)? else {
            return None;
        };
        let bounds = column_of(matcher, first, 0)?;
        let shape = matcher.shape(scores);
        let is_match = same_keys == Value(keys)
            && column_of(matcher, end, 1) == Some(bounds)
            && matcher.graph.ty(bounds).dtype == DType::I32
            && matcher.shape(bounds).ends_with(&[1, 2])
            && matcher.shape(bounds).rank() == shape.rank()
            && matcher.shape(result) == shape
            && matcher.graph.uses(result) == 1
            && counts_from_zero(matcher, keys, *shape.last()?);
        is_match.then_some(Self { scores, bounds })
    }

    /// The ranges for attention whose scores have this shape, which may split or merge the leading axes.
    pub(super) fn ranges(self, editor: &mut NodeEditor<'_>, scores: &Shape) -> Result<ValueId> {
        let own_scores = editor.shape(self.scores).clone();
        if own_scores == *scores {
            return Ok(self.bounds);
        }
        let pairs_for = |shape: &Shape| [&shape[..shape.rank() - 2], &[1, 2]].concat();
        let each = editor.view(self.bounds, View::Broadcast(pairs_for(&own_scores).into()))?;
        editor.reshape(each, pairs_for(scores))
    }
}

/// The tensor of which `value` is the entry at `index` along the last axis.
fn column_of(matcher: Matcher<'_>, value: ValueId, index: usize) -> Option<ValueId> {
    let (
        &View::Slice {
            axis, start, size, ..
        },
        whole,
    ) = matcher.view(value)?
    else {
        return None;
    };
    let is_column = axis + 1 == matcher.shape(whole).rank() && start == index && size == 1;
    is_column.then_some(whole)
}

fn counts_from_zero(matcher: Matcher<'_>, value: ValueId, count: usize) -> bool {
    let Some(numbers) = matcher.graph.stored_value(value) else {
        return false;
    };
    let counts = |numbers: Vec<i32>| numbers.into_iter().eq(0..count as i32);
    *numbers.shape() == [count] && numbers.to_vec().is_ok_and(counts)
}
