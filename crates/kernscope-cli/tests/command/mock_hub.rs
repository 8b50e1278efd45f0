//! A small server in this process that stands in for the Hub, and can be told to misbehave.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard};
use std::{thread, time::Duration};

use crate::models;
use crate::sandbox::{Outcome, Sandbox};

/// A hub with the repositories `acme/dense` and `acme/split`, whose model has external data.
pub(crate) struct Hub {
    pub(crate) sandbox: Sandbox,
    endpoint: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub(crate) struct State {
    pub(crate) requests: usize,
    pub(crate) downloads: usize,
    /// What goes wrong with the next downloads.
    pub(crate) faults: VecDeque<Fault>,
}

#[derive(Clone, Copy)]
pub(crate) enum Fault {
    /// The connection closes halfway.
    Cut,
    /// The second half comes after this long.
    Pause(Duration),
    /// A proxy's page comes in place of the file.
    Page,
}

impl Hub {
    pub(crate) fn start(faults: &[Fault]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new(State {
            faults: faults.to_vec().into(),
            ..State::default()
        }));
        let shared = state.clone();
        thread::spawn(move || {
            for connection in listener.incoming().flatten() {
                let state = shared.clone();
                thread::spawn(move || answer(connection, &state));
            }
        });
        Self {
            sandbox: Sandbox::new(),
            endpoint,
            state,
        }
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub(crate) fn command(&self, model: &str) -> Command {
        let mut command = self.sandbox.command(&format!("run {model} --device cpu"));
        command
            .env("HF_ENDPOINT", &self.endpoint)
            .env("HF_HUB_CACHE", self.sandbox.path("cache"));
        command
            .env("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
            .env("NO_PROXY", "127.0.0.1");
        command
    }

    pub(crate) fn run(&self, model: &str) -> Outcome {
        Outcome::of(&mut self.command(model))
    }
}

fn answer(mut connection: TcpStream, state: &Mutex<State>) -> io::Result<()> {
    let lines = BufReader::new(&connection).lines().map_while(Result::ok);
    let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let Some([method, path]) = request
        .first()
        .map(|line| line.split(' '))
        .map(|mut words| [words.next(), words.next()])
    else {
        return Ok(());
    };
    let (status, mut body) = match path.unwrap_or_default() {
        "/acme/dense/resolve/main/model.onnx" => ("200 OK", models::dense()),
        "/acme/split/resolve/main/onnx/model.onnx" => {
            ("200 OK", models::with_external_data("weights", 0))
        }
        "/acme/split/resolve/main/onnx/weights" => ("200 OK", 7.0_f32.to_le_bytes().into()),
        path if path.starts_with("/acme/") => ("404 Not Found", Vec::new()),
        _ => ("401 Unauthorized", Vec::new()),
    };
    let is_download = method == Some("GET") && !body.is_empty();
    let tag = body.len();
    let fault = {
        let mut state = state.lock().unwrap();
        state.requests += 1;
        state.downloads += usize::from(is_download);
        state.faults.pop_front_if(|_| is_download)
    };
    if let Some(Fault::Page) = fault {
        body = "<html>Please sign in</html>".into();
    }
    let commit = "a".repeat(40);
    let length = body.len();
    let headers = format!("etag: \"{tag}\"\r\nx-repo-commit: {commit}\r\ncontent-length: {length}");
    write!(
        connection,
        "HTTP/1.1 {status}\r\n{headers}\r\nconnection: close\r\n\r\n"
    )?;
    let (first, second) = body.split_at(length / 2);
    match fault {
        _ if !is_download => Ok(()),
        Some(Fault::Cut) => connection.write_all(first),
        Some(Fault::Pause(pause)) => {
            connection.write_all(first)?;
            thread::sleep(pause);
            connection.write_all(second)
        }
        _ => connection.write_all(&body),
    }
}
