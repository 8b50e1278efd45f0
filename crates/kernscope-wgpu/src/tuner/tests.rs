use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use kernscope_graph::{Expr, Function, Op};
use kernscope_profiler::clock::Instant;
use kernscope_registry::{Call, Choice, Input};
use kernscope_tensor::{DType, TensorType};
use parking_lot::Mutex;

use super::cache::{self, Cache};
use super::{Candidate, Tuned, Tuning, race};
use crate::kernels::movement::bitcast;
use crate::{Gpu, GpuOptions};

const SAMPLE: &str = include_str!("tuning_v1.json");
const KEY: &str =
    "tiled MatMul+Neg: f32[128, 3072] by [3072, 1], f32[3072, 768] by [768, 1] to f32[128, 768]";

fn open(folder: &Path) -> Cache {
    Cache::open(Some(folder), "NVIDIA H200 (vulkan)", "NVIDIA 580")
}

fn only_file(folder: &Path) -> PathBuf {
    let files: Vec<_> = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    assert_eq!(files.len(), 1, "{files:?}");
    files[0].clone()
}

/// A device that tunes, and what it has reported.
fn tuning_into(folder: &Path) -> (Arc<Gpu>, Arc<Mutex<Vec<Tuned>>>) {
    let reports = Arc::<Mutex<Vec<Tuned>>>::default();
    let sink = reports.clone();
    let tuning = Tuning::new()
        .cache(folder)
        .progress(move |tuned| sink.lock().push(tuned.clone()));
    (Gpu::open(&GpuOptions::new().tune(tuning)).unwrap(), reports)
}

fn call(op: Op, shapes: &[[usize; 2]]) -> Call {
    let input = |shape: &[usize; 2]| Input::dense(&TensorType::new(DType::F32, *shape));
    Call::new(op, shapes.iter().map(input).collect()).unwrap()
}

#[test]
fn the_sample_of_version_1_is_read_and_written() {
    let folder = tempfile::tempdir().unwrap();
    let product = call(
        Op::MatMul {
            epilogue: Expr::unary(Function::Neg),
        },
        &[[128, 3072], [3072, 768]],
    );
    open(folder.path())
        .insert(
            cache::key("tiled", &product),
            "32x64x32 in 8 slices".to_owned(),
        )
        .unwrap();
    assert_eq!(
        only_file(folder.path()),
        folder.path().join("tuning-4df2ff0a036e7e50.json")
    );
    assert_eq!(
        fs::read_to_string(only_file(folder.path())).unwrap(),
        SAMPLE.trim_end()
    );
    assert_eq!(open(folder.path()).get(KEY), Some("32x64x32 in 8 slices"));
    assert_eq!(
        Cache::open(Some(folder.path()), "NVIDIA H200 (vulkan)", "NVIDIA 590").get(KEY),
        None
    );
}

#[test]
fn a_file_that_does_not_apply_is_ignored_and_replaced() {
    let folder = tempfile::tempdir().unwrap();
    open(folder.path())
        .insert(KEY.to_owned(), "old".to_owned())
        .unwrap();
    let later = SAMPLE.replace("\"version\": 1", "\"version\": 2");
    for contents in [
        "",
        "[1]",
        &SAMPLE[..SAMPLE.len() / 2],
        &later,
        &SAMPLE.replace("580", "590"),
    ] {
        fs::write(only_file(folder.path()), contents).unwrap();
        let mut cache = open(folder.path());
        assert_eq!(cache.get(KEY), None, "{contents}");
        cache.insert(KEY.to_owned(), "new".to_owned()).unwrap();
        assert_eq!(open(folder.path()).get(KEY), Some("new"));
    }
}

#[test]
fn two_writers_keep_each_others_choices() {
    let folder = tempfile::tempdir().unwrap();
    let mut first = open(folder.path());
    let mut second = open(folder.path());
    first.insert("a".to_owned(), "1".to_owned()).unwrap();
    second.insert("b".to_owned(), "2".to_owned()).unwrap();
    let both = open(folder.path());
    assert_eq!((both.get("a"), both.get("b")), (Some("1"), Some("2")));
}

#[test]
fn a_rising_clock_does_not_favour_the_later_runners() {
    let costs = [1.0, 0.8, 0.9, 0.9, 0.9];
    let mut slowness = 4.0_f64;
    let outcome = race::run(
        Some(Instant::now() + Duration::from_secs(60)),
        costs.len(),
        |runner, runs| {
            slowness *= 0.96;
            Ok(Duration::from_millis(runs.into()).mul_f64(costs[runner] * slowness))
        },
    );
    let outcome = outcome.unwrap();
    assert_eq!((outcome.winner, outcome.steady), (1, false));
}

#[test]
fn a_call_is_tuned_once_for_each_cache() {
    let folder = tempfile::tempdir().unwrap();
    let product = call(
        Op::MatMul {
            epilogue: Expr::unary(Function::Neg),
        },
        &[[40, 96], [96, 40]],
    );
    for expected in [1, 0] {
        let (gpu, reports) = tuning_into(folder.path());
        assert!(matches!(
            gpu.registry().select(&product).unwrap(),
            Choice::Accepted(_)
        ));
        let reports = reports.lock();
        assert_eq!(reports.len(), expected);
        assert!(
            reports
                .iter()
                .all(|tuned| tuned.timed > 1 && tuned.rejected.is_empty()),
            "{reports:?}"
        );
    }
}

#[test]
fn a_wrong_candidate_is_rejected_and_a_cache_that_cannot_be_written_is_reported() {
    let not_a_folder = tempfile::NamedTempFile::new().unwrap();
    let (gpu, reports) = tuning_into(not_a_folder.path());
    // The second candidate copies only half of the elements.
    let [whole, half] = [8, 4].map(|rows| call(Op::Bitcast(DType::I32), &[[rows, 64]]));
    let candidates = [("whole", &whole), ("half", &half)].map(|(name, call)| Candidate {
        name: name.to_owned(),
        plan: bitcast(gpu.capabilities(), call).unwrap(),
    });
    gpu.built_ins
        .tuner
        .as_ref()
        .unwrap()
        .choose(&gpu.executor, "bitcast", &whole, candidates.into())
        .unwrap();
    let line = reports.lock()[0].to_string();
    assert!(
        line.contains(": whole, the best of 1") && line.contains("rejected half: 256 elements"),
        "{line}"
    );
    assert!(line.contains("not saved: "), "{line}");
}
