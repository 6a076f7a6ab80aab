//! LoRA: trains a low-rank product beside some linear layers, and leaves the model as it is.

mod peft;

use std::path::Path;
use std::sync::Arc;

use exla::container::Flat;
use exla::nn::{Linear, LowRank};
use exla::prelude::*;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

pub(crate) use self::peft::SavedAdapter;
use crate::error::require;
use crate::{Checkpoint, Decoder, Result};

/// How a new [`Adapter`] is made.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Lora {
    rank: usize,
    alpha: f64,
    targets: Vec<String>,
    seed: u64,
}

/// The weights that LoRA trains. It is a container, so gradients, optimizers and checkpoints take it.
#[derive(Clone, Debug, Container)]
pub struct Adapter<T> {
    #[container(keep)]
    layout: Arc<Layout>,
    layers: Vec<LowRank<T>>,
}

#[derive(Debug, PartialEq)]
struct Layout {
    lora: Lora,
    model: String,
    /// As the checkpoint calls each layer.
    names: Vec<String>,
    /// Where each leaf of the adapter is among those of the model.
    places: Vec<usize>,
}

/// What a [`Checkpoint`] puts beside the layers that it reads.
pub(crate) enum Adapting {
    Saved(SavedAdapter),
    New { lora: Lora, random: SmallRng, made: Vec<(String, LowRank<Tensor>)> },
}

impl Lora {
    /// An adapter of this rank for every linear layer but the head, with an alpha of twice the rank.
    pub fn new(rank: usize) -> Self {
        Self { rank, alpha: 2.0 * rank as f64, targets: Vec::new(), seed: 0 }
    }

    /// The product counts `alpha / rank` times.
    pub fn alpha(self, alpha: f64) -> Self {
        Self { alpha, ..self }
    }

    /// Adapts only the layers whose names end with one of these, such as `q_proj`.
    pub fn targets(self, targets: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { targets: targets.into_iter().map(Into::into).collect(), ..self }
    }

    /// Chooses the first weights.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Reads a model, and gives it with a new adapter, which changes nothing until it is trained.
    ///
    /// # Errors
    /// Also if a target names no layer, or the checkpoint has an adapter already.
    pub fn load<D: Decoder>(
        &self,
        mut checkpoint: Checkpoint,
    ) -> Result<(D::With<Tensor>, Adapter<Tensor>)> {
        require!(
            (1..=4096).contains(&self.rank),
            Model,
            "an adapter's rank must be from 1 to 4,096, not {}",
            self.rank
        );
        require!(checkpoint.adapting.is_none(), Model, "the model has an adapter already");
        let random = SmallRng::seed_from_u64(self.seed);
        checkpoint.adapting = Some(Adapting::New { lora: self.clone(), random, made: Vec::new() });
        let (model, _) = D::load(&mut checkpoint)?;
        let Some(Adapting::New { made, .. }) = checkpoint.adapting.take() else {
            unreachable!("it was put there")
        };
        let (names, layers): (Vec<_>, Vec<_>) = made.into_iter().unzip();
        for target in &self.targets {
            let is_found = names.iter().any(|name| is_called(name, target));
            require!(
                is_found,
                Model,
                "the model has no linear layer {target:?} that can be adapted"
            );
        }

        // Clones of a tensor share its memory, which tells where the architecture has put each.
        let addresses =
            Vec::from_iter(model.leaves().iter().map(|leaf: &Tensor| leaf.bytes().as_ptr()));
        let place_of = |leaf: &Tensor| addresses.iter().position(|&it| it == leaf.bytes().as_ptr());
        let places: Option<_> = layers.leaves().iter().map(place_of).collect();
        require!(
            places.is_some(),
            Model,
            "the architecture changes its linear layers as it reads them"
        );
        let layout = Layout {
            lora: self.clone(),
            model: checkpoint.name.clone(),
            names,
            places: places.unwrap_or_default(),
        };
        checkpoint.finish()?;
        Ok((model, Adapter { layout: Arc::new(layout), layers }))
    }
}

impl Adapter<Expr> {
    /// The model that came with this adapter, with the adapter's weights as they are now.
    ///
    /// # Panics
    /// If it is another model.
    pub fn applied_to<D: Decoder>(&self, model: &D) -> D {
        let Lora { rank, alpha, .. } = self.layout.lora;
        let scaled =
            self.layers.iter().flat_map(|layer| [layer.down, layer.up * (alpha / rank as f64)]);
        let mut flat = Flat::of(model);
        for (&place, leaf) in self.layout.places.iter().zip(scaled) {
            let own = flat.leaves.get_mut(place).filter(|own| own.shape() == leaf.shape());
            *own.expect("the model is not the one that came with the adapter") = leaf;
        }
        flat.rebuild().expect("a container fits its own structure")
    }
}

impl Adapter<Tensor> {
    /// Writes it into a folder in PEFT's format, which [`LoadOptions::adapter`](crate::LoadOptions::adapter) reads too.
    pub fn save(&self, folder: impl AsRef<Path>) -> Result<()> {
        peft::save(self, folder.as_ref())
    }
}

impl Adapting {
    /// `dims` are the layer's outputs and inputs.
    pub fn attach(
        &mut self,
        name: &str,
        dims: [usize; 2],
        mut layer: Linear<Tensor>,
    ) -> Result<Linear<Tensor>> {
        layer.adapter = match self {
            Self::Saved(saved) => saved.take(name, dims)?,
            Self::New { lora, random, made } => {
                if !lora.targets.is_empty()
                    && !lora.targets.iter().any(|target| is_called(name, target))
                {
                    return Ok(layer);
                }
                let [outputs, inputs] = dims;
                let bound = (inputs as f32).sqrt().recip();
                let down = Vec::from_iter(
                    (0..lora.rank * inputs).map(|_| random.random_range(-bound..bound)),
                );
                let up = Tensor::zeros(Typespec::of::<f32>([outputs, lora.rank]))?;
                let new = LowRank { down: Tensor::new([lora.rank, inputs], &down)?, up };
                made.push((name.into(), new.clone()));
                Some(new)
            }
        };
        Ok(layer)
    }
}

fn is_called(name: &str, target: &str) -> bool {
    name.strip_suffix(target).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}
