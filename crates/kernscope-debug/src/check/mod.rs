//! Finds where a NaN or an infinity is made.

mod evidence;
mod masks;
mod nodes;
mod plan;

use std::sync::Arc;

use kernscope_tensor::{ErrorKind, Result};
use nodes::{Examiner, Fault};
use parking_lot::Mutex;

use crate::text::quoted;
use crate::walk::walk;
use crate::{Case, DebugOptions, Diagnosis, Finding, Occurrence};

impl Case<'_> {
    /// Names the nodes that make a NaN or an infinity, and the inputs and weights that hold one.
    ///
    /// It surveys each step of the real plan on the device, and then each node as it runs alone.
    pub fn check(&self, options: &DebugOptions) -> Result<Diagnosis> {
        let mut diagnosis = Diagnosis::new(self, None);
        let (plan, planned) = plan::survey(self)?;
        diagnosis.steps = plan.summaries();
        if options.is_quick && plan.is_finite() {
            return planned.map(|()| diagnosis);
        }

        let examiner = Arc::new(Mutex::new(Examiner::default()));
        let walked = walk(self, &examiner);
        let mut examiner = std::mem::take(&mut *examiner.lock());
        let walked = walked.map(|outputs| examiner.trace_to(&outputs));
        let is_complete = planned.is_ok() && walked.is_ok();

        let mut faults = plan.unexplained(self, &examiner)?;
        for mut fault in examiner.faults {
            let is_in_plan = !is_complete || plan.shows(&fault.finding);
            fault.finding.occurs = Some(if is_in_plan {
                Occurrence::Both
            } else {
                Occurrence::Nodes
            });
            faults.push(fault);
        }
        // A NaN can become an index that is out of range, and is then just what the caller is looking for.
        match planned.and(walked) {
            Err(error) if error.kind() == ErrorKind::Invalid && !faults.is_empty() => {
                diagnosis
                    .notes
                    .push(format!("The run did not end: {error}"));
            }
            ended => ended?,
        }
        faults.sort_by_key(|fault| fault.position);
        diagnosis.findings = faults
            .into_iter()
            .map(|fault| conclude(fault, is_complete))
            .collect();
        diagnosis.nodes = examiner.summaries;
        Ok(diagnosis.silenced(options))
    }
}

/// Adds what became of the bad value to a finding that so far tells only how it was made.
fn conclude(
    Fault {
        mut finding,
        reaches,
        vanishes_in,
        ..
    }: Fault,
    is_complete: bool,
) -> Finding {
    if !is_complete {
        return Finding {
            occurs: None,
            ..finding
        };
    }
    finding.reaches_output = Some(reaches.is_some());
    finding.message += &match (reaches, vanishes_in) {
        (Some(output), _) => format!("\nIt reaches the output {}.", quoted(&output)),
        (None, Some(node)) => {
            format!(
                "\nIt reaches no output: it vanishes in {}, whose result may be wrong.",
                quoted(&node)
            )
        }
        (None, None) => "\nIt reaches no output.".to_owned(),
    };
    finding.message += match finding.occurs {
        Some(Occurrence::Plan) => "\nIt occurs only in the fused plan, and not node by node.",
        Some(Occurrence::Nodes) => {
            "\nIt occurs only node by node: no step of the fused plan stores it."
        }
        _ => "",
    };
    finding
}
