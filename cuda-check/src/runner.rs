//! Shares the checks among one process for each core. The compiler may abort or hang, which then
//! fails one check and not the rest.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, Write};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::checks::{Check, Report};
use crate::gpu::Gpu;

const PATIENCE: Duration = Duration::from_secs(300);
/// Each holds about a gigabyte.
const MOST_WORKERS: usize = 8;

#[derive(Default)]
pub struct Totals {
    pub passed: usize,
    pub failed: usize,
}

pub fn run_all(checks: &[Check]) -> Result<Totals> {
    let next = AtomicUsize::new(0);
    let workers = std::thread::available_parallelism()?.get().min(MOST_WORKERS);
    std::thread::scope(|scope| {
        let threads: Vec<_> =
            (0..workers).map(|_| scope.spawn(|| run_some(checks, &next))).collect();
        let mut totals = Totals::default();
        for thread in threads {
            let own = thread.join().expect("a worker's thread does not panic")?;
            totals.passed += own.passed;
            totals.failed += own.failed;
        }
        Ok(totals)
    })
}

/// A worker's side: it answers each number with a report, as a line of JSON.
pub fn work(checks: &[Check], gpu: &Gpu) -> Result<()> {
    for line in std::io::stdin().lines() {
        let report = checks[line?.parse::<usize>()?].run(gpu);
        println!("{}", serde_json::to_string(&report)?);
    }
    Ok(())
}

fn run_some(checks: &[Check], next: &AtomicUsize) -> Result<Totals> {
    let mut totals = Totals::default();
    let mut worker = Worker::start()?;
    loop {
        let number = next.fetch_add(1, Relaxed);
        let Some(check) = checks.get(number) else { return Ok(totals) };
        let began = Instant::now();
        let report = match worker.ask(number) {
            Some(report) => report,
            None => std::mem::replace(&mut worker, Worker::start()?).last_words()?,
        };
        for failure in &report.failures {
            println!("FAILED {}: {failure}", check.name);
        }
        if report.failures.is_empty() && check.is_listed {
            println!("ok {} ({:.1} s)", check.name, began.elapsed().as_secs_f64());
        }
        totals.passed += report.passed;
        totals.failed += report.failures.len();
    }
}

struct Worker {
    process: Child,
    answers: Receiver<String>,
    /// Its standard error.
    log: File,
}

impl Worker {
    fn start() -> Result<Self> {
        let log = tempfile::tempfile()?;
        let mut process = Command::new(std::env::current_exe()?)
            .arg("--worker")
            .args(std::env::args_os().skip(1))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(log.try_clone()?)
            .spawn()?;
        let lines = BufReader::new(process.stdout.take().context("no pipe")?).lines();
        let (answer, answers) = mpsc::channel();
        std::thread::spawn(move || lines.map_while(Result::ok).try_for_each(|it| answer.send(it)));
        Ok(Self { process, answers, log })
    }

    /// Nothing, if it has died or hangs.
    fn ask(&mut self, number: usize) -> Option<Report> {
        writeln!(self.process.stdin.as_mut()?, "{number}").ok()?;
        serde_json::from_str(&self.answers.recv_timeout(PATIENCE).ok()?).ok()
    }

    fn last_words(mut self) -> Result<Report> {
        const LINES: usize = 8;
        self.process.kill()?;
        let status = self.process.wait()?;
        self.log.rewind()?;
        let log = std::io::read_to_string(&self.log).unwrap_or_default();
        // XLA prints a stack of addresses after the reason.
        let lines: Vec<_> =
            log.lines().filter(|line| !line.trim_start().starts_with('@')).collect();
        let last = lines[lines.len().saturating_sub(LINES)..].join("\n    ");
        Ok(Report::failed(format!("it aborted or hung ({status})\n    {last}")))
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        // It ends with its input.
        drop(self.process.stdin.take());
        let _ = self.process.wait();
    }
}
