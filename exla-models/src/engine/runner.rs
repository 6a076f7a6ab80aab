//! A model on its device, with its KV cache.

use std::fmt;

use exla::Platform;
use exla::container::Flat;
use exla::nn::{PAGE_TOKENS, PagedCache};
use exla::prelude::*;

use super::batch::Batch;
use super::step::{StepInput, StepOutput, step};
use crate::error::require;
use crate::{Checkpoint, Decoder, LoadOptions, Result, Sizes};

/// The default limit of the KV cache, where pages take no memory until they are used.
const MOST_CACHE_BYTES: usize = 4 << 30;
/// How much of it is used only to keep old prefixes. It is also the limit where all takes memory.
const KEPT_CACHE_BYTES: usize = 1 << 30;
/// Without a kernel, attention reads all of a table, so tables are padded to a power of two from this.
const NARROWEST_TABLE: usize = 16;

type Arguments = (StepInput<Expr>, PagedCache<Expr>, Vec<Expr>);
type Results = (StepOutput<Expr>, PagedCache<Expr>);

/// A model of any architecture, on the host.
pub struct Weights {
    tensors: Vec<Tensor>,
    sizes: Sizes,
    step: Box<dyn Fn(Arguments) -> Results + Send + Sync>,
}

impl Weights {
    /// Takes the weights of an architecture, such as those that were just trained.
    pub fn new<D: Decoder>(weights: D::With<Tensor>, sizes: Sizes) -> Self {
        let Flat { leaves, structure, .. } = Flat::<Tensor>::of(&weights);
        let step = move |(input, pages, leaves): Arguments| {
            let model: D = Flat::new(leaves, structure.clone())
                .rebuild()
                .expect("a model fits its own structure");
            step(&model, input, pages)
        };
        Self { tensors: leaves.into_vec(), sizes, step: Box::new(step) }
    }

    /// Reads them with [`Decoder::load`].
    pub fn load<D: Decoder>(checkpoint: &mut Checkpoint) -> Result<Self> {
        let (weights, sizes) = D::load(checkpoint)?;
        Ok(Self::new::<D>(weights, sizes))
    }
}

impl fmt::Debug for Weights {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Weights").field(&self.sizes).finish()
    }
}

pub(super) struct Runner {
    pub sizes: Sizes,
    pub page_count: usize,
    pub kept_pages: usize,
    client: Client,
    weights: Vec<Buffer>,
    step: Jit<'static, Arguments, Results>,
    element: ElementType,
    /// Nothing before the first step, and after one that failed.
    cache: Option<PagedCache<Buffer>>,
}

impl Runner {
    pub fn new(
        client: &Client,
        Weights { tensors, sizes, step }: Weights,
        options: &LoadOptions,
    ) -> Result<Self> {
        let Sizes { layers, key_heads, head_width, context, vocabulary } = sizes;
        let counts = [layers, key_heads, head_width, context, vocabulary];
        require!(
            counts.iter().all(|count| (1..1 << 30).contains(count)),
            Model,
            "the model has {sizes:?}"
        );
        // Smaller weights have already given up more than 16 bits would keep.
        let is_exact = tensors.iter().all(|tensor| tensor.spec().element() == ElementType::F32);
        let element = if is_exact { ElementType::F32 } else { ElementType::F16 };

        let page_bytes =
            Typespec::new(element, [layers, key_heads, 2, PAGE_TOKENS, head_width]).byte_size();
        let fitting = |bytes: usize| (bytes / page_bytes).max(1);
        let most_bytes = if has_kernels(client) { MOST_CACHE_BYTES } else { KEPT_CACHE_BYTES };
        let could_be_needed = context.div_ceil(PAGE_TOKENS).saturating_mul(options.slots);
        let given = options.cache_tokens.map(|tokens| tokens.div_ceil(PAGE_TOKENS));
        let page_count = given.unwrap_or(could_be_needed.min(fitting(most_bytes)));
        require!(
            (1..1 << 27).contains(&page_count),
            Request,
            "the KV cache must hold from 1 to 2^31 tokens"
        );
        Ok(Self {
            sizes,
            page_count,
            kept_pages: given.unwrap_or(fitting(KEPT_CACHE_BYTES)),
            client: client.clone(),
            weights: client.upload(tensors)?,
            step: client.jit(step),
            element,
            cache: None,
        })
    }

    pub fn run(&mut self, batch: &Batch<'_>) -> Result<StepOutput<Tensor>> {
        let widest = self.sizes.context.div_ceil(PAGE_TOKENS).min(self.page_count);
        let table_width = match has_kernels(&self.client) {
            true => widest,
            false => batch.most_pages().max(NARROWEST_TABLE).next_power_of_two().min(widest),
        };
        let input = batch.input(table_width, self.sizes.vocabulary)?;
        let cache = self.cache.take().map_or_else(|| self.empty_cache(), Ok)?;
        let (output, cache) = self.step.call((input, Donate(cache), &self.weights))?;
        let output = output.to_host()?;
        self.cache = Some(cache);
        Ok(output)
    }

    /// How many programs the client has compiled or loaded.
    pub fn programs(&self) -> usize {
        let stats = self.client.compile_stats();
        stats.compiles + stats.loads
    }

    pub fn drop_cache(&mut self) {
        self.cache = None;
    }

    fn empty_cache(&self) -> exla::Result<PagedCache<Buffer>> {
        let Sizes { layers, key_heads, head_width, .. } = self.sizes;
        let (element, dims) = (self.element, [self.page_count, layers, key_heads, head_width]);
        self.client.jit(move |()| PagedCache::empty(element, dims)).call(())
    }
}

fn has_kernels(client: &Client) -> bool {
    client.platform() == Platform::Cpu && client.uses_kernels()
}
