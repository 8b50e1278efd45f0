//! Inputs as people really save them give the result of a clean file, or an error with the cause.

use std::{ffi::OsString, fs::File};

use kernscope::{HostTensor, npy};

use crate::models;
use crate::sandbox::{Outcome, Sandbox};

/// What `dense.onnx` makes of `[[1, 2], [3, 1]]`.
const RESULT: &str = "y: f32[2, 2]\n[[7.0, 0.0],\n [6.0, 2.0]]\n";

fn npy_file(descr: &str, fortran: &str, data: impl IntoIterator<Item: AsRef<[u8]>>) -> Vec<u8> {
    let header = format!("{{'descr': '{descr}', 'fortran_order': {fortran}, 'shape': (2, 2), }}\n");
    let mut file = [
        b"\x93NUMPY\x01\x00",
        &(header.len() as u16).to_le_bytes()[..],
        header.as_bytes(),
    ]
    .concat();
    data.into_iter()
        .for_each(|element| file.extend(element.as_ref()));
    file
}

fn run_on(file: Vec<u8>) -> Outcome {
    let sandbox = Sandbox::new();
    sandbox.write("x.npy", file);
    sandbox.run("run dense.onnx --device cpu --input x=x.npy")
}

#[test]
fn order_and_type_change_nothing_but_a_notice() {
    let rows = [1_u8, 2, 3, 1];
    let columns = [1_u8, 3, 2, 1];
    let cases = [
        (
            npy_file("<f4", "False", rows.map(|x| f32::from(x).to_le_bytes())),
            None,
        ),
        (
            npy_file("<f4", "True", columns.map(|x| f32::from(x).to_le_bytes())),
            None,
        ),
        (
            npy_file(">f4", "False", rows.map(|x| f32::from(x).to_be_bytes())),
            None,
        ),
        (
            npy_file(">f8", "True", columns.map(|x| f64::from(x).to_be_bytes())),
            Some("f64"),
        ),
        (
            npy_file("<i8", "False", rows.map(|x| i64::from(x).to_le_bytes())),
            Some("i64"),
        ),
    ];
    for (file, converted) in cases {
        let outcome = run_on(file).succeeded();
        let notice = |from| {
            format!("note: converted input 'x' {from}[2, 2] to the f32 that the model takes\n")
        };
        assert_eq!(
            (&*outcome.stdout, outcome.stderr),
            (RESULT, converted.map(notice).unwrap_or_default())
        );
    }
}

#[test]
fn a_value_that_would_change_is_an_error() {
    run_on(npy_file(
        "<i8",
        "False",
        [1, 2, 3, (1_i64 << 24) + 1].map(i64::to_le_bytes),
    ))
    .assert_error("input 'x' i64[2, 2] holds 16777217, which does not fit the f32");
    let sandbox = Sandbox::new();
    sandbox.write_npy("wide.npy", &[1_i64 << 32], [1, 1]);
    sandbox.write_npy("half.npy", &[0.5_f64], [1, 1]);
    sandbox.write_npy("nan.npy", &[f64::NAN], [1, 1]);
    for (file, held) in [
        ("wide", "i64[1, 1] holds 4294967296"),
        ("half", "f64[1, 1] holds 0.5"),
        ("nan", "f64[1, 1] holds NaN"),
    ] {
        let outcome = sandbox.run(&format!(
            "run embedding.onnx --device cpu --input ids={file}.npy"
        ));
        outcome.assert_error(&format!("input 'ids' {held}, which does not fit the i32"));
    }
}

#[test]
fn a_pickle_or_half_a_file_is_refused() {
    run_on(npy_file("|O", "False", [b"\x80\x04N."]))
        .assert_error("x.npy: the array holds pickled Python objects");
    run_on(b"\x80\x04N.".into()).assert_error("x.npy: it is a pickle");
    run_on(npy_file("<f4", "False", [[0; 9]])).assert_error("x.npy: it is truncated");
}

#[test]
fn paths_may_have_spaces_and_any_script() {
    let mut folders = vec![OsString::from("my models (новые) 模型 a=b 🙂")];
    #[cfg(target_os = "linux")]
    folders.push(std::os::unix::ffi::OsStringExt::from_vec(
        b"Latin-1 mod\xe8les".into(),
    ));
    for folder in folders {
        let sandbox = Sandbox::new();
        let folder = sandbox.path("").join(folder);
        let model = folder.join("模型 1.onnx");
        let x = folder.join("קלט 1.NPY");
        let y = folder.join("έξοδος 1.npz");
        std::fs::create_dir(&folder).unwrap();
        std::fs::write(&model, models::dense()).unwrap();
        npy::write(
            File::create(&x).unwrap(),
            &HostTensor::new(&[1.0_f32, 2.0, 3.0, 1.0], [2, 2]).unwrap(),
        )
        .unwrap();

        let mut command = sandbox.command("run --device cpu --input");
        command
            .arg(OsString::from_iter(["x=".as_ref(), x.as_os_str()]))
            .arg("--outputs")
            .args([&y, &model]);
        assert_eq!(Outcome::of(&mut command).succeeded().stdout, RESULT);
        let saved = npy::read_archive(File::open(y).unwrap()).unwrap();
        assert_eq!(saved[0].1.to_vec::<f32>().unwrap(), [7.0, 0.0, 6.0, 2.0]);
    }
}
