//! A Llama with seeded random weights, whose tokens are the numbers from 0 to 49.

use std::collections::BTreeMap;

use exla::Tensor;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};

use crate::harness::{Folder, Invocation};

pub const VOCABULARY: usize = 50;
const WIDTH: usize = 32;
pub const PROMPT: &str = "3 14 15 9";
pub const MODEL: &str = "a tiny modèle";

pub struct Tiny(pub Folder);

impl Tiny {
    pub fn new() -> Self {
        let tiny = Self(Folder::new());
        tiny.write("config.json", &config());
        tiny.write("tokenizer.json", &tokenizer());
        tiny.save("model.safetensors", &weights());
        tiny
    }

    pub fn path(&self, name: &str) -> std::path::PathBuf {
        self.0.path(MODEL).join(name)
    }

    pub fn write(&self, name: &str, json: &Value) {
        self.0.write(&format!("{MODEL}/{name}"), format!("{json:#}"));
    }

    pub fn save(&self, name: &str, weights: &BTreeMap<String, Tensor>) {
        exla::files::save(self.path(name), weights).unwrap();
    }

    /// `line` begins with the command.
    pub fn exla(&self, line: &str) -> Invocation {
        self.0.exla(line).arg("--model").arg(MODEL)
    }

    pub fn generate(&self, prompt: &str, options: &str) -> Invocation {
        self.exla(&format!("generate {options}")).arg("--prompt").arg(prompt)
    }

    pub fn text(&self, options: &str) -> String {
        answer(self.generate(PROMPT, options)).0
    }
}

/// What `generate` prints, and the tokens that its last line counts.
#[track_caller]
pub fn answer(generate: Invocation) -> (String, usize) {
    let ended = generate.finish();
    assert_eq!(ended.code, Some(0), "{}", ended.stderr);
    let (count, speed) = ended.stderr.trim_end().split_once(" tokens, ").unwrap();
    let speed: f64 = speed.strip_suffix(" tokens per second").unwrap().parse().unwrap();
    assert_eq!(speed > 0.0, count != "0");
    (ended.stdout, count.parse().unwrap())
}

pub fn config() -> Value {
    json!({
        "model_type": "llama",
        "vocab_size": VOCABULARY,
        "hidden_size": WIDTH,
        "intermediate_size": 40,
        "num_hidden_layers": 1,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "max_position_embeddings": 100,
    })
}

pub fn tokenizer() -> Value {
    let tokens: BTreeMap<_, _> = (0..VOCABULARY).map(|token| (token.to_string(), token)).collect();
    json!({
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "WordLevel", "vocab": tokens, "unk_token": "0"},
    })
}

pub fn weights() -> BTreeMap<String, Tensor> {
    let shapes: [(&str, &[usize]); 12] = [
        ("lm_head", &[VOCABULARY, WIDTH]),
        ("model.embed_tokens", &[VOCABULARY, WIDTH]),
        ("model.norm", &[WIDTH]),
        ("model.layers.0.input_layernorm", &[WIDTH]),
        ("model.layers.0.post_attention_layernorm", &[WIDTH]),
        ("model.layers.0.self_attn.q_proj", &[WIDTH, WIDTH]),
        ("model.layers.0.self_attn.k_proj", &[WIDTH / 2, WIDTH]),
        ("model.layers.0.self_attn.v_proj", &[WIDTH / 2, WIDTH]),
        ("model.layers.0.self_attn.o_proj", &[WIDTH, WIDTH]),
        ("model.layers.0.mlp.gate_proj", &[40, WIDTH]),
        ("model.layers.0.mlp.up_proj", &[40, WIDTH]),
        ("model.layers.0.mlp.down_proj", &[WIDTH, 40]),
    ];
    let mut random = SmallRng::seed_from_u64(1);
    let mut weights = BTreeMap::new();
    for (name, dims) in shapes {
        let count = dims.iter().product();
        let values: Vec<f32> = (0..count).map(|_| random.random_range(-1.0..1.0)).collect();
        weights.insert(format!("{name}.weight"), Tensor::new(dims, &values).unwrap());
    }
    weights
}
