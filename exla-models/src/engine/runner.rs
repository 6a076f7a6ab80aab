//! A model on its device, with its KV cache.

use std::fmt;
use std::sync::Arc;

use exla::Platform;
use exla::container::Flat;
use exla::nn::{PAGE_TOKENS, PagedCache};
use exla::prelude::*;

use super::batch::Batch;
use super::cache_size::{CacheSize, Neighbours, Room};
use super::packet::Packet;
use super::step::{StepOutput, step};
use crate::decoder::row_type;
use crate::error::require;
use crate::{Checkpoint, Decoder, LoadOptions, Result, Sizes};

/// Without a kernel, attention reads all of a table, so tables are padded to a power of two from this.
const NARROWEST_TABLE: usize = 16;

type Arguments = (Packet<Expr>, PagedCache<Expr>, Vec<Expr>);
type Results = (StepOutput<Expr>, PagedCache<Expr>);

/// A model of any architecture, on the host.
pub struct Weights {
    tensors: Vec<Tensor>,
    pub(super) sizes: Sizes,
    step: Arc<dyn Fn(Arguments) -> Results + Send + Sync>,
}

impl Weights {
    /// Takes the weights of an architecture, such as those that were just trained.
    pub fn new<D: Decoder>(weights: D::With<Tensor>, sizes: Sizes) -> Self {
        let Flat { leaves, structure, .. } = Flat::<Tensor>::of(&weights);
        let step = move |(input, pages, leaves): Arguments| {
            let model: D = Flat::new(leaves, structure.clone())
                .rebuild()
                .expect("a model fits its own structure");
            step(&model, input.open(), pages)
        };
        Self { tensors: leaves.into_vec(), sizes, step: Arc::new(step) }
    }

    /// Reads them with [`Decoder::load`].
    pub fn load<D: Decoder>(checkpoint: &mut Checkpoint) -> Result<Self> {
        let (weights, sizes) = D::load(checkpoint)?;
        checkpoint.finish()?;
        Ok(Self::new::<D>(weights, sizes))
    }

    /// What they take on a device.
    pub fn bytes(&self) -> usize {
        self.tensors.iter().map(|tensor| tensor.bytes().len()).sum()
    }
}

impl fmt::Debug for Weights {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Weights").field(&self.sizes).finish()
    }
}

pub(super) struct Runner {
    pub cache_size: CacheSize,
    sizes: Sizes,
    client: Client,
    weights: Vec<Buffer>,
    step: Jit<'static, Arguments, Results>,
    element: ElementType,
    /// If there is none, the next step makes it.
    cache: Option<PagedCache<Buffer>>,
}

impl Runner {
    pub fn new(
        client: &Client,
        &Weights { ref tensors, sizes, ref step }: &Weights,
        neighbours: Neighbours,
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
        let element = match row_type(client, tensors) {
            ElementType::F32 if !is_exact => ElementType::F16,
            of_rows => of_rows,
        };
        let page = Typespec::new(element, [layers, key_heads, 2, PAGE_TOKENS, head_width]);

        let weights = client.upload(tensors)?;
        let room = match (client.uses_kernels(), client.device().free_memory()) {
            (true, Some(free)) => {
                let largest_tensor = tensors.iter().map(|it| it.bytes().len()).max().unwrap_or(0);
                Room::Free {
                    total: free.total,
                    in_one_piece: free.in_one_piece,
                    largest_tensor,
                    neighbours,
                }
            }
            (true, None) if client.platform() == Platform::Cpu => Room::OnDemand,
            _ => Room::Unknown,
        };
        let step = step.clone();
        let mut runner = Self {
            cache_size: CacheSize::new(sizes, page.byte_size(), room, options)?,
            sizes,
            client: client.clone(),
            weights,
            step: client.jit(move |arguments| step(arguments)),
            element,
            cache: None,
        };
        runner.renew_cache()?;
        Ok(runner)
    }

    pub fn run(&mut self, batch: &Batch<'_>) -> Result<StepOutput<Tensor>> {
        let widest = self.sizes.context.div_ceil(PAGE_TOKENS).min(self.cache_size.pages);
        let table_width =
            match self.client.uses_kernels() && self.client.platform() != Platform::Other {
                true => widest,
                false => batch.most_pages().max(NARROWEST_TABLE).next_power_of_two().min(widest),
            };
        let input = batch.input(table_width, self.sizes.vocabulary)?;
        let input = Packet::new(&input, self.client.platform())?;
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

    /// A GPU gets the new one at once. So the next model sees what is left, and a cache that is too
    /// large or a device that is lost fails here.
    pub fn renew_cache(&mut self) -> exla::Result<()> {
        self.cache = None;
        if self.client.platform() != Platform::Cpu {
            self.cache = Some(self.empty_cache()?);
        }
        Ok(())
    }

    fn empty_cache(&self) -> exla::Result<PagedCache<Buffer>> {
        let Sizes { layers, key_heads, head_width, .. } = self.sizes;
        let (element, dims) =
            (self.element, [self.cache_size.pages, layers, key_heads, head_width]);
        self.client.jit(move |()| PagedCache::empty(element, dims)).call(())
    }
}
