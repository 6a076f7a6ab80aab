//! GPT-2 of any size, one token at a time. The fields are named as in its weight files.

use exla::files::TensorFile;
use exla::prelude::*;

#[derive(serde::Deserialize)]
pub struct Config {
    pub n_head: usize,
    pub layer_norm_epsilon: f64,
}

#[derive(Container)]
pub struct Gpt2<T> {
    pub wte: Embedding<T>,
    pub wpe: Embedding<T>,
    pub h: Vec<Block<T>>,
    pub ln_f: Affine<T>,
}

#[derive(Container)]
pub struct Embedding<T> {
    pub weight: T,
}

#[derive(Container)]
pub struct Block<T> {
    pub ln_1: Affine<T>,
    pub attn: Attention<T>,
    pub ln_2: Affine<T>,
    pub mlp: Mlp<T>,
}

#[derive(Container)]
pub struct Attention<T> {
    pub c_attn: Affine<T>,
    pub c_proj: Affine<T>,
}

#[derive(Container)]
pub struct Mlp<T> {
    pub c_fc: Affine<T>,
    pub c_proj: Affine<T>,
}

#[derive(Container)]
pub struct Affine<T> {
    pub weight: T,
    pub bias: T,
}

/// What attention remembers: each layer's keys and values, as `[head, position, width]`.
#[derive(Container)]
pub struct Cache<T> {
    position: T,
    layers: Vec<(T, T)>,
}

impl Gpt2<Expr> {
    /// The logits of the token after this one.
    pub fn decode(
        &self,
        config: &Config,
        token: Expr,
        Cache { position, mut layers }: Cache<Expr>,
    ) -> (Expr, Cache<Expr>) {
        let norm = |x: Expr, affine: &Affine<Expr>| {
            x.layer_norm(config.layer_norm_epsilon) * affine.weight + affine.bias
        };
        let mut x = self.wte.weight.take(0, token) + self.wpe.weight.take(0, position);
        for (block, memory) in self.h.iter().zip(&mut layers) {
            x += block.attn.apply(norm(x, &block.ln_1), config.n_head, position, memory);
            x += block.mlp.c_proj.apply(block.mlp.c_fc.apply(norm(x, &block.ln_2)).gelu());
        }
        (self.wte.weight.matmul(norm(x, &self.ln_f)), Cache { position: position + 1, layers })
    }
}

impl Attention<Expr> {
    fn apply(
        &self,
        x: Expr,
        heads: usize,
        position: Expr,
        (keys, values): &mut (Expr, Expr),
    ) -> Expr {
        let [query, key, value] =
            self.c_attn.apply(x).split(0).map(|part| part.reshape([heads, INFER]));
        *keys = keys.dynamic_update_along(1, position, key);
        *values = values.dynamic_update_along(1, position, value);
        let scores = einsum("hd,htd->ht", [query, *keys]) / (query.dim(1) as f64).sqrt();
        let weights =
            arange(keys.dim(1)).less_equal(position).select(scores, f64::NEG_INFINITY).softmax(-1);
        self.c_proj.apply(einsum("ht,htd->hd", [weights, *values]).reshape([INFER]))
    }
}

impl Affine<Expr> {
    fn apply(&self, x: Expr) -> Expr {
        x.matmul(self.weight) + self.bias
    }
}

impl Gpt2<Tensor> {
    pub fn load(path: &std::path::Path) -> exla::Result<Self> {
        let mut file = TensorFile::open(path)?;
        let has_prefix = file.keys().any(|key| key.starts_with("transformer."));
        file.load_under(if has_prefix { "transformer" } else { "" })
    }

    /// The most tokens that the model can take in.
    pub fn context(&self) -> usize {
        self.wpe.weight.spec().dims().first().copied().unwrap_or_default()
    }

    pub fn empty_cache(&self, config: &Config, length: usize) -> exla::Result<Cache<Tensor>> {
        let spec = self.ln_f.bias.spec();
        let width = spec.element_count() / config.n_head.max(1);
        let zeros = Tensor::zeros(Typespec::new(spec.element(), [config.n_head, length, width]))?;
        Ok(Cache { position: 0.into(), layers: vec![(zeros.clone(), zeros); self.h.len()] })
    }
}
