//! The log of what each thread does, while something observes it.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, ThreadId};
use std::{panic::Location, sync::Arc};

use parking_lot::Mutex;

use crate::clock::Instant;
use crate::{Activity, BufferId, Kernel, Lap, Timing, Usage};

/// One run of a kernel, before its times are known.
#[derive(Clone)]
pub(crate) struct LaunchedKernel {
    pub(crate) kernel: Arc<Kernel>,
    pub(crate) caller: &'static Location<'static>,
    pub(crate) script_line: Option<Arc<str>>,
    pub(crate) timing: Timing,
    pub(crate) laps: Vec<Lap>,
    pub(crate) usage_before: Usage,
}

/// Kernels, scopes and activities nest as the frames of a stack do.
#[derive(Clone)]
pub(crate) enum FrameKind {
    Kernel,
    Scope(String),
    Activity(Activity),
}

#[derive(Clone)]
pub(crate) enum ThreadEvent {
    Open {
        kind: FrameKind,
        at: Instant,
    },
    /// The innermost frame ends.
    Close {
        /// Only the frame of a kernel that did not panic has this.
        launched: Option<LaunchedKernel>,
        at: Instant,
        usage: Usage,
    },
    /// The latest kernel uses these buffers. Each write comes with its bytes.
    Touch {
        reads: Vec<BufferId>,
        writes: Vec<(BufferId, u64)>,
    },
}

/// The events of the threads that use one device.
pub(crate) struct EventLog {
    usage: Box<dyn Fn() -> Usage + Send + Sync>,
    /// Only a thread with an open recording or frame has an entry.
    threads: Mutex<HashMap<ThreadId, ThreadLog>>,
    /// The length of `threads`, readable without its lock.
    thread_count: AtomicUsize,
}

/// Nested recordings read overlapping stretches of the same events.
#[derive(Default)]
struct ThreadLog {
    recordings: usize,
    events: Vec<ThreadEvent>,
    open_frames: usize,
    /// For each open kernel, the laps of the kernels that have run inside it.
    nested_laps: Vec<Vec<Lap>>,
}

impl ThreadLog {
    fn push(&mut self, event: ThreadEvent) {
        if self.recordings > 0 {
            self.events.push(event);
        }
    }
}

impl EventLog {
    pub(crate) fn new(usage: impl Fn() -> Usage + Send + Sync + 'static) -> Self {
        Self {
            usage: Box::new(usage),
            threads: Mutex::default(),
            thread_count: AtomicUsize::new(0),
        }
    }

    /// The memory that is in use on the device now.
    pub(crate) fn usage(&self) -> Usage {
        (self.usage)()
    }

    pub(crate) fn is_observing_thread(&self) -> bool {
        self.thread_count.load(Ordering::Relaxed) > 0
            && self.threads.lock().contains_key(&thread::current().id())
    }

    pub(crate) fn push(&self, event: ThreadEvent) {
        self.with_thread(|thread| thread.push(event));
    }

    pub(crate) fn open_frame(&self, kind: FrameKind) -> FrameGuard<'_> {
        let is_kernel = matches!(kind, FrameKind::Kernel);
        self.with_thread(|thread| {
            thread.open_frames += 1;
            if is_kernel {
                thread.nested_laps.push(Vec::new());
            }
            let at = Instant::now();
            thread.push(ThreadEvent::Open { kind, at });
        });
        FrameGuard {
            log: self,
            is_kernel,
            launched: None,
        }
    }

    /// Opens a scope on a thread, until [`EventLog::close_scope`].
    pub(crate) fn open_scope(&self, id: ThreadId, name: &str) {
        let open = ThreadEvent::Open {
            kind: FrameKind::Scope(name.to_owned()),
            at: Instant::now(),
        };
        self.with_log_of(id, |thread| {
            thread.open_frames += 1;
            thread.push(open);
        });
    }

    pub(crate) fn close_scope(&self, id: ThreadId) {
        let close = ThreadEvent::Close {
            launched: None,
            at: Instant::now(),
            usage: self.usage(),
        };
        self.with_log_of(id, |thread| {
            thread.open_frames -= 1;
            thread.push(close);
        });
    }

    /// Starts to keep a thread's events, and returns the index that the next will have.
    pub(crate) fn start_recording(&self, id: ThreadId) -> usize {
        self.with_log_of(id, |thread| {
            thread.recordings += 1;
            thread.events.len()
        })
    }

    /// A thread's events from an index on. They are left in place if another recording needs them too.
    pub(crate) fn take_events(&self, id: ThreadId, first: usize) -> Vec<ThreadEvent> {
        self.with_log_of(id, |thread| {
            if thread.recordings == 1 {
                thread.events.split_off(first)
            } else {
                thread.events[first..].to_vec()
            }
        })
    }

    pub(crate) fn end_recording(&self, id: ThreadId) {
        self.with_log_of(id, |thread| thread.recordings -= 1);
    }

    fn with_thread<R>(&self, access: impl FnOnce(&mut ThreadLog) -> R) -> R {
        self.with_log_of(thread::current().id(), access)
    }

    fn with_log_of<R>(&self, id: ThreadId, access: impl FnOnce(&mut ThreadLog) -> R) -> R {
        let mut threads = self.threads.lock();
        let thread = threads.entry(id).or_default();
        let result = access(thread);
        if thread.recordings == 0 && thread.open_frames == 0 {
            threads.remove(&id);
        }
        self.thread_count.store(threads.len(), Ordering::Relaxed);
        result
    }
}

/// An open kernel, scope or activity. Dropping it closes it, so a panic leaves the thread's log balanced.
pub(crate) struct FrameGuard<'a> {
    log: &'a EventLog,
    is_kernel: bool,
    launched: Option<LaunchedKernel>,
}

impl FrameGuard<'_> {
    /// Adds the laps of nested kernels to this kernel's, and reports them all to the enclosing kernel.
    pub(crate) fn exchange_laps(&self, laps: &mut Vec<Lap>) {
        self.log.with_thread(|thread| {
            let Some((nested, enclosing)) = thread.nested_laps.split_last_mut() else {
                return;
            };
            laps.splice(0..0, nested.drain(..));
            if let Some(outer) = enclosing.last_mut() {
                outer.extend_from_slice(laps);
            }
        });
    }

    pub(crate) fn close(mut self, launched: LaunchedKernel) {
        self.launched = Some(launched);
    }
}

impl Drop for FrameGuard<'_> {
    fn drop(&mut self) {
        let close = ThreadEvent::Close {
            launched: self.launched.take(),
            at: Instant::now(),
            usage: self.log.usage(),
        };
        self.log.with_thread(|thread| {
            thread.open_frames -= 1;
            if self.is_kernel {
                thread.nested_laps.pop();
            }
            thread.push(close);
        });
    }
}
