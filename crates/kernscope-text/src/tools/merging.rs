//! One diagnosis for the checks of several windows of a sequence.

use std::collections::{HashMap, VecDeque};

use kernscope::{Diagnosis, StepSummary};

/// The later of two checks that have no findings, with the statistics, harmless values and notes of both.
pub(super) fn merged(earlier: Diagnosis, mut later: Diagnosis) -> Diagnosis {
    add_statistics(&mut later.steps, &earlier.steps);
    add_statistics(&mut later.nodes, &earlier.nodes);
    for harmless in earlier.harmless {
        if later
            .harmless
            .iter()
            .all(|other| other.node != harmless.node)
        {
            later.harmless.push(harmless);
        }
    }
    for note in earlier.notes {
        if !later.notes.contains(&note) {
            later.notes.push(note);
        }
    }
    later
}

/// Two runs may differ in their kernels, so results are matched by their names and nodes, and then by their order.
fn add_statistics(totals: &mut [StepSummary], others: &[StepSummary]) {
    let mut by_origin: HashMap<_, VecDeque<_>> = HashMap::new();
    for other in others {
        let origin = (other.name.clone(), other.nodes.clone());
        by_origin.entry(origin).or_default().push_back(other);
    }
    for total in totals {
        let origin = (total.name.clone(), total.nodes.clone());
        if let Some(other) = by_origin.get_mut(&origin).and_then(VecDeque::pop_front) {
            total.nans += other.nans;
            total.infinities += other.infinities;
            total.min = total.min.into_iter().chain(other.min).reduce(f64::min);
            total.max = total.max.into_iter().chain(other.max).reduce(f64::max);
        }
    }
}
