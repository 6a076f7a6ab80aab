//! Lets a test run part of itself in another process, on the same plugin.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use exla::{Client, Plugin};

use crate::common::{Outcome, each_plugin, watchdog};

const FOLDER: &str = "EXLA_TEST_CHILD_FOLDER";
const PLUGIN: &str = "EXLA_TEST_CHILD_PLUGIN";
/// A child that was not killed has printed this, so one that ran no test cannot pass.
const FINISHED: &str = "the child has finished";

/// The other process, not yet started.
pub struct Child<'a> {
    plugin: Plugin,
    pub folder: &'a Path,
}

/// In the test's own process, runs `parent` on each plugin. In one that it starts, runs `child`.
pub fn two_sides(
    parent: impl Fn(&Client, &Child<'_>) -> Outcome,
    child: impl FnOnce(Plugin, &Path) -> Outcome,
) {
    if let Some((folder, plugin)) =
        std::env::var_os(FOLDER).map(PathBuf::from).zip(std::env::var_os(PLUGIN))
    {
        let _watchdog = watchdog(patience());
        child(Plugin::load(plugin).unwrap(), &folder).unwrap();
        return println!("{FINISHED}");
    }
    each_plugin(|client| {
        parent(client, &Child { plugin: client.plugin(), folder: tempfile::tempdir()?.path() })
    });
}

/// Runs `body` alone in a process, for each plugin.
pub fn alone(body: impl FnOnce(&Client) -> Outcome) {
    two_sides(|_, child| child.run(), |plugin, _| body(&Client::builder(plugin).build()?));
}

impl Child<'_> {
    pub fn command(&self) -> Command {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--exact", std::thread::current().name().unwrap(), "--nocapture"]);
        command
            .env(FOLDER, self.folder)
            .env(PLUGIN, self.plugin.path())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub fn run(&self) -> Outcome {
        succeeded(self.command().spawn()?)
    }
}

pub fn succeeded(child: std::process::Child) -> Outcome {
    let output = child.wait_with_output()?;
    let printed = String::from_utf8_lossy(&output.stdout);
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.success() && printed.contains(FINISHED),
        "{}\n{printed}\n{log}",
        output.status
    );
    print!("{printed}");
    Ok(())
}

fn patience() -> Duration {
    crate::common::patience() - Duration::from_secs(20)
}

/// What this process holds.
#[derive(Debug)]
pub struct Footprint {
    pub mib: usize,
    pub threads: usize,
    pub files: usize,
}

impl Footprint {
    pub fn now() -> Self {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let figure = |name| {
            status
                .lines()
                .find_map(|line| {
                    line.strip_prefix(name)?.trim_end_matches("kB").trim().parse::<usize>().ok()
                })
                .unwrap()
        };
        Self {
            mib: figure("RssAnon:") >> 10,
            threads: figure("Threads:"),
            files: std::fs::read_dir("/proc/self/fd").unwrap().count(),
        }
    }

    /// Each device's threads start on demand and end when idle, so their number at any one moment is
    /// chance. Only those that stay are a leak.
    #[track_caller]
    pub fn assert_flat(&self, mib: usize, threads: usize) {
        let deadline = Instant::now() + Duration::from_secs(30);
        let mut now = Self::now();
        while now.threads > self.threads + threads && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(50));
            now.threads = Self::now().threads;
        }
        println!("from {self:?} to {now:?}");
        assert!(
            now.mib <= self.mib + mib
                && now.threads <= self.threads + threads
                && now.files <= self.files
        );
    }
}
