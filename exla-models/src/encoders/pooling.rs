//! What sentence-transformers does to a text before a model, and to the hidden states after it.

use std::collections::BTreeMap;
use std::slice::ChunksExact;

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::Result;
use crate::error::{fail, require};
use crate::files::{Folder, read_json};

#[derive(Clone, Copy, Debug)]
enum Mode {
    First,
    Largest,
    Mean,
    /// The sum, over the square root of the count.
    MeanByRoot,
    Last,
}

/// In the order in which their vectors are joined, with their names in older files and in newer ones.
const MODES: [(Mode, &str, &str); 5] = [
    (Mode::First, "pooling_mode_cls_token", "cls"),
    (Mode::Largest, "pooling_mode_max_tokens", "max"),
    (Mode::Mean, "pooling_mode_mean_tokens", "mean"),
    (Mode::MeanByRoot, "pooling_mode_mean_sqrt_len_tokens", "mean_sqrt_len_tokens"),
    (Mode::Last, "pooling_mode_lasttoken", "lasttoken"),
];

#[derive(Debug)]
pub(super) struct Pipeline {
    /// The most tokens in a text.
    pub longest: Option<usize>,
    prefix: String,
    lowers_case: bool,
    modes: Vec<Mode>,
    normalizes: bool,
}

#[derive(Deserialize)]
struct Module {
    path: String,
    #[serde(rename = "type")]
    kind: String,
}

/// sentence_bert_config.json
#[derive(Default, Deserialize)]
struct TransformerConfig {
    max_seq_length: Option<usize>,
    do_lower_case: Option<bool>,
}

/// config_sentence_transformers.json
#[derive(Default, Deserialize)]
struct Prompts {
    prompts: Option<BTreeMap<String, Option<String>>>,
    default_prompt_name: Option<String>,
}

impl Pipeline {
    /// A model without such files gets the mean, as it does there.
    pub fn read(folder: &Folder) -> Result<Self> {
        folder.get("config.json")?;
        let TransformerConfig { max_seq_length, do_lower_case } =
            folder.json_or_default("sentence_bert_config.json")?;
        let Prompts { prompts, default_prompt_name } =
            folder.json_or_default("config_sentence_transformers.json")?;
        let prefix = default_prompt_name.and_then(|name| prompts?.remove(&name)?);
        let mut pipeline = Self {
            longest: max_seq_length,
            prefix: prefix.unwrap_or_default(),
            lowers_case: do_lower_case == Some(true),
            modes: vec![Mode::Mean],
            normalizes: false,
        };
        for Module { path, kind } in folder.json_or_default::<Vec<Module>>("modules.json")? {
            match kind
                .strip_prefix("sentence_transformers.")
                .and_then(|name| name.rsplit('.').next())
            {
                Some("Transformer") if path.is_empty() => {}
                Some("Pooling") => pipeline
                    .read_modes(&read_json(&folder.get(&format!("{path}/config.json"))?)?)?,
                Some("Normalize") => pipeline.normalizes = true,
                _ => {
                    fail!(Model, "the module {kind:?} at {path:?} in modules.json is not supported")
                }
            }
        }
        Ok(pipeline)
    }

    fn read_modes(&mut self, config: &Map<String, Value>) -> Result<()> {
        let skips_prefix =
            config.get("include_prompt") == Some(&false.into()) && !self.prefix.is_empty();
        require!(!skips_prefix, Model, "a pooling without include_prompt is not supported");
        let is_set = |name: &str| config.get(name) == Some(&true.into());
        let names = match config.get("pooling_mode") {
            Some(Value::Array(several)) => {
                several.iter().map(|name| name.as_str().unwrap_or("?")).collect()
            }
            Some(Value::String(one)) => vec![one.as_str()],
            _ => {
                let is_known = |key: &str| MODES.iter().any(|(_, older, _)| *older == key);
                let others = config
                    .keys()
                    .map(String::as_str)
                    .filter(|key| key.starts_with("pooling_mode") && !is_known(key));
                Vec::from_iter(
                    MODES
                        .iter()
                        .map(|(_, older, _)| *older)
                        .chain(others)
                        .filter(|key| is_set(key)),
                )
            }
        };
        self.modes.clear();
        for name in names {
            match MODES.iter().find(|(_, older, newer)| [*older, *newer].contains(&name)) {
                Some((mode, ..)) => self.modes.push(*mode),
                None => fail!(Model, "the pooling {name:?} is not supported"),
            }
        }
        require!(!self.modes.is_empty(), Model, "the pooling's config.json names no mode");
        Ok(())
    }

    pub fn prepare(&self, text: &str) -> String {
        let whole = format!("{}{text}", self.prefix);
        if self.lowers_case { whole.to_lowercase() } else { whole }
    }

    pub fn width(&self, of_hidden_state: usize) -> usize {
        self.modes.len() * of_hidden_state
    }

    /// There is at least one row.
    pub fn pool(&self, rows: ChunksExact<'_, f32>) -> Vec<f32> {
        let count = rows.len() as f32;
        let merged = |merge: fn(f32, f32) -> f32, divisor: f32| {
            let mut rows = rows.clone();
            let mut vector = rows.next().unwrap_or_default().to_vec();
            rows.for_each(|row| {
                vector
                    .iter_mut()
                    .zip(row)
                    .for_each(|(so_far, &next)| *so_far = merge(*so_far, next))
            });
            vector.iter_mut().for_each(|number| *number /= divisor);
            vector
        };
        let mut vector = Vec::new();
        for mode in &self.modes {
            vector.extend(match mode {
                Mode::First => merged(|first, _| first, 1.0),
                Mode::Largest => merged(f32::max, 1.0),
                Mode::Mean => merged(|sum, next| sum + next, count),
                Mode::MeanByRoot => merged(|sum, next| sum + next, count.sqrt()),
                Mode::Last => merged(|_, last| last, 1.0),
            });
        }
        if self.normalizes {
            let length = vector.iter().map(|number| number * number).sum::<f32>().sqrt().max(1e-12);
            vector.iter_mut().for_each(|number| *number /= length);
        }
        vector
    }
}
