//! A thread that polls the device for callers who await a result, since wgpu calls back only from a poll.

use std::sync::mpsc::{SyncSender, sync_channel};

use kernscope_tensor::Result;

use crate::device::Context;

/// The thread starts with the first request, and ends when this is dropped.
#[derive(Default)]
pub(super) struct Watcher(Option<SyncSender<()>>);

impl Watcher {
    /// Has the thread wait for everything that was submitted so far.
    pub(super) fn watch(&mut self, context: &Context) -> Result<()> {
        let requests = match &self.0 {
            Some(requests) => requests,
            None => {
                let (requests, received) = sync_channel(1);
                let context = context.clone();
                let watch = move || received.iter().try_for_each(|()| context.wait());
                std::thread::Builder::new()
                    .name("kernscope poll".to_owned())
                    .spawn(watch)?;
                self.0.insert(requests)
            }
        };
        // If a request is still waiting, its poll covers this one. If the thread has ended, the device has
        // failed, and that has resolved every read.
        let _ = requests.try_send(());
        Ok(())
    }
}
