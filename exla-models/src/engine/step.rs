//! The one traced function that the engine runs: some tokens of some sequences go into the cache,
//! and some of them give a next token.

use exla::nn::{PageTables, PagedCache, Sampler};
use exla::prelude::*;

use crate::sampling::MOST_ALTERNATIVES;
use crate::{Cache, Decoder};

/// What the host sends for one step.
#[derive(Clone, Debug, Container)]
pub struct StepInput<T> {
    /// `s32[tokens]`
    pub tokens: T,
    /// Where they belong.
    pub tables: PageTables<T>,
    /// `s32[rows]`: the places, among the tokens, of those whose logits are wanted.
    pub rows: T,
    /// How each row's token is drawn.
    pub sampler: Sampler<T>,
    /// Only if some request has a penalty or a bias, each `f32[rows, vocabulary]`: what a positive
    /// logit is divided by and a negative one multiplied with, and what is then added.
    pub adjustments: Option<[T; 2]>,
    /// Only if some request wants log-probabilities, `s32[rows]`: the token to score, or -1 for the
    /// one that is drawn.
    pub scored: Option<T>,
}

/// What the host gets back.
#[derive(Clone, Debug, Container)]
pub struct StepOutput<T> {
    /// `s32[rows]`, with -1 where the logits are no distribution.
    pub tokens: T,
    /// The token's own log-probability, as `f32[rows]`. Then those of the likeliest, and the likeliest
    /// themselves, each as `[rows, 20]`.
    pub logprobs: Option<[T; 3]>,
}

/// One step of a model. The cache is best donated.
pub fn step(
    model: &impl Decoder,
    input: StepInput<Expr>,
    pages: PagedCache<Expr>,
) -> (StepOutput<Expr>, PagedCache<Expr>) {
    let positions = input.tables.positions;
    let mut cache = Cache::paged(pages, input.tables);
    let hidden = model.hidden(input.tokens, positions, &mut cache);
    let logits = model.logits(hidden.take(0, input.rows)).convert::<f32>();

    let adjusted = match input.adjustments {
        Some([factors, biases]) => {
            logits.greater(0).select(logits / factors, logits * factors) + biases
        }
        None => logits,
    };
    let tokens = input.sampler.draw(adjusted);
    let logprobs = input.scored.map(|scored| {
        let all = logits.log_softmax(1);
        let own = scored.less(0).select(tokens, scored);
        let (largest, likeliest) = all.top_k(MOST_ALTERNATIVES.min(all.dim(1)));
        [all.take_along(1, own.expand_dims(1)).squeeze(1), largest, likeliest]
    });
    (StepOutput { tokens, logprobs }, cache.into_pages().expect("the cache was made of pages"))
}
