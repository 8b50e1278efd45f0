//! The peaks that were measured before, on disk. `docs/profiling.md` gives the format.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::{io, path::Path};

use kernscope_profiler::Peaks;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

const VERSION: u32 = 1;

/// The peaks that are kept in `folder` under `key`, which names the device and all else that they depend on.
/// If there are none, `measure` gives them.
///
/// One process measures at a time, since two would each find half of a device. A file that is corrupt or of
/// another version is replaced. A folder that cannot be written is no error: nothing is kept.
pub(super) fn cached<E>(
    folder: &Path,
    key: &str,
    measure: impl FnOnce() -> Result<Peaks, E>,
) -> Result<Peaks, E> {
    let path = folder.join("peaks.json");
    let find = |cache: &Cache| cache.devices.get(key).copied().filter(Peaks::are_usable);
    if let Some(peaks) = find(&Cache::read(&path)) {
        return Ok(peaks);
    }
    let lock = fs::create_dir_all(folder).and_then(|()| File::create(folder.join("peaks.lock")));
    let lock = lock.and_then(|lock| lock.lock().map(|()| lock));
    let mut cache = Cache::read(&path);
    let peaks = find(&cache).map_or_else(measure, Ok)?;
    if lock.is_ok() {
        cache.devices.insert(key.to_owned(), peaks);
        let _ = cache.replace(folder, &path);
    }
    Ok(peaks)
}

#[derive(Serialize, Deserialize)]
struct Cache {
    version: u32,
    devices: BTreeMap<String, Peaks>,
}

impl Cache {
    fn read(path: &Path) -> Self {
        let saved = fs::read(path)
            .ok()
            .and_then(|json| serde_json::from_slice::<Self>(&json).ok());
        let saved = saved.filter(|cache| cache.version == VERSION);
        saved.unwrap_or(Self {
            version: VERSION,
            devices: BTreeMap::new(),
        })
    }

    /// Readers take no lock, so the file changes in one step.
    fn replace(&self, folder: &Path, path: &Path) -> io::Result<()> {
        let draft = NamedTempFile::new_in(folder)?;
        fs::write(&draft, serde_json::to_vec_pretty(self)?)?;
        Ok(draft.persist(path).map(drop)?)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};
    use std::{thread, time::Duration};

    use super::*;

    #[test]
    fn a_version_1_cache_is_read_and_a_bad_one_is_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let measured = Peaks::new(1.0, 2.0, 3.0);
        let sample = include_str!("peaks_v1.json");
        let open = |contents: &str| {
            fs::write(folder.path().join("peaks.json"), contents).unwrap();
            let first = cached(folder.path(), "Example GPU", || Ok::<_, ()>(measured));
            assert_eq!(cached(folder.path(), "Example GPU", || Err(())), first);
            first.unwrap()
        };
        assert_eq!(
            open(sample).to_string(),
            "1.00 TFLOP/s in f32, 4.00 TFLOP/s in f16, 100 GB/s, 2.0 µs a dispatch"
        );
        for (from, to) in [
            ("\"version\": 1", "\"version\": 2"),
            ("}", ""),
            ("1e11", "0"),
            ("Example", "Other"),
        ] {
            assert_eq!(
                open(&sample.replace(from, to)),
                measured,
                "with {to:?} for {from:?}"
            );
        }
    }

    #[test]
    fn callers_who_come_together_measure_once_and_a_failure_keeps_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let count = AtomicUsize::new(0);
        assert_eq!(cached(folder.path(), "gpu", || Err("lost")), Err("lost"));
        let measure = || {
            thread::sleep(Duration::from_millis(50));
            Ok::<_, ()>(Peaks::new(
                1.0,
                2.0,
                count.fetch_add(1, Ordering::Relaxed) as f64,
            ))
        };
        thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| {
                    assert_eq!(
                        cached(folder.path(), "gpu", measure).unwrap().dispatch_ms,
                        0.0
                    )
                });
            }
        });
        let not_a_folder = folder.path().join("peaks.json");
        assert_eq!(
            cached(&not_a_folder, "gpu", measure).unwrap().dispatch_ms,
            1.0
        );
    }
}
