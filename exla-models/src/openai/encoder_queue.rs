//! Runs an encoder for many requests, on one thread.
//!
//! A request has one batch in the queue at a time, so a large one delays a small one by one batch.
//! Small ones that wait together run together.

use std::sync::{Arc, mpsc};

use tokenizers::Encoding;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use super::Refusal;
use crate::encoders::encoder::{BATCH_TOKENS, batches};
use crate::{Error, Result};

/// The thread ends with the last clone.
pub(super) struct EncoderQueue<T> {
    jobs: mpsc::Sender<Job<T>>,
    places: Arc<Semaphore>,
}

/// One request's place in the queue.
pub(super) struct Ticket<T> {
    jobs: mpsc::Sender<Job<T>>,
    _place: OwnedSemaphorePermit,
}

struct Job<T> {
    texts: Vec<Encoding>,
    results: oneshot::Sender<Result<Vec<T>>>,
}

impl<T: Send + 'static> EncoderQueue<T> {
    pub fn start(
        places: usize,
        run: impl Fn(&[Encoding]) -> Result<Vec<T>> + Send + 'static,
    ) -> Result<Self> {
        let (jobs, queue) = mpsc::channel();
        let builder = std::thread::Builder::new().name("exla-encoder".into());
        builder.spawn(move || work(&queue, run)).map_err(exla::Error::from)?;
        Ok(Self { jobs, places: Arc::new(Semaphore::new(places)) })
    }

    pub fn ticket(&self) -> Result<Ticket<T>, Refusal> {
        let place =
            self.places.clone().try_acquire_owned().map_err(|_| Refusal::queue_is_full())?;
        Ok(Ticket { jobs: self.jobs.clone(), _place: place })
    }
}

impl<T> Clone for EncoderQueue<T> {
    fn clone(&self) -> Self {
        Self { jobs: self.jobs.clone(), places: self.places.clone() }
    }
}

impl<T> Ticket<T> {
    /// A result for each text. Dropping the future cancels the batches that have not begun.
    pub async fn run(self, mut texts: Vec<Encoding>) -> Result<Vec<T>> {
        let mut numbered = Vec::new();
        for batch in batches(texts.iter().map(Encoding::len)) {
            let texts = batch.iter().map(|&number| std::mem::take(&mut texts[number])).collect();
            let (results, answer) = oneshot::channel();
            self.jobs.send(Job { texts, results }).map_err(|_| Error::Stopped)?;
            numbered.extend(batch.into_iter().zip(answer.await.map_err(|_| Error::Stopped)??));
        }
        numbered.sort_by_key(|(number, _)| *number);
        Ok(numbered.into_iter().map(|(_, result)| result).collect())
    }
}

fn work<T>(queue: &mpsc::Receiver<Job<T>>, run: impl Fn(&[Encoding]) -> Result<Vec<T>>) {
    let tokens = |job: &Job<T>| job.texts.iter().map(Encoding::len).sum::<usize>();
    let mut next = None;
    while let Some(first) = next.take().or_else(|| queue.recv().ok()) {
        let mut total = tokens(&first);
        let mut jobs = vec![first];
        for job in queue.try_iter() {
            total += tokens(&job);
            if total > BATCH_TOKENS {
                next = Some(job);
                break;
            }
            jobs.push(job);
        }
        jobs.retain(|job| !job.results.is_closed());
        let all = Vec::from_iter(jobs.iter().flat_map(|job| job.texts.iter().cloned()));
        let mut together = run(&all).map(Vec::into_iter);
        for Job { texts, results } in jobs {
            // After a failure each runs alone, so that only its cause fails.
            let own = match &mut together {
                Ok(rest) => Ok(rest.take(texts.len()).collect()),
                Err(_) => run(&texts),
            };
            // This fails if the client has hung up.
            let _ = results.send(own);
        }
    }
}
