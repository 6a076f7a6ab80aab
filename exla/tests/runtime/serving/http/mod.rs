//! The HTTP server, through real sockets on loopback.

mod limits;
mod protocol;
mod sequences;

use std::net::SocketAddr;

use exla::http::{Endpoint, EndpointOptions};
use exla::prelude::*;
use exla::{Serving, ServingOptions};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::client::{infer, input};
use super::{Gate, gated};
use crate::common::Outcome;

/// An endpoint that is being served. Dropping it ends that.
struct Running {
    address: SocketAddr,
    stop: Option<oneshot::Sender<()>>,
    task: JoinHandle<()>,
    runtime: Runtime,
}

impl Running {
    fn new(endpoint: &Endpoint) -> Outcome<Self> {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0"))?;
        let address = listener.local_addr()?;
        let (stop, stopped) = oneshot::channel();
        let task = runtime.spawn(endpoint.clone().serve(listener, async { drop(stopped.await) }));
        Ok(Self { address, stop: Some(stop), task, runtime })
    }

    fn with_model<O>(serving: &Serving<O>, options: EndpointOptions) -> Outcome<Self> {
        let endpoint = Endpoint::new(options);
        endpoint.add_model("model", serving)?;
        Self::new(&endpoint)
    }

    fn gated(client: &Client, capacity: usize, options: EndpointOptions) -> Outcome<(Self, Gate)> {
        let (serving, gate) = gated(client, &[1, 4], ServingOptions::new().capacity(capacity))?;
        Ok((Self::with_model(&serving, options)?, gate))
    }
}

/// A request to the gated model.
fn double(rows: &[i32]) -> Vec<u8> {
    infer(&json!({ "inputs": [input("input_0", "INT32", &[rows.len()], rows)] }))
}

/// These tests are about HTTP, which is the same on every plugin.
fn with_client(body: impl FnOnce(&Client) -> Outcome) {
    let _turn = crate::common::share_the_gpu();
    let _watchdog = crate::common::watchdog(crate::common::patience());
    body(&Client::builder(crate::common::PLUGINS[0]).build().unwrap()).unwrap();
}
