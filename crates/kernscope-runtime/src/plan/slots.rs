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
    /// For each step, the slots that fall vacant after it.
    pub(super) releases_by_step: Vec<Vec<Release>>,
}

/// A slot whose tensor nothing reads any more.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Release {
    pub(super) slot: usize,
    /// Whether no later tensor takes the slot, so that its buffer can go back to the pool.
    pub(super) is_last: bool,
}

/// The vacant slots, each as its size and its number.
type Vacant = BTreeSet<(usize, usize)>;

pub(super) fn assign(temporaries: &[Lifetime], steps: usize) -> Slots {
    let mut slots = Slots {
        sizes: Vec::new(),
        of_temporary: Vec::new(),
        releases_by_step: vec![Vec::new(); steps],
    };
    let mut vacant = Vacant::new();
    let mut steps_done = 0;
    for temporary in temporaries {
        for release in slots.releases_by_step[steps_done..temporary.written]
            .iter()
            .flatten()
        {
            vacant.insert((slots.sizes[release.slot], release.slot));
        }
        steps_done = temporary.written;

        let slot = take_vacant(&mut vacant, temporary).unwrap_or_else(|| {
            slots.sizes.push(0);
            slots.sizes.len() - 1
        });
        slots.sizes[slot] = slots.sizes[slot].max(temporary.size);
        slots.of_temporary.push(slot);
        if let Some(step) = temporary.last_use {
            slots.releases_by_step[step].push(Release {
                slot,
                is_last: false,
            });
        }
    }
    mark_last_releases(&mut slots, temporaries);
    slots
}

/// Takes the smallest slot that the temporary fits, or else the largest that can grow to its size.
fn take_vacant(vacant: &mut Vacant, temporary: &Lifetime) -> Option<usize> {
    let size = temporary.size;
    let largest = match temporary.last_use {
        Some(_) => size.saturating_mul(SIZE_RATIO),
        // The caller keeps an output, so it takes no slot that is larger than itself.
        None => size,
    };
    let fitting = vacant.range((size, 0)..=(largest, usize::MAX)).next();
    let smaller = vacant.range((size / SIZE_RATIO, 0)..(size, 0)).next_back();
    let &(slot_size, slot) = fitting.or(smaller)?;
    vacant.remove(&(slot_size, slot));
    Some(slot)
}

fn mark_last_releases(slots: &mut Slots, temporaries: &[Lifetime]) {
    let mut is_used_later = vec![false; slots.sizes.len()];
    for (temporary, &slot) in temporaries.iter().zip(&slots.of_temporary) {
        is_used_later[slot] |= temporary.last_use.is_none();
    }
    for release in slots.releases_by_step.iter_mut().flatten().rev() {
        release.is_last = !is_used_later[release.slot];
        is_used_later[release.slot] = true;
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
        let releases = [(0, false), (1, false), (0, true), (1, true)]
            .map(|(slot, is_last)| Release { slot, is_last });
        assert_eq!(slots.releases_by_step.concat(), releases);
    }
}
