//! The ways in which a model gets its inputs.

use std::fs::File;

use kernscope::{HostTensor, npy};

use crate::models;
use crate::sandbox::Sandbox;

#[test]
fn every_kind_of_file_gives_the_same_result_without_a_notice() {
    let sandbox = Sandbox::new();
    let x = HostTensor::new(&[1.0_f32, 2.0], [1, 2]).unwrap();
    npy::write_archive(File::create(sandbox.path("in.npz")).unwrap(), &[("x", x)]).unwrap();
    sandbox.write_npy("x.npy", &[1.0_f32, 2.0], [1, 2]);
    sandbox.write("x.pb", models::matrix("", [1, 2], &[1.0, 2.0]));
    sandbox.write("case/model.onnx", models::dense());
    sandbox.write(
        "case/test_data_set_0/input_0.pb",
        models::matrix("x", [1, 2], &[1.0, 2.0]),
    );
    for source in [
        "dense.onnx --inputs in.npz",
        "dense.onnx --input x=x.npy",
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
        models::matrix("x", [1, 2], &[1.0, 2.0]),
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
    let [first, second] = [(); 2].map(|()| {
        sandbox
            .run("run embedding.onnx --device cpu --dim batch=2")
            .succeeded()
    });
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
