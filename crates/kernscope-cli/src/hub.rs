//! Fetches models from the Hugging Face Hub, through the cache that its other clients use.

use std::path::PathBuf;
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow, bail};
use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use hf_hub::{HFClientSync, HFError, HFResult};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use kernscope::Model;

use crate::console;

/// Where repositories keep their model, in the order in which to look.
const USUAL_PATHS: [&str; 2] = ["onnx/model.onnx", "model.onnx"];

/// The cached file for `OWNER/REPO[/PATH]`, which is downloaded with its external data if it is not there.
///
/// A cached file is used without asking the Hub. So it works offline, and two profiles are of one model.
pub(crate) fn fetch(address: &str) -> Result<PathBuf> {
    // Each part becomes a part of a path in the cache, which must not lead out of it.
    let plain = address.split(['/', '\\']).all(|part| !matches!(part, "" | "." | ".."));
    let (owner, name, paths) = match address.splitn(3, '/').collect::<Vec<_>>()[..] {
        [owner, name] if plain => (owner, name, USUAL_PATHS.to_vec()),
        [owner, name, path] if plain => (owner, name, vec![path]),
        _ => bail!("write a model on the Hub as hf:OWNER/REPO or hf:OWNER/REPO/PATH"),
    };
    let repository = HFClientSync::new()?.model(owner, name);
    let cached = |path: &str| repository.download_file().filename(path).local_files_only(true).send();
    let download = |path: &str| {
        let progress = Download { name: format!("{owner}/{name}/{path}"), bar: OnceLock::new() };
        repository.download_file().filename(path).progress(progress).send()
    };
    let found = match first_present(&paths, cached) {
        Ok(Some(found)) => Some(found),
        _ => first_present(&paths, download).map_err(explain)?,
    };
    let Some((path, file)) = found else {
        bail!("found no {} there; name the model's file, as in hf:{owner}/{name}/PATH", paths.join(" or "));
    };
    let folder = &path[..path.rfind('/').map_or(0, |slash| slash + 1)];
    for data in Model::external_files(&file)?.iter().map(|location| format!("{folder}{location}")) {
        let fetched = cached(&data).or_else(|_| download(&data)).map_err(explain);
        fetched.with_context(|| format!("its external data '{}'", data.escape_debug()))?;
    }
    Ok(file)
}

/// The first of the paths that the repository is not known to lack, and its file.
fn first_present<'p>(
    paths: &[&'p str],
    get: impl Fn(&str) -> HFResult<PathBuf>,
) -> HFResult<Option<(&'p str, PathBuf)>> {
    let present = |found: &HFResult<_>| !matches!(found, Err(HFError::EntryNotFound { .. }));
    paths.iter().map(|&path| Ok((path, get(path)?))).find(present).transpose()
}

fn explain(error: HFError) -> anyhow::Error {
    match error {
        // The Hub does not tell a private repository from a missing one.
        HFError::AuthRequired { .. } | HFError::RepoNotFound { .. } => {
            anyhow!("there is no such repository, or it is private and needs a token in HF_TOKEN")
        }
        HFError::Request { .. } => {
            anyhow!("it is not cached, and the download failed: {}", anyhow::Error::from(error).root_cause())
        }
        other => anyhow!("{other}"),
    }
}

/// Announces a download once it starts, and shows a bar for it if stderr is a terminal.
struct Download {
    name: String,
    bar: OnceLock<ProgressBar>,
}

impl Download {
    fn start(&self, total_bytes: u64) -> ProgressBar {
        console::notice(format_args!("downloading {} ({})", self.name, indicatif::HumanBytes(total_bytes)));
        let style = ProgressStyle::with_template("{wide_bar} {bytes} of {total_bytes}, {eta} left");
        ProgressBar::new(total_bytes)
            .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
            .with_finish(ProgressFinish::AndClear)
    }
}

impl ProgressHandler for Download {
    fn on_progress(&self, event: &ProgressEvent) {
        let ProgressEvent::Download(event) = event else { return };
        match (event, self.bar.get()) {
            (&DownloadEvent::Start { total_bytes, .. }, None) => {
                self.bar.get_or_init(|| self.start(total_bytes));
            }
            (DownloadEvent::Progress { files }, Some(bar)) => {
                files.iter().for_each(|file| bar.set_position(file.bytes_completed));
            }
            (&DownloadEvent::AggregateProgress { bytes_completed, .. }, Some(bar)) => {
                bar.set_position(bytes_completed);
            }
            (DownloadEvent::Complete, Some(bar)) => bar.finish_and_clear(),
            _ => {}
        }
    }
}
