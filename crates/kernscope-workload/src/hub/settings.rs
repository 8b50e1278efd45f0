//! The environment variables of the Hub's Python client, `huggingface_hub`, with the meanings that it gives them.

use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs};

use super::expansion::expand;

const DEFAULT_ENDPOINT: &str = "https://huggingface.co";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

/// The Hub's URL, with no slash at its end.
pub(super) fn endpoint() -> String {
    match text("HF_ENDPOINT") {
        Some(endpoint) => endpoint.trim_end_matches('/').to_owned(),
        None => DEFAULT_ENDPOINT.to_owned(),
    }
}

/// The variable that forbids all requests, if one does.
pub(super) fn offline_variable() -> Option<&'static str> {
    let deciding = ["HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"]
        .into_iter()
        .find(|variable| text(variable).is_some());
    deciding.filter(|variable| is_true(variable))
}

pub(super) fn cache_folder() -> PathBuf {
    path("HF_HUB_CACHE")
        .or_else(|| path("HUGGINGFACE_HUB_CACHE"))
        .unwrap_or_else(|| home().join("hub"))
}

pub(super) fn may_link() -> bool {
    !is_true("HF_HUB_DISABLE_SYMLINKS")
}

/// The file in which `hf auth login` keeps the token.
pub(super) fn token_file() -> PathBuf {
    path("HF_TOKEN_PATH").unwrap_or_else(|| home().join("token"))
}

pub(super) fn token() -> Option<String> {
    if is_true("HF_HUB_DISABLE_IMPLICIT_TOKEN") {
        return None;
    }
    let token = text("HF_TOKEN")
        .or_else(|| text("HUGGING_FACE_HUB_TOKEN"))
        .or_else(|| fs::read_to_string(token_file()).ok())?;
    Some(token.trim().to_owned()).filter(|token| !token.is_empty())
}

/// How long the Hub may take to say what it has.
pub(super) fn lookup_timeout() -> Duration {
    seconds("HF_HUB_ETAG_TIMEOUT").unwrap_or(DEFAULT_TIMEOUT)
}

/// How long the Hub may be silent during a download.
pub(super) fn download_timeout() -> Duration {
    seconds("HF_HUB_DOWNLOAD_TIMEOUT").unwrap_or(DEFAULT_TIMEOUT)
}

/// On Windows too this is under `.cache` in the user's folder, and not in `LOCALAPPDATA`.
fn home() -> PathBuf {
    path("HF_HOME").unwrap_or_else(|| {
        let default_caches = || env::home_dir().unwrap_or_default().join(".cache");
        let caches = path("XDG_CACHE_HOME").unwrap_or_else(default_caches);
        caches.join("huggingface")
    })
}

fn text(variable: &str) -> Option<String> {
    env::var(variable).ok().filter(|value| !value.is_empty())
}

fn is_true(variable: &str) -> bool {
    let value = text(variable).unwrap_or_default().to_uppercase();
    matches!(value.as_str(), "1" | "ON" | "YES" | "TRUE")
}

fn seconds(variable: &str) -> Option<Duration> {
    let seconds = text(variable)?.parse().ok()?;
    Some(Duration::from_secs(seconds)).filter(|duration| !duration.is_zero())
}

fn path(variable: &str) -> Option<PathBuf> {
    let value = env::var_os(variable).filter(|value| !value.is_empty())?;
    let Some(unexpanded) = value.to_str() else {
        return Some(value.into());
    };
    let home_folder = env::home_dir().and_then(|home| home.into_os_string().into_string().ok());
    Some(expand(unexpanded, cfg!(windows), home_folder, text).into())
}
