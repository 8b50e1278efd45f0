//! A small server in this process that stands in for the Hub, and can be told to misbehave.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard};
use std::{thread, time::Duration};

use crate::models;
use crate::sandbox::{Outcome, Sandbox};

pub(crate) const FIRST_COMMIT: &str = "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa";
pub(crate) const SECOND_COMMIT: &str = "bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb";
/// The token that opens `acme/gated`.
pub(crate) const TOKEN: &str = "granted";

/// A hub with these repositories of the owner `acme`:
///
/// - `dense` and `gated` have a `model.onnx`, and `renamed` redirects to `dense`.
/// - `split` has an `onnx/model.onnx` whose external data is 7 in the first commit and 8 in the second. As on
///   the Hub, that file redirects to a content server.
/// - `image` has an `onnx/model.onnx`, and above it a `preprocessor_config.json` for 5×5 pixels.
/// - `chat` is the tiny language model of that name, with its variants.
/// - `empty` has no file.
///
/// The tag `v1` is the first commit, and `refs/pr/1` the second.
pub(crate) struct Hub {
    pub(crate) sandbox: Sandbox,
    endpoint: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub(crate) struct State {
    /// The commit of the main branch.
    pub(crate) main: &'static str,
    /// Whether the main branch moves to the second commit as soon as a download begins.
    pub(crate) moves_on_download: bool,
    pub(crate) requests: usize,
    pub(crate) downloads: usize,
    /// What goes wrong with the next downloads.
    pub(crate) faults: VecDeque<Fault>,
    /// The status lines and headers with which the next requests are answered. An empty one is never sent.
    pub(crate) outages: VecDeque<&'static str>,
    content_server: String,
}

#[derive(Clone, Copy)]
pub(crate) enum Fault {
    /// The connection closes halfway.
    Cut,
    /// The second half comes after this long.
    Pause(Duration),
    /// The second half never comes.
    Stall,
    /// A proxy's page comes in place of the file.
    Page,
}

struct Request {
    is_get: bool,
    path: String,
    token: Option<String>,
}

struct Response {
    /// The status and the headers, on lines of their own.
    head: String,
    body: Vec<u8>,
}

impl Hub {
    pub(crate) fn start(faults: &[Fault]) -> Self {
        let state = Arc::new(Mutex::new(State {
            main: FIRST_COMMIT,
            faults: faults.to_vec().into(),
            ..State::default()
        }));
        let content_server = serve(state.clone());
        state.lock().unwrap().content_server = content_server;
        Self {
            sandbox: Sandbox::new(),
            endpoint: serve(state.clone()),
            state,
        }
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// `kernscope run`, with none of the Hub's settings that the user of this machine may have.
    pub(crate) fn command(&self, model: &str) -> Command {
        self.command_with(&format!("run {model} --device cpu"))
    }

    /// The same for any arguments.
    pub(crate) fn command_with(&self, arguments: &str) -> Command {
        let mut command = self.sandbox.command(arguments);
        for (name, _) in std::env::vars_os() {
            let text = name.to_string_lossy();
            if ["HF_", "HUGGING", "TRANSFORMERS_"]
                .iter()
                .any(|prefix| text.starts_with(prefix))
            {
                command.env_remove(name);
            }
        }
        command
            .env("HF_ENDPOINT", &self.endpoint)
            .env("HF_HOME", self.sandbox.path("home"))
            .env("NO_PROXY", "127.0.0.1");
        command
    }

    pub(crate) fn run(&self, model: &str) -> Outcome {
        Outcome::of(&mut self.command(model))
    }

    pub(crate) fn run_with(&self, variable: &str, value: &str, model: &str) -> Outcome {
        Outcome::of(self.command(model).env(variable, value))
    }
}

/// Starts a server, and returns its URL.
fn serve(state: Arc<Mutex<State>>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for connection in listener.incoming().flatten() {
            let state = state.clone();
            thread::spawn(move || answer(connection, &state));
        }
    });
    url
}

fn answer(mut connection: TcpStream, state: &Mutex<State>) -> io::Result<()> {
    let Some(request) = read_request(&connection) else {
        return Ok(());
    };
    let mut state = state.lock().unwrap();
    state.requests += 1;
    let Response { head, mut body } = match state.outages.pop_front() {
        Some(head) => Response::empty(head),
        None => route(&request, &state),
    };
    let mut fault = None;
    if request.is_get && !body.is_empty() {
        state.downloads += 1;
        fault = state.faults.pop_front();
        if state.moves_on_download {
            state.main = SECOND_COMMIT;
        }
    }
    drop(state);

    if head.is_empty() {
        return wait_for_hang_up(connection);
    }
    if let Some(Fault::Page) = fault {
        body = "<html>Please sign in</html>".into();
    }
    let head = format!(
        "HTTP/1.1 {head}\ncontent-length: {}\nconnection: close\n\n",
        body.len()
    );
    connection.write_all(head.replace('\n', "\r\n").as_bytes())?;
    if !request.is_get {
        return Ok(());
    }
    let (first_half, second_half) = body.split_at(body.len() / 2);
    connection.write_all(first_half)?;
    match fault {
        Some(Fault::Cut) => return Ok(()),
        Some(Fault::Stall) => return wait_for_hang_up(connection),
        Some(Fault::Pause(pause)) => thread::sleep(pause),
        Some(Fault::Page) | None => {}
    }
    connection.write_all(second_half)
}

fn wait_for_hang_up(mut connection: TcpStream) -> io::Result<()> {
    connection.read_to_end(&mut Vec::new()).map(drop)
}

fn read_request(connection: &TcpStream) -> Option<Request> {
    let lines = BufReader::new(connection).lines().map_while(Result::ok);
    let lines: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let mut words = lines.first()?.split(' ');
    let token = lines
        .iter()
        .find_map(|line| line.strip_prefix("authorization: Bearer "));
    Some(Request {
        is_get: words.next()? == "GET",
        path: words.next()?.to_owned(),
        token: token.map(str::to_owned),
    })
}

fn route(request: &Request, state: &State) -> Response {
    if let Some(commit) = request.path.strip_prefix("/content/") {
        return match request.token {
            Some(_) => Response::empty("400 The token must not leave the Hub"),
            None => Response {
                head: "200 OK".to_owned(),
                body: weights(commit),
            },
        };
    }
    let parts: Vec<_> = request.path.splitn(6, '/').collect();
    let ["", "acme", repository, "resolve", revision, file] = parts[..] else {
        return Response::empty("401 Unauthorized\nx-error-code: RepoNotFound");
    };
    match (repository, request.token.as_deref()) {
        (_, Some("expired")) => {
            return Response::empty(
                "401 Unauthorized\nx-error-message: Invalid credentials in Authorization header",
            );
        }
        ("gated", Some(TOKEN)) | ("dense" | "split" | "image" | "chat" | "empty", _) => {}
        ("gated", Some(_)) => return Response::empty("403 Forbidden\nx-error-code: GatedRepo"),
        ("gated", None) => return Response::empty("401 Unauthorized\nx-error-code: GatedRepo"),
        ("renamed", _) => {
            let location = format!("/acme/dense/resolve/{revision}/{file}");
            return Response::empty(format!("307 Temporary Redirect\nlocation: {location}"));
        }
        _ => return Response::empty("404 Not Found\nx-error-code: RepoNotFound"),
    }
    let commit = match revision {
        "main" => state.main,
        "v1" | FIRST_COMMIT => FIRST_COMMIT,
        "refs%2Fpr%2F1" | SECOND_COMMIT => SECOND_COMMIT,
        _ => return Response::empty("404 Not Found\nx-error-code: RevisionNotFound"),
    };
    let in_export = models::exports().join(repository).join(file);
    let body = match (repository, file) {
        ("dense" | "gated", "model.onnx") => models::dense(),
        ("image", "onnx/model.onnx") => models::takes_image(),
        ("image", "preprocessor_config.json") => r#"{"size": 5}"#.into(),
        ("chat", _) if in_export.is_file() => std::fs::read(in_export).unwrap(),
        ("split", "onnx/model.onnx") => models::with_external_data("weights", 0),
        ("split", "onnx/weights") => {
            return Response::empty(format!(
                "302 Found\nx-repo-commit: {commit}\nx-linked-etag: {}\nx-linked-size: 4\nlocation: {}/content/{commit}",
                etag(&weights(commit)),
                state.content_server
            ));
        }
        _ => {
            return Response::empty(format!(
                "404 Not Found\nx-error-code: EntryNotFound\nx-repo-commit: {commit}"
            ));
        }
    };
    Response {
        head: format!("200 OK\nx-repo-commit: {commit}\netag: W/{}", etag(&body)),
        body,
    }
}

fn weights(commit: &str) -> Vec<u8> {
    let value: f32 = if commit == FIRST_COMMIT { 7.0 } else { 8.0 };
    value.to_le_bytes().into()
}

fn etag(contents: &[u8]) -> String {
    let mut hasher = DefaultHasher::new();
    contents.hash(&mut hasher);
    format!("\"{:x}\"", hasher.finish())
}

impl Response {
    fn empty(head: impl Into<String>) -> Self {
        Self {
            head: head.into(),
            body: Vec::new(),
        }
    }
}
