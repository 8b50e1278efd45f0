//! Reads files, and says what a file is when it is not what was asked for.

use std::{fmt::Display, io, path::Path};

use kernscope_tensor::{Bytes, Error, Result, error};

/// How much of a file is looked at to tell what it is.
const HEAD: usize = 512;

/// The first bytes of files that are often taken for a model.
const SIGNATURES: [(&[u8], &str); 5] = [
    (b"version https://git-lfs", "it is a Git LFS pointer; fetch the real file with `git lfs pull`"),
    (b"PK\x03\x04", "it is a zip archive, such as a PyTorch checkpoint or an npz file"),
    (b"\x1f\x8b", "it is compressed with gzip; unpack it first"),
    (b"\x93NUMPY", "it is a NumPy array"),
    (b"GGUF", "it is a GGUF file"),
];

/// Hands a file's contents to `parse`, and puts the path in front of any error.
pub(crate) fn parse_file<T>(path: &Path, parse: impl FnOnce(Bytes) -> Result<T>) -> Result<T> {
    let contents = std::fs::read(path).map_err(|why| match why.kind() {
        io::ErrorKind::NotFound => error!(Io, "no such file"),
        _ if path.is_dir() => error!(Io, "it is a folder, not a file"),
        _ => why.into(),
    });
    contents.and_then(|contents| parse(contents.into())).map_err(|error| error.at(path.display()))
}

/// The error for contents that did not decode as an ONNX `kind`, where `fault` is what the decoder found.
pub(crate) fn not_onnx(kind: &str, contents: &[u8], fault: impl Display) -> Error {
    match recognise(&contents[..contents.len().min(HEAD)]) {
        Some(finding) => error!(Invalid, "not an ONNX {kind}: {finding}"),
        None => error!(Invalid, "not an ONNX {kind}, or one that is truncated or damaged ({fault})"),
    }
}

fn recognise(head: &[u8]) -> Option<&'static str> {
    if let Some((_, finding)) = SIGNATURES.iter().find(|(signature, _)| head.starts_with(signature)) {
        return Some(finding);
    }
    let is_text = head.iter().all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace());
    match head.trim_ascii_start() {
        _ if head.is_empty() => Some("it is empty"),
        _ if !is_text => None,
        [b'<', ..] => Some("it is a web page; download the file itself, not the page that shows it"),
        _ => Some("it is text"),
    }
}
