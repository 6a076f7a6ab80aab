//! Fetches one file of a repository into the hub's cache. Python shares that cache, so nothing enters
//! it before its status, its length and, for a large file, its hash have been checked.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use exla::BoxError;
use reqwest::blocking::{Client, Response};
use reqwest::{Method, StatusCode, Url, redirect};
use sha2::{Digest, Sha256};

use super::hub::{Repository, home, is_commit, variable};
use crate::{Download, Error, Result};

const MOST_REDIRECTS: usize = 10;
/// How long a server may be silent, unless `HF_HUB_DOWNLOAD_TIMEOUT` says otherwise.
const PATIENCE_SECONDS: u64 = 60;

/// Afterwards the cache has the file, or a note that the repository lacks it.
pub(super) fn fetch(repository: &Repository, name: &str) -> Result<()> {
    // The HTTP client cannot block on a thread of an async runtime, which the caller's may be.
    let outcome = std::thread::scope(|scope| scope.spawn(|| fetch_here(repository, name)).join());
    outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map_err(|error| {
        let causes =
            std::iter::successors(Some(&*error as &dyn std::error::Error), |it| it.source());
        let causes = Vec::from_iter(causes.map(ToString::to_string)).join(": ");
        Error::Hub(format!("cannot get {name} of {}: {causes}", repository.id))
    })
}

fn fetch_here(repository: &Repository, name: &str) -> Result<(), BoxError> {
    let patience = variable("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|seconds| seconds.parse().ok());
    let client = Client::builder()
        .user_agent(concat!("exla/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .timeout(Duration::from_secs(patience.unwrap_or(PATIENCE_SECONDS)))
        .build()?;
    let facts = ask(&client, Method::HEAD, repository, name)?;
    let status = facts.status();
    let is_absent = status == StatusCode::NOT_FOUND
        && header(&facts, "x-error-code").is_none_or(|code| code == "EntryNotFound");
    if status != StatusCode::OK && !status.is_redirection() && !is_absent {
        return Err(refusal(&facts, repository).into());
    }

    match (repository.commit.get(), header(&facts, "x-repo-commit").filter(|it| is_commit(it))) {
        (Some(asked), Some(given)) if asked != given => {
            return Err(format!("the hub answers with commit {given}, not {asked}").into());
        }
        (Some(_), _) => {}
        (None, Some(given)) => {
            write_whole(&repository.folder.join("refs").join(&repository.revision), given)?;
            repository.commit.get_or_init(|| given.into());
        }
        (None, None) if is_absent => {
            return Err("the hub has no such repository, revision or file".into());
        }
        (None, None) => return Err("the answer names no commit; is HF_ENDPOINT a hub?".into()),
    }
    let place = |kind| repository.in_commit(kind, name).expect("the commit is known by now");
    if is_absent {
        return write_whole(&place(".no_exist"), "");
    }

    let blob = store(&client, repository, name, &facts)?;
    let link = place("snapshots");
    create_folder_of(&link)?;
    let target = Path::new(&"../".repeat(2 + name.matches('/').count())).join("blobs").join(blob);
    // A link whose blob was deleted may be in the way.
    if !link.exists() {
        let _ = fs::remove_file(&link);
    }
    match std::os::unix::fs::symlink(target, &link) {
        Err(error) if !link.exists() => Err(error.into()),
        _ => Ok(()),
    }
}

/// Follows redirects. A `HEAD` stays at the hub, since the server that holds a large file knows less of it.
fn ask(
    client: &Client,
    method: Method,
    repository: &Repository,
    name: &str,
) -> Result<Response, BoxError> {
    let endpoint = variable("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
    let mut url = Url::parse(&endpoint).map_err(|error| format!("HF_ENDPOINT: {error}"))?;
    let revision = repository.commit.get().unwrap_or(&repository.revision);
    let steps = repository.id.split('/').chain(["resolve", revision]).chain(name.split('/'));
    url.path_segments_mut()
        .map_err(|()| "HF_ENDPOINT is no HTTP URL")?
        .pop_if_empty()
        .extend(steps);
    let hub = url.origin();

    for _ in 0..MOST_REDIRECTS {
        let mut request = client.request(method.clone(), url.clone());
        if let Some(token) = token().filter(|_| url.origin() == hub) {
            request = request.bearer_auth(token);
        }
        // The URL of a large file holds a signature.
        let response = request.send().map_err(reqwest::Error::without_url)?;
        let location = header(&response, "location").filter(|_| response.status().is_redirection());
        match location.map(|location| url.join(location)).transpose()? {
            Some(next) if method == Method::GET || next.origin() == hub => url = next,
            _ => return Ok(response),
        }
    }
    Err("there are too many redirects".into())
}

fn token() -> Option<String> {
    let stored = || {
        let path =
            variable("HF_TOKEN_PATH").map(PathBuf::from).or(Some(home().ok()?.join("token")));
        fs::read_to_string(path?).ok()
    };
    let token = variable("HF_TOKEN").or_else(stored)?;
    Some(token.trim().to_owned()).filter(|token| !token.is_empty())
}

fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

fn refusal(response: &Response, repository: &Repository) -> String {
    let status = response.status();
    let is_denied = matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN);
    match header(response, "x-error-code") {
        Some("RevisionNotFound") => format!("it has no revision {:?}", repository.revision),
        Some("GatedRepo") => "it is gated; accept its terms on the hub, and set HF_TOKEN".into(),
        code if is_denied || code == Some("RepoNotFound") => format!(
            "there is no such repository or folder, or it is private and needs HF_TOKEN ({status})"
        ),
        _ => format!("the hub answers {status}"),
    }
}

/// Puts the file among the blobs, and gives its name there.
fn store(
    client: &Client,
    repository: &Repository,
    name: &str,
    facts: &Response,
) -> Result<String, BoxError> {
    let etag = header(facts, "x-linked-etag").or(header(facts, "etag")).unwrap_or_default();
    let etag = etag.trim_start_matches("W/").trim_matches('"').to_owned();
    if etag.is_empty() || !etag.chars().all(|it| it.is_ascii_alphanumeric() || it == '-') {
        return Err(format!("the answer has the ETag {etag:?}, which can name no file").into());
    }
    let blob = repository.folder.join("blobs").join(&etag);
    let cache_name = repository.folder.file_name().unwrap_or_default();
    let lock =
        repository.folder.with_file_name(".locks").join(cache_name).join(format!("{etag}.lock"));
    create_folder_of(&lock)?;
    let lock = File::create(lock)?;
    lock.lock()?;
    if blob.exists() {
        return Ok(etag);
    }

    let mut body = ask(client, Method::GET, repository, name)?;
    if body.status() != StatusCode::OK {
        return Err(format!("the server that holds it answers {}", body.status()).into());
    }
    let own_length = header(facts, "content-length").filter(|_| facts.status() == StatusCode::OK);
    let stated = header(facts, "x-linked-size").or(own_length).and_then(|size| size.parse().ok());
    let size = stated.or(body.content_length());
    let mut progress = Download { file: name, bytes: 0, size, has_ended: false };
    // The name is fixed, so that the next download replaces what a killed one left.
    let partial = blob.with_extension("exla-partial");
    create_folder_of(&partial)?;
    let copied = copy(&mut body, &partial, &mut progress, &*repository.options.on_download);
    (repository.options.on_download)(Download { has_ended: true, ..progress });
    let outcome = copied.and_then(|sha256| match size {
        Some(size) if size != progress.bytes => {
            Err(format!("{} bytes came, not {size}", progress.bytes).into())
        }
        _ if etag.len() == sha256.len() && etag != sha256 => {
            Err(format!("its SHA-256 is {sha256}, not {etag}").into())
        }
        _ => Ok(fs::rename(&partial, blob)?),
    });
    let _ = fs::remove_file(partial);
    outcome.map(|()| etag)
}

/// Gives the SHA-256 of what it wrote.
fn copy(
    body: &mut Response,
    path: &Path,
    progress: &mut Download<'_>,
    report: &dyn Fn(Download<'_>),
) -> Result<String, BoxError> {
    let mut file = File::create(path)?;
    let mut hash = Sha256::new();
    let mut piece = vec![0; 1 << 20];
    while progress.size.is_none_or(|size| progress.bytes <= size) {
        report(*progress);
        let length = body.read(&mut piece)?;
        if length == 0 {
            break;
        }
        hash.update(&piece[..length]);
        file.write_all(&piece[..length])?;
        progress.bytes += length as u64;
    }
    file.sync_all()?;
    Ok(hex::encode(hash.finalize()))
}

fn create_folder_of(path: &Path) -> Result<&Path, BoxError> {
    let folder = path.parent().expect("the path lies in the cache");
    fs::create_dir_all(folder)
        .map_err(|error| format!("cannot create {}: {error}", folder.display()))?;
    Ok(folder)
}

fn write_whole(path: &Path, text: &str) -> Result<(), BoxError> {
    use std::os::unix::fs::PermissionsExt;
    let mut usual = tempfile::Builder::new();
    usual.permissions(fs::Permissions::from_mode(0o666));
    let mut file = usual.tempfile_in(create_folder_of(path)?)?;
    file.write_all(text.as_bytes())?;
    file.persist(path)?;
    Ok(())
}
