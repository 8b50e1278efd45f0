//! Delta debugging: finds a small part of a list that still has some property.

use kernscope_tensor::Result;

/// Each trial plans and runs a model, so a search settles for what it has after this many.
pub(crate) const MAX_TRIALS: usize = 256;

/// Removes ever shorter chunks of the items, last ones first, wherever `holds` stays true. One item always stays.
pub(crate) fn minimise<T: Clone>(
    mut items: Vec<T>,
    mut holds: impl FnMut(&[T]) -> Result<bool>,
) -> Result<Vec<T>> {
    let mut chunk = items.len();
    let mut trials = 0;
    while chunk > 1 {
        chunk = chunk.div_ceil(2);
        let mut end = items.len();
        while end > 0 && trials < MAX_TRIALS {
            let start = end.saturating_sub(chunk);
            let rest = [&items[..start], &items[end..]].concat();
            if !rest.is_empty() && holds(&rest)? {
                items = rest;
            }
            end = start;
            trials += 1;
        }
    }
    Ok(items)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_items_that_matter_stay() {
        for needed in [&[0][..], &[999], &[3, 500, 501, 998]] {
            let holds = |rest: &[i32]| Ok(needed.iter().all(|item| rest.contains(item)));
            assert_eq!(minimise((0..1000).collect(), holds).unwrap(), needed);
        }
    }
}
