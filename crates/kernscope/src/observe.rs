//! Timing, profiling and debug mode.

use std::{fmt, sync::Arc, time::Duration};

use kernscope_profiler::{Benchmark, NoTime, OpenScope, Profile, Recording, Report, Time, Timer};
use kernscope_runtime::DebugMode;
use kernscope_tensor::Result;

use crate::Device;

/// What [`Device::time`] measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Times {
    /// The host's time from the start until the device had finished.
    pub wall: Duration,
    /// The time of all kernels. On a GPU with no timestamps it is [`Time::Host`]: the wall time without the
    /// uploads, which is an upper bound.
    pub kernel: Time,
    /// How far that may be off, if the GPU's timestamps are coarse. [`Device::report`] averages the doubt away.
    pub kernel_doubt: Option<Duration>,
    /// The time that the host spent handing data to the device.
    pub upload_wait: Duration,
    /// The time that the host spent blocked on reading results, and so on the kernels before them.
    pub download_wait: Duration,
}

impl fmt::Display for Times {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ms = |duration: Duration| duration.as_secs_f64() * 1e3;
        write!(f, "wall {:.3} ms, kernels {}", ms(self.wall), self.kernel)?;
        if let Some(doubt) = self.kernel_doubt {
            write!(f, " ±{:.3}", ms(doubt))?;
        }
        write!(
            f,
            ", upload {:.3} ms, download {:.3} ms",
            ms(self.upload_wait),
            ms(self.download_wait),
        )
    }
}

impl From<&Profile> for Times {
    fn from(profile: &Profile) -> Self {
        let kernel = match profile.kernel_time() {
            Time::Unavailable(NoTime::NoTimestamps) => {
                Time::Host(profile.wall.saturating_sub(profile.upload_wait))
            }
            measured => measured,
        };
        Self {
            wall: profile.wall,
            kernel,
            kernel_doubt: profile.kernel_doubt(),
            upload_wait: profile.upload_wait,
            download_wait: profile.download_wait,
        }
    }
}

/// Records the kernels of the thread that called [`Device::start_profile`]. Dropping it discards them.
#[must_use]
pub struct OpenProfile {
    device: Device,
    recording: Recording,
}

impl OpenProfile {
    /// Waits for the device, and gives the profile.
    pub fn finish(self) -> Result<Profile> {
        let mut waited = Ok(());
        let profile = self.recording.finish(|| {
            waited = self.device.wait();
            waited.is_ok()
        });
        waited.map(|()| profile)
    }
}

/// Seeing what happens inside.
impl Device {
    /// Runs `work`, waits for the device, and gives the times. It is [`Device::profile`] without the detail.
    ///
    /// ```
    /// let device = kernscope::Device::best();
    /// let x = device.randn([64, 64], 1)?;
    /// let (_, times) = device.time(|| x.matmul(&x))?;
    /// assert!(times.kernel.duration().unwrap() <= times.wall);
    /// # Ok::<(), kernscope::Error>(())
    /// ```
    pub fn time<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<(T, Times)> {
        let (result, profile) = self.profile(work)?;
        Ok((result, Times::from(&profile)))
    }

    /// Runs `work`, and records each kernel that it starts on this thread.
    ///
    /// The device is waited for once before and once after, and never in between. Profiles nest. An error
    /// or a panic in `work` discards only this profile; to keep it, return the error inside an `Ok`.
    ///
    /// ```
    /// let device = kernscope::Device::best();
    /// let x = device.tensor(&[1.0_f32, 2.0, 3.0, 4.0], [2, 2])?;
    /// let (y, profile) = device.profile(|| x.matmul(&x)?.softmax(-1))?;
    /// let names: Vec<_> = profile.kernels.iter().map(|record| &record.kernel.name).collect();
    /// assert_eq!(names, ["MatMul", "Softmax"]);
    /// assert_eq!((profile.new_tensors, profile.new_bytes), (1, 16));
    /// println!("{y}\n{profile}");
    /// # Ok::<(), kernscope::Error>(())
    /// ```
    pub fn profile<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<(T, Profile)> {
        let profile = self.start_profile()?;
        let result = work()?;
        Ok((result, profile.finish()?))
    }

    /// Starts what [`Device::profile`] does, for work that does not fit in a closure.
    pub fn start_profile(&self) -> Result<OpenProfile> {
        self.wait()?;
        Ok(OpenProfile {
            device: self.clone(),
            recording: self.engine().profiler().record(),
        })
    }

    /// Runs `work` many times, and gives each kernel's median time once the device is warm.
    ///
    /// The first run is accounted for apart, since it plans and compiles. [`Report::with_peaks`] adds the roofline.
    ///
    /// ```
    /// use std::time::Duration;
    /// use kernscope::{Benchmark, Device};
    ///
    /// let device = Device::best();
    /// let x = device.randn([64, 64], 1)?;
    /// let benchmark = Benchmark::new(Duration::from_millis(100), Duration::from_millis(100));
    /// let report = device.report(benchmark, || x.matmul(&x))?;
    /// assert!(report.runs >= 5 && report.kernels[0].spread.is_some());
    /// # Ok::<(), kernscope::Error>(())
    /// ```
    pub fn report<T>(
        &self,
        benchmark: Benchmark,
        mut work: impl FnMut() -> Result<T>,
    ) -> Result<Report> {
        self.wait()?;
        let run = || {
            // The result lives until the device is done, as it would for a real caller.
            let _result = work()?;
            self.wait()
        };
        let mut report = benchmark.report(self.engine().profiler(), run)?;
        report.driver = self.driver();
        Ok(report)
    }

    /// Groups the kernels that `work` starts under a name, in profiles and for `tracing`.
    pub fn scope<T>(&self, name: &str, work: impl FnOnce() -> T) -> T {
        self.engine().profiler().scope(name, work)
    }

    /// Groups the kernels that this thread starts under a name in profiles, until the result is dropped.
    pub fn enter_scope(&self, name: &str) -> OpenScope {
        self.engine().profiler().enter_scope(name)
    }

    /// Turns debug mode on or off for the kernels that start from now on, on any thread.
    ///
    /// ```
    /// use kernscope::{DebugMode, Device, OnNonFinite};
    ///
    /// let device = Device::best();
    /// device.set_debug(Some(DebugMode::new().on_non_finite(OnNonFinite::Fail)));
    /// let error = device.tensor(&[1.0_f32, -1.0], [2])?.log()?.to_host().unwrap_err();
    /// assert!(error.to_string().starts_with("Found NaN in the result of 'Log': 1 of 2 elements"));
    /// # Ok::<(), kernscope::Error>(())
    /// ```
    pub fn set_debug(&self, mode: Option<DebugMode>) {
        self.engine().set_debug(mode);
    }

    /// Replaces the timer behind profiles, log lines and spans, so that a test can have fixed times.
    pub fn set_timer(&self, timer: Arc<dyn Timer>) {
        self.engine().profiler().set_timer(timer);
    }
}
