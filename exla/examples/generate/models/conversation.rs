//! One conversation: a stream that makes a token for each step, with the attention cache as
//! its accumulator. A prompt runs into that cache through `update`. The same step serves many
//! conversations at once in a pool.

use std::sync::Arc;

use anyhow::{Result, ensure};
use exla::nn::KvCache;
use exla::prelude::*;
use exla::{Pool, PoolOptions};

/// A prompt is padded to a power of two between these, so that few programs serve all lengths.
/// A longer one goes in pieces, which bounds the memory that it needs on the way.
pub const SHORTEST_PIECE: usize = 16;
const LONGEST_PIECE: usize = 512;

/// A language model, as it is traced.
pub trait Decoder: Container<Expr> + 'static {
    /// The last hidden state of each token, of which the first stands at `position`.
    fn read(&self, tokens: Expr, position: Expr, caches: &mut [KvCache<Expr>]) -> Expr;

    /// The logits of the token that follows a hidden state.
    fn logits(&self, hidden: Expr) -> Expr;
}

/// What a conversation must know of a model.
#[derive(Clone, Copy)]
pub struct Sizes {
    pub layers: usize,
    pub key_heads: usize,
    pub head_width: usize,
    pub context: usize,
    pub vocabulary: usize,
}

/// How tokens are drawn. The numbers are tensors, so that other values need no other program.
#[derive(Container)]
pub struct Sampler<T> {
    pub key: T,
    pub temperature: T,
    pub top_p: Option<T>,
    #[container(keep)]
    pub top_k: Option<usize>,
}

#[derive(Container)]
pub struct State<T> {
    /// The last token that was made. The model has not read it yet.
    token: T,
    position: T,
    caches: Vec<KvCache<T>>,
    /// Without one, the likeliest token is taken.
    sampler: Option<Sampler<T>>,
}

impl State<Tensor> {
    /// The start of a conversation of at most `capacity` tokens.
    pub fn new(sizes: Sizes, capacity: usize, sampler: Option<Sampler<Tensor>>) -> Result<Self> {
        let cache = KvCache::empty::<f32>(sizes.key_heads, capacity, sizes.head_width)?;
        Ok(Self { token: 0.into(), position: 0.into(), caches: vec![cache; sizes.layers], sampler })
    }

    fn capacity(&self) -> usize {
        self.caches.first().map_or(usize::MAX, |cache| cache.keys.spec().dims()[1])
    }
}

impl State<Expr> {
    /// Reads `count` tokens, which padding may follow, and makes the next.
    fn advance(mut self, model: &impl Decoder, tokens: Expr, count: Expr) -> (Expr, Self) {
        let hidden = model.read(tokens, self.position, &mut self.caches);
        let logits = model.logits(hidden.take(0, count - 1));
        self.position += count;
        self.token = match &self.sampler {
            Some(sampler) => sampler.draw(logits, self.position),
            None => logits.argmax(0),
        };
        (self.token, self)
    }
}

impl Sampler<Expr> {
    fn draw(&self, logits: Expr, position: Expr) -> Expr {
        let mut logits = (logits - logits.max(0)) / self.temperature;
        if let Some(k) = self.top_k {
            logits = logits.keep_top_k(k);
        }
        if let Some(p) = self.top_p {
            logits = logits.keep_top_p(p);
        }
        random::categorical(random::fold_in(self.key, position), logits)
    }
}

/// The loop's step. It needs no input, because the last token is in the state.
pub fn step(_: (), state: State<Expr>, model: impl Decoder) -> (Expr, State<Expr>) {
    let tokens = state.token.expand_dims(0);
    state.advance(&model, tokens, constant(1))
}

type Prefill<M> = Jit<'static, ([Expr; 3], State<Expr>, M), (Expr, State<Expr>)>;

pub struct Conversation<M> {
    stream: Stream<Tensor, State<Buffer>>,
    capacity: usize,
    prefill: Arc<Prefill<M>>,
}

/// Conversations that are stepped together, so that the weights are read once for all.
pub struct Conversations<M> {
    pool: Pool<Tensor, State<Buffer>>,
    start: State<Tensor>,
    prefill: Arc<Prefill<M>>,
}

/// Reads a piece of a prompt into a conversation's state.
pub fn prefill<M: Decoder>(client: &Client) -> Arc<Prefill<M>> {
    Arc::new(client.jit(|([tokens, position, count], state, model): ([Expr; 3], _, M)| {
        State { position, ..state }.advance(&model, tokens, count)
    }))
}

impl<M: Decoder> Conversations<M> {
    pub fn new(
        client: &Client,
        model: impl Arguments<With<Expr> = M>,
        start: State<Tensor>,
        slots: usize,
    ) -> Result<Self> {
        let pool =
            client.step(step, (), &start, &model)?.pool(model, PoolOptions::new().slots(slots))?;
        Ok(Self { pool, start, prefill: prefill(client) })
    }

    pub fn has_room(&self) -> bool {
        self.pool.free_slots() > 0
    }

    pub fn open(&self) -> Result<Conversation<M>> {
        let stream = self.pool.open(&self.start)?;
        Ok(Conversation { stream, capacity: self.start.capacity(), prefill: self.prefill.clone() })
    }
}

impl<M: Decoder> Conversation<M> {
    pub fn open(
        client: &Client,
        model: impl Arguments<With<Expr> = M>,
        state: State<Tensor>,
    ) -> Result<Self> {
        let capacity = state.capacity();
        let stream = client.step(step, (), &state, &model)?.open(state, model)?;
        Ok(Self { stream, capacity, prefill: prefill(client) })
    }

    /// Keeps the first `start` tokens, reads a prompt after them, and gives the token after that.
    pub fn read(&mut self, start: usize, prompt: &[u32]) -> Result<u32> {
        ensure!(!prompt.is_empty(), "the prompt has no tokens");
        while self.stream.pending() > 0 {
            self.stream.recv()?;
        }
        let mut next = 0;
        for (number, piece) in prompt.chunks(LONGEST_PIECE).enumerate() {
            let position = start + number * LONGEST_PIECE;
            // The padding must fit into the cache too.
            let room = self.capacity.saturating_sub(position).max(piece.len());
            let mut padded: Vec<i32> = piece.iter().map(|&token| token as i32).collect();
            padded.resize(piece.len().next_power_of_two().max(SHORTEST_PIECE).min(room), 0);
            let position = i32::try_from(position)?;
            let input: [Tensor; 3] = [padded.into(), position.into(), (piece.len() as i32).into()];
            next = self.stream.update(&*self.prefill, input)?.scalar::<i32>()?;
        }
        Ok(next as u32)
    }

    /// Has the device start on the next token, so that others in a pool can share its step.
    pub fn ask_for_token(&mut self) -> Result<()> {
        Ok(self.stream.send(())?)
    }

    /// The next token. If more are wanted after it, the device starts on the first of them at once.
    pub fn next_token(&mut self, more_are_wanted: bool) -> Result<u32> {
        while self.stream.pending() <= usize::from(more_are_wanted) {
            self.stream.send(())?;
        }
        Ok(self.stream.recv()?.scalar::<i32>()? as u32)
    }
}
