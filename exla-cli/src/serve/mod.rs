//! `exla serve`. The port answers probes while another thread compiles.

#[cfg(feature = "models")]
mod models;
mod program;

use std::net::ToSocketAddrs;
use std::num::NonZeroUsize;
use std::pin::pin;
use std::thread;

use anyhow::{Context, Result};
use clap::error::ErrorKind;
use exla::http::{Endpoint, EndpointOptions};
use tokio::net::{TcpListener, TcpSocket};
use tokio::runtime::Runtime;
use tokio::sync::Notify;

use crate::args::{Backend, Serve};
use crate::{interrupt, report};

/// Connections that the system holds until they are accepted. A burst of more waits a second.
const BACKLOG: u32 = 4096;

pub fn serve(backend: &Backend, options: &Serve) -> Result<()> {
    if options.stream && options.programs.len() > 1 {
        let count = options.programs.len();
        let message = format!("--stream takes one step, but {count} programs were given\n");
        clap::Error::raw(ErrorKind::TooManyValues, message).exit();
    }
    static STOP: Notify = Notify::const_new();
    interrupt::listen(true, || STOP.notify_one());

    allow_many_descriptors();
    let runtime = runtime()?;
    let listener = runtime.block_on(async { bind(&options.listen) });
    let listener = listener.with_context(|| format!("cannot listen on {:?}", options.listen))?;
    let address = listener.local_addr()?;
    let endpoint = Endpoint::new(endpoint_options(options));
    #[cfg(feature = "models")]
    let openai = models::routes(&endpoint, options)?;

    let load = {
        let endpoint = endpoint.clone();
        let backend = backend.clone();
        let options = options.clone();
        runtime.spawn_blocking(move || {
            let client = program::add(&endpoint, &backend, &options)?;
            #[cfg(feature = "models")]
            if let Some(routes) = openai {
                models::add(&routes, &client, &options)?;
            }
            drop(client);
            anyhow::Ok(())
        })
    };

    let outcome = runtime.block_on(async {
        let mut server = pin!(endpoint.serve(listener, STOP.notified()));
        tokio::select! {
            () = &mut server => return Ok(()),
            loaded = load => loaded??,
        }
        report::line(format_args!("listening on http://{address}"));
        server.await;
        Ok(())
    });
    exla_core::internal::remove_partial_files();
    // Nobody waits for what is left: a compile, idle sequences, or runs whose clients have gone.
    runtime.shutdown_background();
    outcome
}

fn endpoint_options(serve: &Serve) -> EndpointOptions {
    let limits = &serve.limits;
    let mut options = serve.api_key.iter().fold(EndpointOptions::new(), EndpointOptions::api_key);
    #[cfg(feature = "models")]
    {
        options = models::allow(options, serve);
    }
    if let Some(bytes) = limits.max_body {
        options = options.body_bytes(bytes.get());
    }
    if let Some(bytes) = limits.max_memory {
        options = options.memory_bytes(bytes.get());
    }
    if let Some(time) = limits.timeout {
        options = options.timeout(time);
    }
    if let Some(time) = limits.sequence_idle {
        options = options.sequence_idle(time);
    }
    if let Some(time) = limits.grace {
        options = options.grace(time);
    }
    options
}

/// The model needs the cores, so HTTP gets a thread for every fourth.
fn runtime() -> Result<Runtime> {
    let cores = thread::available_parallelism().map_or(1, NonZeroUsize::get);
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.worker_threads(cores.div_ceil(4)).max_blocking_threads(cores.max(4));
    Ok(builder.thread_name("exla-http").enable_all().build()?)
}

fn bind(address: &str) -> Result<TcpListener> {
    let mut addresses = address.to_socket_addrs().context("write it as HOST:PORT")?;
    let address = addresses.next().context("the host has no address")?;
    let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    Ok(socket.listen(BACKLOG)?)
}

/// Each connection takes one, and shells start a process with room for only 1,024.
fn allow_many_descriptors() {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both calls get a valid `rlimit`. If one fails, the limit stays as it was.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_NOFILE, &raw mut limit) == 0 {
            limit.rlim_cur = limit.rlim_max;
            libc::setrlimit(libc::RLIMIT_NOFILE, &raw const limit);
        }
    }
}
