//! Executables on other machines, through a folder or an S3 bucket. There is no protocol of our own.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::local::LocalFileSystem;
use object_store::path::Path as Key;
use object_store::{BackoffConfig, ClientConfigKey, ObjectStore, ObjectStoreExt, RetryConfig};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use url::Url;

use crate::data::callback::panic_text;
use crate::data::{BoxError, Error, Result, check_limit, invalid, limits};
use crate::runtime::executable::Executable;
use crate::runtime::sync::threads;

/// How long a store may take to start answering. A transfer that has begun may take longer.
const ANSWER_TIME: Duration = Duration::from_secs(5);

/// A folder, or a prefix in an S3 bucket, that holds dumps. Loading from it is trusting it.
///
/// Its calls block. They may be made inside an async runtime.
#[derive(Clone)]
pub struct Store {
    /// Ends with a slash.
    url: Url,
    options: Arc<[(String, String)]>,
}

/// Names a published executable by its place and its content. It prints, parses and serializes as
/// `URL#sha256=HASH`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Reference {
    pub(crate) url: Url,
    pub(crate) sha256: String,
}

impl Store {
    /// Opens a path, a `file://` URL or an `s3://bucket/prefix` URL, without contacting it yet.
    /// S3 is configured by the usual `AWS_*` variables.
    pub fn open(location: &str) -> Result<Self> {
        let mut url = parse_location(location)?;
        if !url.path().ends_with('/') {
            url.set_path(&format!("{}/", url.path()));
        }
        Ok(Self { url, options: Arc::default() })
    }

    /// Sets an S3 option in place of its variable: `endpoint`, `region`, `access_key_id`,
    /// `secret_access_key`, or any other that the `object_store` crate has.
    pub fn with_option(self, name: &str, value: &str) -> Self {
        let options = self.options.iter().cloned().chain([(name.into(), value.into())]).collect();
        Self { options, ..self }
    }

    /// Stores an executable under the hash of its dump.
    pub fn publish(&self, executable: &Executable) -> Result<Reference> {
        self.publish_with_name(executable, |sha256| format!("{sha256}.exla"))
    }

    /// Stores an executable under a name, in place of what had that name.
    pub fn publish_as(&self, name: &str, executable: &Executable) -> Result<Reference> {
        self.publish_with_name(executable, |_| name.into())
    }

    /// The dump that a reference names, verified, or whatever the URL of an object holds now.
    pub fn download(location: &str) -> Result<Vec<u8>> {
        if location.contains(HASH_MARK) {
            let reference: Reference = location.parse()?;
            return Self::split(reference.url.as_str())?.0.verified(&reference);
        }
        Self::split(location)?.0.require(&parse_location(location)?)
    }

    pub(crate) fn verified(&self, Reference { url, sha256 }: &Reference) -> Result<Vec<u8>> {
        let dump = self.require(url)?;
        match hex::encode(Sha256::digest(&dump)) {
            found if found == *sha256 => Ok(dump),
            found => Err(self
                .error(format!("{url} has the SHA-256 {found}, but the reference names {sha256}"))),
        }
    }

    /// Takes the URL of one object apart into its store and its name, which is empty if the URL
    /// ends with a slash.
    pub(crate) fn split(location: &str) -> Result<(Self, String)> {
        let mut url = parse_location(location)?;
        let name =
            if url.path().ends_with('/') { None } else { key(&url)?.filename().map(String::from) };
        url.path_segments_mut().expect("store URLs have paths").pop().push("");
        Ok((Self { url, options: Arc::default() }, name.unwrap_or_default()))
    }

    fn publish_with_name(
        &self,
        executable: &Executable,
        name: impl FnOnce(&str) -> String,
    ) -> Result<Reference> {
        let dump = executable.dump()?;
        let sha256 = hex::encode(Sha256::digest(&dump));
        let url = self.url_of(&name(&sha256));
        self.write(&url, dump)?;
        Ok(Reference { url, sha256 })
    }

    pub(crate) fn url_of(&self, name: &str) -> Url {
        let mut url = self.url.clone();
        url.path_segments_mut()
            .expect("store URLs have paths")
            .pop_if_empty()
            .extend(name.split('/'));
        url
    }

    fn require(&self, url: &Url) -> Result<Vec<u8>> {
        self.read(url, false)?.ok_or_else(|| self.error(format!("there is no {url}")))
    }

    /// Without the right to list its bucket, S3 answers 403 for a key that is missing. With
    /// `may_be_denied`, that counts as missing too.
    pub(crate) fn read(&self, url: &Url, may_be_denied: bool) -> Result<Option<Vec<u8>>> {
        let key = key(url)?;
        self.request(url, ANSWER_TIME, async |store| {
            match tokio::time::timeout(ANSWER_TIME, store.get(&key)).await {
                Err(_) => Err(NO_ANSWER.into()),
                Ok(Err(object_store::Error::NotFound { .. })) => Ok(None),
                Ok(Err(object_store::Error::PermissionDenied { .. })) if may_be_denied => Ok(None),
                Ok(answer) => {
                    let object = answer?;
                    check_limit("bytes in a dump", object.meta.size, limits::DUMP_BYTES)?;
                    Ok(Some(object.bytes().await?.into()))
                }
            }
        })
    }

    pub(crate) fn write(&self, url: &Url, dump: Vec<u8>) -> Result<()> {
        const SLOWEST_BYTES_PER_SECOND: u64 = 1 << 10;
        let key = key(url)?;
        let allowed =
            6 * ANSWER_TIME + Duration::from_secs(dump.len() as u64 / SLOWEST_BYTES_PER_SECOND);
        self.request(url, allowed, async |store| {
            // Nothing tells a slow upload from a dead store, so a small request asks first. Any
            // answer will do.
            let _ =
                tokio::time::timeout(ANSWER_TIME, store.head(&key)).await.map_err(|_| NO_ANSWER)?;
            tokio::time::timeout(allowed, store.put(&key, dump.into()))
                .await
                .map_err(|_| NO_ANSWER)??;
            Ok(())
        })
    }

    /// Runs on a thread and a runtime of its own, because the caller may be inside another. The
    /// store may be silent for as long as `patience`.
    fn request<T: Send>(
        &self,
        url: &Url,
        patience: Duration,
        request: impl AsyncFnOnce(&dyn ObjectStore) -> Result<T, BoxError> + Send,
    ) -> Result<T> {
        let run = || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            let outcome = runtime.block_on(async { request(&*self.connect(url, patience)?).await });
            // A name lookup that hangs must not hold us up.
            runtime.shutdown_background();
            outcome
        };
        let outcome = threads::run_aside("exla-store", threads::STACK_BYTES, run)?;
        outcome
            .unwrap_or_else(|panic| Err(panic_text(panic).into()))
            .map_err(|error| self.error(error))
    }

    fn connect(&self, url: &Url, patience: Duration) -> object_store::Result<Box<dyn ObjectStore>> {
        if url.scheme() == "file" {
            return Ok(Box::new(LocalFileSystem::new()));
        }
        let client = AmazonS3ConfigKey::Client;
        let mut builder = AmazonS3Builder::from_env()
            .with_bucket_name(url.host_str().unwrap_or_default())
            // Only an endpoint that the user wrote with `http://` is reached that way.
            .with_config(client(ClientConfigKey::AllowHttp), "true")
            .with_config(client(ClientConfigKey::ConnectTimeout), "2s")
            .with_config(client(ClientConfigKey::ReadTimeout), format!("{}s", patience.as_secs()))
            // A transfer that keeps moving may take any time.
            .with_config(client(ClientConfigKey::Timeout), "30d")
            .with_retry(RetryConfig {
                backoff: BackoffConfig::default(),
                max_retries: 2,
                retry_timeout: ANSWER_TIME,
            });
        for (name, value) in self.options.iter() {
            builder = builder.with_config(name.parse()?, value);
        }
        Ok(Box::new(builder.build()?))
    }

    fn error(&self, reason: impl fmt::Display) -> Error {
        Error::Store {
            store: self.url.to_string(),
            reason: reason.to_string().split_whitespace().collect::<Vec<_>>().join(" "),
        }
    }
}

/// Stores an executable at a URL, in place of what was there. After a slash, its name is its hash.
pub fn publish_at(location: &str, executable: &Executable) -> Result<Reference> {
    match Store::split(location)? {
        (store, name) if name.is_empty() => store.publish(executable),
        (store, name) => store.publish_as(&name, executable),
    }
}

const HASH_MARK: &str = "#sha256=";
const NO_ANSWER: &str = "it did not answer in time";

/// Leaves the options out, because they hold keys.
impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Store").field(&self.url.as_str()).finish()
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{HASH_MARK}{}", self.url, self.sha256)
    }
}

impl FromStr for Reference {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.trim().rsplit_once(HASH_MARK) {
            Some((url, sha256)) if hex::decode(sha256).is_ok_and(|hash| hash.len() == 32) => {
                Ok(Self { url: parse_location(url)?, sha256: sha256.to_lowercase() })
            }
            _ => invalid!("{text:?} is no reference, which has the form URL#sha256=HASH"),
        }
    }
}

impl TryFrom<String> for Reference {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<Reference> for String {
    fn from(reference: Reference) -> Self {
        reference.to_string()
    }
}

fn parse_location(location: &str) -> Result<Url> {
    let url = if location.contains("://") {
        // In a key, these two are letters like any other.
        Url::parse(&location.replace('#', "%23").replace('?', "%3F")).ok()
    } else {
        Url::from_file_path(std::path::absolute(location)?).ok()
    };
    url.filter(|url| matches!((url.scheme(), url.has_host()), ("s3", true) | ("file", false)))
        .ok_or_else(|| Error::Store {
            store: location.into(),
            reason: "expected a folder, file:///folder or s3://bucket/prefix".into(),
        })
}

fn key(url: &Url) -> Result<Key> {
    Key::from_url_path(url.path())
        .map_err(|error| Error::Store { store: url.to_string(), reason: error.to_string() })
}
