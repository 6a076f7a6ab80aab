//! The list of all checks.

mod catalogue;
mod controls;
mod host;
mod kernels;
mod loops;
mod models;
mod operations;
mod outside;
mod quirks;

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use exla::prelude::*;
use serde::{Deserialize, Serialize};

use crate::compiled::Compiled;
use crate::gpu::Gpu;

pub struct Check {
    pub name: String,
    /// Whether a line is printed when it passes.
    pub is_listed: bool,
    body: Box<dyn Fn(&Client) -> Report + Sync>,
}

/// One check may compile many cases together.
#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    pub passed: usize,
    pub failures: Vec<String>,
}

/// The slowest come first, so that the workers end together.
pub fn all(folders: &[PathBuf]) -> Result<Vec<Check>> {
    let own = [
        models::all(),
        operations::all(),
        loops::all(),
        host::all(),
        kernels::all(),
        quirks::all(),
        controls::all(),
    ];
    let mut checks: Vec<_> = own.into_iter().flatten().collect();
    for folder in folders {
        checks.extend(outside::all_in(folder)?);
    }
    Ok(checks)
}

impl Check {
    fn new(name: impl Into<String>, body: impl Fn(&Client) -> Result<()> + Sync + 'static) -> Self {
        Self::of_many(name, move |client| match body(client) {
            Ok(()) => Report { passed: 1, failures: Vec::new() },
            Err(error) => Report::failed(format!("{error:#}")),
        })
    }

    fn of_many(name: impl Into<String>, body: impl Fn(&Client) -> Report + Sync + 'static) -> Self {
        Self { name: name.into(), is_listed: true, body: Box::new(body) }
    }

    pub fn run(&self, gpu: &Gpu) -> Report {
        (self.body)(&gpu.client)
    }
}

impl Report {
    pub fn failed(reason: String) -> Self {
        Self { passed: 0, failures: vec![reason] }
    }
}

/// Compiles one program, which must keep the rules that all do.
fn compiled(
    client: &Client,
    compile: impl FnOnce(&Client) -> exla::Result<Executable>,
) -> Result<Compiled> {
    let compiled = Compiled::of(client, compile)?;
    compiled.check_basics()?;
    Ok(compiled)
}

fn compiled_text(client: &Client, text: &str) -> Result<Compiled> {
    compiled(client, |client| client.compile(&Program::from_text(text)?))
}

/// It must have failed, with this in its message.
fn expect_failure<T>(outcome: Result<T>, part: &str) -> Result<()> {
    let Err(error) = outcome else { bail!("it did not fail with {part:?}") };
    ensure!(format!("{error:#}").contains(part), "it failed without {part:?}: {error:#}");
    Ok(())
}

fn f32s(dims: impl AsRef<[usize]>) -> Typespec {
    Typespec::of::<f32>(dims.as_ref())
}
