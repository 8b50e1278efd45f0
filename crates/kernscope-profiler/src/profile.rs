//! What a recording found.

use std::{panic::Location, sync::Arc, time::Duration};

use crate::coarse::CoarseClock;
use crate::{Interval, Kernel, Lap, PeakMemory, Span, Time, Usage};

/// The kernels that one thread ran during a recording, with their times and memory.
///
/// It prints as its [`Report`](crate::Report) does. Memory is that of the whole device, so other threads' tensors count too.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Profile {
    /// The name of the device.
    pub device: String,
    /// The host's time from the start until the device had finished.
    pub wall: Duration,
    /// The part of that which the host spent handing data to the device.
    pub upload_wait: Duration,
    /// The part of that which the host spent blocked on reading results, and so on the kernels before them.
    pub download_wait: Duration,
    /// The growth in bytes in use.
    pub new_bytes: i64,
    /// The growth in live tensors.
    pub new_tensors: i64,
    /// The most bytes that were in use, with kernels' scratch memory.
    pub peak_bytes: u64,
    /// What those bytes were.
    pub memory: PeakMemory,
    /// A record for each kernel, in the order in which they started.
    pub kernels: Vec<Record>,
    /// The same kernels, nested in the scopes and kernels that enclosed them.
    pub tree: Vec<TreeNode>,
    /// The step of the GPU's timestamps, if it is coarse. Each program's time may then be off by that much.
    pub clock_step: Option<Duration>,
    pub(crate) spans: Vec<Span>,
}

impl Profile {
    /// The time of all kernels, with nested ones counted once.
    pub fn kernel_time(&self) -> Time {
        self.tree.iter().map(|node| node.total).sum()
    }

    /// How far [`Profile::kernel_time`] may be off, if the GPU's timestamps are coarse.
    pub fn kernel_doubt(&self) -> Option<Duration> {
        self.coarse_clock().map(CoarseClock::doubt)
    }

    /// The clock of all kernels together, if it is coarse.
    pub(crate) fn coarse_clock(&self) -> Option<CoarseClock> {
        Some(CoarseClock {
            step: self.clock_step?,
            programs: self.kernels.iter().map(|record| record.gpu_programs).sum(),
        })
    }
}

/// One run of a kernel.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Record {
    /// Its name, inputs, outputs, source nodes and cost.
    pub kernel: Arc<Kernel>,
    /// Its time, with the kernels nested in it.
    pub time: Time,
    /// Its time without them.
    pub self_time: Time,
    /// Each program that it launched.
    pub programs: Vec<ProgramTime>,
    /// The growth in bytes in use while it ran.
    pub bytes_added: i64,
    /// The growth in live tensors while it ran.
    pub tensors_added: i64,
    /// The running totals after it.
    pub totals: Usage,
    /// The code that asked for it.
    pub caller: &'static Location<'static>,
    /// The line of a script that asked for it, if [`on_behalf_of`](crate::on_behalf_of) gave one.
    pub script_line: Option<Arc<str>>,
    pub(crate) depth: usize,
    pub(crate) host: Interval,
    pub(crate) gpu: Option<Interval>,
    /// How many programs the GPU's clock timed for it, without those of the kernels nested in it.
    pub(crate) gpu_programs: usize,
    /// Whether it reads the result of an earlier kernel of the profile.
    pub(crate) follows_a_kernel: bool,
}

/// A program that a kernel launched, and its time.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ProgramTime {
    /// The program's label.
    pub name: Arc<str>,
    /// How long it ran.
    pub time: Time,
    /// Its WGSL, if it is a shader.
    pub shader: Option<Arc<str>>,
}

impl ProgramTime {
    pub(crate) fn of(lap: &Lap, time: Time) -> Self {
        Self {
            name: lap.program.clone(),
            time,
            shader: lap.shader.clone(),
        }
    }
}

/// A scope or a kernel, with what ran inside it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TreeNode {
    /// The name of the scope or kernel.
    pub name: String,
    /// For a kernel, its index in [`Profile::kernels`].
    pub kernel: Option<usize>,
    /// The time of everything inside.
    pub total: Time,
    /// For a scope, the time outside its inner scopes. For a kernel, the time outside its inner kernels.
    pub self_time: Time,
    /// What ran inside, in order.
    pub children: Vec<TreeNode>,
}
