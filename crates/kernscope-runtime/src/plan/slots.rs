//! Shares buffers among temporaries whose lifetimes do not overlap.
//!
//! Slots are whole buffers and not ranges of an arena, because wgpu tracks usage per buffer: a dispatch
//! cannot read one range of a buffer while it writes another.

use std::collections::BTreeSet;

/// A temporary shares a slot only if their sizes are within this factor, so that a small tensor does not
/// tie up a large buffer.
const SIZE_RATIO: usize = 4;

pub(super) struct Lifetime {
    pub(super) size: usize,
    /// The step that writes it. Lifetimes are listed in this order.
    pub(super) written: usize,
    /// The last step that uses it, or `None` for an output, which outlives the run.
    pub(super) last_use: Option<usize>,
}

pub(super) struct Slots {
    pub(super) sizes: Vec<usize>,
    pub(super) of_temporary: Vec<usize>,
    /// For each step, the slots that fall vacant after it, each with whether it is never used again.
    pub(super) vacated_by_step: Vec<Vec<(usize, bool)>>,
}

pub(super) fn assign(temporaries: &[Lifetime], steps: usize) -> Slots {
    let mut sizes = Vec::new();
    let mut of_temporary = Vec::new();
    let mut vacated_by_step = vec![Vec::new(); steps];
    let mut vacant = BTreeSet::<(usize, usize)>::new();
    let mut steps_done = 0;

    for &Lifetime {
        size,
        written,
        last_use,
    } in temporaries
    {
        for &(slot, _) in vacated_by_step[steps_done..written].iter().flatten() {
            vacant.insert((sizes[slot], slot));
        }
        steps_done = written;
        // The caller keeps an output, so it takes no slot that is larger than itself.
        let largest = if last_use.is_some() {
            size.saturating_mul(SIZE_RATIO)
        } else {
            size
        };
        let fitting = vacant.range((size, 0)..=(largest, usize::MAX)).next();
        let reused = fitting
            .or_else(|| vacant.range((size / SIZE_RATIO, 0)..(size, 0)).next_back())
            .copied();
        let slot = reused
            .filter(|entry| vacant.remove(entry))
            .map_or(sizes.len(), |(_, slot)| slot);
        sizes.resize(sizes.len().max(slot + 1), 0);
        sizes[slot] = size.max(sizes[slot]);
        of_temporary.push(slot);
        if let Some(step) = last_use {
            vacated_by_step[step].push((slot, false));
        }
    }

    let mut used_later = vec![false; sizes.len()];
    for (temporary, &slot) in temporaries.iter().zip(&of_temporary) {
        used_later[slot] |= temporary.last_use.is_none();
    }
    for (slot, for_good) in vacated_by_step.iter_mut().flatten().rev() {
        *for_good = !std::mem::replace(&mut used_later[*slot], true);
    }
    Slots {
        sizes,
        of_temporary,
        vacated_by_step,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chain_alternates_between_two_slots_and_a_scalar_gets_its_own() {
        let link = |written, size| Lifetime {
            size,
            written,
            last_use: (written < 4).then_some(written + 1),
        };
        let slots = assign(
            &[
                link(0, 100),
                link(1, 100),
                link(2, 300),
                link(3, 100),
                link(4, 4),
            ],
            5,
        );
        assert_eq!(slots.of_temporary, [0, 1, 0, 1, 2]);
        assert_eq!(slots.sizes, [300, 100, 4]);
        assert_eq!(
            slots.vacated_by_step.concat(),
            [(0, false), (1, false), (0, true), (1, true)]
        );
    }
}
