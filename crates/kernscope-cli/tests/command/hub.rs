//! Models on the Hub, which a small server in this process stands in for.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::models;
use crate::sandbox::{Outcome, Sandbox};

/// A hub whose one file is `model.onnx` in the repository `acme/dense`.
struct Hub {
    sandbox: Sandbox,
    endpoint: String,
    requests: Arc<AtomicUsize>,
}

impl Hub {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::new(AtomicUsize::new(0));
        let counter = requests.clone();
        std::thread::spawn(move || {
            for connection in listener.incoming() {
                counter.fetch_add(1, Ordering::SeqCst);
                answer(connection.unwrap());
            }
        });
        Self { sandbox: Sandbox::new(), endpoint, requests }
    }

    fn run(&self, model: &str) -> Outcome {
        let mut command = self.sandbox.command(&format!("run {model} --device cpu"));
        command.env("HF_ENDPOINT", &self.endpoint).env("HF_HUB_CACHE", self.sandbox.path("cache"));
        Outcome::of(command.env("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1").env("NO_PROXY", "127.0.0.1"))
    }
}

fn answer(mut connection: TcpStream) {
    let lines = BufReader::new(&connection).lines().map(Result::unwrap);
    let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let (status, body) = match request[0].split(' ').nth(1).unwrap() {
        "/acme/dense/resolve/main/model.onnx" => ("200 OK", models::dense()),
        path if path.starts_with("/acme/") => ("404 Not Found", Vec::new()),
        _ => ("401 Unauthorized", Vec::new()),
    };
    let (commit, length) = ("a".repeat(40), body.len());
    let headers = format!("etag: \"1\"\r\nx-repo-commit: {commit}\r\ncontent-length: {length}");
    write!(connection, "HTTP/1.1 {status}\r\n{headers}\r\nconnection: close\r\n\r\n").unwrap();
    if request[0].starts_with("GET") {
        connection.write_all(&body).unwrap();
    }
}

#[test]
fn a_model_is_downloaded_once_and_then_needs_no_network() {
    let hub = Hub::start();
    let first = hub.run("hf:acme/dense").succeeded();
    assert!(first.stderr.starts_with("note: downloading acme/dense/model.onnx"), "{first:?}");

    let requests = hub.requests.load(Ordering::SeqCst);
    for model in ["hf:acme/dense", "hf:acme/dense/model.onnx"] {
        assert_eq!(hub.run(model).succeeded().stdout, first.stdout);
    }
    assert_eq!(hub.requests.load(Ordering::SeqCst), requests);
}

#[test]
fn a_wrong_address_says_which_part_is_wrong() {
    let hub = Hub::start();
    let cases = [
        ("hf:dense", "write a model on the Hub as hf:OWNER/REPO"),
        ("hf:acme/dense/../model.onnx", "write a model on the Hub as hf:OWNER/REPO"),
        ("hf:acme/other", "found no onnx/model.onnx or model.onnx there"),
        ("hf:acme/dense/small.onnx", "found no small.onnx there"),
        ("hf:nobody/dense", "there is no such repository, or it is private"),
    ];
    for (model, cause) in cases {
        hub.run(model).assert_error(&format!("{model}: {cause}"));
    }
}
