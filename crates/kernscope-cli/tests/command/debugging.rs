//! `check`, `compare`, `reduce`, and the options that go with them.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use kernscope::{Diagnosis, npy};

use crate::sandbox::{Outcome, Sandbox};

fn cases() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/cases/debug")
}

fn run_case(sandbox: &Sandbox, case: &str, arguments: &str) -> Outcome {
    Outcome::of(sandbox.command(arguments).arg(cases().join(case)))
}

#[test]
fn each_case_has_exactly_its_findings_on_both_backends() {
    let (sandbox, cases): (_, Vec<_>) = (Sandbox::new(), fs::read_dir(cases()).unwrap().collect());
    assert!(cases.len() >= 4);
    for (case, device) in cases
        .iter()
        .flat_map(|case| ["cpu", "gpu"].map(|device| (case.as_ref().unwrap(), device)))
    {
        let expected: Vec<String> =
            serde_json::from_slice(&fs::read(case.path().join("findings.json")).unwrap()).unwrap();
        let outcome = Outcome::of(
            sandbox
                .command(&format!("check --device {device} --json f.json"))
                .arg(case.path()),
        );
        let diagnosis =
            Diagnosis::from_json(&fs::read_to_string(sandbox.path("f.json")).unwrap()).unwrap();
        let nodes: Vec<_> = diagnosis
            .findings
            .into_iter()
            .map(|finding| finding.node)
            .collect();
        assert_eq!(
            (outcome.status, &nodes),
            (Some(i32::from(!expected.is_empty())), &expected),
            "{outcome:?}"
        );
    }
}

#[test]
fn an_ignored_finding_is_no_failure_and_a_page_is_saved() {
    let sandbox = Sandbox::new();
    let outcome = run_case(
        &sandbox,
        "nan_swallowed_by_where",
        "check --ignore ro* --html p.html",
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

    saved[0].1 = kernscope::HostTensor::from_scalars(
        saved[0].1.ty().clone(),
        saved[0].1.scalars().map(|_| 77.0),
    )
    .unwrap();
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
