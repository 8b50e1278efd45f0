//! Advice on shapes: a larger batch, fewer logits, sizes that kernels suit, and smaller outputs.

use std::collections::{BTreeMap, BTreeSet};

use super::{Adviser, ChangedWork};
use crate::report::tables::shapes;
use crate::text::{counted, ms, size};
use crate::{Advice, Kernel, OpenAxis, Report, TensorInfo};

/// A leading axis that is longer than this and not called a batch may be a height or a length.
const LONGEST_UNNAMED_BATCH: usize = 32;
/// A larger batch must save this share of the time for each item, since it costs latency and memory.
const MIN_BATCH_SHARE: f64 = 0.15;
/// GPU kernels load and store this many elements at once, where the rows of a matrix are whole such vectors.
const VECTOR: usize = 4;
/// The multiple to pad to, which also suits the matrix units in other runtimes.
const PADDING: usize = 8;
/// Smaller sizes, such as three colours or ten classes, are what the data is.
const SMALLEST_PADDED: usize = 16;
/// The programs that copy a matrix to aligned memory and back.
const PADDING_PROGRAMS: [&str; 3] = ["padding", "trimming", "widening"];
/// Smaller outputs take the time of a round trip, whatever their size.
const MIN_OUTPUT_BYTES: f64 = (1 << 20) as f64;

impl Report {
    /// How many times larger the batch is that the advice suggests.
    pub const BATCH_FACTOR: usize = 8;

    /// The open axis along which each input is batched, for those that have one.
    pub fn batch_axes(&self) -> Vec<&OpenAxis> {
        let is_called_batch = |open: &OpenAxis| {
            let name = open.name.as_deref().unwrap_or_default();
            name.to_lowercase().contains("batch")
        };
        let could_be_batch = |open: &OpenAxis| {
            let shape = self.inputs.get(open.input).map(|input| &input.shape[..]);
            open.axis == 0 && matches!(shape, Some([1..=LONGEST_UNNAMED_BATCH, _, ..]))
        };
        let mut axes: Vec<_> = self.open_axes.iter().collect();
        axes.retain(|open| self.size_of(open).is_some());
        if axes.iter().any(|open| is_called_batch(open)) {
            axes.retain(|open| is_called_batch(open));
        } else {
            // A recurrent layer's state has its batch on a later axis, with the same size and the same name or none.
            let leading = axes.iter().copied().find(|open| could_be_batch(open));
            let is_like_leading = |open: &OpenAxis| {
                leading.is_some_and(|leading| {
                    leading.name == open.name && self.size_of(leading) == self.size_of(open)
                })
            };
            axes.retain(|open| could_be_batch(open) || is_like_leading(open));
        }
        axes.dedup_by_key(|open| open.input);
        axes
    }

    /// The command's flags for a batch that is [`Report::BATCH_FACTOR`] times as large, if the model takes one.
    pub fn larger_batch_flags(&self) -> Option<String> {
        let axes = self.batch_axes();
        let size = self.size_of(axes.first()?)?;
        Some(self.flags_for(&axes, size.saturating_mul(Self::BATCH_FACTOR)))
    }

    /// The index of the matmul that turns each token of a sequence into logits that are an output, if there is one.
    pub fn logits_kernel(&self) -> Option<usize> {
        let is_head = |kernel: &Kernel| {
            let ([activations, ..], [logits]) = (&kernel.inputs[..], &kernel.outputs[..]) else {
                return false;
            };
            let (Some(&width), Some(&vocabulary)) = (activations.shape.last(), logits.shape.last())
            else {
                return false;
            };
            let is_output = self.outputs.iter().any(|output| {
                let is_by_token = match output.shape[..] {
                    [_, tokens @ (2..), columns] => {
                        columns == vocabulary && self.has_token_ids(tokens)
                    }
                    _ => false,
                };
                is_by_token && output.elements() == logits.elements()
            });
            kernel.op.ends_with("MatMul") && vocabulary / 2 >= width && is_output
        };
        self.kernels
            .iter()
            .rposition(|saved| is_head(&saved.kernel))
    }

    /// A model that reads audio or an image, as a recogniser does, needs its scores at every position.
    fn has_token_ids(&self, tokens: usize) -> bool {
        self.inputs.iter().any(|input| {
            matches!(&*input.dtype, "i32" | "i64") && input.shape.last() == Some(&tokens)
        })
    }

    fn size_of(&self, open: &OpenAxis) -> Option<usize> {
        self.inputs.get(open.input)?.shape.get(open.axis).copied()
    }

    /// The flags that give these axes a size. Each axis must be one that [`Report::size_of`] finds.
    fn flags_for(&self, axes: &[&OpenAxis], size: usize) -> String {
        let mut flags = BTreeSet::new();
        for open in axes {
            if let Some(name) = &open.name {
                flags.insert(flag("--dim", name, &size.to_string()));
                continue;
            }
            let input = &self.inputs[open.input];
            let mut sizes: Vec<_> = input.shape.iter().map(usize::to_string).collect();
            sizes[open.axis] = size.to_string();
            flags.insert(flag("--shape", &input.name, &sizes.join("x")));
        }
        Vec::from_iter(flags).join(" ")
    }
}

/// A flag as it is typed in a shell.
fn flag(flag: &str, name: &str, value: &str) -> String {
    let is_bare = |letter: char| letter.is_alphanumeric() || "_./:".contains(letter);
    if name.chars().all(is_bare) {
        format!("{flag} {name}={value}")
    } else {
        format!("{flag}='{}={value}'", name.replace('\'', r"'\''"))
    }
}

impl Adviser<'_> {
    pub(super) fn larger_batch(&self) -> Option<Advice> {
        // Each item may take another branch or give another number of results.
        let waits = self.select(|saved| saved.kernel.op == Kernel::WAIT);
        let inputs = &self.report.inputs;
        let takes_one_item = inputs
            .iter()
            .any(|input| matches!(input.shape[..], [1, _, ..]));
        let action = match self.report.larger_batch_flags() {
            Some(flags) => format!("Try `{flags}`."),
            None if takes_one_item && waits.is_empty() => {
                "Its batch is fixed, so export it again with `dynamic_shapes` that leave axis 0 open.".to_owned()
            }
            None => return None,
        };

        let factor = Report::BATCH_FACTOR as f64;
        let kernels = self.select(|_| true);
        let in_kernels_ms = self.saving_ms(&kernels, |kernel| {
            let weight_bytes = kernel.weight_bytes();
            ChangedWork {
                flops: factor * kernel.flops as f64,
                bytes: weight_bytes + factor * (kernel.bytes as f64 - weight_bytes),
                becomes_f16: false,
                runs: factor,
            }
        });
        let saving_ms = in_kernels_ms + self.overheads.idle_ms * (1.0 - 1.0 / factor);
        if saving_ms < MIN_BATCH_SHARE * self.report.wall_ms {
            return None;
        }
        Some(Advice {
            kind: "larger_batch".to_owned(),
            winnable_ms: Some(self.if_worthwhile(saving_ms)?),
            title: "Run a larger batch".to_owned(),
            detail: format!(
                "A batch {factor} times as large would share each launch, and each read of the weights."
            ),
            action,
            kernels: Vec::new(),
        })
    }

    pub(super) fn last_token(&self) -> Option<Advice> {
        let index = self.report.logits_kernel()?;
        let kernels = vec![index];
        let logits = &self.kernel(index).outputs[0];
        let outputs = &self.report.outputs;
        let output = outputs
            .iter()
            .find(|output| output.shape.len() == 3 && output.elements() == logits.elements())?;
        let tokens = output.shape[1] as f64;

        let in_kernel_ms = self.saving_ms(&kernels, |kernel| {
            let weight_bytes = kernel.weight_bytes();
            ChangedWork {
                flops: kernel.flops as f64 / tokens,
                bytes: weight_bytes + (kernel.bytes as f64 - weight_bytes) / tokens,
                ..ChangedWork::of(kernel)
            }
        });
        let output_bytes: f64 = outputs.iter().map(TensorInfo::bytes).sum();
        let share_of_download = output.bytes() * (1.0 - 1.0 / tokens) / output_bytes;
        let download_ms = self.overheads.download_ms * share_of_download;
        Some(Advice {
            kind: "last_token".to_owned(),
            winnable_ms: self.if_worthwhile(in_kernel_ms + download_ms),
            title: format!("Compute logits for the last token only, at {}", self.place(&kernels)),
            detail: format!(
                "It scores all {tokens} tokens ({}), and generation reads only the last.",
                size(output.bytes() as u64)
            ),
            action: "Give it `hidden_states[:, -1:]`, or in transformers export with `logits_to_keep=1`."
                .to_owned(),
            kernels,
        })
    }

    /// The unaligned size whose kernels take longest.
    pub(super) fn aligned_sizes(&self) -> Option<Advice> {
        let mut by_size: BTreeMap<UnalignedSize, Vec<usize>> = BTreeMap::new();
        for (index, saved) in self.report.kernels.iter().enumerate() {
            if let Some(unaligned) = unaligned_size(&saved.kernel) {
                by_size.entry(unaligned).or_default().push(index);
            }
        }
        let (unaligned, kernels) = by_size
            .into_iter()
            .max_by(|(_, a), (_, b)| self.total_ms(a).total_cmp(&self.total_ms(b)))?;
        self.if_worthwhile(self.total_ms(&kernels))?;

        let UnalignedSize { size, role } = unaligned;
        let padded = size.checked_next_multiple_of(PADDING)?;
        let mut open_axes: Vec<_> = self.report.open_axes.iter().collect();
        open_axes.retain(|open| self.report.size_of(open) == Some(size));
        let action = match role {
            SizeRole::Length if !open_axes.is_empty() => {
                format!(
                    "Pad the input: `{}`.",
                    self.report.flags_for(&open_axes, padded)
                )
            }
            SizeRole::Length => format!("Pad that axis to {padded}, and mask the rest."),
            SizeRole::Features | SizeRole::Channels | SizeRole::HeadSize => {
                format!("Pad the weights with zeros to {padded}, and drop any added results.")
            }
        };

        let programs = kernels
            .iter()
            .flat_map(|&at| &self.report.kernels[at].programs);
        let copies = programs.filter(|program| PADDING_PROGRAMS.contains(&program.name.as_str()));
        let copying_ms: f64 = copies.filter_map(|program| program.time_ms).sum();
        Some(Advice {
            kind: "aligned_sizes".to_owned(),
            winnable_ms: self.if_worthwhile(copying_ms),
            title: format!(
                "Pad {} from {size} to {padded}, at {}",
                role.name(),
                self.place(&kernels)
            ),
            detail: format!(
                "A GPU's fast path loads {VECTOR} elements at once, and this size misses it in {} ({} of a run).",
                counted(kernels.len(), "kernel"),
                self.percent(&kernels)
            ),
            action,
            kernels,
        })
    }

    pub(super) fn large_outputs(&self) -> Option<Advice> {
        let outputs = &self.report.outputs;
        let largest = outputs
            .iter()
            .max_by(|a, b| a.bytes().total_cmp(&b.bytes()))?;
        let bytes: f64 = outputs.iter().map(TensorInfo::bytes).sum();
        if !self.is_on_gpu() || bytes < MIN_OUTPUT_BYTES {
            return None;
        }
        let download_ms = self.if_worthwhile(self.overheads.download_ms)?;
        Some(Advice {
            kind: "smaller_outputs".to_owned(),
            winnable_ms: Some(download_ms),
            title: "Return less".to_owned(),
            detail: format!(
                "Downloading {} takes {}. The largest output is '{}', {}.",
                size(bytes as u64),
                ms(download_ms),
                largest.name,
                shapes(std::slice::from_ref(largest), true)
            ),
            action: "Pool it or take its `argmax` inside the model, and export only the outputs that you read."
                .to_owned(),
            kernels: Vec::new(),
        })
    }
}

/// A size of a kernel that is no whole number of vectors.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct UnalignedSize {
    size: usize,
    role: SizeRole,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum SizeRole {
    /// A side of a linear layer's weights.
    Features,
    Channels,
    HeadSize,
    /// A side of a matmul of two activations, which is most often a sequence's length.
    Length,
}

impl SizeRole {
    fn name(self) -> &'static str {
        match self {
            Self::Features => "the features",
            Self::Channels => "the channels",
            Self::HeadSize => "the head size",
            Self::Length => "a length",
        }
    }
}

fn unaligned_size(kernel: &Kernel) -> Option<UnalignedSize> {
    let last_two = |shape: &[usize]| shape.last_chunk::<2>().copied();
    let (sizes, role) = match (kernel.op.as_str(), kernel.main_weight()) {
        ("MatMul", Some(matrix)) => (last_two(&matrix.shape)?, SizeRole::Features),
        ("MatMul", None) => (last_two(&kernel.inputs.get(1)?.shape)?, SizeRole::Length),
        ("Conv" | "ConvTranspose", Some(filter)) => {
            (*filter.shape.first_chunk()?, SizeRole::Channels)
        }
        ("Attention", _) => {
            let query_size = *kernel.inputs.first()?.shape.last()?;
            let value_size = *kernel.inputs.get(2)?.shape.last()?;
            ([query_size, value_size], SizeRole::HeadSize)
        }
        _ => return None,
    };
    let is_unaligned = |&size: &usize| size >= SMALLEST_PADDED && !size.is_multiple_of(VECTOR);
    let size = sizes.into_iter().find(is_unaligned)?;
    Some(UnalignedSize { size, role })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_state_whose_batch_is_not_its_first_axis_grows_with_the_input() {
        let report = Report {
            inputs: vec![
                TensorInfo::new("audio", "f32", &[1, 512]),
                TensorInfo::new("state", "f32", &[2, 1, 128]),
            ],
            open_axes: [(0, 0), (0, 1), (1, 1)]
                .map(|(input, axis)| OpenAxis::new(input, axis, None))
                .into(),
            ..Report::default()
        };
        let flags = report.larger_batch_flags().unwrap();
        assert_eq!(flags, "--shape audio=8x512 --shape state=2x8x128");
    }
}
