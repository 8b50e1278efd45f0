//! The two requests that fetching a model takes: asking about a file, and downloading it.
//!
//! The crate `hf-hub` is not used, because it ignores `Retry-After`, has no time limits, and leaves a partial
//! download behind when the process is interrupted.

use std::fs::File;
use std::io::{Seek, Write};
use std::pin::pin;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use indicatif::HumanBytes;
use kernscope::interruption;
use reqwest::{Method, Response, Url, redirect};
use tokio::runtime::{self, Runtime};

use super::failure::{Failure, header};
use super::settings;
use crate::listener::{Listener, ProgressUnit};

/// How long the Hub may take to answer when a cached copy can stand in for it.
const BRIEF_TIMEOUT: Duration = Duration::from_secs(3);
const ATTEMPTS_IF_INTERRUPTED: u32 = 3;
const ATTEMPTS_IF_BUSY: u32 = 5;
/// The Hub counts requests over five minutes, so its rate limit never asks for more.
const LONGEST_WAIT: Duration = Duration::from_secs(300);
const MAX_REDIRECTS: usize = 10;

/// A client for one repository.
pub(super) struct Client {
    repository: String,
    endpoint: Url,
    token: Option<String>,
    http: reqwest::Client,
    listener: Listener,
    /// It is `None` only while the client is dropped.
    runtime: Option<Runtime>,
}

/// How hard to try for an answer.
#[derive(Clone, Copy)]
pub(super) enum Patience {
    /// One attempt of a few seconds.
    Brief,
    /// Several attempts, with any waits that the Hub asks for.
    Full,
}

/// A file on the Hub at one commit.
pub(super) struct RemoteFile {
    pub(super) path: String,
    pub(super) commit: String,
    /// A hash of the contents, which names the file's blob in the cache.
    pub(super) etag: String,
    pub(super) size: Option<u64>,
}

impl Client {
    pub(super) fn new(repository: &str, listener: &Listener) -> Result<Self> {
        let endpoint = Url::parse(&settings::endpoint()).context("HF_ENDPOINT is not a URL")?;
        let http = reqwest::Client::builder()
            .user_agent(concat!("kernscope/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .build()
            .map_err(Failure::from)?;
        Ok(Self {
            repository: repository.to_owned(),
            endpoint,
            token: settings::token(),
            http,
            listener: listener.clone(),
            runtime: Some(
                runtime::Builder::new_current_thread()
                    .enable_all()
                    .build()?,
            ),
        })
    }

    /// Asks which commit a revision stands for, and what the file holds there.
    pub(super) fn look_up(
        &self,
        revision: &str,
        path: &str,
        patience: Patience,
    ) -> Result<RemoteFile> {
        let timeout = settings::lookup_timeout();
        match patience {
            Patience::Brief => self.look_up_once(revision, path, timeout.min(BRIEF_TIMEOUT)),
            Patience::Full => with_retries(&self.listener, || {
                self.look_up_once(revision, path, timeout)
            }),
        }
    }

    /// Fills `file` with the whole of a remote file, and shows the progress.
    pub(super) fn download(&self, remote: &RemoteFile, file: &mut File) -> Result<()> {
        let size = match remote.size {
            Some(size) => format!(" ({})", HumanBytes(size)),
            None => String::new(),
        };
        self.listener.notice(format_args!(
            "downloading {}/{}{size}",
            self.repository,
            remote.path.escape_debug()
        ));
        with_retries(&self.listener, || self.download_once(remote, file))
    }

    fn look_up_once(&self, revision: &str, path: &str, timeout: Duration) -> Result<RemoteFile> {
        let mut commit = None;
        let mut etag = None;
        let mut size = None;
        // A large file redirects to a content server. The `x-linked-` headers of the redirect describe the file,
        // and its ordinary headers only the redirect itself.
        let learn = |response: &Response| {
            let describes_file = response.status().is_success();
            let about_file = |linked, ordinary| match header(response, linked) {
                None if describes_file => header(response, ordinary).map(str::to_owned),
                value => value.map(str::to_owned),
            };
            if commit.is_none() {
                commit = header(response, "x-repo-commit").map(str::to_owned);
            }
            if etag.is_none() {
                etag = about_file("x-linked-etag", "etag");
            }
            if size.is_none() {
                size = about_file("x-linked-size", "content-length");
            }
            commit.is_some() && etag.is_some() && size.is_some()
        };
        let request = self.request(Method::HEAD, self.url(revision, path)?, learn);
        self.wait(timeout, request)?.unwrap_or_else(|| {
            let why = format!("the Hub did not answer within {timeout:?}");
            Err(Failure::Unreachable(why))
        })?;

        let etag = etag.map(|etag| etag.trim_start_matches("W/").trim_matches('"').to_owned());
        match (commit, etag) {
            (Some(commit), Some(etag)) if is_hash(&commit) && is_hash(&etag) => Ok(RemoteFile {
                path: path.to_owned(),
                commit,
                etag,
                size: size.and_then(|size| size.parse().ok()),
            }),
            // The sign-in page of a network answers like this.
            _ => Err(Failure::Unreachable(format!(
                "the answer from {} is not the Hub's, as it has no valid commit and ETag",
                self.endpoint.origin().ascii_serialization()
            ))
            .into()),
        }
    }

    fn download_once(&self, remote: &RemoteFile, file: &mut File) -> Result<()> {
        let timeout = settings::download_timeout();
        let stalled = || {
            Failure::Unreachable(format!(
                "the download stalled: nothing came for {timeout:?}"
            ))
        };
        let url = self.url(&remote.commit, &remote.path)?;
        let request = self.request(Method::GET, url, |_| false);
        let mut response = self.wait(timeout, request)?.ok_or_else(stalled)??;

        file.set_len(0)?;
        file.rewind()?;
        let progress = self.listener.progress(ProgressUnit::Bytes);
        let mut received = 0;
        loop {
            let next = self.wait(timeout, response.chunk())?.ok_or_else(stalled)?;
            let Some(chunk) = next.map_err(Failure::from)? else {
                break;
            };
            file.write_all(&chunk)
                .context("cannot write to the cache")?;
            received += chunk.len() as u64;
            if let Some(size) = remote.size {
                progress.set("", received, size);
            }
        }
        // A proxy may send a page of its own with a status of success.
        if let Some(size) = remote.size
            && size != received
        {
            let why = format!("{received} bytes came in place of {size}");
            return Err(Failure::Interrupted(why).into());
        }
        Ok(())
    }

    /// Follows redirects until a response is none, or until `is_enough`, which sees each of them, says so.
    async fn request(
        &self,
        method: Method,
        mut url: Url,
        mut is_enough: impl FnMut(&Response) -> bool,
    ) -> Result<Response, Failure> {
        for _ in 0..=MAX_REDIRECTS {
            let mut request = self.http.request(method.clone(), url.clone());
            // A content server must not see the token.
            if let Some(token) = &self.token
                && url.origin() == self.endpoint.origin()
            {
                request = request.bearer_auth(token);
            }
            let response = request.send().await?;
            let status = response.status();
            if !status.is_success() && !status.is_redirection() {
                return Err(Failure::of_response(&response, self.token.is_some()));
            }
            if is_enough(&response) || status.is_success() {
                return Ok(response);
            }
            match header(&response, "location").map(|location| url.join(location)) {
                Some(Ok(next)) => url = next,
                _ => break,
            }
        }
        Err(Failure::Refused(
            "the Hub's redirects lead nowhere".to_owned(),
        ))
    }

    fn url(&self, revision: &str, path: &str) -> Result<Url> {
        let mut url = self.endpoint.clone();
        url.path_segments_mut()
            .map_err(|()| anyhow!("HF_ENDPOINT is not an HTTP URL"))?
            .pop_if_empty()
            .extend(self.repository.split('/'))
            .extend(["resolve", revision])
            .extend(path.split('/'));
        Ok(url)
    }

    /// Blocks until the future is ready, or returns `None` after the timeout.
    fn wait<F: Future>(&self, timeout: Duration, future: F) -> Result<Option<F::Output>> {
        let runtime = self.runtime.as_ref().context("the client is closed")?;
        let mut future = pin!(future);
        let start = Instant::now();
        while start.elapsed() < timeout {
            interruption::check()?;
            let limited =
                async { tokio::time::timeout(interruption::WAKE_INTERVAL, future.as_mut()).await };
            if let Ok(output) = runtime.block_on(limited) {
                return Ok(Some(output));
            }
        }
        Ok(None)
    }
}

impl Drop for Client {
    /// Dropping the runtime would wait for a DNS lookup that hangs, which is common without a network.
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

/// Whether a commit or an ETag is safe to use as the name of a file.
pub(super) fn is_hash(text: &str) -> bool {
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "-_.=+".contains(letter);
    !text.is_empty() && !text.starts_with('.') && text.chars().all(is_allowed)
}

fn with_retries<T>(listener: &Listener, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let mut interruptions = 0;
    let mut busy_answers = 0;
    loop {
        let error = match attempt() {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        match error.downcast_ref() {
            Some(Failure::Interrupted(why)) => {
                interruptions += 1;
                if interruptions == ATTEMPTS_IF_INTERRUPTED {
                    return Err(error.context(format!("the download failed {interruptions} times")));
                }
                listener.notice(format_args!(
                    "the download was interrupted, so it starts again: {why}"
                ));
            }
            Some(Failure::Busy { status, wait }) => {
                let backoff = Duration::from_secs(1 << busy_answers);
                let wait = wait.unwrap_or(backoff);
                busy_answers += 1;
                if busy_answers == ATTEMPTS_IF_BUSY || wait > LONGEST_WAIT {
                    return Err(error);
                }
                listener.notice(format_args!(
                    "the Hub answers {status}, so it is asked again in {} s",
                    wait.as_secs()
                ));
                sleep(wait)?;
            }
            _ => return Err(error),
        }
    }
}

fn sleep(time: Duration) -> Result<()> {
    let start = Instant::now();
    while start.elapsed() < time {
        interruption::check()?;
        thread::sleep(interruption::WAKE_INTERVAL);
    }
    Ok(())
}
