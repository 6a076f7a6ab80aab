//! The `exla` command. Standard output carries results only.

mod args;
mod compile;
mod crash;
mod describe;
mod hook_log;
mod interrupt;
mod json;
mod load;
#[cfg(feature = "models")]
mod models;
mod overwrite;
mod printer;
mod profile;
mod report;
mod run;
#[cfg(feature = "serve")]
mod serve;
mod stream;
mod tensor_files;

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::CommandFactory;
use exla::DiskCache;

use crate::args::{Arguments, Cache, Command, Plugins};

fn main() -> ExitCode {
    const PLUGIN_LOGGING: &str = "TF_CPP_MIN_LOG_LEVEL";
    if std::env::var_os(PLUGIN_LOGGING).is_none() {
        // SAFETY: no other thread exists yet. Level 3 also hides errors that we report ourselves.
        unsafe { std::env::set_var(PLUGIN_LOGGING, "3") };
    }
    let arguments = Arguments::read();
    report::install();
    execute(&arguments).unwrap_or_else(|error| {
        report::line(format_args!("error: {error:#}"));
        ExitCode::FAILURE
    })
}

fn execute(arguments: &Arguments) -> Result<ExitCode> {
    interrupt::install()?;
    let backend = &arguments.backend;
    let text = match &arguments.command {
        #[cfg(feature = "models")]
        Command::Chat(options) => models::chat(backend, options).map(|()| String::new())?,
        #[cfg(feature = "models")]
        Command::Generate(options) => models::generate(backend, options).map(|()| String::new())?,
        #[cfg(feature = "models")]
        Command::Embed(options) => models::embed(backend, options).map(|()| String::new())?,
        Command::Stream(options) => return stream::stream(backend, options),
        Command::Run(options) => return run::run(backend, options).map(|()| ExitCode::SUCCESS),
        #[cfg(feature = "serve")]
        Command::Serve(options) => {
            return serve::serve(backend, options).map(|()| ExitCode::SUCCESS);
        }
        Command::Compile(options) => compile::compile(backend, options)?,
        Command::Inspect { program } => describe::program(backend, program)?,
        Command::Devices => describe::devices(&load::client_with_devices(backend, 1)?),
        Command::Plugin(Plugins::List) => describe::plugins(),
        Command::Plugin(Plugins::Install { name, wheels }) => {
            format!("{}\n", name.pinned().install(wheels)?.display())
        }
        Command::Cache(Cache::Info) => describe::cache(&DiskCache::from_env()?)?,
        Command::Cache(Cache::Clear) => DiskCache::from_env()?.clear().map(|()| String::new())?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Arguments::command(), "exla", &mut script);
            String::from_utf8(script)?
        }
    };
    std::io::stdout().write_all(text.as_bytes()).map_err(report::output_failed)?;
    Ok(ExitCode::SUCCESS)
}
