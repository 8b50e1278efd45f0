//! Tasks that wait for a result from the device, such as the log line of a kernel. They finish in order.

use std::collections::VecDeque;

use parking_lot::{Mutex, ReentrantMutex};

/// It returns whether it is done, and is called again if not.
type DeferredTask = Box<dyn FnMut(WorkStatus) -> bool + Send>;

/// What is known of the work that a task waits for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum WorkStatus {
    /// It may not have run yet.
    Unknown,
    /// It has run, so its results are at most moments away, on whichever thread polled the device.
    Finished,
    /// Its results will never come.
    Abandoned,
}

#[derive(Default)]
pub(crate) struct DeferredTasks {
    queue: Mutex<TaskQueue>,
    /// Held while tasks run, to keep them in order.
    running: ReentrantMutex<()>,
}

#[derive(Default)]
struct TaskQueue {
    /// Oldest first, each with the number of tasks that were added before it.
    waiting: VecDeque<(u64, DeferredTask)>,
    total_added: u64,
}

impl DeferredTasks {
    pub(crate) fn push(&self, task: impl FnMut(WorkStatus) -> bool + Send + 'static) {
        let mut queue = self.queue.lock();
        let number = queue.total_added;
        queue.waiting.push_back((number, Box::new(task)));
        queue.total_added += 1;
        drop(queue);
        self.run_ready();
    }

    pub(crate) fn total_added(&self) -> u64 {
        self.queue.lock().total_added
    }

    /// Runs the tasks whose results have arrived.
    pub(crate) fn run_ready(&self) {
        self.run(|_| WorkStatus::Unknown);
    }

    /// Runs tasks until one is not done. `status_of` is given each one's number.
    pub(crate) fn run(&self, status_of: impl Fn(u64) -> WorkStatus) {
        let _in_order = self.running.lock();
        loop {
            // The queue is not locked while a task runs, since a logger may use the device.
            let next = self.queue.lock().waiting.pop_front();
            let Some((number, mut task)) = next else {
                return;
            };
            let status = status_of(number);
            let is_done = task(status);
            if !is_done && status != WorkStatus::Abandoned {
                self.queue.lock().waiting.push_front((number, task));
                return;
            }
        }
    }
}
