//! Prints a stream's outputs on a thread of its own.

use std::io::{self, BufWriter, Write};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crossbeam::channel;
use exla::{Receiver, Tensor};

use crate::{interrupt, json, report};

/// How long a reader may stall once the process has been told to end.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct Printer {
    outcome: channel::Receiver<io::Result<()>>,
    lines: Arc<AtomicUsize>,
}

impl Printer {
    /// `ended` hears when it has stopped.
    pub fn start(receiver: Receiver, ended: channel::Sender<()>) -> Self {
        let (report, outcome) = channel::bounded(1);
        let lines = Arc::<AtomicUsize>::default();
        let counted = lines.clone();
        std::thread::spawn(move || {
            let _ = report.send(print_all(receiver, &counted));
            let _ = ended.send(());
        });
        Self { outcome, lines }
    }

    /// Waits until the outputs are printed. After a SIGTERM, it does not wait for a stalled reader.
    pub fn finish(self) -> io::Result<()> {
        loop {
            let before = self.lines.load(Relaxed);
            match self.outcome.recv_timeout(PATIENCE) {
                Ok(outcome) => return outcome,
                Err(error) if error.is_disconnected() => panic!("the printer has panicked"),
                Err(_) if interrupt::is_terminating() && self.lines.load(Relaxed) == before => {
                    report::line(format_args!(
                        "warning: nobody reads the last outputs, so they are dropped"
                    ));
                    return Ok(());
                }
                Err(_) => {}
            }
        }
    }
}

fn print_all(mut receiver: Receiver, lines: &AtomicUsize) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    loop {
        let next: exla::Result<Vec<Tensor>> = match receiver.try_recv().transpose() {
            Some(ready) => ready,
            None => out.flush().map(|()| receiver.recv())?,
        };
        match next {
            Ok(output) => json::write_line(&mut out, &output)?,
            Err(_) => return out.flush(),
        }
        lines.fetch_add(1, Relaxed);
    }
}
