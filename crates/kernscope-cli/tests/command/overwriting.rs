//! No command overwrites a file that it reads, or writes two outputs to one file.

use std::fs::{self, File};

use kernscope::HostTensor;

use crate::models;
use crate::sandbox::{Outcome, Sandbox};

/// Each subcommand with each of its flags that names an output file.
const WRITERS: [(&str, &str); 10] = [
    ("run", "--outputs"),
    ("bench", "--outputs"),
    ("bench", "--json"),
    ("profile", "--json"),
    ("profile", "--trace"),
    ("profile", "--html"),
    ("check", "--json"),
    ("check", "--html"),
    ("compare", "--json"),
    ("compare", "--html"),
];

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    let x = HostTensor::new(&[1.0_f32, 2.0], [1, 2]).unwrap();
    sandbox.write_npz("in.npz", &[("x", x)]);
    sandbox.write_npy("x.npy", &[1.0_f32, 2.0], [1, 2]);
    sandbox.write("split/model.onnx", models::with_external_data("weights", 0));
    sandbox.write("split/weights", 7.0_f32.to_le_bytes());
    sandbox.write("case/model.onnx", models::dense());
    sandbox.write(
        "case/test_data_set_0/input_0.pb",
        models::tensor_file("x f32[1,2] 1 2"),
    );
    sandbox
}

#[track_caller]
fn assert_refused(sandbox: &Sandbox, arguments: &str, cause: &str) {
    let before = sandbox.files(".");
    let outcome = sandbox.run(&format!("{arguments} --device cpu"));
    outcome.assert_error("");
    assert!(outcome.stderr.contains(cause), "{arguments}: {outcome:?}");
    assert_eq!(sandbox.files("."), before, "{arguments}");
}

#[test]
fn no_flag_overwrites_any_file_that_is_read() {
    let sandbox = sandbox();
    let files = [
        ("dense.onnx", "dense.onnx", "the model"),
        ("case", "case/model.onnx", "the model"),
        ("split", "split/weights", "the model's external data"),
        ("case", "case/test_data_set_0/input_0.pb", "the input"),
        ("dense.onnx --inputs in.npz", "in.npz", "the input"),
        ("dense.onnx --input x=x.npy", "x.npy", "the input"),
    ];
    for (command, flag) in WRITERS {
        for (arguments, file, role) in files {
            assert_refused(
                &sandbox,
                &format!("{command} {arguments} {flag} {file}"),
                &format!("cannot write {file}: {flag} would overwrite {role} "),
            );
        }
    }
    assert_refused(
        &sandbox,
        "compare dense.onnx --against in.npz --html in.npz",
        "would overwrite the reference in.npz",
    );
}

#[test]
fn the_page_of_a_diff_overwrites_neither_profile() {
    let sandbox = Sandbox::new();
    let profiles = ["before.json", "after.json"];
    for profile in profiles {
        sandbox.write(profile, r#"{"version": 1, "wall_ms": 1, "kernels": []}"#);
    }
    let files = sandbox.files(".");
    for profile in profiles {
        sandbox
            .run(&format!("diff before.json after.json --html {profile}"))
            .assert_error(&format!(
                "cannot write {profile}: --html would overwrite the profile"
            ));
    }
    assert_eq!(sandbox.files("."), files);
}

#[test]
fn the_cache_of_tuning_choices_is_no_output() {
    let sandbox = sandbox();
    let file = "cache/kernscope/tuning-0.json";
    sandbox.write(file, "{}");
    let mut command = sandbox.command(&format!("bench dense.onnx --tune --json {file}"));
    Outcome::of(command.env("XDG_CACHE_HOME", "cache")).assert_error(&format!(
        "cannot write {file}: --json would overwrite the cache"
    ));
}

#[test]
fn two_flags_cannot_share_a_file() {
    let sandbox = sandbox();
    for [(command, first), (next_command, second)] in WRITERS.array_windows() {
        if command == next_command {
            assert_refused(
                &sandbox,
                &format!("{command} dense.onnx {first} new {second} case/../new"),
                &format!("{first} and {second} name the same file"),
            );
        }
    }
    let mut redirected = sandbox.command("check dense.onnx --device cpu --json out");
    redirected.stdout(File::create(sandbox.path("out")).unwrap());
    Outcome::of(&mut redirected)
        .assert_error("cannot write out: stdout and --json go to the same file");
}

#[test]
#[cfg(unix)]
fn links_hide_nothing() {
    let sandbox = sandbox();
    sandbox.link("soft.onnx", "dense.onnx");
    sandbox.link("here", ".");
    sandbox.link("dangling", "new");
    sandbox.link("split.onnx", "split/model.onnx");
    fs::hard_link(sandbox.path("dense.onnx"), sandbox.path("hard.onnx")).unwrap();
    let cases = [
        ("run dense.onnx --outputs soft.onnx", "the model"),
        ("run soft.onnx --outputs ./dense.onnx", "the model"),
        ("run dense.onnx --outputs hard.onnx", "the model"),
        ("run dense.onnx --outputs here/dense.onnx", "the model"),
        ("run split.onnx --outputs split/weights", "external data"),
        (
            "run dense.onnx --outputs new/../dense.onnx",
            "its folder does not exist",
        ),
        (
            "check dense.onnx --json new --html dangling",
            "the same file",
        ),
        (
            "check dense.onnx --json new --html here/new",
            "the same file",
        ),
        (
            "check embedding.onnx --json dense.onnx --html hard.onnx",
            "the same file",
        ),
    ];
    for (arguments, cause) in cases {
        assert_refused(&sandbox, arguments, cause);
    }
}

#[test]
fn reduce_never_writes_among_the_files_of_a_model() {
    let sandbox = sandbox();
    assert_refused(&sandbox, "reduce case --to case", "is not an empty folder");
    assert_refused(
        &sandbox,
        "reduce case --to case/model.onnx/bug",
        "is a file",
    );
    #[cfg(unix)]
    assert_refused(
        &sandbox,
        "reduce case --to case/new/..",
        "after a folder that does not exist",
    );
}

#[test]
#[cfg(unix)]
fn an_earlier_output_is_replaced_and_a_device_takes_any_number() {
    let sandbox = sandbox();
    sandbox.write("split/report.json", "earlier");
    sandbox.link("latest", "split/report.json");
    sandbox
        .run("check split --device cpu --json latest")
        .succeeded();
    assert!(sandbox.read_json("split/report.json").is_object());
    sandbox
        .run("check split --device cpu --json /dev/null --html /dev/null")
        .succeeded();
}
