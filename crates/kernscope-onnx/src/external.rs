//! Weights that lie in files beside the model's own, which is how a model passes protobuf's limit of 2 GiB.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::{io, iter};

use kernscope_platform::files;
use kernscope_tensor::{
    Bytes, DType, HostTensor, RangeReader, Result, TensorType, bail, ensure, error,
};

use crate::proto::StringStringEntryProto;

/// The most symbolic links that Linux follows in a row.
const MAX_LINKS: usize = 40;

/// External data that its owner reads on demand, where there are no files to map.
pub trait DataFiles: Send + Sync {
    /// The reader of the file at a location that the model names, which must have at least `needed_bytes`.
    fn open(&self, location: &str, needed_bytes: u64) -> Result<RangeReader>;
}

/// Whether a file of external data may be a link to anywhere.
#[derive(Clone, Copy, Debug)]
pub enum LinkPolicy {
    /// It may.
    Follow,
    /// It must lie in the model's folder or below it.
    Refuse {
        /// The option that the error advises, as the caller's user writes it.
        option: &'static str,
    },
}

impl Default for LinkPolicy {
    fn default() -> Self {
        Self::Refuse {
            option: "`LinkPolicy::Follow`",
        }
    }
}

/// The files of one model's external data. The default is for a model that has no path, and finds none.
#[derive(Default)]
pub(crate) struct ExternalData {
    model: Option<PathBuf>,
    links: LinkPolicy,
    /// Takes the place of the files beside the model.
    on_demand: Option<Arc<dyn DataFiles>>,
    /// Each location that was asked for, so that a file is mapped only once.
    files: RefCell<BTreeMap<String, Result<Bytes>>>,
    /// Each range that was read, by its location, offset and length. Tied weights thus have one id, and one upload.
    ranges: RefCell<HashMap<(String, u64, usize), HostTensor>>,
    /// The canonical path of each file that was mapped.
    paths: RefCell<Vec<PathBuf>>,
}

/// The files that a model was loaded from.
#[derive(Clone)]
pub(crate) struct SourceFiles {
    /// The contents of each file of external data, by its location.
    pub(crate) data: BTreeMap<String, Bytes>,
    /// Where that is read on demand instead.
    pub(crate) on_demand: Option<Arc<dyn DataFiles>>,
    /// The canonical paths of those files and of the model's own.
    pub(crate) paths: Vec<PathBuf>,
}

impl ExternalData {
    pub(crate) fn beside(model: &Path, links: LinkPolicy) -> Self {
        Self {
            model: Some(model.to_owned()),
            links,
            ..Self::default()
        }
    }

    /// External data that is in memory already, by its location.
    pub(crate) fn in_memory(data: &BTreeMap<String, Bytes>) -> Self {
        let found = |(location, bytes): (&String, &Bytes)| (location.clone(), Ok(bytes.clone()));
        Self {
            files: RefCell::new(data.iter().map(found).collect()),
            ..Self::default()
        }
    }

    pub(crate) fn on_demand(files: Arc<dyn DataFiles>) -> Self {
        Self {
            on_demand: Some(files),
            ..Self::default()
        }
    }

    /// The files that have been read.
    pub(crate) fn sources(&self) -> SourceFiles {
        let mut data = BTreeMap::new();
        for (location, file) in self.files.borrow().iter() {
            if let Ok(bytes) = file {
                data.insert(location.clone(), bytes.clone());
            }
        }
        let mut paths = self.paths.borrow().clone();
        // A model that came through a pipe has no such path.
        let model = self.model.as_ref();
        paths.extend(model.and_then(|path| files::canonicalize(path).ok()));
        SourceFiles {
            data,
            on_demand: self.on_demand.clone(),
            paths,
        }
    }

    /// The files that were asked for, relative to the model's folder.
    pub(crate) fn into_locations(self) -> Vec<String> {
        self.files.into_inner().into_keys().collect()
    }

    /// The `size` bytes that a tensor's `external_data` entries point at, as a vector of `u8`.
    pub(crate) fn read(
        &self,
        entries: &[StringStringEntryProto],
        size: usize,
    ) -> Result<HostTensor> {
        let Some(location) = entry(entries, "location") else {
            bail!(Invalid, "its external data has no location");
        };
        self.read_range(location, entries, size)
            .map_err(|error| error.at(format_args!("external data '{}'", location.escape_debug())))
    }

    fn read_range(
        &self,
        location: &str,
        entries: &[StringStringEntryProto],
        size: usize,
    ) -> Result<HostTensor> {
        let offset = size_entry(entries, "offset")?.unwrap_or(0);
        let length = size_entry(entries, "length")?.unwrap_or(size as u64);
        ensure!(
            length == size as u64,
            "its length is {length}, but the tensor takes {size} bytes"
        );
        let end = offset.saturating_add(length);
        let bytes = if let Some(files) = &self.on_demand {
            HostTensor::in_file(files.open(&normalise(location)?, end)?, offset, size)
        } else {
            let file = self.file(location)?;
            ensure!(
                end <= file.len() as u64,
                "it has {} bytes, too few for {length} at {offset}",
                file.len()
            );
            let ty = TensorType::new(DType::U8, [size]);
            HostTensor::from_bytes(ty, file.slice(offset as usize..end as usize))?
        };
        let mut ranges = self.ranges.borrow_mut();
        Ok(ranges
            .entry((normalise(location)?, offset, size))
            .or_insert(bytes)
            .clone())
    }

    fn file(&self, location: &str) -> Result<Bytes> {
        self.files
            .borrow_mut()
            .entry(normalise(location)?)
            .or_insert_with_key(|location| self.map(location))
            .clone()
    }

    /// Looks for the file beside the model's path and, if that is a link, then beside what it leads to.
    fn map(&self, location: &str) -> Result<Bytes> {
        let Some(model) = &self.model else {
            bail!(
                Unsupported,
                "it can only be found if the model is loaded from its file"
            );
        };
        for link in link_chain(model) {
            let data = match files::canonicalize(link.with_file_name(location)) {
                Ok(data) => data,
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                Err(error) => return Err(error.into()),
            };
            // Opening a named pipe would wait for a writer.
            ensure!(
                files::metadata(&data)?.is_file(),
                "it is not a regular file"
            );
            if let LinkPolicy::Refuse { option } = self.links {
                check_links(model, &data, option)?;
            }
            let bytes = files::map(&data)?;
            self.paths.borrow_mut().push(data);
            return Ok(bytes);
        }
        bail!(Io, "no such file in the model's folder")
    }
}

fn entry<'a>(entries: &'a [StringStringEntryProto], key: &str) -> Option<&'a str> {
    let entry = entries.iter().find(|entry| entry.key == key)?;
    Some(&entry.value)
}

fn size_entry(entries: &[StringStringEntryProto], key: &str) -> Result<Option<u64>> {
    let Some(text) = entry(entries, key) else {
        return Ok(None);
    };
    let size = text
        .parse()
        .map_err(|_| error!(Invalid, "its {key} {text:?} is not a size"))?;
    Ok(Some(size))
}

/// The location as names with slashes between them. It may only go down from the model's folder.
fn normalise(location: &str) -> Result<String> {
    let mut names = Vec::new();
    for component in Path::new(location).components() {
        match component {
            Component::Normal(name) => names.push(name.to_string_lossy()),
            Component::CurDir => {}
            _ => bail!(Invalid, "it lies outside the model's folder"),
        }
    }
    Ok(names.join("/"))
}

/// The path, and then what each symbolic link leads to in turn.
fn link_chain(path: &Path) -> impl Iterator<Item = PathBuf> {
    let follow = |link: &PathBuf| Some(link.parent()?.join(files::read_link(link).ok()?));
    iter::successors(Some(path.to_owned()), follow).take(MAX_LINKS + 1)
}

/// Refuses a file that a link may have brought from elsewhere. A model from a stranger could otherwise turn
/// any of the user's files into an output. `data` is a canonical path.
fn check_links(model: &Path, data: &Path, option: &str) -> Result<()> {
    let advice = format!("if you trust it, allow that with {option}");
    let mut belongs_to_model = false;
    for link in link_chain(model) {
        let folder = files::canonicalize(link.with_file_name("."))?;
        belongs_to_model |= data.starts_with(&folder) || is_blob_of_hub_cache(&folder, data);
    }
    ensure!(
        belongs_to_model,
        "it is a link to {data:?}, outside the model's folder; {advice}"
    );
    #[cfg(unix)]
    ensure!(
        std::os::unix::fs::MetadataExt::nlink(&files::metadata(data)?) <= 1,
        "it is a hard link, perhaps to a file outside the model's folder; {advice}"
    );
    Ok(())
}

/// Whether the model's folder is in a snapshot of the Hugging Face Hub's cache, and `data` is where that cache
/// keeps the contents of the snapshot's files. Both paths are canonical.
///
/// ```text
/// CACHE/models--OWNER--REPO/snapshots/COMMIT/...   links to the repository's blobs
/// CACHE/models--OWNER--REPO/blobs/ETAG             contents, or a link to a shared blob
/// CACHE/blobs/XX/HASH                              contents that came through Xet; XX is two hex digits
/// ```
fn is_blob_of_hub_cache(model_folder: &Path, data: &Path) -> bool {
    let Some(repository) = model_folder.ancestors().find_map(repository_of_snapshots) else {
        return false;
    };
    let (Some(cache), Some(data_folder)) = (repository.parent(), data.parent()) else {
        return false;
    };
    let prefix = name_of(data_folder);
    let is_prefix = prefix.len() == 2 && prefix.bytes().all(|byte| byte.is_ascii_hexdigit());
    let is_shared_blob = is_prefix && data_folder == cache.join("blobs").join(prefix);
    is_shared_blob || data_folder == repository.join("blobs")
}

/// The folder of a repository in the Hub's cache, if this is its `snapshots` folder.
fn repository_of_snapshots(folder: &Path) -> Option<&Path> {
    let repository = folder.parent()?;
    let kind = name_of(repository).split_once("--")?.0;
    let is_repository = matches!(kind, "models" | "datasets" | "spaces");
    (is_repository && name_of(folder) == "snapshots").then_some(repository)
}

fn name_of(path: &Path) -> &str {
    path.file_name().and_then(OsStr::to_str).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};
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
        weight.data_location = 1;
        weight.raw_data = Bytes::new();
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
        fs::write(&secret, WEIGHT).unwrap();
        fs::write(path.with_file_name("weights"), WEIGHT).unwrap();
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
    fn links_are_followed_to_the_folder_of_the_real_model_and_no_further() {
        let cache = tempfile::tempdir().unwrap();
        let at = |name: &str| cache.path().join(name);
        fs::create_dir(at("blobs")).unwrap();
        fs::create_dir(at("snapshot")).unwrap();
        fs::write(at("blobs/data"), WEIGHT).unwrap();
        fs::write(at("secret"), WEIGHT).unwrap();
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
            let trusted =
                Model::load_with(at("snapshot/model.onnx"), super::LinkPolicy::Follow).unwrap();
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
        let message = Model::load_with(folder.path().join("model.onnx"), super::LinkPolicy::Follow)
            .unwrap_err()
            .to_string();
        assert!(
            message.ends_with("initializer 'w': external data 'pipe': it is not a regular file"),
            "{message}"
        );
    }
}
