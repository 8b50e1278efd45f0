//! Sees to it that results arrive for callers who await them. A browser calls back by itself, so it needs no thread.

use kernscope_tensor::Result;

use crate::device::DeviceContext;

#[derive(Default)]
pub(super) struct Poller(());

impl Poller {
    /// Waits only until the browser has accepted what was submitted, which is all that a delivery needs of its caller.
    pub(super) fn request_poll(&mut self, context: &DeviceContext) -> Result<()> {
        context.confirm(true)
    }
}
