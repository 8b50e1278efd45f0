//! A timer and a logger that tests can predict and read.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kernscope::{
    DebugMode, Device, Dispatch, Lap, LogEntry, Logger, Result, Time, Timer, Timing, Wgsl,
    WgslKernel,
};

/// Gives 10 ms to the first kernel that ends, 20 ms to the second, and so on.
#[derive(Default)]
pub(crate) struct SteppingTimer(AtomicU64);

impl SteppingTimer {
    pub(crate) fn install(device: &Device) -> Arc<Self> {
        let timer = Arc::new(Self::default());
        device.set_timer(timer.clone());
        timer
    }

    pub(crate) fn uses(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

impl Timer for SteppingTimer {
    fn time(&self, launch: &mut dyn FnMut() -> Vec<Lap>) -> Timing {
        launch();
        Time::Gpu(Duration::from_millis(
            10 * (self.0.fetch_add(1, Ordering::Relaxed) + 1),
        ))
        .into()
    }
}

/// Keeps debug mode's lines, with single spaces between their words.
#[derive(Default)]
pub(crate) struct Log(Mutex<Vec<String>>);

impl Log {
    /// Turns debug mode on.
    pub(crate) fn install(device: &Device, mode: DebugMode) -> Arc<Self> {
        let log = Arc::new(Self::default());
        device.set_debug(Some(mode.logger(log.clone())));
        log
    }

    /// Checks how each line since the last check starts.
    #[track_caller]
    pub(crate) fn assert_starts(&self, starts: &[&str]) {
        let lines = std::mem::take(&mut *self.0.lock().unwrap());
        let matches = lines
            .iter()
            .zip(starts)
            .all(|(line, start)| line.starts_with(start));
        assert!(
            matches && lines.len() == starts.len(),
            "expected {starts:#?}, got {lines:#?}"
        );
    }
}

impl Logger for Log {
    fn kernel(&self, entry: &LogEntry<'_>) {
        self.0.lock().unwrap().push(
            entry
                .to_string()
                .split_whitespace()
                .collect::<Vec<_>>()
                .join(" "),
        );
    }

    fn warning(&self, message: &str) {
        self.0.lock().unwrap().push(message.to_owned());
    }
}

/// Makes attention run as its parts, by offering a softmax kernel that then declines every call.
pub(crate) fn split_attention(device: &Device) -> Result<()> {
    let shader = Wgsl::new("scale.wgsl", include_str!("../user_kernels/scale.wgsl"));
    device.register(
        &WgslKernel::replacing("Softmax", shader)
            .dispatch(|_| Ok(Dispatch::decline("it is a stand-in"))),
    )
}
