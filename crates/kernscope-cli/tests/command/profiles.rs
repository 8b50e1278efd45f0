//! `profile` and `diff`.

use kernscope::Report;
use serde_json::json;

use crate::sandbox::{Outcome, Sandbox};

const PROFILE: &str = "profile dense.onnx --dim batch=4 --seconds 0";

#[test]
fn a_portable_device_has_its_adapters_peaks() {
    let printed = Sandbox::new()
        .run(&format!("{PROFILE} --portable"))
        .succeeded()
        .stdout;
    assert!(
        printed.contains(", portable") && printed.contains("FLOP/s in f32"),
        "{printed}"
    );
}

#[test]
fn a_profile_ties_each_kernel_to_its_nodes() {
    let sandbox = Sandbox::new();
    for (device, clock) in [("cpu", "host"), ("gpu", "gpu")] {
        let printed = sandbox
            .run(&format!("{PROFILE} --device {device} --json profile.json"))
            .succeeded()
            .stdout;
        for part in [
            "MatMul+Relu",
            "100.0%",
            "f32[4×2]",
            "/dense/{MatMul, Relu}",
            "2 nodes: 2 ran",
            "load",
        ] {
            assert!(printed.contains(part), "no {part} in {printed}");
        }
        let saved = sandbox.read_json("profile.json");
        assert_eq!(saved["version"], 1);
        assert_eq!(
            saved["kernels"][0]["nodes"],
            json!(["/dense/MatMul", "/dense/Relu"])
        );
        assert_eq!(saved["kernels"][0]["bound"], "launch");
        assert_eq!(saved["source_nodes"][1]["fate"], json!({ "ran": [0] }));
        assert_eq!(
            (&saved["title"], &saved["layers"][0]["name"]),
            (&json!("dense.onnx"), &json!("dense"))
        );

        let report = Report::from_json(&saved.to_string()).unwrap();
        assert_eq!(
            (&*report.kernels[0].clock, report.gpu_ms.is_some()),
            (clock, device == "gpu")
        );
        assert!(
            report.wall_ms > 0.0 && report.kernels[0].time_ms > Some(0.0),
            "{saved}"
        );
        assert_eq!(
            printed.contains("an empty kernel reads as"),
            device == "gpu",
            "{printed}"
        );
        sandbox
            .run("diff profile.json profile.json --fail-above 0")
            .succeeded();
    }
}

#[test]
fn a_table_by_node_fits_the_columns_and_has_no_colour_in_a_pipe() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(&format!("{PROFILE} --device cpu --by node"));
    let printed = Outcome::of(command.env("COLUMNS", "60")).succeeded().stdout;
    assert!(
        printed.contains("/dense/Relu    Relu      ran in #0 MatMul+Relu"),
        "{printed}"
    );
    assert!(
        printed
            .lines()
            .all(|line| line.chars().count() <= 60 && !line.contains('\x1b')),
        "{printed}"
    );
}

fn with_profiles() -> Sandbox {
    let sandbox = Sandbox::new();
    for (file, device, time) in [
        ("a.json", "GPU", 1.0),
        ("b.json", "GPU", 1.5),
        ("c.json", "Other", 1.0),
    ] {
        let kernels = [json!({"name": "Exp", "nodes": ["exp"], "time_ms": time})];
        sandbox.write(
            file,
            json!({"version": 1, "device": device, "kernels": kernels}).to_string(),
        );
    }
    sandbox
}

#[test]
fn diff_fails_only_above_the_limit() {
    let sandbox = with_profiles();
    let cases = [
        ("a.json b.json", 0),
        ("a.json b.json --fail-above 60", 0),
        ("a.json b.json --fail-above 40%", 1),
    ];
    for (arguments, status) in cases {
        let outcome = sandbox.run(&format!("diff {arguments}"));
        assert!(
            outcome.status == Some(status) && outcome.stdout.contains("+50.0%  slower"),
            "{outcome:?}"
        );
    }
    sandbox.run("diff b.json a.json --fail-above 0").succeeded();
    assert_eq!(
        sandbox.run("diff a.json b.json --fail-above NaN").status,
        Some(2)
    );
}

#[test]
fn diff_warns_of_another_adapter_and_refuses_what_is_no_profile() {
    let sandbox = with_profiles();
    let warned = sandbox.run("diff a.json c.json").succeeded().stderr;
    assert!(
        warned.starts_with("warning: the adapters differ: GPU, then Other\n"),
        "{warned}"
    );

    sandbox
        .run("diff a.json absent.json")
        .assert_error("cannot read absent.json");
    for contents in [
        "",
        "[1, 2]",
        r#"{"version": 2, "kernels": []}"#,
        r#"{"version": 1, "kernels": [{"#,
    ] {
        sandbox.write("bad.json", contents);
        sandbox
            .run("diff bad.json a.json")
            .assert_error("bad.json is not a profile that can be read: ");
    }
    sandbox.write(
        "untimed.json",
        r#"{"version": 1, "kernels": [{"name": "Exp", "nodes": ["exp"]}]}"#,
    );
    sandbox
        .run("diff a.json untimed.json --fail-above 5")
        .assert_error("the profiles have no times");
}

#[test]
#[cfg(target_os = "linux")]
fn a_terminal_sets_the_width_and_gets_colour_unless_that_is_turned_off() {
    let sandbox = with_profiles();
    let in_terminal = |columns: u16, no_colour: &str| {
        let line = format!(r#"stty cols {columns} rows 24; "$KERNSCOPE" diff a.json b.json"#);
        let mut script = std::process::Command::new("script");
        script
            .args(["--quiet", "--return", "--command", &line, "typescript"])
            .current_dir(sandbox.path(""));
        script
            .env("KERNSCOPE", env!("CARGO_BIN_EXE_kernscope"))
            .env("NO_COLOR", no_colour)
            .env_remove("COLUMNS");
        Outcome::of(script.env("SHELL", "/bin/sh"))
            .succeeded()
            .stdout
    };
    let wide = in_terminal(100, "");
    let narrow = in_terminal(50, "1");
    assert!(wide.contains('\x1b') && wide.contains("1.500 ms"), "{wide}");
    assert!(
        !narrow.contains('\x1b') && !narrow.contains("1.500 ms") && narrow.contains("+50.0%"),
        "{narrow}"
    );
}

#[test]
fn a_closed_stdout_loses_no_file_and_no_finding() {
    let sandbox = with_profiles();
    let into_closed_pipe = |arguments: &str| {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        Outcome::of(sandbox.command(arguments).stdout(writer)).status
    };
    assert_eq!(
        into_closed_pipe(&format!("{PROFILE} --device cpu --json profile.json")),
        Some(0)
    );
    assert_eq!(sandbox.read_json("profile.json")["version"], 1);
    assert_eq!(
        into_closed_pipe("diff a.json b.json --fail-above 10"),
        Some(1)
    );
}

#[test]
fn what_if_prints_and_saves_its_trials() {
    let sandbox = Sandbox::new();
    let arguments = format!("{PROFILE} --device cpu --what-if --json profile.json");
    let printed = sandbox.run(&arguments).succeeded().stdout;
    assert!(printed.contains("\n--dim batch=32 "), "{printed}");
    let trials = &sandbox.read_json("profile.json")["what_if"];
    assert_eq!(trials[0]["error"], 0.0);
    assert_eq!(trials[1]["option"], "--precision f16");
}
