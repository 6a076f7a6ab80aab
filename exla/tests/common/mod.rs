//! Runs one test body on every plugin that this machine has, under a watchdog.

#![allow(dead_code, reason = "each test binary uses its own part of this")]

pub mod programs;

use std::io::Write;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use exla::{Client, Plugin};

pub type Outcome<T = ()> = Result<T, exla::BoxError>;

/// The pinned CPU plugin, the newer one that `cargo xtask test` fetches, and CUDA where it works.
pub static PLUGINS: LazyLock<Vec<Plugin>> = LazyLock::new(|| {
    let mut plugins = Vec::new();
    match Plugin::cpu() {
        Ok(plugin) => plugins.push(plugin),
        // A GPU machine without a network may have only the plugin that came with JAX.
        Err(error) if Plugin::cuda().is_ok() => skipped("the pinned CPU plugin", error),
        Err(error) => panic!("{error}"),
    }
    let fetched = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("../xtask/newer_cpu_plugin.so");
    match std::env::var_os("EXLA_TEST_PLUGIN")
        .map(PathBuf::from)
        .or(fetched.exists().then_some(fetched))
    {
        Some(path) => plugins.push(Plugin::load(path).expect("the newer CPU plugin")),
        None => skipped("the newer CPU plugin", "`cargo xtask test` fetches it"),
    }
    match Plugin::cuda() {
        Ok(plugin) => plugins.push(plugin),
        Err(error) => skipped("CUDA", error),
    }
    plugins
});

/// Runs `body` with a fresh client of each plugin.
pub fn each_plugin(body: impl Fn(&Client) -> Outcome) {
    for &plugin in PLUGINS.iter() {
        let _watchdog = watchdog(patience());
        println!("on {plugin:?}");
        let client = Client::builder(plugin).build().expect("a client");
        body(&client).unwrap_or_else(|error| panic!("on {plugin:?}: {error}"));
    }
}

/// Like [`each_plugin`], for tests that need four devices or host memory.
pub fn each_cpu_plugin(body: impl Fn(&Client) -> Outcome) {
    each_plugin(|client| if client.device().is_cpu() { body(client) } else { Ok(()) });
}

/// How long one test may take on one plugin.
pub fn patience() -> Duration {
    Duration::from_secs_f64(300.0 + programs::setting("EXLA_STRESS_SECONDS", 0.0))
}

/// Ends the process, naming the test, unless what it returns is dropped in time.
pub fn watchdog(limit: Duration) -> impl Sized {
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    let (alive, watch) = mpsc::channel::<()>();
    std::thread::spawn(move || {
        if watch.recv_timeout(limit) == Err(RecvTimeoutError::Timeout) {
            let _ = writeln!(std::io::stderr(), "{test} hangs: it has not ended after {limit:?}");
            std::process::abort();
        }
    });
    alive
}

/// Written past the test harness, which would hide it for a test that passes.
pub fn skipped(what: &str, why: impl std::fmt::Display) {
    let _ = writeln!(std::io::stderr(), "skipped {what}: {why}");
}

/// Asserts that something failed, with each of these in its message.
#[track_caller]
pub fn assert_error<T, E: std::fmt::Display>(outcome: Result<T, E>, parts: &[&str]) {
    let Err(error) = outcome else { panic!("expected an error with {parts:?}") };
    let message = error.to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "expected {parts:?} in: {message}");
}
