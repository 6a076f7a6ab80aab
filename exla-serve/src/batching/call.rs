//! One accepted call, and the copying of its rows into batches and out of them.

use std::ops::Range;
use std::sync::Arc;

use exla_core::internal::Storage;
use exla_core::{Result, Tensor, Typespec};
use parking_lot::Mutex;

use super::shapes::{row_bytes, with_rows};

pub(super) type Reply = oneshot::Sender<Result<Vec<Tensor>>>;

pub(super) struct AcceptedCall {
    inputs: Vec<Tensor>,
    pub rows: usize,
    /// `None` once it has been answered, or its caller has gone.
    answer: Mutex<Option<Answer>>,
}

/// The outputs, as far as their rows have come. Several devices may work on them.
struct Answer {
    reply: Reply,
    outputs: Vec<Storage>,
    missing_rows: usize,
}

/// The rows of one call that are in a batch.
#[derive(Clone)]
pub(super) struct Part {
    pub call: Arc<AcceptedCall>,
    pub rows: Range<usize>,
}

impl AcceptedCall {
    pub fn new(inputs: Vec<Tensor>, reply: Reply) -> Self {
        let rows = inputs[0].spec().dims()[0];
        let answer = Answer { reply, outputs: Vec::new(), missing_rows: rows };
        Self { inputs, rows, answer: Mutex::new(Some(answer)) }
    }

    pub fn is_wanted(&self) -> bool {
        self.answer.lock().is_some()
    }

    /// Says whether it was still wanted.
    pub fn give_up(&self) -> bool {
        self.answer.lock().take().is_some()
    }

    pub fn finish(&self, outcome: Result<Vec<Tensor>>) {
        let answer = self.answer.lock().take();
        if let Some(answer) = answer {
            drop(answer.reply.send(outcome));
        }
    }
}

impl Part {
    /// Takes this part's rows of a batch's results, which begin at `first_row`.
    pub fn deliver(&self, results: &[Tensor], first_row: usize) {
        let mut slot = self.call.answer.lock();
        let Some(answer) = slot.as_mut() else { return };
        if let Err(error) = self.copy_out(results, first_row, &mut answer.outputs) {
            drop(slot);
            return self.call.finish(Err(error));
        }
        answer.missing_rows -= self.rows.len();
        let Some(whole) = slot.take_if(|answer| answer.missing_rows == 0) else { return };
        drop(slot);

        let specs = results.iter().map(|result| with_rows(result.spec(), self.call.rows));
        let outputs = specs.zip(whole.outputs).map(|(spec, bytes)| bytes.into_tensor(spec));
        drop(whole.reply.send(outputs.collect()));
    }

    fn copy_out(
        &self,
        results: &[Tensor],
        first_row: usize,
        outputs: &mut Vec<Storage>,
    ) -> Result<()> {
        for (index, result) in results.iter().enumerate() {
            if index == outputs.len() {
                let spec = with_rows(result.spec(), self.call.rows);
                spec.validate()?;
                outputs.push(Storage::zeroed(spec.byte_size())?);
            }
            let row = row_bytes(result.spec());
            let ours = &result.bytes()[first_row * row..][..self.rows.len() * row];
            let whole = outputs[index].bytes_mut().expect("nobody else has seen it yet");
            whole[self.rows.start * row..self.rows.end * row].copy_from_slice(ours);
        }
        Ok(())
    }
}

/// One input of a batch. Its spare rows repeat the last real one: zeros may be no valid input, on
/// which a host call could fail, or a loop never end.
pub(super) fn gather(
    parts: &[Part],
    input: usize,
    spec: &Typespec,
    padded_axis: Option<usize>,
) -> Result<Tensor> {
    // A row is made of *lines*, each of which runs from the padded axis inward.
    let axis = padded_axis.filter(|&axis| axis < spec.rank()).unwrap_or(1);
    let line_bytes =
        |spec: &Typespec| spec.dims()[axis..].iter().product::<usize>() * spec.element().size();
    let row = row_bytes(spec);
    Tensor::filled(spec.clone(), |batch| {
        let mut filled = 0;
        for part in parts {
            let source = &part.call.inputs[input];
            let source_row = row_bytes(source.spec());
            let from = &source.bytes()[part.rows.start * source_row..part.rows.end * source_row];
            let to = &mut batch[filled..][..part.rows.len() * row];
            filled += to.len();
            if from.is_empty() {
                continue;
            }
            let lines = from.chunks_exact(line_bytes(source.spec()));
            for (line, room) in lines.zip(to.chunks_exact_mut(line_bytes(spec))) {
                room[..line.len()].copy_from_slice(line);
            }
        }
        while filled < batch.len() {
            batch.copy_within(filled - row..filled, filled);
            filled += row;
        }
        Ok(())
    })
}
