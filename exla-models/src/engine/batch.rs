//! Turns the scheduler's plan into a step's tensors, and a step's results into tokens.

use exla::Tensor;
use exla::nn::{PAGE_TOKENS, PageTables, Sampler};

use super::request::{Logprobs, Request, Token};
use super::scheduler::{Sequence, Slice, bucket};
use super::step::{StepInput, StepOutput};
use crate::{Error, Result};

/// Beside a prompt this many rows cost little, and with them one program serves most steps of a size.
const FEWEST_ROWS: usize = 16;

/// The sequences of one step, each with its slice.
pub(super) struct Batch<'a> {
    parts: Vec<(&'a Sequence<Request>, &'a Slice)>,
    /// With padding.
    tokens: usize,
    rows: usize,
}

impl<'a> Batch<'a> {
    pub fn new(running: &'a [Sequence<Request>], slices: &'a [Slice]) -> Self {
        let tokens = bucket(slices.iter().map(|slice| slice.tokens.len()).sum());
        let rows: usize = slices.iter().map(|slice| slice.rows.len()).sum();
        let rows = bucket(rows.max(slices.len()).max(FEWEST_ROWS)).min(tokens);
        Self {
            parts: slices.iter().map(|slice| (&running[slice.sequence], slice)).collect(),
            tokens,
            rows,
        }
    }

    /// The most pages that one of its sequences reads.
    pub fn most_pages(&self) -> usize {
        self.parts
            .iter()
            .map(|(_, slice)| slice.tokens.end.div_ceil(PAGE_TOKENS))
            .max()
            .unwrap_or(1)
    }

    pub fn input(&self, table_width: usize, vocabulary: usize) -> Result<StepInput<Tensor>> {
        let [mut tokens, mut positions, mut sequences, mut rows] = [const { Vec::<i32>::new() }; 4];
        for (number, (sequence, slice)) in (0..).zip(&self.parts) {
            for position in slice.tokens.clone() {
                if slice.rows.contains(&position) {
                    rows.push(tokens.len() as i32);
                }
                tokens.push(sequence.tokens[position] as i32);
                positions.push(position as i32);
                sequences.push(number);
            }
        }
        // Padding repeats the first token, so that it fails no check that the step would pass.
        let first_token = tokens[0];
        let padding = self.tokens;
        Ok(StepInput {
            tokens: padded(tokens, padding, first_token),
            tables: PageTables {
                positions: padded(positions, padding, 0),
                sequences: padded(sequences, padding, -1),
                pages: self.tables(table_width)?,
            },
            rows: padded(rows, self.rows, 0),
            sampler: Sampler {
                temperature: self
                    .for_each_row(0.0, |it, _| it.request.sampling.effective_temperature()),
                top_k: self.for_each_row(0, |it, _| {
                    it.request.sampling.top_k.unwrap_or(0).min(vocabulary) as i32
                }),
                top_p: self.for_each_row(1.0, |it, _| it.request.sampling.top_p.unwrap_or(1.0)),
                min_p: self.for_each_row(0.0, |it, _| it.request.sampling.min_p.unwrap_or(0.0)),
                uniform: self.for_each_row(0.0, |it, position| it.request.uniform(position)),
            },
            adjustments: self.adjustments(vocabulary)?,
            scored: self.rows().any(|(it, _)| it.request.sampling.wants_logprobs()).then(|| {
                self.for_each_row(-1, |it, position| {
                    it.tokens.get(position + 1).map_or(-1, |&next| next as i32)
                })
            }),
        })
    }

    /// For each row in order: the token that follows it, in the prompt or newly drawn.
    pub fn tokens(&self, output: &StepOutput<Tensor>) -> Result<Vec<Result<Token>>> {
        let drawn = output.tokens.as_slice::<i32>()?;
        let mut tokens = Vec::new();
        for (row, (sequence, position)) in self.rows().enumerate() {
            let sampling = &sequence.request.sampling;
            let logprobs = match output.logprobs.as_ref().filter(|_| sampling.wants_logprobs()) {
                Some(all) => Some(logprobs_of(all, row, sampling.logprobs.unwrap_or(0))?),
                None => None,
            };
            let known = sequence.tokens.get(position + 1).copied();
            tokens.push(match u32::try_from(drawn[row]) {
                Ok(drawn) => Ok(Token {
                    id: known.unwrap_or(drawn),
                    is_in_prompt: known.is_some(),
                    logprobs,
                }),
                Err(_) => Err(Error::NotFinite),
            });
        }
        Ok(tokens)
    }

    /// Each with its position.
    fn rows(&self) -> impl Iterator<Item = (&'a Sequence<Request>, usize)> {
        self.parts.iter().flat_map(|&(sequence, slice)| {
            slice.rows.clone().map(move |position| (sequence, position))
        })
    }

    fn for_each_row<T: exla::Element>(
        &self,
        filler: T,
        value: impl Fn(&Sequence<Request>, usize) -> T,
    ) -> Tensor {
        padded(
            self.rows().map(|(sequence, position)| value(sequence, position)).collect(),
            self.rows,
            filler,
        )
    }

    fn tables(&self, width: usize) -> Result<Tensor> {
        Ok(Tensor::filled(exla::Typespec::of::<i32>([self.rows, width]), |bytes| {
            for (table, (sequence, _)) in bytes.as_chunks_mut().0.chunks_mut(width).zip(&self.parts)
            {
                for (entry, &page) in table.iter_mut().zip(&sequence.pages) {
                    *entry = (page as i32).to_le_bytes();
                }
            }
            Ok(())
        })?)
    }

    fn adjustments(&self, vocabulary: usize) -> Result<Option<[Tensor; 2]>> {
        if !self.rows().any(|(sequence, _)| sequence.request.sampling.adjusts_logits()) {
            return Ok(None);
        }
        let mut factors = vec![1.0; self.rows * vocabulary];
        let mut biases = vec![0.0; self.rows * vocabulary];
        let rows = factors.chunks_mut(vocabulary).zip(biases.chunks_mut(vocabulary));
        for ((factors, biases), (sequence, _)) in rows.zip(self.rows()) {
            sequence.request.adjust(&sequence.tokens, factors, biases);
        }
        let dims = [self.rows, vocabulary];
        Ok(Some([Tensor::new(dims, &factors)?, Tensor::new(dims, &biases)?]))
    }
}

fn padded<T: exla::Element>(mut values: Vec<T>, length: usize, filler: T) -> Tensor {
    values.resize(length, filler);
    values.into()
}

fn logprobs_of(
    [own, largest, likeliest]: &[Tensor; 3],
    row: usize,
    alternatives: usize,
) -> Result<Logprobs> {
    let width = largest.spec().dims()[1];
    let largest = &largest.as_slice::<f32>()?[row * width..][..width];
    let likeliest = &likeliest.as_slice::<i32>()?[row * width..][..width];
    let likeliest = likeliest.iter().zip(largest).take(alternatives);
    Ok(Logprobs {
        own: own.as_slice::<f32>()?[row],
        likeliest: likeliest.map(|(&token, &logprob)| (token as u32, logprob)).collect(),
    })
}
