//! Interleaves the contenders of a row, and reports medians and their ratios.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use exla::{Client, Tensor};

use crate::Options;
use crate::bare::Bare;

/// The elements of the tensors that most rows use.
pub const SIZE: usize = 16;
const ROUNDS: usize = 21;

/// Runs one batch, and returns its microseconds per operation.
pub type Contender<'a> = (&'static str, &'a mut dyn FnMut() -> Result<f64>);

pub struct Bench {
    pub client: Client,
    pub bare: &'static Bare,
    pub(crate) options: Options,
    jax: Option<Child>,
    medians: BTreeMap<String, BTreeMap<&'static str, f64>>,
}

/// The medians of one row.
pub struct Medians(BTreeMap<&'static str, f64>);

impl Bench {
    pub(crate) fn new(client: Client, options: Options) -> Result<Self> {
        let start = |python| {
            let mut command = Command::new(python);
            command
                .arg(&options.script)
                .env("JAX_PLATFORMS", client.platform())
                .env("XLA_PYTHON_CLIENT_PREALLOCATE", "false");
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()
        };
        let jax = options.python.as_ref().map(start).transpose()?;
        let bare =
            Box::leak(Box::new(Bare::new(client.plugin().path(), client.device().is_cpu())?));
        let mut bench = Self { client, bare, options, jax, medians: BTreeMap::new() };
        if let Some(version) = bench.ask_jax("version")? {
            println!("JAX {version}, {:?}; medians in microseconds", bench.client.plugin());
        }
        Ok(bench)
    }

    pub fn is_cpu(&self) -> bool {
        self.client.device().is_cpu()
    }

    pub fn has_jax(&self) -> bool {
        self.jax.is_some()
    }

    /// Times each contender once per round, after a round to warm up. `in_jax` pairs a contender's
    /// name with what JAX's script is asked for.
    pub fn race(
        &mut self,
        row: &str,
        contenders: &mut [Contender<'_>],
        in_jax: &[(&'static str, &str)],
    ) -> Result<Medians> {
        let mut times = BTreeMap::<_, Vec<f64>>::new();
        for _ in 0..=ROUNDS {
            for (name, batch) in contenders.iter_mut() {
                times
                    .entry(*name)
                    .or_default()
                    .push(batch().with_context(|| format!("{row}, {name}"))?);
            }
            for (name, request) in in_jax {
                if let Some(answer) = self.ask_jax(request)? {
                    times.entry(*name).or_default().push(answer.parse()?);
                }
            }
        }
        let medians =
            times.into_iter().map(|(name, mut times)| (name, quantile(&mut times[1..], 0.5)));
        Ok(self.record(row, medians))
    }

    pub fn record(
        &mut self,
        row: &str,
        figures: impl IntoIterator<Item = (&'static str, f64)>,
    ) -> Medians {
        let figures: BTreeMap<_, _> = figures.into_iter().collect();
        let cells: String =
            figures.iter().map(|(name, value)| format!("  {name} {value:.3}")).collect();
        println!("{row:<18}{cells}");
        self.medians.insert(row.into(), figures.clone());
        Medians(figures)
    }

    pub fn ask_jax(&mut self, request: &str) -> Result<Option<String>> {
        let Some(Child { stdin: Some(requests), stdout: Some(answers), .. }) = &mut self.jax else {
            return Ok(None);
        };
        writeln!(requests, "{request}")?;
        let mut answer = String::new();
        // One line comes for each request, so a reader that is dropped loses nothing.
        ensure!(
            BufReader::new(answers).read_line(&mut answer)? > 0,
            "JAX's script ended at {request:?}"
        );
        Ok(Some(answer.trim().into()))
    }

    pub fn finish(mut self) -> Result<()> {
        if let Some(path) = &self.options.json {
            std::fs::write(path, serde_json::to_string_pretty(&self.medians)?)?;
        }
        self.jax.take().map(Child::wait_with_output).transpose()?;
        Ok(())
    }
}

impl Medians {
    pub fn get(&self, name: &str) -> f64 {
        self.0[name]
    }

    /// The goal that `exla` takes at most `limit` times as long as `other`.
    pub fn at_most(&self, limit: f64, other: &str) -> &Self {
        self.goal(other, |ratio| {
            (format!("{ratio:.2} x {other}, goal at most {limit}"), ratio <= limit)
        })
    }

    /// The goal that `exla` is at least `factor` times as fast as `other`.
    pub fn faster(&self, factor: f64, other: &str) -> &Self {
        self.goal(other, |ratio| {
            (
                format!("{:.1} x faster than {other}, goal {factor}", ratio.recip()),
                ratio.recip() >= factor,
            )
        })
    }

    fn goal(&self, other: &str, judge: impl Fn(f64) -> (String, bool)) -> &Self {
        if let Some(other) = self.0.get(other) {
            let (text, met) = judge(self.0["exla"] / other);
            println!("{:20}{}  {text}", "", if met { "met   " } else { "MISSED" });
        }
        self
    }
}

/// Microseconds for each of `count` calls.
pub fn time(count: usize, mut operation: impl FnMut() -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    (0..count).try_for_each(|_| operation())?;
    Ok(start.elapsed().as_secs_f64() * 1e6 / count as f64)
}

pub fn quantile(values: &mut [f64], share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[((values.len() - 1) as f64 * share).round() as usize]
}

pub fn filled(value: f32) -> Tensor {
    Tensor::from([value; SIZE])
}

#[inline]
pub fn check(values: &[f32], expected: f32) -> Result<()> {
    ensure!(
        values.first() == Some(&expected) && values.last() == Some(&expected),
        "expected {expected}, got {:?}",
        values.first()
    );
    Ok(())
}

/// This benchmark again, in a process of its own, for one row.
pub fn again(bench: &Bench, row: &str) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command
        .args(
            bench.options.weights.iter().flat_map(|path| ["--weights".as_ref(), path.as_os_str()]),
        )
        .arg(row);
    Ok(command)
}
