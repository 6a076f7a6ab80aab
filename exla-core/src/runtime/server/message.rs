//! What the server's thread does. It takes the device lock for each run, as any other caller does.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use smallvec::SmallVec;

use super::{Caller, Handle, Job};
use crate::data::callback::panic_text;
use crate::data::{Argument, Buffer, Error, Result, Tensor, invalid};
use crate::runtime::device::{Device, Upload};
use crate::runtime::executable::{ArgumentList, Prepare, ResultList};
use crate::runtime::sync::Task;

pub(super) struct Message {
    pub from: Arc<Caller>,
    pub request: Request,
}

pub(super) enum Request {
    /// Uploads the tensor, or zeros.
    Create(Option<Tensor>, Handle),
    Execute {
        job: Box<dyn Job>,
        arguments: Vec<Handle>,
        results: SmallVec<[Handle; 2]>,
    },
    /// Calls the closure, after all that was queued before it.
    Call(Box<dyn FnOnce() + Send>),
}

impl Task for Message {
    const THREAD: &'static str = "exla-server";

    fn run(self) {
        let Self { from, request } = self;
        let device = &from.queue.device;
        from.queue.free_a_place();
        match request {
            Request::Create(tensor, handle) => {
                let buffer = match tensor {
                    Some(tensor) => device.upload(&tensor),
                    None => {
                        Tensor::zeros(handle.spec().clone()).and_then(|zeros| device.upload(&zeros))
                    }
                };
                fulfil(&from, &[handle], buffer.map(|buffer| [buffer]));
            }
            Request::Execute { job, arguments, results } => {
                let outcome = from.ledger.time(|| execute(device, job, arguments));
                fulfil(&from, &results, outcome);
            }
            Request::Call(closure) => closure(),
        }
    }
}

fn execute(device: &Device, job: Box<dyn Job>, handles: Vec<Handle>) -> Result<ResultList> {
    let run = || {
        let devices = job.executable().devices();
        if devices != std::slice::from_ref(device) {
            invalid!("the server drives {device:?}, but the executable runs on {devices:?}");
        }
        // Each handle is dropped here, so a buffer whose last handle it was can be donated.
        let mut arguments = ArgumentList::new();
        for handle in handles {
            arguments.push(Argument::from(handle.buffer()?));
        }
        job.executable().donate_what_is_unshared(&mut arguments, 0);
        job.run_job(arguments)
    };
    without_panic(run)
}

/// A job's closures are dropped when it has run, and a destructor may panic.
pub(super) fn without_panic<T>(run: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|panic| {
        let callback = "a callback's destructor".into();
        Err(Error::Panicked { callback, message: panic_text(panic) })
    })
}

fn fulfil(caller: &Caller, handles: &[Handle], outcome: Result<impl IntoIterator<Item = Buffer>>) {
    match outcome {
        Ok(buffers) => {
            for (handle, buffer) in handles.iter().zip(buffers) {
                handle.fulfil(Ok(buffer));
            }
        }
        Err(error) => {
            for handle in handles {
                handle.fulfil(Err(error.clone()));
            }
            caller.ledger.note_failure(error);
        }
    }
}
