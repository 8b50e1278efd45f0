//! The memory of a run, and which results are live at its peak.

use std::collections::HashMap;
use std::{any::Any, cmp::Reverse, sync::Weak};

use serde::{Deserialize, Serialize};

/// Tells one buffer from all others, and whether it still exists, without keeping its memory in use.
pub type BufferId = Weak<dyn Any + Send + Sync>;

/// The memory that is in use on a device at one moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// Bytes held by tensors.
    pub bytes: u64,
    /// Live tensors, views included.
    pub tensors: u64,
}

impl Usage {
    /// So many bytes in so many tensors.
    pub fn new(bytes: u64, tensors: u64) -> Self {
        Self { bytes, tensors }
    }
}

/// The memory at the moment at which the most was in use. Its three parts add up to [`Report::peak_bytes`](crate::Report::peak_bytes).
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct PeakMemory {
    /// What was on the device before the run.
    pub weight_bytes: u64,
    /// What the run had added: inputs, results, and buffers that it keeps for later results.
    pub activation_bytes: u64,
    /// What the running kernel had borrowed.
    pub scratch_bytes: u64,
    /// That kernel's index in [`Report::kernels`](crate::Report::kernels), unless the peak fell outside all kernels.
    pub kernel: Option<usize>,
    /// The results that were then still needed, largest first.
    pub live: Vec<LiveTensor>,
}

/// A kernel's result that was live at the peak.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct LiveTensor {
    /// The index in [`Report::kernels`](crate::Report::kernels) of the kernel that wrote it.
    pub kernel: usize,
    /// Which of that kernel's outputs it is.
    pub output: usize,
    /// Its size.
    pub bytes: u64,
}

/// Follows results from the kernels that write them to those that read them.
///
/// Kernels are numbered in the order in which they started.
pub(crate) struct LivenessTracker {
    bytes_at_start: u64,
    peak: MemoryMoment,
    results: Vec<WrittenResult>,
    /// For the address of each buffer, the index of its latest result.
    latest_result: HashMap<usize, usize>,
    last_kernel_to_read_a_result: Option<usize>,
}

/// The memory in use at one moment.
struct MemoryMoment {
    tensor_bytes: u64,
    scratch_bytes: u64,
    /// The kernel that was running, or else the next to start.
    kernel: usize,
    is_inside_kernel: bool,
}

struct WrittenResult {
    tensor: LiveTensor,
    /// Holding this keeps any other buffer from getting the same address.
    buffer: BufferId,
    last_reader: usize,
}

impl MemoryMoment {
    fn total_bytes(&self) -> u64 {
        self.tensor_bytes + self.scratch_bytes
    }
}

impl LivenessTracker {
    pub(crate) fn new(bytes_at_start: u64) -> Self {
        Self {
            bytes_at_start,
            peak: MemoryMoment {
                tensor_bytes: bytes_at_start,
                scratch_bytes: 0,
                kernel: 0,
                is_inside_kernel: false,
            },
            results: Vec::new(),
            latest_result: HashMap::new(),
            last_kernel_to_read_a_result: None,
        }
    }

    /// Notes the buffers that a kernel reads, and those that it writes with their bytes.
    pub(crate) fn touch(
        &mut self,
        kernel: usize,
        reads: &[BufferId],
        writes: Vec<(BufferId, u64)>,
    ) {
        for buffer in reads {
            if let Some(&result) = self.latest_result.get(&address(buffer)) {
                self.results[result].last_reader = kernel;
                self.last_kernel_to_read_a_result = Some(kernel);
            }
        }
        for (output, (buffer, bytes)) in writes.into_iter().enumerate() {
            // An update in place takes no memory of its own.
            if reads.iter().any(|read| read.ptr_eq(&buffer)) {
                continue;
            }
            self.latest_result
                .insert(address(&buffer), self.results.len());
            self.results.push(WrittenResult {
                tensor: LiveTensor {
                    kernel,
                    output,
                    bytes,
                },
                buffer,
                last_reader: kernel,
            });
        }
    }

    /// Whether the latest kernel read the result of an earlier one.
    pub(crate) fn reads_a_result(&self, kernel: usize) -> bool {
        self.last_kernel_to_read_a_result == Some(kernel)
    }

    pub(crate) fn sample_in_kernel(
        &mut self,
        kernel: usize,
        tensor_bytes: u64,
        scratch_bytes: u64,
    ) {
        self.keep_if_peak(MemoryMoment {
            tensor_bytes,
            scratch_bytes,
            kernel,
            is_inside_kernel: true,
        });
    }

    pub(crate) fn sample_between_kernels(&mut self, next_kernel: usize, tensor_bytes: u64) {
        self.keep_if_peak(MemoryMoment {
            tensor_bytes,
            scratch_bytes: 0,
            kernel: next_kernel,
            is_inside_kernel: false,
        });
    }

    fn keep_if_peak(&mut self, moment: MemoryMoment) {
        if moment.total_bytes() > self.peak.total_bytes() {
            self.peak = moment;
        }
    }

    /// The most bytes that were in use, and what they were. `numbers` gives each kernel's index in the profile.
    pub(crate) fn peak(self, numbers: &[Option<usize>]) -> (u64, PeakMemory) {
        let peak = &self.peak;
        let kernels_started = peak.kernel + usize::from(peak.is_inside_kernel);
        let mut live = Vec::new();
        for (index, result) in self.results.iter().enumerate() {
            let outlasts_the_run = result.buffer.strong_count() > 0
                && self.latest_result[&address(&result.buffer)] == index;
            let is_still_needed = result.last_reader >= peak.kernel || outlasts_the_run;
            if result.tensor.kernel < kernels_started
                && is_still_needed
                && let Some(&Some(kernel)) = numbers.get(result.tensor.kernel)
            {
                live.push(LiveTensor {
                    kernel,
                    ..result.tensor
                });
            }
        }
        live.sort_by_key(|tensor| Reverse(tensor.bytes));

        let memory = PeakMemory {
            weight_bytes: self.bytes_at_start.min(peak.tensor_bytes),
            activation_bytes: peak.tensor_bytes.saturating_sub(self.bytes_at_start),
            scratch_bytes: peak.scratch_bytes,
            kernel: if peak.is_inside_kernel {
                numbers[peak.kernel]
            } else {
                None
            },
            live,
        };
        (peak.total_bytes(), memory)
    }
}

fn address(buffer: &BufferId) -> usize {
    buffer.as_ptr().addr()
}
