//! One attempt to download a file into the cache, with its progress shown and watched.

use std::sync::mpsc::{self, Sender};
use std::{env, fs, path::PathBuf, thread, time::Duration};

use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use hf_hub::{HFError, HFRepositorySync, HFResult, RepoTypeModel};
use indicatif::{HumanBytes, ProgressBar, ProgressFinish, ProgressStyle};

use crate::console;

/// The seconds for which the Hub may be silent, unless the variable that its other clients read says otherwise.
const PATIENCE: u64 = 60;

pub(super) enum Failure {
    Hub(HFError),
    /// It had begun, and is worth another attempt.
    Interrupted(String),
    /// Nothing came for this long.
    Stalled(Duration),
}

enum News {
    Size(u64),
    Received(u64),
    Ended(HFResult<PathBuf>),
}

/// The client has no time limit, so it runs on a thread that can be left behind.
pub(super) fn run(
    repository: &HFRepositorySync<RepoTypeModel>,
    path: &str,
    replace: bool,
) -> Result<PathBuf, Failure> {
    let (sender, news) = mpsc::channel();
    let client = repository.clone();
    let file = path.to_owned();
    thread::spawn(move || {
        let request = client
            .download_file()
            .filename(file)
            .force_download(replace);
        let _ = sender.send(News::Ended(
            request.progress(Reporter(sender.clone())).send(),
        ));
    });
    let patience = env::var("HF_HUB_DOWNLOAD_TIMEOUT")
        .ok()
        .and_then(|seconds| seconds.parse().ok());
    let patience = Duration::from_secs(patience.unwrap_or(PATIENCE));
    let mut bar = None;
    loop {
        match (
            news.recv_timeout(patience)
                .map_err(|_| Failure::Stalled(patience))?,
            &bar,
        ) {
            (News::Size(size), None) => {
                bar = Some(announce(
                    &format!("{}/{path}", repository.repo_path()),
                    size,
                ))
            }
            (News::Received(bytes), Some(bar)) => bar.set_position(bytes),
            (News::Ended(Ok(file)), _) => return complete(file, bar.and_then(|bar| bar.length())),
            (News::Ended(Err(error @ HFError::Request { .. })), Some(_)) => {
                return Err(Failure::Interrupted(
                    anyhow::Error::from(error).root_cause().to_string(),
                ));
            }
            (News::Ended(Err(error)), _) => return Err(Failure::Hub(error)),
            _ => {}
        }
    }
}

/// The client caches whatever it is sent, even the page of an error. A size of zero is one that was not told.
fn complete(file: PathBuf, size: Option<u64>) -> Result<PathBuf, Failure> {
    let io = |error| Failure::Hub(HFError::Io(error));
    let received = fs::metadata(&file).map_err(io)?.len();
    let Some(size) = size.filter(|&size| size != 0 && size != received) else {
        return Ok(file);
    };
    fs::canonicalize(&file)
        .and_then(fs::remove_file)
        .map_err(io)?;
    Err(Failure::Interrupted(format!(
        "{received} bytes came in place of {size}"
    )))
}

/// The bar shows only if stderr is a terminal.
fn announce(name: &str, size: u64) -> ProgressBar {
    console::notice(format_args!(
        "downloading {} ({})",
        name.escape_debug(),
        HumanBytes(size)
    ));
    let style = ProgressStyle::with_template("{wide_bar} {bytes} of {total_bytes}, {eta} left");
    ProgressBar::new(size)
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
        .with_finish(ProgressFinish::AndClear)
}

struct Reporter(Sender<News>);

impl ProgressHandler for Reporter {
    fn on_progress(&self, event: &ProgressEvent) {
        let ProgressEvent::Download(event) = event else {
            return;
        };
        // Nobody listens once the download has stalled.
        let _ = self.0.send(match *event {
            DownloadEvent::Start { total_bytes, .. } => News::Size(total_bytes),
            DownloadEvent::Progress { ref files } if !files.is_empty() => {
                News::Received(files[0].bytes_completed)
            }
            DownloadEvent::AggregateProgress {
                bytes_completed, ..
            } => News::Received(bytes_completed),
            _ => return,
        });
    }
}
