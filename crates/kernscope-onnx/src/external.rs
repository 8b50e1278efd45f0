//! Weights that lie in files beside the model's own, which is how a model passes protobuf's limit of 2 GiB.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::{fs::File, io};

use kernscope_tensor::{Bytes, Result, bail, ensure, error};

use crate::proto::StringStringEntryProto;

/// The files of one model's external data. By default there is no folder to find them in.
#[derive(Default)]
pub(crate) struct Storage {
    model: Option<PathBuf>,
    follows_links: bool,
    files: RefCell<BTreeMap<String, Result<Bytes>>>,
}

impl Storage {
    pub(crate) fn beside(model: &Path, follows_links: bool) -> Self {
        Self {
            model: Some(model.to_owned()),
            follows_links,
            ..Self::default()
        }
    }

    /// The files that were asked for, relative to the model's folder.
    pub(crate) fn into_locations(self) -> Vec<String> {
        self.files.into_inner().into_keys().collect()
    }

    /// The `size` bytes that a tensor's entries point at.
    pub(crate) fn read(&self, entries: &[StringStringEntryProto], size: usize) -> Result<Bytes> {
        let entry = |key: &str| {
            entries
                .iter()
                .find(|entry| entry.key == key)
                .map(|entry| entry.value.as_str())
        };
        let location = entry("location")
            .ok_or_else(|| error!(Invalid, "its external data has no location"))?;
        let number = |key: &str, default: usize| {
            let parse = |text: &str| {
                text.parse()
                    .map_err(|_| error!(Invalid, "its {key} {text:?} is not a size"))
            };
            entry(key).map_or(Ok(default), parse)
        };
        let slice = || {
            let offset = number("offset", 0)?;
            let length = number("length", size)?;
            ensure!(
                length == size,
                "its length is {length}, but the tensor takes {size} bytes"
            );
            let file = self.file(location)?;
            let end = offset.checked_add(length).filter(|&end| end <= file.len());
            let short = || {
                error!(
                    Invalid,
                    "it has {} bytes, too few for {length} at {offset}",
                    file.len()
                )
            };
            Ok(file.slice(offset..end.ok_or_else(short)?))
        };
        slice().map_err(|error: kernscope_tensor::Error| {
            error.at(format_args!("external data '{}'", location.escape_debug()))
        })
    }

    fn file(&self, location: &str) -> Result<Bytes> {
        let location = plain(location)?;
        self.files
            .borrow_mut()
            .entry(location)
            .or_insert_with_key(|location| self.map(location))
            .clone()
    }

    #[allow(unsafe_code)]
    fn map(&self, location: &str) -> Result<Bytes> {
        let Some(model) = &self.model else {
            bail!(
                Unsupported,
                "it can only be found if the model is loaded from its file"
            );
        };
        let real = model
            .with_file_name(location)
            .canonicalize()
            .map_err(|why| match why.kind() {
                io::ErrorKind::NotFound => error!(Io, "no such file in the model's folder"),
                _ => why.into(),
            })?;
        // Opening a named pipe would wait for a writer.
        ensure!(real.is_file(), "it is not a regular file");
        if !self.follows_links {
            check_links(model, &real)?;
        }
        let file = File::open(real)?;
        // SAFETY: the mapping is read-only, and loading a model states that its files must not change while
        // it lives. Any bytes are valid elements, and no offset or size is taken from them.
        Ok(Bytes::from_owner(unsafe { memmap2::Mmap::map(&file) }?))
    }
}

/// The location as names with slashes between them, if it only goes down from the model's folder.
fn plain(location: &str) -> Result<String> {
    let name = |component| match component {
        Component::Normal(name) => Ok(name.to_string_lossy()),
        _ => bail!(Invalid, "it lies outside the model's folder"),
    };
    let components = Path::new(location)
        .components()
        .filter(|&component| component != Component::CurDir);
    Ok(components.map(name).collect::<Result<Vec<_>>>()?.join("/"))
}

/// Refuses a file that a link may have brought from elsewhere. A model from a stranger could otherwise turn
/// any of the user's files into an output.
///
/// The Hub's cache links a model and its data to one folder of blobs, so the data may also lie beside the
/// file that the model's own link leads to.
fn check_links(model: &Path, real: &Path) -> Result<()> {
    const ADVICE: &str = "if you trust it, allow that with --follow-links or `follow_links`";
    let folder = model.with_file_name(".").canonicalize()?;
    let near = real.starts_with(folder) || real.parent() == model.canonicalize()?.parent();
    ensure!(
        near,
        "it is a link to {real:?}, outside the model's folder; {ADVICE}"
    );
    #[cfg(unix)]
    ensure!(
        std::os::unix::fs::MetadataExt::nlink(&real.metadata()?) <= 1,
        "it is a hard link, perhaps to a file outside the model's folder; {ADVICE}"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::io::{Seek, SeekFrom, Write};

    use kernscope_tensor::HostTensor;
    use prost::Message;

    use super::*;
    use crate::Model;
    use crate::fixture::{self, tensor};

    const WEIGHT: [u8; 8] = [7, 0, 0, 0, 9, 0, 0, 0];

    fn save_model(path: &Path, entries: &[(&str, &str)]) {
        let mut proto = fixture::model(17, &["w i32[2] 0 0"], &["y = Neg w"], &["y"]);
        let weight = &mut proto.graph.as_mut().unwrap().initializer[0];
        let entry = |&(key, value): &(&str, &str)| StringStringEntryProto {
            key: key.into(),
            value: value.into(),
        };
        (weight.data_location, weight.raw_data) = (1, Bytes::new());
        weight.external_data = entries.iter().map(entry).collect();
        fs::write(path, proto.encode_to_vec()).unwrap();
    }

    fn run(path: &Path) -> Result<Vec<HostTensor>> {
        fixture::run(&Model::load(path)?, &[], &[])
    }

    #[test]
    fn a_weight_is_found_past_four_gibibytes() {
        let folder = tempfile::tempdir().unwrap();
        let offset = 5 << 30;
        let mut data = File::create(folder.path().join("weights")).unwrap();
        data.seek(SeekFrom::Start(offset))
            .and_then(|_| data.write_all(&WEIGHT))
            .unwrap();
        let path = folder.path().join("model.onnx");
        save_model(
            &path,
            &[
                ("location", "./weights"),
                ("offset", &offset.to_string()),
                ("length", "8"),
            ],
        );

        assert_eq!(run(&path).unwrap(), [tensor("i32[2] -7 -9")]);
        assert_eq!(Model::external_files(&path).unwrap(), ["weights"]);
        let homeless = Model::from_bytes(fs::read(path).unwrap())
            .unwrap()
            .check_supported(&[])
            .unwrap_err();
        assert!(
            homeless
                .to_string()
                .ends_with("if the model is loaded from its file"),
            "{homeless}"
        );
    }

    #[test]
    fn bad_entries_name_the_tensor_and_the_cause() {
        let outer = tempfile::tempdir().unwrap();
        let secret = outer.path().join("secret");
        let path = outer.path().join("inner/model.onnx");
        fs::create_dir_all(outer.path().join("inner/folder")).unwrap();
        [&secret, &path.with_file_name("weights")]
            .iter()
            .for_each(|file| fs::write(file, WEIGHT).unwrap());
        let cases: [(&[(&str, &str)], &str); 8] = [
            (&[("location", "../secret")], "outside the model's folder"),
            (
                &[("location", secret.to_str().unwrap())],
                "outside the model's folder",
            ),
            (
                &[("location", "missing")],
                "external data 'missing': no such file",
            ),
            (&[("location", "folder")], "it is not a regular file"),
            (
                &[("location", "weights"), ("offset", "4")],
                "it has 8 bytes, too few for 8 at 4",
            ),
            (
                &[("location", "weights"), ("offset", "18446744073709551615")],
                "too few for 8",
            ),
            (
                &[("location", "weights"), ("offset", "-1")],
                "its offset \"-1\" is not a size",
            ),
            (
                &[("location", "weights"), ("length", "4")],
                "its length is 4, but the tensor takes 8 bytes",
            ),
        ];
        for (entries, cause) in cases {
            save_model(&path, entries);
            let message = run(&path).unwrap_err().to_string();
            assert!(
                message.contains("initializer 'w'") && message.contains(cause),
                "{message}"
            );
        }
    }

    #[test]
    #[cfg(unix)]
    fn links_are_followed_as_the_hub_makes_them_and_no_further() {
        let cache = tempfile::tempdir().unwrap();
        let at = |name: &str| cache.path().join(name);
        ["blobs", "snapshot"]
            .iter()
            .for_each(|folder| fs::create_dir(at(folder)).unwrap());
        ["blobs/data", "secret"]
            .iter()
            .for_each(|file| fs::write(at(file), WEIGHT).unwrap());
        let links = [
            ("model.onnx", "../blobs/model"),
            ("good", "../blobs/data"),
            ("bad", "../secret"),
            ("up", ".."),
        ];
        for (link, target) in links {
            std::os::unix::fs::symlink(target, at("snapshot").join(link)).unwrap();
        }
        save_model(&at("blobs/model"), &[("location", "good")]);
        assert_eq!(
            run(&at("snapshot/model.onnx")).unwrap(),
            [tensor("i32[2] -7 -9")]
        );

        fs::hard_link(at("secret"), at("snapshot/hard")).unwrap();
        for location in ["bad", "up/secret", "hard"] {
            save_model(&at("blobs/model"), &[("location", location)]);
            let message = run(&at("snapshot/model.onnx")).unwrap_err().to_string();
            assert!(
                message.contains("'w'") && message.contains("outside the model's folder"),
                "{message}"
            );
            let trusted = Model::load_with(at("snapshot/model.onnx"), true).unwrap();
            assert_eq!(
                fixture::run(&trusted, &[], &[]).unwrap(),
                [tensor("i32[2] -7 -9")]
            );
        }
    }

    #[test]
    #[cfg(unix)]
    fn a_named_pipe_is_refused_without_waiting_for_a_writer() {
        let folder = tempfile::tempdir().unwrap();
        assert!(
            std::process::Command::new("mkfifo")
                .arg(folder.path().join("pipe"))
                .status()
                .unwrap()
                .success()
        );
        save_model(&folder.path().join("model.onnx"), &[("location", "pipe")]);
        let message = Model::load_with(folder.path().join("model.onnx"), true)
            .unwrap_err()
            .to_string();
        assert!(
            message.ends_with("initializer 'w': external data 'pipe': it is not a regular file"),
            "{message}"
        );
    }
}
