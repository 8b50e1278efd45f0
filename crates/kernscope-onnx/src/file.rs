//! Reads files, and says what a file is when it is not what was asked for.

use std::io::{self, Read};
use std::{fmt::Display, fs::File, path::Path};

use kernscope_tensor::{Bytes, Error, Result, bail, error, room_for};

/// No protobuf message is this large.
const MAX_BYTES: u64 = 2 << 30;
/// How much of a file is looked at to tell what it is.
const HEAD: usize = 512;

/// The first bytes of files that are often taken for a model.
const SIGNATURES: [(&[u8], &str); 5] = [
    (
        b"version https://git-lfs",
        "it is a Git LFS pointer; fetch the real file with `git lfs pull`",
    ),
    (
        b"PK\x03\x04",
        "it is a zip archive, such as a PyTorch checkpoint or an npz file",
    ),
    (b"\x1f\x8b", "it is compressed with gzip; unpack it first"),
    (b"\x93NUMPY", "it is a NumPy array"),
    (b"GGUF", "it is a GGUF file"),
];

/// Hands a file's contents to `parse`, and puts the path in front of any error.
pub(crate) fn parse_file<T>(path: &Path, parse: impl FnOnce(Bytes) -> Result<T>) -> Result<T> {
    read(path)
        .and_then(|contents| parse(contents.into()))
        .map_err(|error| error.at(path.display()))
}

/// A pipe has no size, and may have no end.
fn read(path: &Path) -> Result<Vec<u8>> {
    if path.is_dir() {
        bail!(Io, "it is a folder, not a file");
    }
    let file = File::open(path).map_err(|why| match why.kind() {
        io::ErrorKind::NotFound => error!(Io, "no such file"),
        _ => why.into(),
    })?;
    let size = file.metadata()?.len();
    let (mut contents, wanted) = if size < MAX_BYTES {
        (room_for(size as usize)?, MAX_BYTES)
    } else {
        (Vec::new(), HEAD as u64)
    };
    file.take(wanted).read_to_end(&mut contents)?;
    if size.max(contents.len() as u64) < MAX_BYTES {
        return Ok(contents);
    }
    let advice =
        recognise(&contents).unwrap_or("a larger model must keep its weights as external data");
    bail!(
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

fn recognise(contents: &[u8]) -> Option<&'static str> {
    let head = &contents[..contents.len().min(HEAD)];
    if let Some((_, finding)) = SIGNATURES
        .iter()
        .find(|(signature, _)| head.starts_with(signature))
    {
        return Some(finding);
    }
    let is_text = head
        .iter()
        .all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace());
    match head
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(head)
        .trim_ascii_start()
    {
        _ if head.is_empty() => Some("it is empty"),
        _ if !is_text => None,
        [b'<', ..] => {
            Some("it is a web page; download the file itself, not the page that shows it")
        }
        _ => Some("it is text"),
    }
}
