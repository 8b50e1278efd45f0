//! Finds where a run differs from a reference.
//!
//! `cpu`, `saved` and `precision` are the three references. They share `distance`, which measures an error, and
//! `rounding`, which says how large one may be. `blame` is for a language model that picks another token.

mod blame;
mod cpu;
mod distance;
mod precision;
mod rounding;
mod saved;
mod steps;

pub use blame::TokenContest;
pub use distance::distance;
use kernscope_tensor::Result;
pub use precision::{Convertible, KeptNodes, MixedModel, OutputErrors, RepairOptions, Repaired};
pub(crate) use saved::resolve_names;

use crate::case::Case;
use crate::diagnosis::Diagnosis;
use crate::options::{DebugOptions, Reference};
use crate::progress::ProgressMeter;

impl Case<'_> {
    /// Names the nodes whose own error, apart from what they inherit, is more than rounding explains.
    ///
    /// Against [`Reference::F32`] it ranks the nodes by the accuracy that they lose, and finds a set of them
    /// that repairs the model if it is kept in `f32`.
    pub fn compare(&self, reference: &Reference, options: &DebugOptions) -> Result<Diagnosis> {
        let mut diagnosis = Diagnosis::new(self.engine().name(), Some(reference));
        self.describe_ports(&mut diagnosis);
        match reference {
            Reference::Cpu => cpu::compare(self, &mut diagnosis)?,
            Reference::F32 => {
                let mut case = self.with(self.model, self.plans);
                case.progress = ProgressMeter::new(&options.on_progress);
                precision::compare(&case, &mut diagnosis)?;
            }
            Reference::Saved(tensors) => saved::compare(self, tensors, &mut diagnosis)?,
        }
        diagnosis.locate_and_filter(self.model, options);
        Ok(diagnosis)
    }
}
