//! Follows results from the kernels that write them to those that read them, to tell what is live at the peak.

use std::collections::HashMap;
use std::{any::Any, cmp::Reverse, sync::Weak};

use crate::{LiveTensor, PeakMemory};

/// Tells one buffer from all others, and whether it still exists, without keeping its memory in use.
pub type BufferId = Weak<dyn Any + Send + Sync>;

/// Moments are counted in kernels that have started.
pub(crate) struct Ledger {
    at_start: u64,
    peak: Peak,
    results: Vec<Written>,
    /// For the address of each buffer, its latest result.
    latest: HashMap<usize, usize>,
    last_to_read_a_result: Option<usize>,
}

struct Peak {
    held: u64,
    scratch: u64,
    /// The kernel that was running, or else the next to start.
    kernel: usize,
    is_inside: bool,
}

struct Written {
    tensor: LiveTensor,
    /// Holding this keeps any other buffer from getting the same address.
    buffer: BufferId,
    last_read: usize,
}

impl Ledger {
    pub(crate) fn new(at_start: u64) -> Self {
        let peak = Peak {
            held: at_start,
            scratch: 0,
            kernel: 0,
            is_inside: false,
        };
        Self {
            at_start,
            peak,
            results: Vec::new(),
            latest: HashMap::new(),
            last_to_read_a_result: None,
        }
    }

    pub(crate) fn touch(
        &mut self,
        kernel: usize,
        reads: &[BufferId],
        writes: Vec<(BufferId, u64)>,
    ) {
        for buffer in reads {
            if let Some(&result) = self.latest.get(&address(buffer)) {
                (self.results[result].last_read, self.last_to_read_a_result) =
                    (kernel, Some(kernel));
            }
        }
        for (output, (buffer, bytes)) in writes.into_iter().enumerate() {
            // An update in place takes no memory of its own.
            if !reads.iter().any(|read| read.ptr_eq(&buffer)) {
                self.latest.insert(address(&buffer), self.results.len());
                let tensor = LiveTensor {
                    kernel,
                    output,
                    bytes,
                };
                self.results.push(Written {
                    tensor,
                    buffer,
                    last_read: kernel,
                });
            }
        }
    }

    pub(crate) fn reads_a_result(&self, kernel: usize) -> bool {
        self.last_to_read_a_result == Some(kernel)
    }

    pub(crate) fn in_kernel(&mut self, kernel: usize, held: u64, scratch: u64) {
        self.offer(Peak {
            held,
            scratch,
            kernel,
            is_inside: true,
        });
    }

    pub(crate) fn between_kernels(&mut self, next: usize, held: u64) {
        self.offer(Peak {
            held,
            scratch: 0,
            kernel: next,
            is_inside: false,
        });
    }

    fn offer(&mut self, moment: Peak) {
        if moment.held + moment.scratch > self.peak.held + self.peak.scratch {
            self.peak = moment;
        }
    }

    /// The most bytes that were in use, and what they were. `numbers` gives each kernel's final number.
    pub(crate) fn peak(self, numbers: &[Option<usize>]) -> (u64, PeakMemory) {
        let Peak {
            held,
            scratch,
            kernel,
            is_inside,
        } = self.peak;
        let is_live = |(index, result): &(usize, &Written)| {
            let outlasts_the_run =
                result.buffer.strong_count() > 0 && self.latest[&address(&result.buffer)] == *index;
            result.tensor.kernel < kernel + usize::from(is_inside)
                && (result.last_read >= kernel || outlasts_the_run)
        };
        let renumbered = |(_, Written { tensor, .. }): (_, &Written)| {
            Some(LiveTensor {
                kernel: (*numbers.get(tensor.kernel)?)?,
                ..*tensor
            })
        };
        let mut live: Vec<_> = self
            .results
            .iter()
            .enumerate()
            .filter(is_live)
            .filter_map(renumbered)
            .collect();
        live.sort_by_key(|tensor| Reverse(tensor.bytes));
        let memory = PeakMemory {
            weight_bytes: self.at_start.min(held),
            activation_bytes: held.saturating_sub(self.at_start),
            scratch_bytes: scratch,
            kernel: if is_inside { numbers[kernel] } else { None },
            live,
        };
        (held + scratch, memory)
    }
}

fn address(buffer: &BufferId) -> usize {
    buffer.as_ptr().addr()
}
