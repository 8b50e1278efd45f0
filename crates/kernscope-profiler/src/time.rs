//! Measured times, and times that are still being measured.

use std::time::Duration;
use std::{fmt, iter::Sum, sync::Arc};

use crate::clock::Instant;

/// A measurement together with the clock that took it, or the reason why there is none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Time {
    /// Measured by the GPU's own timestamps.
    Gpu(Duration),
    /// Measured by the host's clock.
    Host(Duration),
    /// Not measured.
    Unavailable(NoTime),
}

/// Why a [`Time`] is unavailable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NoTime {
    /// There was no work, as for an empty tensor.
    NothingRan,
    /// The work took less than one tick of the GPU's clock.
    BelowResolution,
    /// The device has no timestamp queries.
    NoTimestamps,
    /// The driver gave an error value, or a zero, stale or decreasing timestamp.
    BadTimestamps,
    /// The work was never submitted, or the device failed before it finished.
    NeverFinished,
}

impl fmt::Display for NoTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::NothingRan => "nothing ran",
            Self::BelowResolution => "below resolution",
            Self::NoTimestamps => "no timestamps",
            Self::BadTimestamps => "bad timestamps",
            Self::NeverFinished => "never finished",
        })
    }
}

impl Time {
    /// The duration by either clock.
    pub fn duration(self) -> Option<Duration> {
        match self {
            Self::Gpu(duration) | Self::Host(duration) => Some(duration),
            Self::Unavailable(_) => None,
        }
    }

    /// The duration by either clock, in milliseconds.
    pub fn ms(self) -> Option<f64> {
        self.duration().map(milliseconds)
    }

    /// The duration, only if the GPU measured it.
    pub fn gpu(self) -> Option<Duration> {
        if let Self::Gpu(duration) = self {
            Some(duration)
        } else {
            None
        }
    }

    /// What the GPU's clock read, which is zero for work below its resolution.
    pub(crate) fn gpu_reading(self) -> Option<Duration> {
        match self {
            Self::Unavailable(NoTime::BelowResolution) => Some(Duration::ZERO),
            _ => self.gpu(),
        }
    }

    /// What is left of this time without a part of it.
    pub(crate) fn without(self, part: Self) -> Self {
        match (self, part) {
            (Self::Gpu(whole), Self::Gpu(part)) => Self::Gpu(whole.saturating_sub(part)),
            (Self::Host(whole), Self::Host(part)) => Self::Host(whole.saturating_sub(part)),
            _ => self,
        }
    }
}

pub(crate) fn milliseconds(duration: Duration) -> f64 {
    duration.as_nanos() as f64 / 1e6
}

/// A total is unavailable if a part that may have taken time is. The two clocks are never added
/// together: where there are GPU times, the total is theirs alone.
impl Sum for Time {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        let mut gpu: Option<Duration> = None;
        let mut host: Option<Duration> = None;
        let mut reason_for_nothing = NoTime::NothingRan;
        for part in parts {
            match part {
                Self::Gpu(duration) => *gpu.get_or_insert_default() += duration,
                Self::Host(duration) => *host.get_or_insert_default() += duration,
                Self::Unavailable(NoTime::NothingRan) => {}
                Self::Unavailable(NoTime::BelowResolution) => {
                    reason_for_nothing = NoTime::BelowResolution;
                }
                Self::Unavailable(_) => return part,
            }
        }
        let total = gpu.map(Self::Gpu).or(host.map(Self::Host));
        total.unwrap_or(Self::Unavailable(reason_for_nothing))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Gpu(duration) => f.pad(&format!("{:.3} ms", milliseconds(duration))),
            Self::Host(duration) => f.pad(&format!("{:.3} ms (host)", milliseconds(duration))),
            Self::Unavailable(reason) => reason.fmt(f),
        }
    }
}

/// A [`Time`] that may not be known until the device has caught up.
#[derive(Clone, Debug)]
pub struct Timing(TimingKind);

#[derive(Clone, Debug)]
enum TimingKind {
    Known(Time),
    Coarse { reading: Time, step: Duration },
    Pending(Arc<dyn PendingTime>),
}

/// A time that a device is still measuring.
pub(crate) trait PendingTime: fmt::Debug + Send + Sync {
    /// The time, if it has arrived. With `has_run`, the device is known to have run the work, so the time is at
    /// most moments away, and this waits for it.
    fn resolve(&self, has_run: bool) -> Option<Time>;

    /// Where it begins, if it has arrived and is valid.
    fn gpu_start(&self) -> Option<GpuStart>;

    /// The step of the clock that took it, if that is coarse. It is known once the time has arrived.
    fn clock_step(&self) -> Option<Duration>;
}

/// The total of several times.
#[derive(Debug)]
struct TotalTime(Vec<Timing>);

impl PendingTime for TotalTime {
    fn resolve(&self, has_run: bool) -> Option<Time> {
        let parts: Option<Vec<Time>> = self.0.iter().map(|part| part.resolve(has_run)).collect();
        Some(parts?.into_iter().sum())
    }

    fn gpu_start(&self) -> Option<GpuStart> {
        self.0.iter().find_map(Timing::gpu_start)
    }

    fn clock_step(&self) -> Option<Duration> {
        self.0.iter().find_map(Timing::clock_step)
    }
}

/// Where a resolved [`Timing`] begins on the GPU's clock.
#[derive(Clone, Copy, Debug)]
pub(crate) struct GpuStart {
    pub(crate) tick: u64,
    pub(crate) period_ns: f64,
    /// When the host finished the batch that holds it, and so before it began.
    pub(crate) encoded: Instant,
}

impl Timing {
    /// What a clock that advances in long steps read, as a browser's does. A report averages such readings.
    pub fn coarse(reading: Duration, step: Duration) -> Self {
        let reading = if reading.is_zero() {
            Time::Unavailable(NoTime::BelowResolution)
        } else {
            Time::Gpu(reading)
        };
        Self(TimingKind::Coarse { reading, step })
    }

    /// The time, if it is known yet.
    pub fn get(&self) -> Option<Time> {
        self.resolve(false)
    }

    /// The step of the clock, if it is so coarse that the time may be off by that much. Ask once the time is known.
    pub fn clock_step(&self) -> Option<Duration> {
        match &self.0 {
            TimingKind::Known(_) => None,
            TimingKind::Coarse { step, .. } => Some(*step),
            TimingKind::Pending(time) => time.clock_step(),
        }
    }

    pub(crate) fn pending(time: Arc<dyn PendingTime>) -> Self {
        Self(TimingKind::Pending(time))
    }

    /// See [`PendingTime::resolve`].
    pub(crate) fn resolve(&self, has_run: bool) -> Option<Time> {
        match &self.0 {
            TimingKind::Known(time) | TimingKind::Coarse { reading: time, .. } => Some(*time),
            TimingKind::Pending(time) => time.resolve(has_run),
        }
    }

    pub(crate) fn gpu_start(&self) -> Option<GpuStart> {
        match &self.0 {
            TimingKind::Known(_) | TimingKind::Coarse { .. } => None,
            TimingKind::Pending(time) => time.gpu_start(),
        }
    }
}

impl From<Time> for Timing {
    fn from(time: Time) -> Self {
        Self(TimingKind::Known(time))
    }
}

/// One program that a kernel launched.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Lap {
    /// The program's label.
    pub program: Arc<str>,
    /// How long it ran.
    pub timing: Timing,
    /// Its WGSL, if it is a shader.
    pub shader: Option<Arc<str>>,
}

impl Lap {
    /// The label of a lap in which the host only waits for the kernels before this one.
    pub const WAIT: &str = "wait for inputs";

    /// Pairs a program with its time.
    pub fn new(program: impl Into<Arc<str>>, timing: impl Into<Timing>) -> Self {
        Self {
            program: program.into(),
            timing: timing.into(),
            shader: None,
        }
    }

    /// Adds the program's WGSL, which a saved profile then holds.
    #[must_use]
    pub fn with_shader(self, wgsl: Arc<str>) -> Self {
        Self {
            shader: Some(wgsl),
            ..self
        }
    }
}

/// Decides how long a kernel took. Tests replace it to get fixed times.
pub trait Timer: Send + Sync {
    /// Calls `launch` once and returns the kernel's time. `launch` queues the kernel, with any nested
    /// ones, and returns the programs that they launched.
    fn time(&self, launch: &mut dyn FnMut() -> Vec<Lap>) -> Timing;
}

/// The default [`Timer`]: the total of the programs' times, as their device measured them.
#[derive(Clone, Copy, Debug)]
pub struct DeviceTimer;

impl Timer for DeviceTimer {
    fn time(&self, launch: &mut dyn FnMut() -> Vec<Lap>) -> Timing {
        let laps = launch();
        if let [only] = &laps[..] {
            return only.timing.clone();
        }
        let parts = laps.into_iter().map(|lap| lap.timing).collect();
        Timing::pending(Arc::new(TotalTime(parts)))
    }
}

#[cfg(test)]
mod tests {
    use super::Time::{Gpu, Host, Unavailable};
    use super::*;

    #[test]
    fn a_total_never_hides_a_gap_or_mixes_clocks() {
        let ms = Duration::from_millis;
        let total = |parts: &[Time]| parts.iter().copied().sum::<Time>();
        assert_eq!(
            total(&[
                Gpu(ms(1)),
                Host(ms(9)),
                Unavailable(NoTime::BelowResolution),
                Gpu(ms(2))
            ]),
            Gpu(ms(3))
        );
        assert_eq!(
            total(&[Gpu(ms(1)), Unavailable(NoTime::BadTimestamps)]),
            Unavailable(NoTime::BadTimestamps)
        );
        assert_eq!(total(&[]), Unavailable(NoTime::NothingRan));
    }
}
