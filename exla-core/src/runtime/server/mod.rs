//! The compute server: one thread per device, for callers that must not block.

#![allow(clippy::result_large_err, reason = "a refused message comes back whole")]

pub(crate) mod call;
mod handle;
pub(crate) mod job;
mod ledger;
mod message;
pub(crate) mod pending;
mod queue;

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub use self::handle::Handle;
pub use self::job::Job;
use self::ledger::Ledger;
use self::message::{Message, Request};
pub use self::queue::QUEUE_LENGTH;
use self::queue::{Queue, Ticket};
use crate::data::callback::ensure_may_wait;
use crate::data::{Buffer, Error, Refused, Result, Tensor, Typespec};
use crate::pjrt::MemoryUsage;
use crate::runtime::device::{Device, DeviceAccess};

/// A handle to a device's compute server. Its futures work on any executor.
///
/// The messages of one handle keep their order. Each clone has its own failures and timestamps, so
/// give each task one. The thread ends after the last clone is dropped and the queue is empty.
///
/// Tasks that find the queue full get their places in the order in which they came. Any future may
/// be dropped: no failure, time or result is lost. One that still waited for a place has sent
/// nothing, and drops what was passed to it; the `try_` forms hand that back.
pub struct Server(Arc<Caller>);

/// One clone of a [`Server`], as its messages know it.
struct Caller {
    queue: Arc<Queue>,
    ledger: Ledger,
}

impl Server {
    pub(crate) fn of(device: &Device) -> Result<Self> {
        device.ensure_not_forked("start a compute server")?;
        Ok(Self::on(Queue::of(device)))
    }

    fn on(queue: Arc<Queue>) -> Self {
        Self(Arc::new(Caller { queue, ledger: Ledger::default() }))
    }

    /// The device that this server drives.
    pub fn device(&self) -> &Device {
        &self.0.queue.device
    }

    /// Uploads a tensor. It waits only for room in the queue.
    pub async fn create(&self, tensor: Tensor) -> Result<Handle> {
        let ticket = self.0.queue.take_ticket().await?;
        self.send_create(ticket, tensor.spec(), Some(tensor.clone()))
    }

    /// Like [`create`](Self::create), but hands the tensor back if the queue is full.
    pub fn try_create(&self, tensor: Tensor) -> Result<Handle, Refused<Tensor>> {
        let ticket = self.0.queue.try_take_ticket();
        let sent =
            ticket.and_then(|ticket| self.send_create(ticket, tensor.spec(), Some(tensor.clone())));
        sent.map_err(|error| Refused::new(tensor, error))
    }

    /// Makes a buffer of zeros. It waits only for room in the queue.
    pub async fn empty(&self, spec: &Typespec) -> Result<Handle> {
        self.send_create(self.0.queue.take_ticket().await?, spec, None)
    }

    /// Queues a run, and returns the handles of its results without waiting for it.
    ///
    /// A failure surfaces at the [`read`](Self::read) of those results and at the next
    /// [`sync`](Self::sync). An argument whose last handle is passed here is donated.
    pub async fn execute<J: Job>(&self, job: J, arguments: Vec<Handle>) -> Result<Vec<Handle>> {
        Ok(self.send_execute(self.0.queue.take_ticket().await?, job, arguments)?)
    }

    /// Like [`execute`](Self::execute), but hands the job and its arguments back if the queue is full.
    pub fn try_execute<J: Job>(
        &self,
        job: J,
        arguments: Vec<Handle>,
    ) -> Result<Vec<Handle>, Refused<(J, Vec<Handle>)>> {
        match self.0.queue.try_take_ticket() {
            Ok(ticket) => self.send_execute(ticket, job, arguments),
            Err(error) => Err(Refused::new((job, arguments), error)),
        }
    }

    fn send_create(
        &self,
        ticket: Ticket<'_>,
        spec: &Typespec,
        tensor: Option<Tensor>,
    ) -> Result<Handle> {
        let handle = Handle::new(spec);
        self.send(ticket, Request::Create(tensor, handle.clone()))?;
        Ok(handle)
    }

    fn send_execute<J: Job>(
        &self,
        ticket: Ticket<'_>,
        job: J,
        arguments: Vec<Handle>,
    ) -> Result<Vec<Handle>, Refused<(J, Vec<Handle>)>> {
        let results: Vec<Handle> =
            job.executable().signature().results.iter().map(Handle::new).collect();
        let request = Request::Execute {
            job: Box::new(job),
            arguments,
            results: results.iter().cloned().collect(),
        };
        let Err(refused) = self.send(ticket, request) else { return Ok(results) };
        let Request::Execute { job, arguments, .. } = refused.value else {
            unreachable!("the request comes back as it was")
        };
        let job: Box<dyn Any> = job;
        let job = *job.downcast().expect("the job comes back as it was");
        Err(Refused::new((job, arguments), refused.error))
    }

    /// Copies buffers to the host, once the work before them is done.
    pub async fn read(&self, handles: &[Handle]) -> Result<Vec<Tensor>> {
        let handles = handles.to_vec();
        self.ask(move || handles.iter().map(|handle| handle.buffer()?.to_host()).collect()).await
    }

    /// The buffer behind a handle, for direct calls and streams.
    pub async fn resource(&self, handle: &Handle) -> Result<Buffer> {
        let handle = handle.clone();
        self.ask(move || handle.buffer()).await
    }

    /// Makes sure that everything sent will run, without waiting for it. The server holds nothing
    /// back, so this fails only in a forked process, which lacks its thread.
    pub fn flush(&self) -> Result<()> {
        self.device().ensure_not_forked("use the compute server")
    }

    /// Waits for everything that this handle has sent.
    ///
    /// # Errors
    /// The first failure among this handle's messages since its last `sync`.
    pub async fn sync(&self) -> Result<()> {
        self.ask(|| Ok(())).await?;
        // Taken only now, so that a future that is dropped leaves it for the next.
        self.0.ledger.take_failure()
    }

    /// Like [`sync`](Self::sync), and returns the time that this handle's runs took since the last
    /// such call. Timestamps must be on.
    pub async fn sync_elapsed(&self) -> Result<Duration> {
        self.sync().await?;
        self.0.ledger.take_elapsed()
    }

    /// Starts or stops timing the runs that this handle sends from now on.
    pub async fn set_timestamps(&self, on: bool) -> Result<()> {
        let caller = self.0.clone();
        self.call(move || caller.ledger.set_timestamps(on)).await
    }

    /// The device's memory, once the work before this call is done.
    pub async fn memory_usage(&self) -> Result<MemoryUsage> {
        let device = self.0.queue.device.clone();
        self.ask(move || Ok(device.memory_usage())).await
    }

    async fn ask<T: Send + 'static>(
        &self,
        question: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        ensure_may_wait("wait for the compute server")?;
        self.device().ensure_not_forked("wait for the compute server")?;
        let (reply, answer) = oneshot::channel();
        let respond = move || {
            // If the future was dropped, nobody wants the answer.
            if !reply.is_closed() {
                drop(reply.send(question()));
            }
        };
        self.call(respond).await?;
        answer
            .await
            .unwrap_or_else(|_| Err(Error::Invalid("the compute server has panicked".into())))
    }

    async fn call(&self, closure: impl FnOnce() + Send + 'static) -> Result<()> {
        let ticket = self.0.queue.take_ticket().await?;
        Ok(self.send(ticket, Request::Call(Box::new(closure)))?)
    }

    fn send(&self, ticket: Ticket<'_>, request: Request) -> Result<(), Refused<Request>> {
        match self.0.queue.worker.push(Message { from: self.0.clone(), request }) {
            Ok(()) => {
                // The worker frees the place.
                ticket.forget();
                Ok(())
            }
            Err(refused) => Err(Refused::new(refused.value.request, refused.error)),
        }
    }
}

impl Clone for Server {
    fn clone(&self) -> Self {
        Self::on(self.0.queue.clone())
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Server").field(self.device()).finish()
    }
}
