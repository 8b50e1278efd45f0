//! Checks whose outcome arrives after the call that asked for them has returned.

use std::sync::Arc;

use kernscope_tensor::{Bytes, Result};

use crate::pending::Pending;

/// A few bytes that the device will write about some work, and the rule that turns them into an error or none.
#[derive(Clone)]
pub struct DeferredCheck {
    report: Pending<Bytes>,
    rule: Arc<ReportRule>,
}

type ReportRule = dyn Fn(&[u32]) -> Result<()> + Send + Sync;

impl DeferredCheck {
    /// `rule` gets the report as 32-bit words, once it has arrived.
    pub fn new(
        report: Pending<Bytes>,
        rule: impl Fn(&[u32]) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self {
            report,
            rule: Arc::new(rule),
        }
    }

    /// The report, to wait for.
    pub fn report(&self) -> &Pending<Bytes> {
        &self.report
    }

    /// Whether the work was sound, if the report has arrived.
    pub fn outcome(&self) -> Option<Result<()>> {
        let bytes = match self.report.get()? {
            Ok(bytes) => bytes,
            Err(error) => return Some(Err(error.clone())),
        };
        let (words, _) = bytes.as_chunks();
        let words: Vec<_> = words.iter().copied().map(u32::from_le_bytes).collect();
        Some((self.rule)(&words))
    }
}
