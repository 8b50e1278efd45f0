//! `check`, `compare`, `reduce`, and the options that go with them.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use kernscope::{Diagnosis, HostTensor, npy};

use crate::sandbox::{Outcome, Sandbox};

fn cases() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/cases/debug")
}

fn run_case(sandbox: &Sandbox, case: &str, arguments: &str) -> Outcome {
    Outcome::of(sandbox.command(arguments).arg(cases().join(case)))
}

#[test]
fn a_finding_has_the_status_1_and_is_saved() {
    let sandbox = Sandbox::new();
    let outcome = run_case(
        &sandbox,
        "first_nan_not_its_carriers",
        "check --json f.json",
    );
    assert_eq!(outcome.status, Some(1), "{outcome:?}");
    let saved = fs::read_to_string(sandbox.path("f.json")).unwrap();
    assert_eq!(
        Diagnosis::from_json(&saved).unwrap().findings[0].node,
        "log"
    );
}

#[test]
fn a_harmless_value_is_shown_and_is_no_failure() {
    let outcome = run_case(&Sandbox::new(), "nan_swallowed_by_where", "check").succeeded();
    assert!(
        outcome.stdout.starts_with("Harmless: NaN from node 'root'"),
        "{outcome:?}"
    );
}

#[test]
fn a_comparison_with_no_verdict_is_a_failure() {
    let sandbox = Sandbox::new();
    let arguments = "compare --against f32 --precision f16";
    let outcome = run_case(&sandbox, "first_nan_not_its_carriers", arguments);
    assert_eq!(outcome.status, Some(2), "{outcome:?}");
    assert!(outcome.stdout.contains("Not judged: 'y'"), "{outcome:?}");
    assert!(!outcome.stdout.contains("No findings"), "{outcome:?}");
}

#[test]
fn an_ignored_finding_is_no_failure_and_a_page_is_saved() {
    let sandbox = Sandbox::new();
    let outcome = run_case(
        &sandbox,
        "first_nan_not_its_carriers",
        "check --ignore lo* --html p.html",
    )
    .succeeded();
    assert!(outcome.stdout.contains("ignored: 1"), "{outcome:?}");
    assert!(
        fs::read_to_string(sandbox.path("p.html"))
            .unwrap()
            .contains(r#""command": "check""#)
    );
}

#[test]
fn the_printed_option_repairs_the_model() {
    let sandbox = Sandbox::new();
    let broken = run_case(
        &sandbox,
        "overflow_hidden_by_division",
        "compare --against f32",
    );
    assert_eq!(broken.status, Some(1), "{broken:?}");
    let (_, repair) = broken.stdout.trim_end().rsplit_once("add: ").unwrap();
    for command in ["compare --against f32", "check"] {
        run_case(
            &sandbox,
            "overflow_hidden_by_division",
            &format!("{command} {repair}"),
        )
        .succeeded();
    }
}

#[test]
fn kept_tensors_and_their_inputs_serve_as_a_reference() {
    let sandbox = Sandbox::new();
    sandbox.write_npy("x.npy", &[1.0_f32, 2.0], [1, 2]);
    sandbox
        .run("run dense.onnx --device cpu --input x=x.npy --keep x --keep * --outputs all.npz")
        .succeeded();
    let mut saved = npy::read_archive(File::open(sandbox.path("all.npz")).unwrap()).unwrap();
    assert!(saved.len() > 2);
    sandbox
        .run("compare dense.onnx --against all.npz")
        .succeeded();

    let (_, first) = &mut saved[0];
    *first = HostTensor::from_scalars(first.ty().clone(), first.scalars().map(|_| 77.0)).unwrap();
    npy::write_archive(File::create(sandbox.path("other.npz")).unwrap(), &saved).unwrap();
    assert_eq!(
        sandbox.run("compare dense.onnx --against other.npz").status,
        Some(1)
    );
    sandbox
        .run("compare dense.onnx --against f16")
        .assert_error("--against takes cpu, f32 or an archive: f16");
}

#[test]
fn unnamed_arrays_are_the_outputs_in_order_if_there_is_one_for_each() {
    let sandbox = Sandbox::new();
    let case = cases().join("../compare/wrong_beside_an_outlier");
    let compare = |archive: &str, keys: &[&str]| {
        let saved = npy::read_archive(File::open(case.join(archive)).unwrap()).unwrap();
        let unnamed: Vec<_> = keys
            .iter()
            .map(|&key| (key.to_owned(), saved[0].1.clone()))
            .collect();
        npy::write_archive(File::create(sandbox.path("y.npz")).unwrap(), &unnamed).unwrap();
        Outcome::of(sandbox.command("compare --against y.npz").arg(&case))
    };
    compare("right.npz", &["arr_0"]).succeeded();
    assert_eq!(compare("wrong.npz", &["arr_0"]).status, Some(1));
    compare("right.npz", &["arr_0", "arr_1"])
        .assert_error("cannot tell which output each unnamed array is");
}

#[test]
fn a_reduced_folder_is_a_model_with_the_same_finding_and_replaces_nothing() {
    let sandbox = Sandbox::new();
    run_case(
        &sandbox,
        "first_nan_not_its_carriers",
        "reduce --to bug/small",
    )
    .succeeded();
    let outcome = sandbox.run("check bug/small");
    assert!(
        outcome.status == Some(1) && outcome.stdout.starts_with("NaN from node 'log'"),
        "{outcome:?}"
    );
    run_case(&sandbox, "first_nan_not_its_carriers", "reduce --to bug").assert_error("bug exists");
    run_case(&sandbox, "mask_is_no_finding", "reduce --to none")
        .assert_error("the model has no finding");
    assert!(!sandbox.path("none").exists());
}
