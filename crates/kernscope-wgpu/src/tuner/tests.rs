//! The tuning file and the timing, which need no device.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use kernscope_graph::{Expr, Function, Op, ops};
use kernscope_registry::{Call, Input};
use kernscope_tensor::{DType, TensorType};

use super::cache::{self, TuningCache};
use super::timing;

const SAMPLE: &str = include_str!("tuning_v1.json");
const KEY: &str =
    "tiled MatMul+Neg: f32[128, 3072] by [3072, 1], f32[3072, 768] by [768, 1] to f32[128, 768]";

fn open(folder: &Path) -> TuningCache {
    TuningCache::open(Some(folder), "NVIDIA H200 (vulkan)", "NVIDIA 580")
}

fn only_file(folder: &Path) -> PathBuf {
    let files: Vec<_> = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    assert_eq!(files.len(), 1, "{files:?}");
    files[0].clone()
}

fn call(op: Op, shapes: &[[usize; 2]]) -> Call {
    let input = |shape: &[usize; 2]| Input::dense(&TensorType::new(DType::F32, *shape));
    Call::new(op, shapes.iter().map(input).collect()).unwrap()
}

#[test]
fn the_sample_of_version_1_is_read_and_written() {
    let folder = tempfile::tempdir().unwrap();
    let matmul = call(
        Op::MatMul(ops::MatMul)
            .with_epilogue(Expr::unary(Function::Neg))
            .unwrap(),
        &[[128, 3072], [3072, 768]],
    );
    open(folder.path())
        .insert(
            cache::key("tiled", &matmul),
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
        TuningCache::open(Some(folder.path()), "NVIDIA H200 (vulkan)", "NVIDIA 590").get(KEY),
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
fn a_rising_clock_does_not_favour_the_later_candidates() {
    let costs = [1.0, 0.8, 0.9, 0.9, 0.9];
    let mut slowness = 4.0_f64;
    let time = |index: usize, runs: u32| {
        slowness *= 0.96;
        Ok(Duration::from_millis(runs.into()).mul_f64(costs[index] * slowness))
    };
    let fastest = timing::find_fastest(Some(Duration::ZERO), costs.len(), time).unwrap();
    assert_eq!(fastest.index, 1);
    assert!(!fastest.is_steady);
}
