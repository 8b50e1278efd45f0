//! What each subcommand prints and saves.

use std::fs::{self, File};

use kernscope::{HostTensor, npy};
use serde_json::Value;

use crate::sandbox::{Outcome, Sandbox};

#[test]
fn each_listed_device_runs_a_model_and_saves_its_outputs() {
    let sandbox = Sandbox::new();
    sandbox.write_npy("x.npy", &[1.0_f32, 2.0], [1, 2]);
    let listing = sandbox.run("devices").succeeded().stdout;
    let names: Vec<_> = listing
        .lines()
        .skip(1)
        .map(|row| row.split("  ").next().unwrap())
        .collect();
    assert!(names.len() > 1 && names.ends_with(&["cpu"]), "{listing}");
    assert!(
        listing
            .lines()
            .skip(1)
            .all(|row| row.contains("FLOP/s") && row.contains("a dispatch")),
        "{listing}"
    );
    for name in names {
        let mut command =
            sandbox.command("run dense.onnx --input x=x.npy --outputs out.npz --device");
        Outcome::of(command.arg(name)).succeeded();
        let saved = npy::read_archive(File::open(sandbox.path("out.npz")).unwrap()).unwrap();
        assert_eq!(
            saved,
            [(
                "y".to_owned(),
                HostTensor::new(&[7.0_f32, 0.0], [1, 2]).unwrap()
            )],
            "{name}"
        );
        fs::remove_file(sandbox.path("out.npz")).unwrap();
    }
}

#[test]
fn without_an_adapter_the_default_is_the_cpu() {
    let outcome = Sandbox::new()
        .run_without_adapters("run dense.onnx")
        .succeeded();
    assert!(
        outcome
            .stderr
            .starts_with("note: running on the CPU, because there is no GPU"),
        "{outcome:?}"
    );
    assert!(outcome.stdout.starts_with("y: f32[1, 2]"), "{outcome:?}");
}

#[test]
fn a_software_adapter_is_used_only_where_a_gpu_is_asked_for() {
    let sandbox = Sandbox::new();
    let is_software = kernscope::Device::adapters()[0].kind == "software";
    let cases = [
        ("run dense.onnx", is_software),
        ("check dense.onnx", is_software),
        ("run dense.onnx --device gpu", false),
        ("run dense.onnx --portable", false),
        ("run dense.onnx --strict", false),
        ("run dense.onnx --disable subgroups", false),
        ("inspect dense.onnx", false),
        ("compare dense.onnx", false),
    ];
    for (arguments, takes_the_cpu) in cases {
        let outcome = sandbox.run(arguments).succeeded();
        let notice = "note: running on the CPU, because the only adapter is a software driver";
        assert_eq!(
            outcome.stderr.starts_with(notice),
            takes_the_cpu,
            "{arguments}: {outcome:?}"
        );
    }
    sandbox
        .run("profile dense.onnx --seconds 0 --json profile.json")
        .succeeded();
    let clock = if is_software { "host" } else { "gpu" };
    assert_eq!(
        sandbox.read_json("profile.json")["kernels"][0]["clock"],
        clock
    );
}

#[test]
fn half_precision_rounds_the_operands_of_a_matmul() {
    let sandbox = Sandbox::new();
    sandbox.write_npy("x.npy", &[2049.0_f32, 0.0], [1, 2]);
    let run = |flags: &str| {
        sandbox
            .run(&format!("run dense.onnx --input x=x.npy {flags}"))
            .succeeded()
            .stdout
    };
    assert_eq!(run("--device cpu"), "y: f32[1, 2]\n[[2049.0, 4098.0]]\n");
    assert_eq!(
        run("--device cpu --precision f16"),
        "y: f32[1, 2]\n[[2048.0, 4096.0]]\n"
    );
}

#[test]
fn single_precision_widens_a_half_precision_model() {
    let sandbox = Sandbox::new();
    sandbox.write("half.onnx", crate::models::half_precision());
    sandbox.write_npy("x.npy", &[512.0_f32], [1, 1]);
    let run = |flags: &str| {
        sandbox
            .run(&format!("run half.onnx --input x=x.npy {flags}"))
            .succeeded()
            .stdout
    };
    assert_eq!(run("--device cpu"), "y: f16[1, 1]\n[[inf]]\n");
    assert_eq!(
        run("--device cpu --precision f32"),
        "y: f16[1, 1]\n[[512.0]]\n"
    );
}

#[test]
fn a_benchmark_has_the_fields_of_version_1() {
    let sandbox = Sandbox::new();
    let outcome = sandbox
        .run("bench dense.onnx --device cpu --dim batch=4 --json bench.json")
        .succeeded();
    assert!(
        outcome.stdout.contains("first result") && outcome.stdout.contains("median"),
        "{outcome:?}"
    );

    let saved = sandbox.read_json("bench.json");
    let sample: Value = serde_json::from_str(include_str!("bench_v1.json")).unwrap();
    for (name, example) in sample.as_object().unwrap() {
        match example {
            Value::Bool(_) => assert!(saved[name].is_boolean(), "{name} in {saved}"),
            Value::Number(_) if name != "version" => {
                assert!(saved[name].as_f64() > Some(0.0), "{name} in {saved}")
            }
            _ => assert_eq!(saved[name], *example, "{name}"),
        }
    }
    assert!(
        saved["first_result_ms"].as_f64() > saved["load_ms"].as_f64(),
        "{saved}"
    );
}

#[test]
fn a_closed_stdout_is_no_failure_and_loses_no_file() {
    let sandbox = Sandbox::new();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    Outcome::of(
        sandbox
            .command("run dense.onnx --device cpu --outputs out.npz")
            .stdout(writer),
    )
    .succeeded();
    assert!(sandbox.path("out.npz").exists());
}

#[test]
fn tuning_reports_its_progress_and_is_done_once() {
    let sandbox = Sandbox::new();
    let run = || {
        let mut command = sandbox.command("run dense.onnx --dim batch=200 --tune");
        Outcome::of(command.env("XDG_CACHE_HOME", sandbox.path("cache"))).succeeded()
    };
    let first = run();
    let second = run();
    assert!(
        first
            .stderr
            .contains("note: tuned MatMul f32[200, 2] f32[2, 2]"),
        "{first:?}"
    );
    assert!(
        !second.stderr.contains("tuned") && second.stdout == first.stdout,
        "{second:?}"
    );
}
