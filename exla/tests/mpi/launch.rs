//! Lets a test run itself as several processes.

#[path = "../common/mpiexec.rs"]
mod mpiexec;

use std::process::Output;

use exla::{Client, Plugin, World};

pub use self::mpiexec::mpiexec;
use crate::common::{Outcome, PLUGINS, patience, watchdog};

const PLUGIN: &str = "EXLA_TEST_CHILD_PLUGIN";
const FINISHED: &str = "this process has finished";

/// Runs `body` in each of `count` processes, on the pinned CPU plugin. All must succeed.
pub fn in_processes(count: usize, body: impl FnOnce(&Client) -> Outcome) {
    in_processes_then(count, body, |output| {
        let text = all_text(&output);
        assert!(output.status.success() && text.matches(FINISHED).count() == count, "{text}");
    });
}

/// The same, and `check` sees how they ended.
pub fn in_processes_then(
    count: usize,
    body: impl FnOnce(&Client) -> Outcome,
    check: impl Fn(Output),
) {
    let _watchdog = watchdog(patience());
    if let Some(path) = std::env::var_os(PLUGIN) {
        let world = World::join().unwrap();
        assert_eq!(world.count(), count);
        let builder = Client::builder(Plugin::load(path).unwrap());
        body(&builder.processes(&world).build().unwrap()).unwrap();
        return println!("{FINISHED}");
    }
    let mut command = mpiexec(count, std::env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap(), "--nocapture"]);
    check(command.env(PLUGIN, PLUGINS[0].path()).output().unwrap());
}

pub fn all_text(output: &Output) -> String {
    String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into()
}
