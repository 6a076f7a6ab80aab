//! One model of an endpoint, and the way of a request through it.

use std::sync::Arc;

use axum::response::Response;
use exla_core::{Result, Tensor, Typespec};

use super::failure::Failure;
use super::interface::Interface;
use super::memory::Charge;
use super::request::{self, Request};
use super::response::{self, Reply};
use super::sequences::Sequences;
use crate::batching::batcher::Batcher;

/// Every model has this one version, as Triton's clients expect.
pub(super) const VERSION: &str = "1";

pub(super) const PLATFORM: &str = "xla_stablehlo";

/// More bytes than this are read or written on another thread, so that other connections go on.
const LARGE: usize = 64 << 10;

pub(super) struct Model {
    pub name: String,
    pub interface: Interface,
    pub kind: Kind,
}

pub(super) enum Kind {
    Batched(Arc<Batcher>),
    Sequences(Arc<Sequences>),
}

impl Model {
    pub fn batched(name: &str, batcher: Arc<Batcher>) -> Result<Self> {
        let shapes = &batcher.shapes;
        let mut interface = Interface::new(&shapes.parameters, &shapes.buckets[0].outputs)?;
        for bucket in &shapes.buckets {
            interface.allow(&bucket.inputs, &bucket.outputs, shapes.padded_axis);
        }
        Ok(Self { name: name.into(), interface, kind: Kind::Batched(batcher) })
    }

    pub fn of_sequences(name: &str, sequences: Arc<Sequences>) -> Result<Self> {
        let interface = Interface::new(&sequences.signature.inputs, &sequences.signature.outputs)?;
        Ok(Self { name: name.into(), interface, kind: Kind::Sequences(sequences) })
    }

    pub async fn is_ready(&self) -> bool {
        match &self.kind {
            Kind::Batched(_) => true,
            Kind::Sequences(sequences) => (sequences.ready)().await.is_ok(),
        }
    }

    pub async fn infer(
        self: Arc<Self>,
        body: Vec<u8>,
        json_length: Option<usize>,
        charge: Charge,
    ) -> Result<Response, Failure> {
        let model = self.clone();
        let body_length = body.len();
        // The charge travels with the work, which goes on if the client hangs up.
        let parse = move || Ok((request::parse(&body, json_length, &model.interface)?, charge));
        let (request, charge) = aside_if_large(body_length, parse).await?;

        let Request { id, inputs, outputs: wanted, sequence } = request;
        let mut reply = Reply { id, wanted, charge };
        reply.charge.add(inputs.iter().map(|input| input.bytes().len()).sum())?;
        let length;
        let outputs: Vec<Tensor> = match &self.kind {
            Kind::Batched(batcher) => {
                let call = batcher.check(inputs).map_err(Failure::bad_request)?;
                // Rows cost time even if they take no memory.
                reply.charge.add(call.rows())?;
                length = make_room(&mut reply, &batcher.outputs_of(&call))?;
                let ticket = batcher.clone().try_accept(call).map_err(Failure::of_run)?;
                ticket.answer().await.map_err(Failure::of_run)?
            }
            Kind::Sequences(sequences) => {
                length = make_room(&mut reply, &sequences.signature.outputs)?;
                let outputs;
                (outputs, reply.charge) = sequences.step(sequence, inputs, reply.charge).await?;
                outputs
            }
        };
        aside_if_large(length, move || reply.with(&self, &outputs)).await
    }
}

/// Charges for the outputs and for the body that they will make, and gives that body's length.
fn make_room(reply: &mut Reply, outputs: &[Typespec]) -> Result<usize, Failure> {
    let length = response::length_of(&reply.wanted, outputs);
    let in_all = outputs.iter().map(Typespec::byte_size).fold(length, usize::saturating_add);
    reply.charge.add(in_all)?;
    Ok(length)
}

async fn aside_if_large<T: Send + 'static>(
    bytes: usize,
    work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    if bytes <= LARGE {
        return work();
    }
    tokio::task::spawn_blocking(work).await.map_err(Failure::internal)?
}
