//! Runs one test body on the plugins of this pass, under a watchdog.
//!
//! `EXLA_TEST_PASS` chooses the pass. Without it, tests run on the pinned CPU plugin, and on CUDA
//! where it works. `newer` is the newer CPU plugin alone, and `all` is all three. In a `rehearsal`,
//! the pinned CPU plugin has a GPU's programs, loops, transfers and kernels.

#![allow(dead_code, reason = "each test binary uses its own part of this")]

pub mod programs;
pub mod talk;
pub mod training;

use std::io::Write;
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{LazyLock, RwLock};
use std::time::Duration;

use exla::kernel::CudaEmulator;
use exla::{Client, ClientBuilder, Platform, Plugin};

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
    match newer_plugin_path() {
        Some(path) => plugins.push(Plugin::load(path).expect("the newer CPU plugin")),
        None => skipped("the newer CPU plugin", "`cargo xtask test` fetches it"),
    }
    match Plugin::cuda() {
        Ok(plugin) => plugins.push(plugin),
        Err(error) => skipped("CUDA", error),
    }
    plugins
});

/// All clients of a GPU share its device, which a stream may reserve.
static GPU: RwLock<()> = RwLock::new(());

/// For a test that makes its own clients, to hold while they live.
pub fn share_the_gpu() -> impl Sized {
    GPU.read()
}

/// Runs `body` with a fresh client of each plugin of this pass.
pub fn each_plugin(body: impl Fn(&Client) -> Outcome) {
    builders(is_rehearsal()).into_iter().for_each(|builder| run(builder, share_the_gpu, &body));
}

/// For tests of our own rules, which compile many programs: LLVM takes half the time without its
/// optimizations, and XLA's passes are the same.
pub fn quick_to_compile(client: &Client) -> Client {
    match is_plain_cpu(client) {
        true => client.with_xla_option("xla_backend_optimization_level", 0),
        false => client.clone(),
    }
}

/// Like [`each_plugin`], with no other test on the GPU meanwhile.
pub fn each_plugin_alone(body: impl Fn(&Client) -> Outcome) {
    builders(is_rehearsal()).into_iter().for_each(|builder| run(builder, || GPU.write(), &body));
}

/// Like [`each_plugin_alone`], on CUDA and in a rehearsal.
pub fn each_driver(body: impl Fn(&Client) -> Outcome) {
    let on_cuda = Plugin::cuda().map(Client::builder);
    builders(true)
        .into_iter()
        .chain(on_cuda)
        .for_each(|builder| run(builder, || GPU.write(), &body));
}

/// Like [`each_plugin`], for tests that need four devices.
pub fn each_cpu_plugin(body: impl Fn(&Client) -> Outcome) {
    each_plugin(
        |client| if is_rehearsal() || is_plain_cpu(client) { body(client) } else { Ok(()) },
    );
}

/// Like [`each_cpu_plugin`], for tests of what the CPU does in its own way, such as kernels.
pub fn each_plain_cpu(body: impl Fn(&Client) -> Outcome) {
    each_plugin(|client| if is_plain_cpu(client) { body(client) } else { Ok(()) });
}

pub fn is_plain_cpu(client: &Client) -> bool {
    client.platform() == Platform::Cpu
}

fn pass() -> String {
    std::env::var("EXLA_TEST_PASS").unwrap_or_default()
}

fn is_rehearsal() -> bool {
    pass() == "rehearsal"
}

fn newer_plugin_path() -> Option<PathBuf> {
    let fetched = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("../xtask/newer_cpu_plugin.so");
    let given = std::env::var_os("EXLA_TEST_PLUGIN").map(PathBuf::from);
    given.or(fetched.exists().then_some(fetched))
}

fn is_in_this_pass(plugin: &Plugin) -> bool {
    let is_newer =
        newer_plugin_path().is_some_and(|path| plugin.path().ends_with(path.file_name().unwrap()));
    match pass().as_str() {
        "" => !is_newer,
        "newer" => is_newer,
        "all" => true,
        other => panic!("there is no pass {other:?}"),
    }
}

fn builders(rehearsing: bool) -> Vec<ClientBuilder> {
    if !rehearsing {
        return PLUGINS.iter().copied().filter(is_in_this_pass).map(Client::builder).collect();
    }
    let on_cpu = Plugin::cpu().inspect_err(|error| skipped("a rehearsal", error));
    let rehearse = |plugin| Client::builder(plugin).rehearse_cuda(emulator().strict(false));
    Vec::from_iter(on_cpu.map(rehearse))
}

pub fn emulator() -> CudaEmulator {
    CudaEmulator::new(PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("emulated"))
}

fn run<Turn>(builder: ClientBuilder, wait: impl Fn() -> Turn, body: impl Fn(&Client) -> Outcome) {
    let client = builder.build().expect("a client");
    let plugin = client.plugin();
    let _turn = (!is_plain_cpu(&client)).then(wait);
    let _watchdog = watchdog(patience());
    println!("on {plugin:?}");
    body(&client).unwrap_or_else(|error| panic!("on {plugin:?}: {error}"));
}

/// `cargo test` builds the examples beside the tests.
pub fn example_path(name: &str) -> PathBuf {
    std::env::current_exe().unwrap().parent().unwrap().join("../examples").join(name)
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
