//! Lets the contenders of a row take turns, in an order that changes every round.

use std::collections::BTreeMap;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use exla::{Client, Platform, Tensor};

use crate::Options;
use crate::bare::Bare;
use crate::peer::Peer;
use crate::report::Samples;

/// The elements of the tensors that most rows use.
pub const SIZE: usize = 16;
pub const ROUNDS: usize = 21;
const BRIEF_ROUNDS: usize = 3;

/// Runs one batch, and returns its microseconds per operation.
pub type Contender<'a> = (&'static str, &'a mut dyn FnMut() -> Result<f64>);

pub struct Bench {
    pub client: Client,
    pub bare: &'static Bare,
    pub(crate) options: Options,
    jax: Option<Peer>,
    figures: BTreeMap<String, BTreeMap<String, f64>>,
}

impl Bench {
    pub(crate) fn new(client: Client, options: Options) -> Result<Self> {
        // JAX's callbacks need its CPU too.
        let platforms = if client.platform() == Platform::Cpu { "cpu" } else { "cuda,cpu" };
        let start = |python| {
            let mut command = Command::new(python);
            command
                .arg(&options.script)
                .env("JAX_PLATFORMS", platforms)
                .env("XLA_PYTHON_CLIENT_PREALLOCATE", "false");
            Peer::start(&mut command)
        };
        let jax = options.python.as_ref().map(start).transpose()?;
        let bare =
            Box::leak(Box::new(Bare::new(client.plugin(), client.platform() == Platform::Cpu)?));
        let mut bench = Self { client, bare, options, jax, figures: BTreeMap::new() };
        if let Some(version) = bench.ask_jax("version")? {
            println!("JAX {version}");
        }
        println!(
            "{:?}; medians [and quartiles], in microseconds unless named",
            bench.client.plugin()
        );
        Ok(bench)
    }

    pub fn is_cpu(&self) -> bool {
        self.client.platform() == Platform::Cpu
    }

    /// As many as a row would like, if there is time.
    pub fn rounds(&self, wanted: usize) -> usize {
        if self.options.brief { BRIEF_ROUNDS } else { wanted }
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
    ) -> Result<Samples> {
        let in_jax = if self.has_jax() { in_jax } else { &[] };
        let samples = take_turns(self.rounds(ROUNDS), contenders.len() + in_jax.len(), |turn| {
            if let Some((name, batch)) = contenders.get_mut(turn) {
                return Ok(vec![(*name, batch().with_context(|| format!("{row}, {name}"))?)]);
            }
            let (name, request) = in_jax[turn - contenders.len()];
            Ok(vec![(name, self.ask_jax(request)?.unwrap_or_default().parse()?)])
        })?;
        Ok(self.record_samples(row, samples))
    }

    /// For figures that were measured once.
    pub fn record(
        &mut self,
        row: &str,
        figures: impl IntoIterator<Item = (&'static str, f64)>,
    ) -> Samples {
        self.record_samples(row, figures.into_iter().collect())
    }

    pub fn record_samples(&mut self, row: &str, samples: Samples) -> Samples {
        println!("{row:<20}{samples}");
        self.figures.insert(row.into(), samples.figures());
        samples
    }

    pub fn ask_jax(&mut self, request: &str) -> Result<Option<String>> {
        self.jax.as_mut().map(|jax| jax.ask(request)).transpose()
    }

    pub fn finish(self) -> Result<()> {
        if let Some(path) = &self.options.json {
            std::fs::write(path, serde_json::to_string_pretty(&self.figures)?)?;
        }
        Ok(())
    }
}

/// Calls `measure` with each contender's number, for some rounds after one to warm up.
pub fn take_turns(
    rounds: usize,
    contenders: usize,
    mut measure: impl FnMut(usize) -> Result<Vec<(&'static str, f64)>>,
) -> Result<Samples> {
    let mut figures = Vec::new();
    for round in 0..=rounds {
        // Each comes first equally often, and follows both of its neighbours.
        let mut order: Vec<usize> = (0..contenders).collect();
        order.rotate_left(round % contenders);
        if round / contenders % 2 == 1 {
            order.reverse();
        }
        for contender in order {
            let measured = measure(contender)?;
            if round > 0 {
                figures.extend(measured);
            }
        }
    }
    Ok(figures.into_iter().collect())
}

/// Keeps only the faster of a peer's two ways, under the peer's name.
pub fn at_its_best(mut samples: Samples, peer: &'static str, ways: [&str; 2]) -> Samples {
    if samples.0.contains_key(ways[0]) {
        let faster = usize::from(samples.get(ways[1]) < samples.get(ways[0]));
        let ways = ways.map(|way| samples.0.remove(way).unwrap_or_default());
        samples.0.insert(peer, ways[faster].clone());
    }
    samples
}

/// Microseconds for each of `count` calls.
pub fn time(count: usize, mut operation: impl FnMut() -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    (0..count).try_for_each(|_| operation())?;
    Ok(start.elapsed().as_secs_f64() * 1e6 / count as f64)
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
