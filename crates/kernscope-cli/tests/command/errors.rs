//! Each mistake gives one line that says what is wrong, and the exit status 2.

use crate::models;
use crate::sandbox::Sandbox;

#[test]
fn a_bad_model_is_named_with_the_cause() {
    let sandbox = Sandbox::new();
    sandbox.write("empty.onnx", "");
    sandbox.write("notes.onnx", "Some notes about a model.\n");
    sandbox.write("cut.onnx", &models::dense()[..40]);
    sandbox.write("odd.onnx", models::unsupported());
    sandbox.write("folder/readme", "");
    let cases = [
        ("absent.onnx", "no such file"),
        ("empty.onnx", "not an ONNX model: it is empty"),
        ("notes.onnx", "not an ONNX model: it is text"),
        ("cut.onnx", "not an ONNX model, or one that is truncated"),
        ("folder", "it is a folder without a model.onnx"),
        (
            "odd.onnx",
            "the model uses 2 unsupported operators: Frob (ai.onnx; 2 nodes, such as 'first'), \
             Twiddle (ai.onnx; 1 node, 'second')",
        ),
    ];
    for (model, cause) in cases {
        for command in ["run", "bench", "profile"] {
            sandbox
                .run(&format!("{command} {model} --device cpu"))
                .assert_error(&format!("{model}: {cause}"));
        }
    }
}

#[test]
fn a_bad_input_is_named_with_what_the_model_takes() {
    let sandbox = Sandbox::new();
    sandbox.write_npy("good.npy", &[1.0_f32, 2.0], [1, 2]);
    sandbox.write_npy("ints.npy", &[1_u8, 2], [1, 2]);
    sandbox.write_npy("wide.npy", &[1.0_f32, 2.0, 3.0], [1, 3]);
    sandbox.write_npy("flat.npy", &[1.0_f32, 2.0], [2]);
    sandbox.write_npy("huge.npy", &[1.0, 1e300], [1, 2]);
    sandbox.write("text.npy", "1,2\n");
    sandbox.write("text.npz", "1,2\n");
    sandbox.write("text.pb", "1,2\n");
    let cases = [
        (
            "--input z=good.npy",
            "the model has no input 'z'; it takes 'x' f32[batch, 2]",
        ),
        (
            "--input x=good.npy --input x=good.npy",
            "input 'x' is given twice",
        ),
        (
            "--input x=ints.npy",
            "input 'x' is u8[1, 2], but the model takes f32[batch, 2]",
        ),
        (
            "--input x=wide.npy",
            "input 'x' is f32[1, 3], but the model takes f32[batch, 2]",
        ),
        (
            "--input x=flat.npy",
            "input 'x' is f32[2], but the model takes f32[batch, 2]",
        ),
        (
            "--input x=huge.npy",
            "input 'x' f64[1, 2] holds 1e300, which does not fit the f32",
        ),
        ("--input x=absent.npy", "absent.npy: "),
        ("--input x=text.npy", "text.npy: not an npy file"),
        (
            "--input x=text.pb",
            "text.pb: not an ONNX tensor: it is text",
        ),
        (
            "--input x=values.csv",
            "values.csv: --input takes an .npy or a .pb file",
        ),
        ("--inputs text.npz", "text.npz: not an npz archive"),
        (
            "--dim rows=4",
            "--dim rows=4: the model's inputs have no such dimension; they name 'batch'",
        ),
        (
            "--dim batch=4 --input x=good.npy",
            "--dim batch=4: an input or another --dim has already made it 1",
        ),
        (
            "--dim batch=9999999999999",
            "cannot make up input 'x': the shape [9999999999999, 2] is past",
        ),
    ];
    for (flags, error) in cases {
        sandbox
            .run(&format!("run dense.onnx --device cpu {flags}"))
            .assert_error(error);
    }
}

#[test]
fn an_index_out_of_range_names_the_node() {
    let sandbox = Sandbox::new();
    sandbox.write_npy("ids.npy", &[3_i32], [1, 1]);
    sandbox.write_npy("mask.npy", &[1_i64], [1, 1]);
    for device in ["cpu", "gpu"] {
        let arguments = format!(
            "run embedding.onnx --input ids=ids.npy --input mask=mask.npy --device {device}"
        );
        sandbox
            .run(&arguments)
            .assert_error("node 'lookup' (Gather): ");
    }
}

#[test]
fn an_unwritable_path_fails_before_the_model_is_read() {
    let sandbox = Sandbox::new();
    for command in [
        "run absent.onnx --outputs",
        "bench absent.onnx --json",
        "profile absent.onnx --json",
    ] {
        sandbox
            .run(&format!("{command} no/out"))
            .assert_error("cannot write no/out: its folder does not exist");
        sandbox
            .run(&format!("{command} ."))
            .assert_error("cannot write .: it is a folder");
    }
}

#[test]
fn a_failure_leaves_an_earlier_file_alone_and_no_other_behind() {
    let sandbox = Sandbox::new();
    sandbox.write("out/profile.json", "earlier");
    sandbox
        .run("profile absent.onnx --device cpu --json out/profile.json")
        .assert_error("absent.onnx");
    assert_eq!(
        std::fs::read_to_string(sandbox.path("out/profile.json")).unwrap(),
        "earlier"
    );
    assert_eq!(std::fs::read_dir(sandbox.path("out")).unwrap().count(), 1);
}

#[test]
fn a_device_that_is_not_there_is_an_error_if_it_was_asked_for() {
    let sandbox = Sandbox::new();
    sandbox
        .run("run dense.onnx --device abacus")
        .assert_error("no adapter is called 'abacus'");
    sandbox
        .run_without_adapters("run dense.onnx --device gpu")
        .assert_error("there is no GPU adapter");
}

#[test]
fn strict_mode_refuses_a_step_on_the_host() {
    let sandbox = Sandbox::new();
    sandbox.write("wide.onnx", models::double_precision());
    sandbox.write_npy("x.npy", &[0.0, 100.0], [2]);
    let arguments = "run wide.onnx --device gpu --input x=x.npy";
    assert_eq!(
        sandbox.run(arguments).succeeded().stdout,
        "y: f64[2]\n[0.0, 1.0]\n"
    );
    sandbox
        .run(&format!("{arguments} --strict"))
        .assert_error("node 'wide' (Erf): it would run on the host");
}

#[test]
fn an_unknown_switch_is_named() {
    let outcome = Sandbox::new().run("run dense.onnx --disable tiled,warp_drive");
    outcome.assert_error("there is nothing called 'warp_drive' to disable; the kernels are ");
}

#[test]
fn a_flag_for_gpus_gets_a_warning_on_the_cpu() {
    let warned = |flag| {
        Sandbox::new()
            .run(&format!("run dense.onnx --device cpu {flag}"))
            .succeeded()
            .stderr
    };
    assert!(
        warned("--portable").contains("no effect on the CPU")
            && !warned("--strict").contains("no effect")
    );
}
