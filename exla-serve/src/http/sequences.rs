//! Triton's sequence extension: each `sequence_id` is a stream of a pool, with a task that owns it.
//!
//! A step that was accepted runs even if its client hangs up, since later answers rest on it.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use exla_core::container::{Flat, Flatten, Leaf, Nested};
use exla_core::internal::{Describe, check_range, pending};
use exla_core::{Argument, Arguments, Buffer, Container, Error, Pending, Result, Tensor};
use exla_stream::internal::PoolInternals;
use exla_stream::{Pool, Stream, StreamSignature};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;

use super::failure::{Failure, bad_request, quoted};
use super::memory::Charge;
use super::request::{SequenceId, SequencePlace};

/// How many requests of one sequence may wait behind the one that runs.
const BACKLOG: usize = 64;

pub(super) struct Sequences {
    pub signature: StreamSignature,
    slots: usize,
    idle: Duration,
    open: Mutex<HashMap<SequenceId, mpsc::Sender<Order>>>,
    /// Starts a sequence's task. It hides the types of the step's containers.
    spawn: Box<dyn Fn(Mailbox) + Send + Sync>,
    /// Completes once the pool can take new streams.
    pub ready: Box<dyn Fn() -> Pending<()> + Send + Sync>,
}

struct Order {
    inputs: Vec<Tensor>,
    is_start: bool,
    is_end: bool,
    /// It stays with the inputs, which outlive a client that hangs up.
    charge: Charge,
    reply: oneshot::Sender<Answer>,
}

type Answer = Result<(Vec<Tensor>, Charge), Failure>;

/// A sequence's entry among the open ones, until it is dropped or closed.
struct Mailbox {
    sequences: Arc<Sequences>,
    id: SequenceId,
    orders: mpsc::Receiver<Order>,
    is_closed: bool,
}

struct Conversation<O, A> {
    pool: Pool<O, A>,
    first_state: Arc<Flattened>,
    stream: Option<Stream<O, A>>,
}

/// Passes for the container that it was flattened from.
struct Flattened(Flat<Argument>);

impl Sequences {
    pub fn new<O: Container<Tensor> + 'static, A: Container<Buffer> + 'static>(
        pool: &Pool<O, A>,
        first_state: impl Arguments,
        idle: Duration,
    ) -> Result<Arc<Self>> {
        let first_state = Arc::new(Flattened(Flat::of(&first_state)));
        // A wrong state is the caller's mistake, and must not wait for the first client.
        match pool.open(&*first_state) {
            Ok(_) | Err(Error::Full(_)) => {}
            Err(error) => return Err(error),
        }
        let ours = pool.clone();
        let spawn = move |mailbox| {
            let conversation =
                Conversation { pool: ours.clone(), first_state: first_state.clone(), stream: None };
            tokio::spawn(conversation.serve(mailbox));
        };
        let asked = pool.clone();
        Ok(Arc::new(Self {
            ready: Box::new(move || pending(asked.ready())),
            signature: pool.signature()?,
            slots: pool.slots(),
            idle,
            open: Mutex::default(),
            spawn: Box::new(spawn),
        }))
    }

    pub fn count(&self) -> usize {
        self.open.lock().len()
    }

    pub async fn step(
        self: &Arc<Self>,
        place: Option<SequencePlace>,
        inputs: Vec<Tensor>,
        charge: Charge,
    ) -> Answer {
        let Some(SequencePlace { id, is_start, is_end }) = place else {
            bad_request!("the model keeps state, so a request needs the parameter `sequence_id`");
        };
        for (index, (parameter, input)) in self.signature.inputs.iter().zip(&inputs).enumerate() {
            let what = || parameter.describe("input", index);
            if !parameter.spec.accepts(input.spec()) {
                bad_request!(
                    "{} has the shape of {}, but must be {}",
                    what(),
                    input.spec(),
                    parameter.spec
                );
            }
            if parameter.range.is_some() {
                check_range(parameter, &input.clone().into(), &what)
                    .map_err(Failure::bad_request)?;
            }
        }
        let (reply, answer) = oneshot::async_channel();
        if let Some(mailbox) = self.post(id, Order { inputs, is_start, is_end, charge, reply })? {
            (self.spawn)(mailbox);
        }
        answer.await.map_err(|_| Failure::internal("the sequence's task has ended"))?
    }

    /// Gives the mailbox, if the sequence is new.
    fn post(self: &Arc<Self>, id: SequenceId, order: Order) -> Result<Option<Mailbox>, Failure> {
        let mut open = self.open.lock();
        if let Some(orders) = open.get(&id) {
            let is_queued = orders.try_send(order).is_ok();
            let is_behind =
                || Failure::busy(format!("sequence {id} has {BACKLOG} requests waiting"));
            return is_queued.then_some(None).ok_or_else(is_behind);
        }
        if !order.is_start {
            return Err(self.not_open(&id));
        }
        if open.len() >= self.slots {
            return Err(Failure::busy(format!(
                "too many sequences: the limit of {} are open",
                self.slots
            )));
        }
        let (sender, orders) = mpsc::channel(BACKLOG);
        assert!(sender.try_send(order).is_ok(), "a new channel has room");
        open.insert(id.clone(), sender);
        Ok(Some(Mailbox { sequences: self.clone(), id, orders, is_closed: false }))
    }

    fn not_open(&self, id: &SequenceId) -> Failure {
        Failure::bad_request(format!(
            "sequence {id} is not open: it had no `sequence_start`, or has ended, failed or been idle for {:?}",
            self.idle
        ))
    }
}

impl Mailbox {
    /// Takes the sequence from among the open ones, unless an order has come.
    fn close_if_empty(&mut self) {
        let mut open = self.sequences.open.lock();
        if self.orders.is_empty() {
            open.remove(&self.id);
            self.is_closed = true;
        }
    }
}

impl Drop for Mailbox {
    fn drop(&mut self) {
        if !self.is_closed {
            self.sequences.open.lock().remove(&self.id);
        }
    }
}

impl<O: Container<Tensor> + 'static, A: Container<Buffer> + 'static> Conversation<O, A> {
    async fn serve(mut self, mut mailbox: Mailbox) {
        while !mailbox.is_closed {
            let next = tokio::time::timeout(mailbox.sequences.idle, mailbox.orders.recv()).await;
            let Ok(Some(Order { inputs, is_start, is_end, charge, reply })) = next else {
                self.end().await;
                mailbox.close_if_empty();
                continue;
            };
            if is_start {
                self.end().await;
            }
            let answer = self.step(is_start, inputs, &mailbox).await;
            if is_end || answer.is_err() {
                self.end().await;
            }
            // Before the answer, so that whoever hears of the end finds the slot free.
            if self.stream.is_none() {
                mailbox.close_if_empty();
            }
            drop(reply.send(answer.map(|outputs| (outputs, charge))));
        }
    }

    async fn step(
        &mut self,
        is_start: bool,
        inputs: Vec<Tensor>,
        mailbox: &Mailbox,
    ) -> Result<Vec<Tensor>, Failure> {
        if is_start {
            let pool = self.pool.clone();
            let first_state = self.first_state.clone();
            let opened = spawn_blocking(move || pool.open(&*first_state)).await;
            self.stream = Some(opened.map_err(Failure::internal)?.map_err(Failure::of_run)?);
        }
        let Some(stream) = &mut self.stream else {
            return Err(mailbox.sequences.not_open(&mailbox.id));
        };
        let input = Flat::new(inputs.into_iter().map(Argument::from), self.pool.input_structure());
        stream.send(Flattened(input)).map_err(|refused| Failure::of_run(refused.error))?;
        Ok(stream.recv_async().await.map_err(Failure::of_run)?.leaves())
    }

    /// Dropping a stream may wait for its device.
    async fn end(&mut self) {
        if let Some(stream) = self.stream.take() {
            drop(spawn_blocking(move || drop(stream)).await);
        }
    }
}

impl Nested for Flattened {
    type With<U: Leaf> = Vec<U>;
}

impl Flatten<Argument> for Flattened {
    fn flatten(&self, out: &mut Flat<Argument>) {
        out.append(self.0.clone());
    }
}

impl fmt::Display for SequenceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => f.write_str(&quoted(text)),
        }
    }
}
