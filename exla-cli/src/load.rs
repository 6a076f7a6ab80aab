//! Starts the client, and reads programs from files and stores.

use std::path::Path;

use anyhow::{Result, bail};
use exla::{Client, DiskCache, DumpInfo, Executable, Hooks, Plugin, Program, Step};
use exla_core::internal::{InFile, is_dump};
use exla_stream::internal::step_of_loop;

use crate::args::{Backend, Counts};

/// The devices that a CPU plugin shows unless it is asked for more.
const CPU_DEVICES: usize = 4;
/// The most of a GPU's memory that a command grows to. The rest is for CUDA's own libraries and graphs.
const GPU_SHARE: f32 = 0.9;

/// A client for this program, whatever `--threads` is.
pub fn client_for(backend: &Backend, source: &ProgramFile<'_>) -> Result<Client> {
    let devices = match &source.content {
        ProgramOrDump::Program(program) => program.replicas() * program.partitions(),
        ProgramOrDump::Dump(_, info) => info.program.replicas() * info.program.partitions(),
    };
    client_with_devices(backend, devices.min(CPU_DEVICES))
}

/// A CPU plugin then has at least this many.
pub fn client_with_devices(backend: &Backend, devices: usize) -> Result<Client> {
    let name = backend.plugin.as_deref().filter(|name| !name.is_empty());
    let plugin = Plugin::named(name.unwrap_or("cpu".as_ref()))?;
    let mut builder =
        Client::builder(plugin).disk_cache(DiskCache::from_env()?).memory_fraction(GPU_SHARE);
    let mut usual_devices = CPU_DEVICES;
    if let Some(threads) = backend.threads {
        builder = builder.threads(threads.get());
        // XLA keeps a thread for each device.
        usual_devices = usual_devices.min(threads.get());
    }
    if devices > usual_devices {
        builder = builder.cpu_devices(devices);
    }
    #[cfg(feature = "store")]
    let builder = match std::env::var("EXLA_SHARED_CACHE") {
        Ok(location) if !location.is_empty() => {
            builder.shared_cache(exla::store::Store::open(&location)?)
        }
        _ => builder,
    };
    let client = builder.build()?;
    // Without the flag, a dump keeps what it was compiled with.
    Ok(if backend.tf32 { client.with_tf32(true) } else { client })
}

/// A program that has been read and checked, which needs no plugin.
pub struct ProgramFile<'a> {
    path: &'a Path,
    pub content: ProgramOrDump,
}

pub enum ProgramOrDump {
    Program(Program),
    Dump(Vec<u8>, Box<DumpInfo>),
}

impl<'a> ProgramFile<'a> {
    pub fn read(path: &'a Path) -> Result<Self> {
        crate::crash::blame(&[path]);
        let bytes = match url(path)? {
            #[cfg(feature = "store")]
            Some(url) => exla::store::Store::download(url)?,
            _ => exla_core::internal::read_program_or_dump(path)?,
        };
        let content = if is_dump(&bytes) {
            DumpInfo::read(&bytes).map(|info| ProgramOrDump::Dump(bytes, Box::new(info)))
        } else {
            Program::from_bytes(&bytes).map(ProgramOrDump::Program)
        };
        Ok(Self { path, content: content.map_err(|error| error.in_file(path))? })
    }

    pub fn executable(&self, client: &Client) -> Result<Executable> {
        self.named(match &self.content {
            ProgramOrDump::Program(program) => client.compile(program),
            ProgramOrDump::Dump(bytes, _) => client.load(bytes),
        })
    }

    /// Refuses a stream's loop, with this advice.
    pub fn function(&self, client: &Client, advice: &str) -> Result<Executable> {
        let executable = self.executable(client)?;
        if Step::from_executable(executable.clone()).is_ok() {
            bail!("{}: this dump was made with --stream; {advice}", self.path.display());
        }
        Ok(executable)
    }

    pub fn step(&self, client: &Client, Counts { inputs, outputs }: &Counts) -> Result<Step> {
        if let ProgramOrDump::Program(program) = &self.content {
            return self.named(Step::compile(
                client,
                program,
                inputs.unwrap_or(1),
                outputs.unwrap_or(1),
            ));
        }
        let step = self.named(step_of_loop(Some(client), self.executable(client)?))?;
        let replicas = step.executable(Hooks::new())?.program().replicas();
        let signature = step.signature()?;
        for (flag, given, of_all) in [
            ("inputs", inputs, signature.inputs.len()),
            ("outputs", outputs, signature.outputs.len()),
        ] {
            let fixed = of_all / replicas;
            if let Some(given) = given.filter(|given| *given != fixed) {
                bail!(
                    "{}: the dump was compiled with --{flag} {fixed}, not {given}",
                    self.path.display()
                );
            }
        }
        Ok(step)
    }

    /// Puts the program's name on an error.
    pub fn named<T>(&self, outcome: exla::Result<T>) -> Result<T> {
        Ok(outcome.map_err(|error| error.in_file(self.path))?)
    }
}

/// The path as a store's URL, if it is one.
pub fn url(path: &Path) -> Result<Option<&str>> {
    let has_scheme = |text: &&str| {
        text.split_once("://")
            .is_some_and(|(scheme, _)| scheme.chars().all(|letter| letter.is_ascii_alphanumeric()))
    };
    match path.to_str().filter(has_scheme) {
        Some(url) if cfg!(not(feature = "store")) => {
            bail!("{url}: this build of exla lacks the feature `store`")
        }
        url => Ok(url),
    }
}
