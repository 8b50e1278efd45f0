//! The ways to name a model on the Hub: `hf:OWNER/REPO[@REVISION][/PATH]`, or the URL of one of its pages.

use std::path::{Component, Path};

use anyhow::{Context, Result, bail, ensure};
use percent_encoding::percent_decode_str;

const USAGE: &str = "write a model on the Hub as hf:OWNER/REPO[@REVISION][/PATH]";
const URL_USAGE: &str =
    "it is not the URL of a model's repository on the Hub, or of a folder or a file in one";
const HOSTS: [&str; 3] = ["huggingface.co/", "www.huggingface.co/", "hf.co/"];
const DEFAULT_REVISION: &str = "main";
/// Where repositories keep their model, in the order in which to look.
const USUAL_PATHS: [&str; 2] = ["onnx/model.onnx", "model.onnx"];
/// Files that are often taken for a model, and are too large to download only to say that they are none.
const OTHER_FORMATS: [(&str, &str); 3] = [
    (
        ".safetensors",
        "a safetensors file, which holds only weights",
    ),
    (".ort", "a model in ONNX Runtime's own ORT format"),
    (".gguf", "a GGUF file"),
];

#[derive(Debug)]
pub(super) struct Address {
    /// `OWNER/REPO`.
    pub(super) repository: String,
    /// A branch, a tag or a commit.
    pub(super) revision: String,
    /// The file or the folder that it names in the repository, if any.
    pub(super) path: String,
    /// Where the model may be in the repository. The first path that exists is the model.
    pub(super) candidates: Vec<String>,
}

/// Whether a `MODEL` argument is meant for the Hub, and not as a path.
pub(crate) fn is_address(text: &str) -> bool {
    let has_scheme = ["hf:", "https://", "http://"]
        .iter()
        .any(|scheme| text.starts_with(scheme));
    let has_host = HOSTS.iter().any(|host| text.starts_with(host));
    has_scheme || (has_host && !Path::new(text).exists())
}

impl Address {
    /// `endpoint` is the URL of the Hub that is in use, whose pages are accepted as those of huggingface.co are.
    pub(super) fn parse(text: &str, endpoint: &str) -> Result<Self> {
        if let Some(uri) = text.strip_prefix("hf://") {
            return Self::parse_short(uri.strip_prefix("models/").unwrap_or(uri));
        }
        if let Some(short) = text.strip_prefix("hf:") {
            return Self::parse_short(short);
        }
        if let Some(page) = text.strip_prefix(&format!("{endpoint}/")) {
            return Self::parse_page(page);
        }
        let url = text.split_once("://").map_or(text, |(_scheme, url)| url);
        let page = HOSTS.iter().find_map(|host| url.strip_prefix(host));
        Self::parse_page(
            page.context("only URLs on huggingface.co are fetched; download the file")?,
        )
    }

    /// Parses `OWNER/REPO[@REVISION][/PATH]`. The revision may also follow the name of an ONNX file.
    fn parse_short(text: &str) -> Result<Self> {
        let (owner, rest) = text.split_once('/').context(USAGE)?;
        let (name, rest) = rest.split_at(rest.find(['@', '/']).unwrap_or(rest.len()));
        let (revision, path) = if let Some(rest) = rest.strip_prefix('@') {
            split_revision(rest)
        } else if let Some(start) = rest.rfind(".onnx@") {
            let at_sign = start + ".onnx".len();
            (&rest[at_sign + 1..], &rest[1..at_sign])
        } else {
            (DEFAULT_REVISION, rest.strip_prefix('/').unwrap_or(rest))
        };
        Self::new(owner, name, &decode(revision)?, path)
    }

    /// Parses what follows the host in a URL, such as `OWNER/REPO/blob/REVISION/PATH?download=true`.
    fn parse_page(page: &str) -> Result<Self> {
        let page = page.split(['?', '#']).next().unwrap_or(page);
        let parts: Vec<_> = page.trim_end_matches('/').splitn(4, '/').collect();
        match parts[..] {
            [owner, name] => Self::new(owner, name, DEFAULT_REVISION, ""),
            [owner, name, "tree" | "commit", rest] => {
                let (revision, folder) = split_revision(rest);
                let folder = format!("{}/", decode(folder)?);
                Self::new(owner, name, &decode(revision)?, &folder)
            }
            [owner, name, "blob" | "resolve" | "raw", rest] => {
                let (revision, file) = split_revision(rest);
                Self::new(owner, name, &decode(revision)?, &decode(file)?)
            }
            _ => bail!(URL_USAGE),
        }
    }

    fn new(owner: &str, name: &str, revision: &str, path: &str) -> Result<Self> {
        ensure!(
            !matches!(owner, "datasets" | "spaces"),
            "only the repositories of models are fetched, and not those of {owner}"
        );
        let address = Self {
            repository: format!("{owner}/{name}"),
            revision: revision.to_owned(),
            path: path.trim_end_matches('/').to_owned(),
            candidates: candidates(path),
        };
        // Each of these becomes a path in the cache, which must not lead out of it.
        let is_safe = stays_inside(&address.repository)
            && stays_inside(revision)
            && address.candidates.iter().all(|path| stays_inside(path));
        ensure!(is_safe, USAGE);
        for (extension, format) in OTHER_FORMATS {
            ensure!(
                !path.ends_with(extension),
                "not an ONNX model: it is {format}"
            );
        }
        Ok(address)
    }
}

/// Splits `REVISION/PATH`. A slash in a revision is written `%2F`, except in the Hub's own `refs/pr/N` and
/// `refs/convert/NAME`.
fn split_revision(text: &str) -> (&str, &str) {
    let is_special = text.starts_with("refs/pr/") || text.starts_with("refs/convert/");
    let slashes_in_revision = if is_special { 2 } else { 0 };
    match text.match_indices('/').nth(slashes_in_revision) {
        Some((slash, _)) => (&text[..slash], &text[slash + 1..]),
        None => (text, ""),
    }
}

/// A path that ends in a slash is a folder, one with an extension is a file, and any other may be either.
fn candidates(path: &str) -> Vec<String> {
    let folder = path.trim_end_matches('/');
    if folder.is_empty() {
        return USUAL_PATHS.map(str::to_owned).into();
    }
    let mut in_folder = Vec::from(USUAL_PATHS.map(|usual| format!("{folder}/{usual}")));
    // A folder that was named is more likely to hold the model itself.
    in_folder.reverse();
    if path.ends_with('/') {
        in_folder
    } else if Path::new(path).extension().is_some() {
        vec![path.to_owned()]
    } else {
        in_folder.push(path.to_owned());
        in_folder
    }
}

fn decode(text: &str) -> Result<String> {
    let decoded = percent_decode_str(text).decode_utf8().context(URL_USAGE)?;
    Ok(decoded.into_owned())
}

/// Whether a relative path consists of plain names.
fn stays_inside(path: &str) -> bool {
    path.split(['/', '\\']).all(|part| {
        let first = Path::new(part).components().next();
        matches!(first, Some(Component::Normal(_)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Address> {
        assert!(is_address(text), "{text}");
        Address::parse(text, "http://mirror.test/hub")
    }

    #[test]
    fn every_spelling_gives_its_revision_and_its_paths() {
        let usual = "onnx/model.onnx model.onnx";
        let cases = [
            ("hf:a/b", "main", usual),
            ("hf:a/b/", "main", usual),
            ("hf:a/b@v1.0", "v1.0", usual),
            ("hf:a/b@v1/c/d.onnx", "v1", "c/d.onnx"),
            ("hf:a/b/c/d.onnx@v1", "v1", "c/d.onnx"),
            ("hf:a/b/c@2x.onnx", "main", "c@2x.onnx"),
            ("hf:a/b@refs/pr/3/d.onnx", "refs/pr/3", "d.onnx"),
            ("hf:a/b@fix%2Fnorm", "fix/norm", usual),
            ("hf:a/b/c", "main", "c/model.onnx c/onnx/model.onnx c"),
            ("hf://models/a/b@v1/d.onnx", "v1", "d.onnx"),
            ("https://huggingface.co/a/b/", "main", usual),
            ("huggingface.co/a/b?library=onnx#usage", "main", usual),
            ("https://hf.co/a/b/tree/refs%2Fpr%2F3", "refs/pr/3", usual),
            (
                "https://huggingface.co/a/b/tree/v1/c.1",
                "v1",
                "c.1/model.onnx c.1/onnx/model.onnx",
            ),
            ("https://hf.co/a/b/blob/v1/c/%C3%A9.onnx", "v1", "c/é.onnx"),
            (
                "https://hf.co/a/b/resolve/v1/d.onnx?download=true",
                "v1",
                "d.onnx",
            ),
            ("http://mirror.test/hub/a/b", "main", usual),
        ];
        for (text, revision, paths) in cases {
            let address = parse(text).unwrap();
            assert_eq!(address.repository, "a/b", "{text}");
            assert_eq!(address.revision, revision, "{text}");
            assert_eq!(address.candidates.join(" "), paths, "{text}");
        }
    }

    #[test]
    fn what_names_no_model_or_leaves_the_cache_is_refused() {
        let cases = [
            ("hf:a", USAGE),
            ("hf:a/b@", USAGE),
            ("hf:../b", USAGE),
            ("hf:a/b@..%2F..%2Fc", USAGE),
            ("hf:a/b//c.onnx", USAGE),
            ("https://hf.co/a/b/blob/main/%2E%2E/c.onnx", USAGE),
            ("https://hf.co/a/b/discussions/1", URL_USAGE),
            ("https://hf.co/datasets/a", "not those of datasets"),
            (
                "https://huggingface.co.test/a/b",
                "only URLs on huggingface.co",
            ),
            ("hf:a/b/model.safetensors", "it is a safetensors file"),
        ];
        for (text, cause) in cases {
            let message = parse(text).unwrap_err().to_string();
            assert!(message.contains(cause), "{text}: {message}");
        }
    }
}
