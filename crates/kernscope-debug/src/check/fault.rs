//! A bad value that a check has met, and the verdict on it.

use super::history::{Doubt, History};
use crate::diagnosis::{Finding, Occurrence};
use crate::wording::quoted;

/// A NaN or an infinity whose consequences are being followed.
pub(super) struct Fault {
    /// So far it tells only how the value was made.
    pub(super) finding: Finding,
    /// Which of its node's results has it.
    pub(super) result: usize,
    /// The number of nodes that ran before it.
    pub(super) position: usize,
    /// Whether any output depends on it.
    pub(super) affects_output: bool,
    /// The first output that it leaves not finite.
    pub(super) reaches: Option<String>,
    /// The last node that made finite numbers from it.
    pub(super) absorbed_in: Option<String>,
    /// The last node that was given it, and used none of its elements.
    pub(super) dropped_in: Option<String>,
}

/// What a fault comes to.
pub(super) enum Conclusion {
    Finding(Finding),
    Harmless(Finding),
    /// It was a mask or a bound, and is not worth a word.
    Meant,
}

impl Fault {
    pub(super) fn new(finding: Finding, result: usize, position: usize) -> Self {
        Self {
            finding,
            result,
            position,
            affects_output: false,
            reaches: None,
            absorbed_in: None,
            dropped_in: None,
        }
    }

    /// The verdict after a run that came to its end, with what became of the value added to the message.
    pub(super) fn conclude(self, history: &History) -> Conclusion {
        let mut finding = self.finding;
        let is_harmless = !(self.affects_output || history.steers || history.is_lost);
        let is_presumed_meant = matches!(history.doubt, Some(Doubt::Constant | Doubt::Overflow));
        if is_harmless && (history.is_mask() || is_presumed_meant) {
            return Conclusion::Meant;
        }
        if self.reaches.is_some() || !history.is_lost {
            finding.reaches_output = Some(self.reaches.is_some());
        }

        let fate = if is_harmless {
            match &self.dropped_in {
                Some(node) => format!(
                    "It cannot affect an output: {} leaves it out.",
                    quoted(node)
                ),
                None => "It cannot affect an output.".to_owned(),
            }
        } else if let Some(output) = &self.reaches {
            format!("It reaches the output {}.", quoted(output))
        } else if history.is_lost {
            "It was not followed to the outputs, since so many faults came before it.".to_owned()
        } else if let Some(node) = &self.absorbed_in {
            format!(
                "It reaches no output: it vanishes in {}, whose result may be wrong.",
                quoted(node)
            )
        } else {
            "It reaches no output.".to_owned()
        };
        finding.message += &format!("\n{fate}");
        if is_harmless {
            return Conclusion::Harmless(finding);
        }

        finding.message += match finding.occurs {
            Some(Occurrence::Plan) => "\nIt occurs only in the fused plan, and not node by node.",
            Some(Occurrence::Nodes) => {
                "\nIt occurs only node by node: no step of the fused plan stores it."
            }
            _ => "",
        };
        Conclusion::Finding(finding)
    }

    /// The verdict after a run that failed, when nothing can be shown to be harmless.
    pub(super) fn conclude_early(mut self, history: &History) -> Conclusion {
        if history.doubt.is_some() && self.absorbed_in.is_none() {
            return Conclusion::Meant;
        }
        self.finding.occurs = None;
        Conclusion::Finding(self.finding)
    }
}
