//! The ways in which a model gets its inputs.

use std::fs;

use kernscope::{HostTensor, safetensors};

use crate::models;
use crate::sandbox::Sandbox;

#[test]
fn every_kind_of_file_gives_the_same_result_without_a_notice() {
    let sandbox = Sandbox::new();
    let x = HostTensor::new(&[1.0_f32, 2.0], [1, 2]).unwrap();
    let other = HostTensor::new(&[0_u8], [1]).unwrap();
    sandbox.write_npz("in.npz", &[("x", x.clone())]);
    sandbox.write_npz("positional.npz", &[("arr_0", x.clone())]);
    sandbox.write_npz("more.npz", &[("label", other), ("x", x.clone())]);
    sandbox.write("in.safetensors", safetensors::write(&[("x", x)]).unwrap());
    sandbox.write_npy("x.npy", &[1.0_f32, 2.0], [1, 2]);
    sandbox.write("x.pb", models::tensor_file(" f32[1,2] 1 2"));
    sandbox.write("case/model.onnx", models::dense());
    sandbox.write(
        "case/test_data_set_0/input_0.pb",
        models::tensor_file("x f32[1,2] 1 2"),
    );
    for source in [
        "dense.onnx --inputs in.npz",
        "dense.onnx --inputs positional.npz",
        "dense.onnx --inputs in.safetensors",
        "dense.onnx --inputs x.npy",
        "dense.onnx --inputs x.pb",
        "dense.onnx --input x.npy",
        "dense.onnx --input x=x.npy",
        "dense.onnx --input x=positional.npz",
        "dense.onnx --input x=more.npz",
        "dense.onnx --input x=in.safetensors",
        "dense.onnx --input x=x.pb",
        "case",
    ] {
        let outcome = sandbox
            .run(&format!("run {source} --device cpu"))
            .succeeded();
        assert_eq!(
            (&*outcome.stdout, &*outcome.stderr),
            ("y: f32[1, 2]\n[[7.0, 0.0]]\n", ""),
            "{source}"
        );
    }
}

#[test]
fn a_given_input_wins_over_the_test_data() {
    let sandbox = Sandbox::new();
    sandbox.write("case/model.onnx", models::dense());
    sandbox.write(
        "case/test_data_set_0/input_0.pb",
        models::tensor_file("x f32[1,2] 1 2"),
    );
    sandbox.write_npy("x.npy", &[1.0_f32, 0.0], [1, 2]);
    let outcome = sandbox
        .run("run case --device cpu --input x=x.npy")
        .succeeded();
    assert_eq!(outcome.stdout, "y: f32[1, 2]\n[[1.0, 2.0]]\n");
}

#[test]
fn made_up_inputs_are_valid_repeatable_and_announced() {
    let sandbox = Sandbox::new();
    let arguments = "run embedding.onnx --device cpu --dim batch=2";
    let first = sandbox.run(arguments).succeeded();
    let second = sandbox.run(arguments).succeeded();
    assert_eq!(
        first.stderr,
        "note: made up 'ids' i32[2, 128] (random below 3), 'mask' i64[2, 128] (ones), as if by --dim length=128\n"
    );
    assert!(
        ["f32[2, 128, 1]", "10.0", "20.0", "30.0"]
            .iter()
            .all(|part| first.stdout.contains(part))
    );
    assert_eq!(first.stdout, second.stdout);
}

#[test]
fn shapes_and_values_are_set_by_flags_and_the_notice_can_be_pasted() {
    let sandbox = Sandbox::new();
    let nodes = [("cast", "r = Cast sr to=1"), ("scale", "y = Mul x r")];
    sandbox.write(
        "scale.onnx",
        models::model(&["x f32[?,?]", "sr i64[]"], &[], &nodes),
    );
    let run = |flags: &str| sandbox.run(&format!("run scale.onnx --device cpu {flags}"));

    let set = run("--shape x=2x2 --value x=0.5,2 --value sr=4").succeeded();
    assert_eq!(set.stdout, "y: f32[2, 2]\n[[2.0, 8.0],\n [2.0, 8.0]]\n");

    let first = sandbox.run("run scale.onnx --device cpu").succeeded();
    let (_, flags) = first.stderr.trim_end().split_once("as if by ").unwrap();
    assert_eq!(flags, "--shape x=1x128 --value sr=16000");
    assert_eq!(run(flags).succeeded().stdout, first.stdout);

    run("--value sr=0.5").assert_error("--value sr=0.5: the input's type, i64, cannot hold that");
    run("--shape x=4").assert_error("--shape x=4: the model takes f32[?, ?]");
    let misspelt = run("--shape x=1xtwo");
    assert!(
        misspelt.stderr.contains("the sizes must be whole numbers"),
        "{misspelt:?}"
    );
}

#[test]
fn a_failure_on_made_up_inputs_ends_with_the_flag_to_give() {
    let sandbox = Sandbox::new();
    let nodes = [("split", "y = Reshape x sizes")];
    sandbox.write(
        "split.onnx",
        models::model(&["x f32[6]", "sizes i64[2]"], &[], &nodes),
    );
    let nodes = [("pick", "y = Range count count step")];
    let zero_step = models::model(&["count i64[]"], &["step i64[] 0"], &nodes);
    sandbox.write("range.onnx", zero_step);
    for command in ["run", "check", "profile"] {
        let failed = sandbox.run(&format!("{command} range.onnx --device cpu"));
        assert_eq!(failed.status, Some(2), "{failed:?}");
        assert!(
            failed.stderr.ends_with("expects in --value count=1\n"),
            "{failed:?}"
        );
    }
    let failed = sandbox.run("run split.onnx --device cpu");
    assert!(
        failed.stderr.ends_with("expects in --value sizes=1\n"),
        "{failed:?}"
    );
    let fixed = sandbox
        .run("run split.onnx --device cpu --value sizes=2,-1")
        .succeeded();
    assert!(fixed.stdout.starts_with("y: f32[2, 3]"), "{fixed:?}");
}

#[test]
fn configs_are_read_beside_the_model_or_above_its_onnx_folder_and_never_overwritten() {
    let sandbox = Sandbox::new();
    fs::create_dir_all(sandbox.path("repository/onnx")).unwrap();
    sandbox.write("repository/onnx/model.onnx", models::takes_image());
    sandbox.write("repository/onnx/config.json", r#"{"num_channels": 2}"#);
    sandbox.write("repository/config.json", r#"{"num_channels": 9}"#);
    sandbox.write("repository/preprocessor_config.json", r#"{"size": 5}"#);
    let outcomes = [
        sandbox.run("run repository --device cpu"),
        sandbox.run_in("repository/onnx", "run model.onnx --device cpu"),
    ];
    for outcome in outcomes {
        assert!(
            outcome.stdout.starts_with("y: f32[1, 2, 5, 5]"),
            "{outcome:?}"
        );
    }
    sandbox
        .run("bench repository --json repository/onnx/config.json")
        .assert_error(
            "cannot write repository/onnx/config.json: --json would overwrite the model's config",
        );
}

#[test]
fn numpy_defaults_are_narrowed_and_size_what_is_made_up() {
    let sandbox = Sandbox::new();
    sandbox.write_npy("ids.npy", &[2_i64, 0], [1, 2]);
    let outcome = sandbox
        .run("run embedding.onnx --device cpu --input ids=ids.npy")
        .succeeded();
    assert_eq!(outcome.stdout, "y: f32[1, 2, 1]\n[[[30.0],\n  [10.0]]]\n");
    assert_eq!(
        outcome.stderr,
        "note: converted input 'ids' i64[1, 2] to the i32 that the model takes\n\
         note: made up 'mask' i64[1, 2] (ones)\n"
    );
}

#[test]
fn a_sequence_is_refused_as_an_input_and_numbered_as_an_output() {
    let sandbox = Sandbox::new();
    sandbox.write("takes.onnx", models::takes_sequence());
    sandbox.write("gives.onnx", models::gives_sequence());
    sandbox
        .run("run takes.onnx --device cpu")
        .assert_error("input 'xs' is a sequence");
    let printed = sandbox
        .run("run gives.onnx --device cpu")
        .succeeded()
        .stdout;
    assert_eq!(printed, "y[0]: i32[1]\n[1]\ny[1]: i32[1]\n[1]\n");
}

#[test]
fn unnamed_tensors_go_by_order_and_a_mask_of_booleans_becomes_integers() {
    let sandbox = Sandbox::new();
    let ids = HostTensor::new(&[2_i32, 0], [1, 2]).unwrap();
    let mask = HostTensor::new(&[true, false], [1, 2]).unwrap();
    sandbox.write_npz(
        "both.npz",
        &[("arr_1", mask.clone()), ("arr_0", ids.clone())],
    );
    sandbox.write_npz("mixed.npz", &[("ids", ids), ("arr_0", mask)]);
    for (file, pairs) in [
        (
            "both.npz",
            "arr_0 of both.npz as 'ids', arr_1 of both.npz as 'mask'",
        ),
        ("mixed.npz", "arr_0 of mixed.npz as 'mask'"),
    ] {
        let arguments = format!("run embedding.onnx --device cpu --keep mask --inputs {file}");
        let outcome = sandbox.run(&arguments).succeeded();
        assert_eq!(
            outcome.stdout,
            "y: f32[1, 2, 1]\n[[[30.0],\n  [10.0]]]\nmask: i64[1, 2]\n[[1, 0]]\n"
        );
        let converted = "converted input 'mask' bool[1, 2] to the i64 that the model takes";
        assert_eq!(
            outcome.stderr,
            format!("note: took {pairs}\nnote: {converted}\n")
        );
    }
}

#[test]
fn tensors_that_could_be_meant_in_several_ways_are_refused() {
    let sandbox = Sandbox::new();
    let ids = || HostTensor::new(&[2_i32, 0], [1, 2]).unwrap();
    sandbox.write_npy("ids.npy", &[2_i32, 0], [1, 2]);
    sandbox.write_npy("mask.npy", &[true, false], [1, 2]);
    sandbox.write_npz("two.npz", &[("arr_0", ids()), ("arr_1", ids())]);
    sandbox.write_npz("gap.npz", &[("arr_0", ids()), ("arr_2", ids())]);
    sandbox.write_npz("empty.npz", &[]);
    let cases = [
        (
            "embedding.onnx --inputs ids.npy",
            "cannot tell which input ids.npy is for, as the model takes 2 inputs, 'ids' i32[batch, length], 'mask'",
        ),
        (
            "dense.onnx --inputs two.npz",
            "cannot tell which input arr_0 of two.npz or arr_1 of two.npz is for, as the model takes 1 input, 'x'",
        ),
        (
            "embedding.onnx --inputs gap.npz",
            "gap.npz: it has arr_2 but no arr_1",
        ),
        (
            "dense.onnx --input x=two.npz",
            "two.npz: it holds 2 tensors, and none is named 'x'",
        ),
        (
            "dense.onnx --inputs empty.npz",
            "empty.npz: it holds no tensor",
        ),
        (
            "dense.onnx --inputs mask.npy",
            "input 'x' is bool[1, 2], but the model takes f32",
        ),
    ];
    for (arguments, error) in cases {
        sandbox
            .run(&format!("run {arguments} --device cpu"))
            .assert_error(error);
    }
}
