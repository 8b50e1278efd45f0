//! Reads files, and says what a file is when it is not what was asked for.

use std::io::{self, Read};
use std::{fmt::Display, path::Path};

use kernscope_platform::files::{self, File};
use kernscope_tensor::{Bytes, Error, Result, bail, error, room_for};

/// No protobuf message is this large.
const MAX_BYTES: u64 = 2 << 30;
/// How much of a file is looked at to tell what it is.
const HEAD_BYTES: usize = 512;

/// Files that are often taken for a model: an offset, the bytes found there, and what to tell the user.
const SIGNATURES: [(usize, &[u8], &str); 9] = [
    (
        0,
        b"version https://git-lfs",
        "it is a Git LFS pointer; fetch the real file with `git lfs pull`",
    ),
    (
        0,
        b"PK\x03\x04",
        "it is a zip archive, such as a PyTorch checkpoint or an npz file",
    ),
    (
        0,
        b"\x1f\x8b",
        "it is compressed with gzip; unpack it first",
    ),
    (0, b"\x93NUMPY", "it is a NumPy array"),
    (0, b"GGUF", "it is a GGUF file"),
    (0, b"\x89HDF", "it is an HDF5 file, such as a Keras model"),
    (4, b"TFL3", "it is a TensorFlow Lite model"),
    (
        4,
        b"ORTM",
        "it is in ONNX Runtime's own ORT format; use the .onnx file that it was converted from",
    ),
    // The high half of the header's 64-bit length, and the start of that JSON header.
    (
        4,
        b"\0\0\0\0{",
        "it is a safetensors file, which holds weights but no graph; export the model to ONNX",
    ),
];

/// Hands a file's contents to `parse`, and puts the path in front of any error.
pub(crate) fn parse_file<T>(path: &Path, parse: impl FnOnce(Bytes) -> Result<T>) -> Result<T> {
    read(path)
        .and_then(|contents| parse(contents.into()))
        .map_err(|error| error.at(path.display()))
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let metadata = files::metadata(path).map_err(|why| match why.kind() {
        io::ErrorKind::NotFound => error!(Io, "no such file"),
        _ => why.into(),
    })?;
    if metadata.is_dir() {
        bail!(Io, "it is a folder, not a file");
    }
    let file = File::open(path)?;
    if metadata.len() >= MAX_BYTES {
        let mut head = Vec::new();
        file.take(HEAD_BYTES as u64).read_to_end(&mut head)?;
        return Err(too_large(&head));
    }
    // A pipe has no size, and may have no end.
    let mut contents = room_for(metadata.len() as usize)?;
    file.take(MAX_BYTES).read_to_end(&mut contents)?;
    if contents.len() as u64 == MAX_BYTES {
        return Err(too_large(&contents));
    }
    Ok(contents)
}

fn too_large(head: &[u8]) -> Error {
    let advice = recognise(head).unwrap_or("a larger model must keep its weights as external data");
    error!(
        Invalid,
        "the file is past protobuf's limit of 2 GiB: {advice}"
    )
}

/// The error for contents that did not decode as an ONNX `kind`, where `fault` is what the decoder found.
pub(crate) fn not_onnx(kind: &str, contents: &[u8], fault: impl Display) -> Error {
    match recognise(contents) {
        Some(finding) => error!(Invalid, "not an ONNX {kind}: {finding}"),
        None => error!(
            Invalid,
            "not an ONNX {kind}, or one that is truncated or damaged ({fault})"
        ),
    }
}

/// Says what a file is, if its first bytes tell.
fn recognise(contents: &[u8]) -> Option<&'static str> {
    let head = &contents[..contents.len().min(HEAD_BYTES)];
    if head.is_empty() {
        return Some("it is empty");
    }
    for (offset, signature, finding) in SIGNATURES {
        if head.get(offset..offset + signature.len()) == Some(signature) {
            return Some(finding);
        }
    }
    let is_text = head
        .iter()
        .all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace());
    if !is_text {
        return None;
    }
    let text = head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(head);
    if text.trim_ascii_start().starts_with(b"<") {
        Some("it is a web page; download the file itself, not the page that shows it")
    } else {
        Some("it is text")
    }
}
