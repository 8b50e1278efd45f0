//! Advice on what keeps the GPU from its work: waits, host steps, and kernels that were turned off.

use std::collections::BTreeMap;

use super::Adviser;
use crate::text::counted;
use crate::{Advice, Declined, Kernel};

/// The edit for an operator that waits to read a size from a tensor, such as `Reshape` or `Slice`.
const EDIT_FOR_SIZES: &str = "Make its size a constant or a shape at export: avoid `.item()`, and sizes that are passed as tensors.";

impl Adviser<'_> {
    /// It names the operator that waits most often. A wait costs little on the CPU, but the model will meet a GPU.
    pub(super) fn waits(&self) -> Option<Advice> {
        let kernels = self.select(|saved| saved.kernel.op == Kernel::WAIT);
        let operators = self.operators();
        let mut by_operator: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
        for &index in &kernels {
            let node = self.kernel(index).nodes.first();
            if let Some(operator) = node.and_then(|node| operators.get(node.as_str())) {
                by_operator.entry(operator).or_default().push(index);
            }
        }
        // Other operators mostly wait for sizes that stem from one which has an edit of its own.
        let (operator, its_waits) = by_operator
            .iter()
            .max_by_key(|(operator, waits)| (edit_for(operator).is_some(), waits.len()))?;

        let mut detail = format!(
            "A run has {} for the GPU, to learn a shape or a branch",
            counted(kernels.len(), "wait")
        );
        if its_waits.len() < kernels.len() {
            detail += &format!(", {} of them for {operator}", its_waits.len());
        }
        // Each wait is one round trip, and the outputs' download is another.
        let round_trips = (kernels.len() + 1) as f64;
        let stalled_ms = self.overheads.idle_ms + self.overheads.download_ms;
        Some(Advice {
            kind: "waits".to_owned(),
            winnable_ms: self.if_worthwhile(stalled_ms * kernels.len() as f64 / round_trips),
            title: format!("Avoid the wait for {operator} at {}", self.place(its_waits)),
            detail: detail + ".",
            action: edit_for(operator).unwrap_or(EDIT_FOR_SIZES).to_owned(),
            kernels,
        })
    }

    pub(super) fn host_steps(&self) -> Option<Advice> {
        let mut kernels = self.select(|saved| saved.kernel.on_host.is_some());
        kernels.sort_by(|&a, &b| self.net_ms(b).total_cmp(&self.net_ms(a)));
        let slowest = self.kernel(*kernels.first()?);
        let has_type = |dtype: &str| {
            let mut tensors = slowest.inputs.iter().chain(&slowest.outputs);
            tensors.any(|tensor| tensor.dtype == dtype)
        };
        let action = if has_type("f64") {
            "Compute it in f32: call `.float()` on its inputs before the export."
        } else {
            "`kernscope inspect MODEL` gives each kernel's reason. Split the tensor, or move the step out of the model."
        };
        Some(Advice {
            kind: "host_steps".to_owned(),
            winnable_ms: self.if_worthwhile(self.total_ms(&kernels)),
            title: format!(
                "Keep {} on the GPU, at {}",
                slowest.name,
                self.place(&kernels)
            ),
            detail: format!(
                "The host computes {} that no kernel of this GPU takes.",
                counted(kernels.len(), "step")
            ),
            action: action.to_owned(),
            kernels,
        })
    }

    pub(super) fn disabled_kernels(&self) -> Option<Advice> {
        let is_held_back =
            |declined: &Declined| declined.nearly_applied && declined.reason == Declined::DISABLED;
        let kernels = self.select(|saved| saved.kernel.declined.iter().any(is_held_back));
        self.if_worthwhile(self.total_ms(&kernels))?;
        let declined = &self.kernel(kernels[0]).declined;
        let name = &declined.iter().find(|one| is_held_back(one))?.kernel;
        Some(Advice {
            kind: "disabled_kernels".to_owned(),
            winnable_ms: None,
            title: format!("Turn the kernel '{name}' back on"),
            detail: format!(
                "Disabled kernels would take {} of a run.",
                self.percent(&kernels)
            ),
            action: "Leave it out of `--disable`.".to_owned(),
            kernels,
        })
    }
}

/// The edit for an operator that waits by its nature.
fn edit_for(operator: &str) -> Option<&'static str> {
    let edit = match operator {
        "NonZero" | "Compress" => {
            "Replace `x[mask]` and `nonzero` by `torch.where(mask, x, 0)`, or by `topk` with a fixed count."
        }
        "If" => "Export the branch that you need as a model of its own, or use `torch.where`.",
        "Loop" | "Scan" => "Give the loop a fixed count, with no condition that ends it early.",
        "NonMaxSuppression" | "Unique" => {
            "End the model before this node, and do the rest after the run."
        }
        _ => return None,
    };
    Some(edit)
}
