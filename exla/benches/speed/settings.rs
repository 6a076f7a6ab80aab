//! A light step against a plain call from the host to the host, wherever a process may find itself.

use std::collections::BTreeMap;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use anyhow::{Result, ensure};

use crate::calls::roundtripper;
use crate::harness::{Bench, Contender, again, time};
use crate::streams::{Sum, bare_stepper, in_turn};

const ROW: &str = "step_here";
const WITH_BARE: &str = "EXLA_BENCH_WITH_BARE";
const CALL: &str = "host_roundtrip";

/// In this process, as it is.
pub fn here(bench: &mut Bench) -> Result<()> {
    let mut sum = Sum::small(&bench.client)?;
    let mut exla = || time(10_000, || sum.advance());
    let mut call = roundtripper(&bench.client)?;
    let mut bare = bare_stepper(bench)?;
    let mut contenders: Vec<Contender<'_>> = vec![("exla", &mut exla), (CALL, &mut call)];
    // It shows how far apart the two cores are, and it would spin for ever on one.
    if std::env::var_os(WITH_BARE).is_some() {
        contenders.push(("bare", &mut bare));
    }
    bench.race(ROW, &mut contenders, &[]).map(drop)
}

/// In twenty new processes, of which the worst counts. Each has its threads placed anew.
pub fn fresh(bench: &mut Bench) -> Result<()> {
    let mut all = Vec::new();
    for _ in 0..20 {
        let mut command = again(bench, ROW)?;
        command.env(WITH_BARE, "1");
        all.push(measured_by(command)?);
    }
    all.sort_by(|a, b| (a[0].1 / a[1].1).total_cmp(&(b[0].1 / b[1].1)));
    bench.record("step_fresh_best", all[0].clone());
    bench.record("step_fresh_worst", all[all.len() - 1].clone()).against(CALL);
    Ok(())
}

pub fn crowded(bench: &mut Bench) -> Result<()> {
    let busy = Busy::start()?;
    let beside_it = measured_by(again(bench, ROW)?)?;
    drop(busy);
    bench.record("step_beside_busy", beside_it).against(CALL);

    let mut confined = again(bench, ROW)?;
    on_one_core(&mut confined);
    bench.record("step_on_one_core", measured_by(confined)?).against(CALL);

    let mut exla = in_turn(&bench.client, 100)?;
    let mut call = roundtripper(&bench.client)?;
    bench.race("step_among_100", &mut [("exla", &mut exla), (CALL, &mut call)], &[])?.against(CALL);
    Ok(())
}

/// The medians of the step, the call and any bare loop, from a process that runs [`here`].
fn measured_by(mut command: Command) -> Result<Vec<(&'static str, f64)>> {
    let file = tempfile::NamedTempFile::new()?;
    ensure!(command.arg("--json").arg(file.path()).stdout(Stdio::null()).status()?.success());
    let rows: BTreeMap<String, BTreeMap<String, f64>> = serde_json::from_reader(file)?;
    Ok(["exla", CALL, "bare"]
        .into_iter()
        .filter_map(|name| Some((name, *rows[ROW].get(name)?)))
        .collect())
}

pub fn on_one_core(command: &mut Command) {
    // SAFETY: between fork and exec, this only makes system calls on memory of its own.
    unsafe {
        command.pre_exec(|| {
            let mut cores: libc::cpu_set_t = std::mem::zeroed();
            libc::CPU_SET(libc::sched_getcpu() as usize, &mut cores);
            libc::sched_setaffinity(0, size_of_val(&cores), &raw const cores);
            Ok(())
        });
    }
}

/// Processes that keep all cores but one busy, until this is dropped or a minute has passed.
struct Busy(Vec<Child>);

impl Busy {
    fn start() -> Result<Self> {
        let mut busy = Self(Vec::new());
        for _ in 1..std::thread::available_parallelism()?.get() {
            let spin = "while [ $SECONDS -lt 60 ]; do :; done";
            busy.0.push(Command::new("bash").args(["-c", spin]).spawn()?);
        }
        Ok(busy)
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        for child in &mut self.0 {
            // This fails only if it has ended already.
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}
