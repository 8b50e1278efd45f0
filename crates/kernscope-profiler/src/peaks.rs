//! What a device can do at best.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::{fmt, io, path::Path};

use serde::{Deserialize, Serialize};

use crate::text::rate;

/// The measured limits of a device, which are the roofs of its roofline.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Peaks {
    /// Arithmetic in `f32`.
    pub flops_per_second: f64,
    /// Arithmetic in products of `f16`, if the device has that type.
    pub f16_flops_per_second: Option<f64>,
    /// Reads and writes of its memory.
    pub bytes_per_second: f64,
    /// What one more dispatch adds to a run, however little it does.
    pub dispatch_ms: f64,
    /// The time that timestamps give for such a dispatch, if the device has them. No kernel reads as less.
    pub floor_ms: Option<f64>,
}

impl Peaks {
    /// Peaks with nothing known of `f16` or of timestamps.
    pub fn new(flops_per_second: f64, bytes_per_second: f64, dispatch_ms: f64) -> Self {
        Self { flops_per_second, bytes_per_second, dispatch_ms, ..Self::default() }
    }

    /// Whether a time can be worked out from them. Those of an edited file may be zero.
    pub(crate) fn are_usable(&self) -> bool {
        let rates =
            [self.flops_per_second, self.bytes_per_second].into_iter().chain(self.f16_flops_per_second);
        rates.into_iter().all(|rate| rate.is_finite() && rate > 0.0) && self.dispatch_ms >= 0.0
    }

    /// The peaks that are kept in `folder` under `key`, which names the device and all else that they depend on.
    /// If there are none, `measure` gives them.
    ///
    /// One process measures at a time, since two would each find half of a device. A file that is corrupt or of
    /// another version is replaced. A folder that cannot be written is no error: nothing is kept.
    #[doc(hidden)]
    pub fn cached<E>(folder: &Path, key: &str, measure: impl FnOnce() -> Result<Self, E>) -> Result<Self, E> {
        let path = folder.join("peaks.json");
        let find = |cache: &Cache| cache.devices.get(key).copied().filter(Self::are_usable);
        if let Some(peaks) = find(&Cache::read(&path)) {
            return Ok(peaks);
        }
        let lock = fs::create_dir_all(folder).and_then(|()| File::create(folder.join("peaks.lock")));
        let lock = lock.and_then(|lock| lock.lock().map(|()| lock));
        let mut cache = Cache::read(&path);
        let peaks = find(&cache).map_or_else(measure, Ok)?;
        if lock.is_ok() {
            cache.devices.insert(key.to_owned(), peaks);
            let _ = cache.replace(&path);
        }
        Ok(peaks)
    }
}

impl fmt::Display for Peaks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} in f32, ", rate(self.flops_per_second, "FLOP/s"))?;
        if let Some(half) = self.f16_flops_per_second {
            write!(f, "{} in f16, ", rate(half, "FLOP/s"))?;
        }
        write!(f, "{}, {:.1} µs a dispatch", rate(self.bytes_per_second, "B/s"), 1e3 * self.dispatch_ms)
    }
}

#[derive(Serialize, Deserialize)]
struct Cache {
    version: u32,
    devices: BTreeMap<String, Peaks>,
}

impl Cache {
    const VERSION: u32 = 1;

    fn read(path: &Path) -> Self {
        let saved = fs::read(path).ok().and_then(|json| serde_json::from_slice::<Self>(&json).ok());
        let saved = saved.filter(|cache| cache.version == Self::VERSION);
        saved.unwrap_or(Self { version: Self::VERSION, devices: BTreeMap::new() })
    }

    /// Readers take no lock, so the file changes in one step. Only the holder of the lock writes the draft.
    fn replace(&self, path: &Path) -> io::Result<()> {
        let draft = path.with_extension("draft");
        fs::write(&draft, serde_json::to_vec_pretty(self)?)?;
        fs::rename(draft, path)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};
    use std::{thread, time::Duration};

    use super::*;

    #[test]
    fn a_version_1_cache_is_read_and_a_bad_one_is_replaced() {
        let (folder, measured) = (tempfile::tempdir().unwrap(), Peaks::new(1.0, 2.0, 3.0));
        let sample = include_str!("peaks_v1.json");
        let open = |contents: &str| {
            fs::write(folder.path().join("peaks.json"), contents).unwrap();
            let first = Peaks::cached(folder.path(), "Example GPU", || Ok::<_, ()>(measured));
            assert_eq!(Peaks::cached(folder.path(), "Example GPU", || Err(())), first);
            first.unwrap()
        };
        assert_eq!(
            open(sample).to_string(),
            "1.00 TFLOP/s in f32, 4.00 TFLOP/s in f16, 100 GB/s, 2.0 µs a dispatch"
        );
        for (from, to) in
            [("\"version\": 1", "\"version\": 2"), ("}", ""), ("1e11", "0"), ("Example", "Other")]
        {
            assert_eq!(open(&sample.replace(from, to)), measured, "with {to:?} for {from:?}");
        }
    }

    #[test]
    fn callers_who_come_together_measure_once_and_a_failure_keeps_nothing() {
        let (folder, count) = (tempfile::tempdir().unwrap(), AtomicUsize::new(0));
        assert_eq!(Peaks::cached(folder.path(), "gpu", || Err("lost")), Err("lost"));
        let measure = || {
            thread::sleep(Duration::from_millis(50));
            Ok::<_, ()>(Peaks::new(1.0, 2.0, count.fetch_add(1, Ordering::Relaxed) as f64))
        };
        thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| {
                    assert_eq!(Peaks::cached(folder.path(), "gpu", measure).unwrap().dispatch_ms, 0.0)
                });
            }
        });
        let not_a_folder = folder.path().join("peaks.json");
        assert_eq!(Peaks::cached(&not_a_folder, "gpu", measure).unwrap().dispatch_ms, 1.0);
    }
}
