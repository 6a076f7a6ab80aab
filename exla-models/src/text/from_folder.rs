//! Reads a tokenizer and its template from the files that transformers saves.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::{Map, Value};
use tokenizers::pre_tokenizers::metaspace::{Metaspace, PrependScheme};
use tokenizers::{AddedToken, ModelWrapper, NormalizerWrapper};

use super::{Template, Tokenizer};
use crate::files::{Folder, read_text};
use crate::{Error, Result};

/// The files, fetched but not yet parsed, which takes a while.
pub(crate) struct TokenizerFiles {
    path: PathBuf,
    /// tokenizer_config.json, with the tokens of special_tokens_map.json.
    pub config: Value,
    template: Option<String>,
}

impl TokenizerFiles {
    pub fn fetch(folder: &Folder) -> Result<Self> {
        let path = folder.get("tokenizer.json")?;
        let mut config: Map<String, Value> = folder.json_or_default("tokenizer_config.json")?;
        for (name, token) in folder.json_or_default::<Map<_, _>>("special_tokens_map.json")? {
            if config.get(&name).is_none_or(Value::is_null) {
                config.insert(name, token);
            }
        }
        let config = Value::Object(config);
        let template = match folder.find("chat_template.jinja")? {
            Some(path) => Some(read_text(&path)?),
            None => template_in(&config).map(String::from),
        };
        Ok(Self { path, config, template })
    }

    pub fn parse(self) -> Result<Tokenizer> {
        let named = self.named_tokens();
        let text = read_text(&self.path)?;
        let inner = self
            .build(&text, &named)
            .map_err(|error| Error::unusable(self.path.display(), error))?;
        let ends = named.get("eos_token").and_then(|text| inner.token_to_id(text));
        let template = self.template.map(|source| Template::new(source, named));
        Ok(Tokenizer::new(inner, template, Vec::from_iter(ends)))
    }

    fn build(
        &self,
        text: &str,
        named: &BTreeMap<String, String>,
    ) -> tokenizers::Result<tokenizers::Tokenizer> {
        let mut tokenizer: tokenizers::Tokenizer = text.parse()?;
        // The file may hold settings from training, which would change a text unseen.
        tokenizer.with_padding(None).with_truncation(None)?;

        let is_llama_2 = self.config["tokenizer_class"]
            .as_str()
            .is_some_and(|it| it.starts_with("LlamaTokenizer"))
            && matches!(tokenizer.get_model(), ModelWrapper::BPE(model) if model.byte_fallback);
        if is_llama_2 {
            // transformers goes by the config here, whatever tokenizer.json says.
            let scheme = match (
                self.config["add_prefix_space"].as_bool(),
                self.config["legacy"].as_bool(),
            ) {
                (Some(false), _) => PrependScheme::Never,
                (_, Some(true)) => PrependScheme::Always,
                _ => PrependScheme::First,
            };
            tokenizer.with_normalizer(None::<NormalizerWrapper>)?;
            tokenizer.with_pre_tokenizer(Some(Metaspace::new('▁', scheme, false)));
        }

        // A named token is a control token, even if tokenizer.json has it in its vocabulary alone.
        let added = tokenizer.get_added_vocabulary().get_vocab();
        let missing = named
            .values()
            .filter(|text| !added.contains_key(*text) && tokenizer.token_to_id(text).is_some());
        let missing = Vec::from_iter(missing.map(|text| AddedToken::from(text, true)));
        if !missing.is_empty() {
            tokenizer.add_special_tokens(missing)?;
        }
        Ok(tokenizer)
    }

    /// Such as `bos_token`. Each is its text, or an object that holds it.
    fn named_tokens(&self) -> BTreeMap<String, String> {
        let entries = self.config.as_object().into_iter().flatten();
        let tokens = entries.filter(|(name, _)| name.ends_with("_token"));
        tokens
            .filter_map(|(name, token)| {
                Some((name.clone(), token.as_str().or(token["content"].as_str())?.into()))
            })
            .collect()
    }
}

fn template_in(config: &Value) -> Option<&str> {
    match &config["chat_template"] {
        Value::Array(named) => {
            named.iter().find(|entry| entry["name"] == "default")?["template"].as_str()
        }
        single => single.as_str(),
    }
}
