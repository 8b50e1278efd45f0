//! A model that is damaged or hostile gets one error with the place and the cause, soon and in little memory.

use std::fs::{self, File};
use std::io::{Seek, SeekFrom, Write};

use kernscope::{DType, HostTensor, safetensors};
use kernscope_onnx_writer::{GraphWriter, NodeWriter, TensorWriter};

use crate::models::{OPSET, dense, graph, model, negation_of, with_external_data};
use crate::sandbox::Sandbox;

fn assert_refused(cases: &[(Vec<u8>, &str)]) {
    let sandbox = Sandbox::new();
    for (contents, error) in cases {
        sandbox.write("m.onnx", contents);
        sandbox
            .run_confined("run m.onnx --device cpu")
            .assert_error(error);
    }
}

#[test]
fn a_download_that_went_wrong_says_what_was_saved() {
    assert_refused(&[
        (
            b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 90387606\n".into(),
            "m.onnx: not an ONNX model: it is a Git LFS pointer",
        ),
        (
            "\u{feff}<!DOCTYPE html>\r\n<html>".into(),
            "m.onnx: not an ONNX model: it is a web page",
        ),
        (
            b"\x14\0\0\0ORTM\0\0\0\0\x08\0\x0c\0".into(),
            "m.onnx: not an ONNX model: it is in ONNX Runtime's own ORT format",
        ),
        (
            safetensors::write(&[("w", HostTensor::new(&[1.0_f32], [1]).unwrap())]).unwrap(),
            "m.onnx: not an ONNX model: it is a safetensors file",
        ),
        (
            dense()[..dense().len() - 1].into(),
            "m.onnx: not an ONNX model, or one that is truncated",
        ),
    ]);
}

#[test]
fn a_weight_must_fill_its_shape() {
    let negated = |dims: &[i64]| {
        negation_of(TensorWriter::without_data("w", DType::F32, dims).raw_data(&[0; 8]))
    };
    assert_refused(&[
        (
            negated(&[3]),
            "m.onnx: initializer 'w': f32[3] takes 12 bytes, but the data has 8",
        ),
        (
            negated(&[-2]),
            "m.onnx: initializer 'w': the shape [-2] has a negative size",
        ),
        (
            negated(&[1 << 16, 1 << 16]),
            "m.onnx: initializer 'w': f32[65536, 65536] takes 17179869184 bytes",
        ),
        (
            negated(&[1 << 32, 1 << 32]),
            "m.onnx: initializer 'w': the shape [4294967296, 4294967296] is past",
        ),
    ]);
}

#[test]
fn wrong_wiring_names_the_node() {
    let x = ["x f32[1]"];
    assert_refused(&[
        (
            model(&x, &[], &[("a", "h = Add x y"), ("b", "y = Neg h")]),
            "m.onnx: node 'a' depends on its own output through a cycle",
        ),
        (
            model(&x, &[], &[("a", "y = Add x z")]),
            "m.onnx: node 'a' reads 'z', which nothing defines",
        ),
        (
            model(&x, &[], &[("a", "y = Neg x"), ("b", "y = Abs x")]),
            "m.onnx: node 'b' defines 'y' a second time",
        ),
        (
            graph(&x, &[], &[("a", "y = Neg x")]).model(99),
            "m.onnx: opset 99 is not supported",
        ),
        (
            model(
                &[],
                &["x i64[] 1", "axes i64[1] 7"],
                &[("a", "y = Unsqueeze x axes")],
            ),
            "node 'a' (Unsqueeze): the axes [7] are out of range",
        ),
    ]);
}

#[test]
fn a_tiny_model_cannot_ask_for_terabytes() {
    // The first is past the limit on shapes, the next past that on the host, and the last past the test's own.
    for size in [1_i64 << 40, 1 << 38, 1 << 31] {
        let shape = format!("shape i64[1] {size}");
        let end = format!("end i64[] {size}");
        let constants = [&shape, &end, "zero i64[] 0", "one i64[] 1"];
        let sandbox = Sandbox::new();
        for (op, inputs) in [
            ("ConstantOfShape", "shape"),
            ("Expand", "one shape"),
            ("Range", "zero end one"),
        ] {
            let node = format!("y = {op} {inputs}");
            sandbox.write("m.onnx", model(&[], &constants, &[("n", &node)]));
            let outcome = sandbox.run_confined("run m.onnx --device cpu");
            outcome.assert_error(&format!("node 'n' ({op}): "));
            assert!(
                ["past the limit", "no host memory"]
                    .iter()
                    .any(|cause| outcome.stderr.contains(cause))
            );
        }
    }
}

#[test]
fn nothing_nests_or_loops_for_ever() {
    let with_body = |node, body| NodeWriter::parse(node).named("n").subgraph("body", body);
    let mut nested = GraphWriter::new();
    for _ in 0..10_000 {
        nested = GraphWriter::new().node(with_body("y = Loop", nested));
    }
    let repeated = |node| {
        let body = GraphWriter::new()
            .input("i")
            .input("go")
            .input("v")
            .output("go")
            .output("v");
        graph(&[], &["count i64[] 1099511627776"], &[])
            .node(with_body(node, body))
            .model(OPSET)
    };
    assert_refused(&[
        (
            nested.output("y").model(OPSET),
            "m.onnx: functions and subgraphs may nest at most 30 deep",
        ),
        (
            repeated("y = Loop _ _ count"),
            "node 'n' (Loop): it never ends",
        ),
        (
            repeated("y = Loop count _ count"),
            "node 'n' (Loop): it runs 1099511627776 times",
        ),
    ]);
}

#[test]
fn a_file_past_two_gibibytes_is_told_to_use_external_data_which_may_lie_past_four() {
    let sandbox = Sandbox::new();
    let write_at = |name, offset, contents: &[u8]| {
        let mut sparse = File::create(sandbox.path(name)).unwrap();
        sparse
            .seek(SeekFrom::Start(offset))
            .and_then(|_| sparse.write_all(contents))
            .unwrap();
    };
    write_at("large.onnx", 2 << 30, &[0]);
    sandbox.run_confined("run large.onnx --device cpu").assert_error(
        "large.onnx: the file is past protobuf's limit of 2 GiB: a larger model must keep its weights as external data",
    );
    write_at("weights", 5 << 30, &7.0_f32.to_le_bytes());
    sandbox.write("m.onnx", with_external_data("weights", 5 << 30));
    assert_eq!(
        sandbox
            .run_confined("run m.onnx --device cpu")
            .succeeded()
            .stdout,
        "y: f32[1]\n[-7.0]\n"
    );
}

#[test]
fn external_data_comes_only_from_the_folder_unless_links_are_allowed() {
    let sandbox = Sandbox::new();
    sandbox.write("canary", 7.0_f32.to_le_bytes());
    sandbox.write("model/short", [0; 3]);
    fs::hard_link(sandbox.path("canary"), sandbox.path("model/hard")).unwrap();
    std::os::unix::fs::symlink("../canary", sandbox.path("model/soft")).unwrap();
    let absolute = sandbox.path("canary");
    for (location, cause, is_link) in [
        ("absent", "no such file", false),
        ("short", "it has 3 bytes", false),
        ("../canary", "outside the model's folder", false),
        (
            absolute.to_str().unwrap(),
            "outside the model's folder",
            false,
        ),
        ("soft", "it is a link", true),
        ("hard", "it is a hard link", true),
    ] {
        sandbox.write("model/m.onnx", with_external_data(location, 0));
        // The model's path names no folder here, which must not make every folder its own.
        let run = |flags| sandbox.run_in("model", &format!("run m.onnx --device cpu{flags}"));
        let refused = run("");
        let allowed = run(" --follow-links");
        refused.assert_error(&format!(
            "m.onnx: initializer 'w': external data '{location}': "
        ));
        assert!(refused.stderr.contains(cause), "{refused:?}");
        assert_eq!(
            allowed.stdout,
            if is_link { "y: f32[1]\n[-7.0]\n" } else { "" }
        );
    }
}

#[test]
fn a_name_cannot_steer_the_terminal() {
    let name = "a\n\0\x1b[2J";
    assert_refused(&[
        (
            model(&[], &[], &[(name, &format!("y = Neg {name}"))]),
            r"m.onnx: node 'a\n\0\u{1b}[2J' reads 'a\n\0\u{1b}[2J', which",
        ),
        (
            model(&[], &["x i64[] 1"], &[("n", &format!("y = {name} x"))]),
            r"m.onnx: the model uses an unsupported operator: a\n",
        ),
    ]);
}
