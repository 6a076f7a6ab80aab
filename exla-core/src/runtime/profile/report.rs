//! A profile, as numbers, as a table, and as a trace for Perfetto.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use serde_json::json;

use super::Event;
use crate::data::files::AtomicFile;
use crate::data::{Result, Typespec};

/// The rows of each part of the table, unless the format has a precision.
const ROWS: usize = 10;

/// Where the time went. It prints as a table, and `{:.30}` gives 30 rows for each part of that.
#[derive(Clone, Debug)]
pub struct Profile {
    operations: Vec<OperationTime>,
    events: Vec<Event>,
}

/// One operation of a compiled program, which XLA may have fused from several.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OperationTime {
    /// A kernel's name, or XLA's names of what it does, such as `add, multiply`.
    pub kind: String,
    /// What the trace or the exporter called it. That of an export holds its layer.
    pub name: String,
    /// The line that made it, as `main.rs:3`.
    pub line: Option<String>,
    /// Its first result.
    pub result: Option<Typespec>,
    /// How often it ran.
    pub runs: u64,
    /// That of all those runs.
    pub time: Duration,
}

impl Profile {
    pub(super) fn new(operations: Vec<OperationTime>, events: Vec<Event>) -> Self {
        Self { operations, events }
    }

    /// The time of all operations. A stream's wait for its next input is none.
    pub fn total(&self) -> Duration {
        self.operations.iter().map(|operation| operation.time).sum()
    }

    /// Those that ran, the slowest first.
    pub fn operations(&self) -> Vec<&OperationTime> {
        let mut ran = Vec::from_iter(self.operations.iter().filter(|operation| operation.runs > 0));
        ran.sort_by_key(|operation| Reverse(operation.time));
        ran
    }

    /// The time of each kind of operation, the slowest first.
    pub fn by_kind(&self) -> Vec<(String, Duration)> {
        self.summed_by(|operation| operation.kind.clone())
    }

    /// The time of each source line, the slowest first.
    pub fn by_line(&self) -> Vec<(String, Duration)> {
        self.summed_by(|operation| operation.line.clone().unwrap_or("added by the compiler".into()))
    }

    /// Writes the first 200,000 runs of operations in Chrome's trace format, which Perfetto opens.
    pub fn save_trace(&self, path: impl AsRef<Path>) -> Result<()> {
        AtomicFile::create(path)?.finish_with(|file| Ok(self.write_trace(file)?))
    }

    fn write_trace(&self, mut out: impl Write) -> std::io::Result<()> {
        let microseconds = |time: Duration| time.as_nanos() as f64 / 1e3;
        write!(out, r#"{{"traceEvents":["#)?;
        for (number, event) in self.events.iter().enumerate() {
            let OperationTime { kind, name, line, result, .. } = &self.operations[event.operation];
            let entry = json!({
                "name": kind,
                "ph": "X",
                "ts": microseconds(event.start),
                "dur": microseconds(event.time),
                "pid": 0,
                "tid": event.device,
                "args": {"name": name, "line": line, "result": result.as_ref().map(Typespec::to_string)},
            });
            writeln!(out, "{}{entry}", if number == 0 { "" } else { "," })?;
        }
        writeln!(out, "]}}")
    }

    fn summed_by(&self, key: impl Fn(&OperationTime) -> String) -> Vec<(String, Duration)> {
        let mut sums = BTreeMap::<_, Duration>::new();
        for operation in self.operations() {
            *sums.entry(key(operation)).or_default() += operation.time;
        }
        let mut sums = Vec::from_iter(sums);
        sums.sort_by_key(|&(_, time)| Reverse(time));
        sums
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = f.precision().unwrap_or(ROWS);
        let total = self.total().as_secs_f64();
        let operations = self.operations();
        let each = operations.iter().take(rows).map(|it| {
            let result = it.result.as_ref().map(Typespec::to_string).unwrap_or_default();
            let parts = [&*it.kind, &result, &it.name, it.line.as_deref().unwrap_or_default()];
            (Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join("  "), it.time)
        });
        write!(f, "{:.3} ms in {} operations", total * 1e3, operations.len())?;
        for (title, times) in [
            ("kind", self.by_kind()),
            ("source line", self.by_line()),
            ("operation", each.collect()),
        ] {
            write!(f, "\n\n        ms  share  {title}")?;
            for (what, time) in times.iter().take(rows) {
                let seconds = time.as_secs_f64();
                // The names are a program's text, which a terminal must not obey.
                let what = what.replace(char::is_control, "\u{fffd}");
                write!(f, "\n{:10.3} {:5.1}%  {what}", seconds * 1e3, 100.0 * seconds / total)?;
            }
        }
        Ok(())
    }
}
