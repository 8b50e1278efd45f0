//! The peaks that were measured before, on disk. `docs/profiling.md` gives the format.

use std::collections::BTreeMap;
use std::{io, path::Path};

use kernscope_platform::files;
use kernscope_profiler::Peaks;
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;

/// The peaks that are kept in `folder` under `key`, which names the device and all else that they depend on.
/// If there are none, or if they are not plausible, `measure` gives them.
///
/// Only steady and plausible peaks are kept. One process measures at a time, since two would each find half of a
/// device. A file that is corrupt or of another version is replaced. A folder that cannot be written is no error.
pub(super) fn cached<E>(
    folder: &Path,
    key: &str,
    is_plausible: impl Fn(Peaks) -> bool,
    measure: impl FnOnce() -> Result<Peaks, E>,
) -> Result<Peaks, E> {
    let path = folder.join("peaks.json");
    let is_trusted = |peaks: &Peaks| peaks.are_usable() && !peaks.unsteady && is_plausible(*peaks);
    let find = |file: &PeaksFile| file.devices.get(key).copied().filter(is_trusted);
    if let Some(peaks) = find(&PeaksFile::read(&path)) {
        return Ok(peaks);
    }

    let Ok(_lock) = files::lock(&folder.join("peaks.lock")) else {
        return measure();
    };
    // Another process may have measured while this one waited for the lock.
    let mut file = PeaksFile::read(&path);
    if let Some(peaks) = find(&file) {
        return Ok(peaks);
    }
    let peaks = measure()?;
    if is_trusted(&peaks) {
        file.devices.insert(key.to_owned(), peaks);
    } else {
        file.devices.remove(key);
    }
    let _ = file.write(&path);
    Ok(peaks)
}

#[derive(Serialize, Deserialize)]
struct PeaksFile {
    version: u32,
    devices: BTreeMap<String, Peaks>,
}

impl PeaksFile {
    fn read(path: &Path) -> Self {
        if let Ok(json) = files::read(path)
            && let Ok(file) = serde_json::from_slice::<Self>(&json)
            && file.version == VERSION
        {
            return file;
        }
        Self {
            version: VERSION,
            devices: BTreeMap::new(),
        }
    }

    /// Readers take no lock, so the file changes in one step.
    fn write(&self, path: &Path) -> io::Result<()> {
        files::replace(path, &serde_json::to_vec_pretty(self)?)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};
    use std::{fs, thread, time::Duration};

    use super::*;

    const SAMPLE: &str = include_str!("peaks_v1.json");
    const KEY: &str = "Example GPU";

    fn kept_in(folder: &Path) -> Option<Peaks> {
        cached(folder, KEY, |_| true, || Err(())).ok()
    }

    fn measure_in(folder: &Path, measured: Peaks, is_plausible: fn(Peaks) -> bool) -> Peaks {
        cached(folder, KEY, is_plausible, || Ok::<_, ()>(measured)).unwrap()
    }

    #[test]
    fn a_version_1_cache_is_read_and_a_bad_one_is_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let measured = Peaks::new(1.0, 2.0, 3.0);
        let open = |contents: &str| {
            fs::write(folder.path().join("peaks.json"), contents).unwrap();
            let peaks = measure_in(folder.path(), measured, |_| true);
            assert_eq!(kept_in(folder.path()), Some(peaks));
            peaks
        };
        assert_eq!(
            open(SAMPLE).to_string(),
            "1.00 TFLOP/s in f32, 4.00 TFLOP/s in f16, 100 GB/s, 2.0 µs a dispatch"
        );
        for (from, to) in [
            ("\"version\": 1", "\"version\": 2"),
            ("}", ""),
            ("1e11", "0"),
            ("Example", "Other"),
        ] {
            assert_eq!(
                open(&SAMPLE.replace(from, to)),
                measured,
                "with {to:?} for {from:?}"
            );
        }
    }

    #[test]
    fn peaks_that_a_kernel_beats_are_replaced_only_by_steady_and_plausible_ones() {
        let faster = Peaks::new(3e12, 1e11, 0.002);
        let still_beaten = Peaks::new(1.5e12, 1e11, 0.002);
        let mut unsteady = faster;
        unsteady.unsteady = true;
        for (measured, kept) in [
            (faster, Some(faster)),
            (still_beaten, None),
            (unsteady, None),
        ] {
            let folder = tempfile::tempdir().unwrap();
            fs::write(folder.path().join("peaks.json"), SAMPLE).unwrap();
            let is_plausible = |peaks: Peaks| peaks.flops_per_second >= 2e12;
            assert_eq!(measure_in(folder.path(), measured, is_plausible), measured);
            assert_eq!(kept_in(folder.path()), kept);
        }
    }

    #[test]
    fn callers_who_come_together_measure_once_and_a_failure_keeps_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let failed = cached(folder.path(), KEY, |_| true, || Err("lost"));
        assert_eq!(failed, Err("lost"));

        let count = AtomicUsize::new(0);
        let measure = || {
            thread::sleep(Duration::from_millis(50));
            count.fetch_add(1, Ordering::Relaxed);
            Ok::<_, ()>(Peaks::new(1.0, 2.0, 3.0))
        };
        thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| cached(folder.path(), KEY, |_| true, measure).unwrap());
            }
        });
        assert_eq!(count.load(Ordering::Relaxed), 1);

        let not_a_folder = folder.path().join("peaks.json");
        cached(&not_a_folder, KEY, |_| true, measure).unwrap();
        assert_eq!(count.load(Ordering::Relaxed), 2);
    }
}
