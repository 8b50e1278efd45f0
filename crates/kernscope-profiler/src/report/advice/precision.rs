//! Advice on narrower types: half precision, and quantised weights.

use std::collections::HashSet;

use super::{Adviser, ChangedWork};
use crate::text::size;
use crate::{Advice, Bound, Kernel, Report, SavedKernel};

/// The ops that `--precision f16` narrows.
const CONTRACTIONS: [&str; 8] = [
    "MatMul",
    "QuantisedMatMul",
    "IndexedMatMul",
    "CodebookMatMul",
    "ExpertMatMul",
    "Conv",
    "ConvTranspose",
    "Attention",
];
/// Fewer bytes of weights are not worth a change for the sake of memory.
const MIN_WEIGHT_BYTES: u64 = 1 << 20;
/// A matmul of up to this many rows spends its time reading its weights, on any device.
const FEW_ROWS: f64 = 8.0;
/// The bytes of a 4-bit weight, with its part of an `f32` scale for each 32.
const QUANTISED_BYTES: f64 = 0.5 + 4.0 / 32.0;

impl Report {
    /// The indices of the matmuls, convolutions and attention in `f32`, which half precision would narrow.
    pub fn f32_contractions(&self) -> Vec<usize> {
        let is_in_f32 = |&at: &usize| is_contraction_in(&self.kernels[at].kernel, "f32");
        (0..self.kernels.len()).filter(is_in_f32).collect()
    }
}

impl Adviser<'_> {
    pub(super) fn half_precision(&self) -> Option<Advice> {
        let kernels = self.report.f32_contractions();
        let in_f16 = self.select(|saved| is_contraction_in(&saved.kernel, "f16"));
        // In a model that is partly in half precision, the rest is in `f32` for a reason.
        if kernels.is_empty() || !in_f16.is_empty() {
            return None;
        }

        let has_f16 = self
            .peaks
            .is_some_and(|peaks| peaks.f16_flops_per_second.is_some());
        let saving_ms = self.saving_ms(&kernels, |kernel| {
            let narrowed = kernel.weight_inputs().filter(|input| input.dtype == "f32");
            let saved_bytes: f64 = narrowed.map(|input| input.bytes() / 2.0).sum();
            ChangedWork {
                bytes: kernel.bytes as f64 - saved_bytes,
                becomes_f16: true,
                ..ChangedWork::of(kernel)
            }
        });
        let winnable_ms = self.if_worthwhile(saving_ms).filter(|_| has_f16);

        let weight_bytes = self.float_weight_bytes(&kernels);
        let mut detail = format!(
            "Matmuls, convolutions and attention in f32 take {} of a run.",
            self.percent(&kernels)
        );
        if winnable_ms.is_none() {
            if weight_bytes < MIN_WEIGHT_BYTES {
                return None;
            }
            detail += &format!(
                " This device may be no faster in f16, but their {} of weights would halve.",
                size(weight_bytes)
            );
        }
        Some(Advice {
            kind: "half_precision".to_owned(),
            winnable_ms,
            title: "Use half precision".to_owned(),
            detail,
            action: "Try `--precision f16`, and ship it with `kernscope repair MODEL --precision f16 --to half.onnx`."
                .to_owned(),
            kernels,
        })
    }

    pub(super) fn quantised_weights(&self) -> Option<Advice> {
        // The quantiser takes only this operator, and so leaves a `Gemm` as it is.
        let operators = self.operators();
        let is_matmul = |node: &String| operators.get(node.as_str()) == Some(&"MatMul");
        let kernels = self.select(|saved| {
            is_limited_by_float_weights(saved) && saved.kernel.nodes.iter().any(is_matmul)
        });
        let weight_bytes = self.float_weight_bytes(&kernels);
        // A small head on a large network is not worth a step in the build.
        let is_much_of_the_model = 4 * weight_bytes >= self.report.memory.weight_bytes;
        let saving_ms = self.saving_ms(&kernels, |kernel| {
            let saved_bytes = match kernel.main_weight() {
                Some(matrix) => matrix.bytes() - matrix.elements() * QUANTISED_BYTES,
                None => 0.0,
            };
            ChangedWork {
                bytes: kernel.bytes as f64 - saved_bytes,
                ..ChangedWork::of(kernel)
            }
        });
        let winnable_ms = self.if_worthwhile(saving_ms);
        let saves_memory = is_much_of_the_model && weight_bytes >= MIN_WEIGHT_BYTES;
        if winnable_ms.is_none() && !saves_memory {
            return None;
        }
        Some(Advice {
            kind: "quantised_weights".to_owned(),
            winnable_ms,
            title: "Quantise the weights".to_owned(),
            detail: format!(
                "Matmuls that do little but read {} of weights take {} of a run.",
                size(weight_bytes),
                self.percent(&kernels)
            ),
            action: "Run `python -m onnxruntime.quantization.matmul_nbits_quantizer --bits 4 \
                     --input_model MODEL --output_model q4.onnx`."
                .to_owned(),
            kernels,
        })
    }

    /// The size of these kernels' matrices and filters of floats. The iterations of a loop share theirs.
    fn float_weight_bytes(&self, kernels: &[usize]) -> u64 {
        let mut counted_nodes = HashSet::new();
        let mut bytes = 0.0;
        for &index in kernels {
            let kernel = self.kernel(index);
            if let Some(weight) = kernel.main_weight()
                && weight.dtype != "u8"
                && kernel.op != "Attention"
                && counted_nodes.insert(&kernel.nodes)
            {
                bytes += weight.bytes();
            }
        }
        // Nodes may share a weight too, as the levels of a feature pyramid do.
        match self.report.memory.weight_bytes {
            0 => bytes as u64,
            all_weights => all_weights.min(bytes as u64),
        }
    }
}

fn is_contraction_in(kernel: &Kernel, dtype: &str) -> bool {
    // With a prologue the first input is not an operand, but float weights always are.
    let operand = match kernel.main_weight() {
        Some(weight) if kernel.op == "MatMul" => Some(weight),
        _ => kernel.inputs.first(),
    };
    CONTRACTIONS.contains(&kernel.op.as_str()) && operand.is_some_and(|input| input.dtype == dtype)
}

fn is_limited_by_float_weights(saved: &SavedKernel) -> bool {
    let kernel = &saved.kernel;
    let Some(matrix) = kernel.main_weight() else {
        return false;
    };
    let rows = kernel.flops as f64 / (2.0 * matrix.elements());
    let is_mostly_weights = 2.0 * matrix.bytes() > kernel.bytes as f64;
    let is_limited =
        rows.floor() <= FEW_ROWS || (saved.bound == Some(Bound::Memory) && is_mostly_weights);
    kernel.op == "MatMul" && matches!(&*matrix.dtype, "f32" | "f16") && is_limited
}
