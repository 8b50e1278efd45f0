//! Why a request to the Hub failed, and whether it is worth making again.

use std::time::{Duration, SystemTime};
use std::{error::Error, fmt};

use reqwest::{Response, StatusCode};

#[derive(Debug)]
pub(crate) enum Failure {
    /// No connection could be made, or the Hub fell silent.
    Unreachable(String),
    /// The connection broke, or did not bring the whole file.
    Interrupted(String),
    /// The Hub is overloaded or limits the rate of requests, and may have said for how long.
    Busy {
        status: StatusCode,
        wait: Option<Duration>,
    },
    /// The Hub will not give the repository. The text says why.
    Refused(String),
    NoSuchRevision,
    /// The repository lacks the file, at this commit if the Hub named one.
    NoSuchFile {
        commit: Option<String>,
    },
}

impl Failure {
    /// Interprets a response with an error status. The status alone cannot tell what is missing.
    pub(super) fn of_response(response: &Response, sent_token: bool) -> Self {
        let status = response.status();
        let message = header(response, "x-error-message").unwrap_or_default();
        let token_advice = if sent_token {
            "your token has no access"
        } else {
            "needs a token, from `hf auth login` or in HF_TOKEN"
        };
        match (header(response, "x-error-code"), status.as_u16()) {
            (Some("RevisionNotFound"), _) => Self::NoSuchRevision,
            (Some("GatedRepo"), _) => Self::Refused(format!(
                "the repository is gated and {token_advice}; accept its terms or ask for access on its page"
            )),
            (_, 401) if message.starts_with("Invalid credentials") => Self::Refused(
                "the Hub rejects your token as invalid; renew HF_TOKEN, or run `hf auth login`"
                    .to_owned(),
            ),
            // The Hub does not tell a private repository from a missing one.
            (Some("RepoNotFound"), _) | (_, 401) => Self::Refused(format!(
                "there is no such repository, or it is private and {token_advice}"
            )),
            (Some("EntryNotFound"), _) | (_, 404) => Self::NoSuchFile {
                commit: header(response, "x-repo-commit").map(str::to_owned),
            },
            (_, 408 | 429 | 500 | 502..=504) => Self::Busy {
                status,
                wait: requested_wait(response),
            },
            _ if message.is_empty() => Self::Refused(format!("the Hub answers {status}")),
            _ => Self::Refused(format!("the Hub answers {status}: {message}")),
        }
    }

    /// Whether the Hub has said that the thing does not exist, so that no older copy may stand in for it.
    pub(super) fn is_absence(&self) -> bool {
        matches!(self, Self::NoSuchRevision | Self::NoSuchFile { .. })
    }
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        let could_not_start = error.is_connect() || error.is_builder();
        // The outer messages only repeat the URL, which may hold a signature.
        let cause = anyhow::Error::from(error).root_cause().to_string();
        if could_not_start {
            Self::Unreachable(format!("the Hub cannot be reached: {cause}"))
        } else {
            Self::Interrupted(cause)
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unreachable(why) | Self::Interrupted(why) | Self::Refused(why) => {
                f.write_str(why)
            }
            Self::Busy { status, wait: None } => write!(f, "the Hub answers {status}"),
            Self::Busy {
                status,
                wait: Some(wait),
            } => write!(
                f,
                "the Hub answers {status}, and asks for a wait of {} s",
                wait.as_secs()
            ),
            Self::NoSuchRevision => f.write_str("the repository has no such branch, tag or commit"),
            Self::NoSuchFile { .. } => f.write_str("the repository lacks it"),
        }
    }
}

impl Error for Failure {}

/// A header's value, if it is printable ASCII.
pub(super) fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// `Retry-After` holds seconds or a date. The Hub's own `RateLimit: "api";r=0;t=55` says that no request
/// remains for the next 55 seconds.
fn requested_wait(response: &Response) -> Option<Duration> {
    if let Some(retry_after) = header(response, "retry-after") {
        if let Ok(seconds) = retry_after.parse() {
            return Some(Duration::from_secs(seconds));
        }
        let date = httpdate::parse_http_date(retry_after).ok()?;
        return date.duration_since(SystemTime::now()).ok();
    }
    let rate_limit = header(response, "ratelimit")?;
    let field = |prefix| {
        let mut fields = rate_limit.split(';').map(str::trim);
        fields.find_map(|field| field.strip_prefix(prefix)?.parse().ok())
    };
    match field("r=")? {
        0 => field("t=").map(Duration::from_secs),
        _ => None,
    }
}
