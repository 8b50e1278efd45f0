//! A thread that polls the device for callers who await a result, since wgpu calls back only from a poll.

use std::sync::mpsc::{SyncSender, sync_channel};

use kernscope_platform::threads;
use kernscope_tensor::Result;

use crate::device::DeviceContext;

/// The thread starts with the first request, and ends when this is dropped.
#[derive(Default)]
pub(super) struct Poller {
    requests: Option<SyncSender<()>>,
}

impl Poller {
    /// Has the thread wait for everything that was submitted so far.
    pub(super) fn request_poll(&mut self, context: &DeviceContext) -> Result<()> {
        let requests = match &self.requests {
            Some(requests) => requests,
            None => self.requests.insert(start_thread(context.clone())?),
        };
        // If a request is still waiting, its poll covers this one. If the thread has ended, the device has
        // failed, and that has resolved every read.
        let _ = requests.try_send(());
        Ok(())
    }
}

fn start_thread(context: DeviceContext) -> Result<SyncSender<()>> {
    let (sender, requests) = sync_channel(1);
    threads::spawn("kernscope poll", move || {
        for () in requests {
            if context.wait().is_err() {
                break;
            }
        }
    })?;
    Ok(sender)
}
