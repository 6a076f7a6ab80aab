//! Reads and writes adapters as PEFT saves them.

use std::collections::BTreeMap;
use std::path::Path;

use exla::Tensor;
use exla::files::TensorFile;
use exla::nn::{Linear, LowRank, WeightFormat};
use serde_json::{Map, Value, json};

use super::Adapter;
use crate::error::{fail, require};
use crate::files::{ModelFiles, read_json};
use crate::{Error, LoadOptions, Result};

const CONFIG: &str = "adapter_config.json";
const WEIGHTS: &str = "adapter_model.safetensors";
const KEY_PREFIX: &str = "base_model.model.";
/// What may stand before a layer's own name. Checkpoints and versions of transformers differ in it.
const MODEL_PREFIXES: [&str; 4] =
    ["model.language_model.", "language_model.model.", "transformer.", "model."];
/// With any of these set, an adapter is more than a low-rank product with one scale.
const UNSUPPORTED: [&str; 12] = [
    "alora_invocation_tokens",
    "alpha_pattern",
    "arrow_config",
    "bias",
    "layer_replication",
    "lora_bias",
    "modules_to_save",
    "rank_pattern",
    "target_parameters",
    "trainable_token_indices",
    "use_dora",
    "use_qalora",
];

pub(crate) struct SavedAdapter {
    name: String,
    file: TensorFile,
    rank: usize,
    scale: f32,
    /// The file's keys that no layer has taken, by what follows the model's prefix.
    unread: BTreeMap<String, String>,
}

#[derive(serde::Deserialize)]
struct Config {
    r: usize,
    lora_alpha: f64,
    #[serde(default)]
    use_rslora: bool,
}

impl SavedAdapter {
    pub fn open(name: &str, options: &LoadOptions) -> Result<Self> {
        require!(
            !Path::new(name).is_file(),
            Model,
            "give the adapter's folder, and not the file {name}"
        );
        let ModelFiles::Folder(folder) = ModelFiles::find(name, options)? else {
            fail!(Model, "the adapter {name} is no folder in PEFT's format");
        };
        let path = folder.get(CONFIG)?;
        let settings: Map<String, Value> = read_json(&path)?;
        if let Some((key, value)) = settings.iter().find(|(key, value)| !is_supported(key, value)) {
            return Err(Error::unusable(
                path.display(),
                format_args!("{key} {value} is not supported, only plain LoRA"),
            ));
        }
        let Config { r: rank, lora_alpha, use_rslora } =
            serde_path_to_error::deserialize(Value::Object(settings))
                .map_err(|error| Error::unusable(path.display(), error))?;
        let scale = lora_alpha / if use_rslora { (rank as f64).sqrt() } else { rank as f64 };

        let file = TensorFile::open(folder.get(WEIGHTS)?)?;
        let short =
            |key: &str| without_prefix(key.strip_prefix(KEY_PREFIX).unwrap_or(key)).to_owned();
        let unread = BTreeMap::from_iter(file.keys().map(|key| (short(key), key.to_owned())));
        require!(!unread.is_empty(), Model, "the adapter {name} has no weights");
        require!(
            unread.len() == file.keys().count(),
            Model,
            "the adapter {name} has a layer twice"
        );
        Ok(Self { name: name.into(), file, rank, scale: scale as f32, unread })
    }

    pub fn take(
        &mut self,
        layer: &str,
        [outputs, inputs]: [usize; 2],
    ) -> Result<Option<LowRank<Tensor>>> {
        let keys = ["A", "B"].map(|part| {
            self.unread.remove(&format!("{}.lora_{part}.weight", without_prefix(layer)))
        });
        match keys {
            [Some(down), Some(up)] => Ok(Some(LowRank {
                down: self.read(&down, [self.rank, inputs], 1.0)?,
                up: self.read(&up, [outputs, self.rank], self.scale)?,
            })),
            [None, None] => Ok(None),
            _ => fail!(
                Model,
                "the adapter {} has only one of the two matrices for {layer}",
                self.name
            ),
        }
    }

    /// Leaving a part out would give another model than the one that was trained.
    pub fn finish(&self) -> Result<()> {
        let Some(key) = self.unread.values().next() else { return Ok(()) };
        fail!(
            Model,
            "the adapter {} has {key}, for which the model has no place; it must be for this model, and for neither the embedding nor the head",
            self.name
        )
    }

    fn read(&mut self, key: &str, dims: [usize; 2], scale: f32) -> Result<Tensor> {
        let stored = self.file.read(key)?;
        let spec = stored.spec();
        require!(
            spec.dims() == dims,
            Model,
            "the adapter {} has {key} as {spec}, but the model and the rank make it {dims:?}",
            self.name
        );
        let wide = Linear::new(stored)
            .stored_as(WeightFormat::F32)
            .map_err(|error| Error::unusable(key, error))?;
        Ok(Tensor::new(
            dims,
            &Vec::from_iter(wide.weight.as_slice::<f32>()?.iter().map(|weight| weight * scale)),
        )?)
    }
}

fn is_supported(key: &str, value: &Value) -> bool {
    let is_unset = [json!(null), json!(false), json!("none"), json!([]), json!({})].contains(value);
    match key {
        "peft_type" => value == "LORA",
        // The other ways to start also change the model's own weights.
        "init_lora_weights" => {
            value.is_boolean() || ["gaussian", "eva", "orthogonal"].iter().any(|it| value == it)
        }
        "use_rslora" => true,
        _ => is_unset || !(UNSUPPORTED.contains(&key) || key.starts_with("use_")),
    }
}

fn without_prefix(name: &str) -> &str {
    MODEL_PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name)
}

/// As today's transformers calls the module.
fn module_name(layer: &str) -> String {
    match layer.strip_prefix("language_model.model.") {
        Some(rest) => format!("model.language_model.{rest}"),
        None if layer.starts_with("h.") => format!("transformer.{layer}"),
        None => layer.into(),
    }
}

pub(super) fn save(Adapter { layout, layers }: &Adapter<Tensor>, folder: &Path) -> Result<()> {
    let modules = Vec::from_iter(layout.names.iter().map(|name| module_name(name)));
    let mut tensors = BTreeMap::new();
    for (module, layer) in modules.iter().zip(layers) {
        tensors.insert(format!("{KEY_PREFIX}{module}.lora_A.weight"), &layer.down);
        tensors.insert(format!("{KEY_PREFIX}{module}.lora_B.weight"), &layer.up);
    }
    let config = json!({
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM",
        "base_model_name_or_path": layout.model,
        "r": layout.lora.rank,
        "lora_alpha": layout.lora.alpha,
        "target_modules": modules,
        // GPT-2 stores its weights transposed.
        "fan_in_fan_out": modules.iter().any(|module| module.starts_with("transformer.h.")),
    });
    let unwritable = |error| Error::unusable(folder.display(), error);
    std::fs::create_dir_all(folder).map_err(unwritable)?;
    exla::files::save(folder.join(WEIGHTS), tensors)?;
    std::fs::write(folder.join(CONFIG), format!("{config:#}\n")).map_err(unwritable)
}
