//! Fetching a model, from a hub on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};

use sha2::{Digest, Sha256};

use super::tiny::{PROMPT, Tiny, answer};
use crate::harness::Invocation;

const MODEL: &str = "tests/tiny";
const TOKEN: &str = "hf_for_these_tests";
const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";
const MOST_REQUESTS: usize = 200;

struct Request {
    path: String,
    has_token: bool,
}

/// Serves on a port of its own. `answer` gives a status line with headers, and a body.
fn serve(
    answer: impl Fn(&Request) -> (String, Vec<u8>) + Send + 'static,
) -> (String, Receiver<Request>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    let (log, requests) = mpsc::channel();
    std::thread::spawn(move || {
        for mut connection in listener.incoming().take(MOST_REQUESTS).flatten() {
            let request = read_request(&connection);
            let (head, body) = answer(&request);
            let length = body.len();
            let _ = log.send(request);
            let head =
                format!("HTTP/1.1 {head}\r\ncontent-length: {length}\r\nconnection: close\r\n\r\n");
            let _ = connection.write_all(&[head.as_bytes(), &body].concat());
        }
    });
    (address, requests)
}

fn read_request(connection: &TcpStream) -> Request {
    let lines = BufReader::new(connection).lines().map(Result::unwrap);
    let lines: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let words: Vec<_> = lines[0].split(' ').collect();
    let has_token = lines.iter().any(|line| line.ends_with(&format!("Bearer {TOKEN}")));
    Request { path: words[1].into(), has_token }
}

/// A status line and a body, which the storage sends in place of the weights.
type Fault = Arc<Mutex<Option<(&'static str, Vec<u8>)>>>;

/// A private model, whose files lie on another server, as large ones do on the real hub.
struct Hub {
    tiny: Tiny,
    address: String,
    requests: Receiver<Request>,
    downloads: Receiver<Request>,
    fault: Fault,
}

impl Hub {
    fn start() -> Self {
        let tiny = Tiny::new();
        let folder = tiny.path("");
        let read = move |request: &Request| {
            let name = request.path.rsplit('/').next().unwrap().to_owned();
            std::fs::read(folder.join(&name)).map(|bytes| (name, bytes))
        };
        let fault = Fault::default();
        let (stored, of_storage) = (read.clone(), fault.clone());
        let (storage, downloads) = serve(move |request| match of_storage.lock().unwrap().clone() {
            Some((status, body)) if request.path.ends_with(".safetensors") => (status.into(), body),
            _ => ("200 OK".into(), stored(request).unwrap().1),
        });

        let (address, requests) = serve(move |request| {
            let revision = request.path.split('/').nth(4).unwrap();
            let head = match read(request) {
                _ if !request.has_token => "401 Unauthorized\r\nx-error-code: RepoNotFound".into(),
                _ if !["main", "v1", COMMIT].contains(&revision) => {
                    "404 Not Found\r\nx-error-code: RevisionNotFound".into()
                }
                Err(_) => "404 Not Found\r\nx-error-code: EntryNotFound".into(),
                Ok((name, bytes)) => {
                    let hash = hex::encode(Sha256::digest(&bytes));
                    let size = bytes.len();
                    format!(
                        "302 Found\r\nlocation: {storage}/{name}\r\nx-linked-etag: \"{hash}\"\r\nx-linked-size: {size}"
                    )
                }
            };
            (format!("{head}\r\nx-repo-commit: {COMMIT}"), Vec::new())
        });
        Self { tiny, address, requests, downloads, fault }
    }

    fn anonymous(&self, model: &str) -> Invocation {
        self.tiny.0.write("home/kept", "");
        let command = self.tiny.0.exla("generate --model").arg(model).arg("--prompt").arg(PROMPT);
        let is_the_users = |name: &str| {
            name.starts_with("HF_") || name.starts_with("HUGGING") || name.ends_with("_PROXY")
        };
        command
            .without(is_the_users)
            .env("HF_ENDPOINT", &self.address)
            .env("HF_HOME", self.tiny.0.path("home"))
    }

    fn generate(&self, model: &str) -> Invocation {
        self.anonymous(model).env("HF_TOKEN", TOKEN)
    }

    fn stored(&self, folder: &str) -> usize {
        self.tiny.0.names(&format!("home/hub/models--tests--tiny/{folder}")).len()
    }
}

#[test]
fn a_model_is_fetched_once_from_one_commit_with_the_token_into_the_hubs_own_cache() {
    let hub = Hub::start();
    let expected = hub.tiny.text("");
    let offline = || hub.anonymous(MODEL).env("HF_HUB_OFFLINE", "1");
    offline().fails(&["config.json", "HF_HUB_OFFLINE"]);
    assert_eq!(hub.requests.try_iter().count(), 0);

    assert_eq!(answer(hub.generate(MODEL)).0, expected);
    assert!(hub.requests.try_iter().skip(1).all(|request| request.path.contains(COMMIT)));
    assert_eq!(
        Vec::from_iter(hub.downloads.try_iter().map(|request| request.has_token)),
        [false; 3]
    );
    assert_eq!([hub.stored("blobs"), hub.stored(&format!("snapshots/{COMMIT}"))], [3; 2]);

    assert_eq!(answer(offline()).0, expected);
    assert_eq!(answer(hub.anonymous(MODEL)).0, expected);
    assert_eq!(hub.requests.try_iter().count(), 0);
    assert_eq!(answer(hub.generate("tests/tiny@v1")).0, expected);
    assert_eq!(hub.requests.try_iter().count(), 1);
}

#[test]
fn nothing_is_stored_of_a_download_that_fails() {
    let hub = Hub::start();
    let weights = std::fs::read(hub.tiny.path("model.safetensors")).unwrap();
    for (status, body, cause) in [
        ("503 Service Unavailable", b"<html>".to_vec(), "503"),
        ("404 Not Found", Vec::new(), "404"),
        ("200 OK", b"<html>".to_vec(), "6 bytes came"),
        ("200 OK", vec![0; weights.len()], "SHA-256"),
    ] {
        *hub.fault.lock().unwrap() = Some((status, body));
        hub.generate(MODEL).fails(&["model.safetensors of tests/tiny", cause]);
        assert_eq!(hub.stored("blobs"), 1);
    }
    *hub.fault.lock().unwrap() = None;
    assert_eq!(answer(hub.generate(MODEL)).0, hub.tiny.text(""));
}

#[test]
fn what_is_missing_is_named() {
    let hub = Hub::start();
    std::fs::remove_file(hub.tiny.path("model.safetensors")).unwrap();
    hub.anonymous(MODEL).fails(&[MODEL, "no such repository", "HF_TOKEN"]);
    hub.generate("tests/tiny@v2").fails(&["no revision \"v2\""]);
    hub.generate("tests/tiny@../x").fails(&["no name of a revision"]);
    hub.generate(MODEL).fails(&["tests/tiny has no model.safetensors"]);
    hub.generate("tests/tiny/q4.gguf").fails(&["has no q4.gguf"]);
    hub.tiny.write("q5.gguf", &"text".into());
    hub.generate("tests/tiny/q5.gguf@v1").fails(&["q5.gguf: it is no GGUF file"]);
}
