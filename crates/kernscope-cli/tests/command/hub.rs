//! Models on the Hub, and downloads that go wrong.

use std::process::Stdio;
use std::{fs, thread, time::Duration};

use crate::mock_hub::{Fault, Hub};
use crate::sandbox::Outcome;

const HOUR: Duration = Duration::from_secs(3600);

#[test]
fn a_model_is_downloaded_once_and_then_needs_no_network() {
    let hub = Hub::start(&[]);
    let first = hub.run("hf:acme/dense").succeeded();
    assert!(
        first
            .stderr
            .starts_with("note: downloading acme/dense/model.onnx"),
        "{first:?}"
    );

    let requests = hub.state().requests;
    for model in ["hf:acme/dense", "hf:acme/dense/model.onnx"] {
        assert_eq!(hub.run(model).succeeded().stdout, first.stdout);
    }
    assert_eq!(hub.state().requests, requests);
}

#[test]
fn a_wrong_address_says_which_part_is_wrong() {
    let hub = Hub::start(&[]);
    let cases = [
        ("hf:dense", "write a model on the Hub as hf:OWNER/REPO"),
        (
            "hf:acme/dense/../model.onnx",
            "write a model on the Hub as hf:OWNER/REPO",
        ),
        (
            "hf:acme/other",
            "found no onnx/model.onnx or model.onnx there",
        ),
        ("hf:acme/dense/small.onnx", "found no small.onnx there"),
        (
            "hf:nobody/dense",
            "there is no such repository, or it is private",
        ),
    ];
    for (model, cause) in cases {
        hub.run(model).assert_error(&format!("{model}: {cause}"));
    }
}

#[test]
fn a_download_that_breaks_off_starts_again_and_leaves_no_part_behind() {
    let expected = Hub::start(&[]).run("hf:acme/dense").succeeded().stdout;
    let hub = Hub::start(&[Fault::Cut, Fault::Page, Fault::Cut, Fault::Cut]);
    let failed = hub.run("hf:acme/dense");
    assert!(
        failed
            .stderr
            .contains("error: hf:acme/dense: the download failed 3 times"),
        "{failed:?}"
    );
    let second = hub.run("hf:acme/dense").succeeded();
    assert!(second.stderr.contains("so it starts again"), "{second:?}");
    assert_eq!((second.stdout, hub.state().downloads), (expected, 5));
}

#[test]
fn a_download_that_stalls_or_is_killed_does_not_spoil_the_next() {
    let hub = Hub::start(&[Fault::Pause(HOUR); 2]);
    let mut killed = hub
        .command("hf:acme/split")
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    while hub.state().downloads == 0 && killed.try_wait().unwrap().is_none() {
        thread::sleep(Duration::from_millis(10));
    }
    killed.kill().and_then(|()| killed.wait()).unwrap();

    let stalled = Outcome::of(
        hub.command("hf:acme/split")
            .env("HF_HUB_DOWNLOAD_TIMEOUT", "1"),
    );
    assert!(
        stalled
            .stderr
            .ends_with("the download stalled: nothing came for 1s\n"),
        "{stalled:?}"
    );
    hub.state().faults.clear();
    assert_eq!(
        hub.run("hf:acme/split").succeeded().stdout,
        "y: f32[1]\n[-7.0]\n"
    );
}

#[test]
fn a_damaged_cache_is_filled_again() {
    let hub = Hub::start(&[]);
    let expected = hub.run("hf:acme/split").succeeded().stdout;
    let snapshot = hub
        .sandbox
        .path("cache/models--acme--split/snapshots")
        .join("a".repeat(40));
    for file in ["onnx/model.onnx", "onnx/weights"].map(|file| snapshot.join(file)) {
        fs::write(&file, [8]).unwrap();
        let repaired = hub.run("hf:acme/split").succeeded();
        assert!(
            repaired
                .stderr
                .starts_with("note: the cached copy is damaged"),
            "{repaired:?}"
        );
        assert_eq!(repaired.stdout, expected);

        fs::canonicalize(file).and_then(fs::remove_file).unwrap();
        assert_eq!(hub.run("hf:acme/split").succeeded().stdout, expected);
    }
}

#[test]
fn processes_that_share_a_cache_download_each_file_once() {
    let hub = Hub::start(&[Fault::Pause(Duration::from_secs(1))]);
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                assert_eq!(
                    hub.run("hf:acme/split").succeeded().stdout,
                    "y: f32[1]\n[-7.0]\n"
                )
            });
        }
    });
    assert_eq!(hub.state().downloads, 2);
}
