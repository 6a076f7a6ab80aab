//! Builds the tokenizer that a GGUF file describes.

use std::collections::{BTreeMap, HashMap};

use exla::BoxError;
use serde_json::{Value, from_value, json};
use tokenizers::models::bpe::{BPE, Vocab};
use tokenizers::{
    AddedToken, DecoderWrapper, NormalizerWrapper, PostProcessorWrapper, PreTokenizerWrapper,
};

use super::Gguf;
use crate::Result;
use crate::text::{Template, Tokenizer};

// The types of tokens.
const NORMAL: i32 = 1;
const UNKNOWN: i32 = 2;
const CONTROL: i32 = 3;
const USER_DEFINED: i32 = 4;

/// What ends a turn in the supported families. Many files name only the end of a text.
const ENDS_OF_TURNS: [&str; 5] =
    ["<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<end_of_turn>", "<|endoftext|>"];

/// How Llama 3 cuts text into words. Qwen differs in taking digits one by one.
const LLAMA_3_WORDS: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
const TEKKEN_WORDS: &str = r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+";

struct Vocabulary {
    tokens: Vec<String>,
    types: Vec<i32>,
}

/// A tokenizer's model, with its other stages as tokenizer.json would describe them.
struct Stages {
    model: BPE,
    normalizer: Value,
    pre_tokenizer: Value,
    decoder: Value,
    /// Unless the file says otherwise.
    adds_first_token: bool,
}

impl Gguf {
    pub fn tokenizer(&self) -> Result<Tokenizer> {
        self.build_tokenizer().map_err(|error| match error.downcast::<crate::Error>() {
            Ok(complete) => *complete,
            Err(cause) => self.unusable(format_args!("its tokenizer: {cause}")),
        })
    }

    fn build_tokenizer(&self) -> Result<Tokenizer, BoxError> {
        let tokens: Vec<String> = self.required("tokenizer.ggml.tokens")?;
        let types =
            self.optional("tokenizer.ggml.token_type")?.unwrap_or(vec![NORMAL; tokens.len()]);
        if types.len() != tokens.len() {
            return Err(format!("{} tokens have {} types", tokens.len(), types.len()).into());
        }
        let vocabulary = Vocabulary { tokens, types };
        let stages = match self.required::<String>("tokenizer.ggml.model")?.as_str() {
            "gpt2" => self.on_bytes(&vocabulary)?,
            "llama" => self.sentencepiece(&vocabulary)?,
            other => {
                return Err(
                    format!("the kind {other:.80?} is not supported, only gpt2 and llama").into()
                );
            }
        };

        let mut named = BTreeMap::new();
        for (key, name) in
            [("bos", "bos"), ("eos", "eos"), ("eot", "eot"), ("unknown", "unk"), ("padding", "pad")]
        {
            if let Some(id) = self.optional::<usize>(&format!("tokenizer.ggml.{key}_token_id"))? {
                let text =
                    vocabulary.tokens.get(id).ok_or(format!("there is no {key} token {id}"))?;
                named.insert(format!("{name}_token"), text.clone());
            }
        }
        let mut inner = tokenizers::Tokenizer::new(stages.model);
        inner.with_normalizer(from_value::<Option<NormalizerWrapper>>(stages.normalizer)?)?;
        inner.with_pre_tokenizer(from_value::<Option<PreTokenizerWrapper>>(stages.pre_tokenizer)?);
        inner.with_decoder(from_value::<Option<DecoderWrapper>>(stages.decoder)?);
        inner.add_tokens(vocabulary.added_tokens())?;
        let adds_first =
            self.optional("tokenizer.ggml.add_bos_token")?.unwrap_or(stages.adds_first_token);
        let adds_last = self.optional("tokenizer.ggml.add_eos_token")?.unwrap_or(false);
        let first = named.get("bos_token").filter(|_| adds_first);
        let last = named.get("eos_token").filter(|_| adds_last);
        let post_processor = surround(&inner, first, last)?;
        inner.with_post_processor(Some(post_processor));

        let is_control = |text: &&str| inner.get_added_vocabulary().is_special_token(text);
        let named_ends = ["eos_token", "eot_token"].into_iter().filter_map(|name| named.get(name));
        let ends =
            named_ends.map(String::as_str).chain(ENDS_OF_TURNS.into_iter().filter(is_control));
        let ends = ends.filter_map(|text| inner.token_to_id(text)).collect();
        let template =
            self.optional("tokenizer.chat_template")?.map(|source| Template::new(source, named));
        Ok(Tokenizer::new(inner, template, ends))
    }

    /// BPE on bytes, as in GPT-2, Llama 3, Qwen and SmolLM.
    fn on_bytes(&self, vocabulary: &Vocabulary) -> Result<Stages, BoxError> {
        let bytes = |cuts_words: bool| json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": cuts_words});
        let after = |first: Value, cuts_words| json!({"type": "Sequence", "pretokenizers": [first, bytes(cuts_words)]});
        let words = |pattern: &str| {
            after(
                json!({"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": false}),
                false,
            )
        };
        let kind: String = self.required("tokenizer.ggml.pre")?;
        let pre_tokenizer = match kind.as_str() {
            "gpt-2" => bytes(true),
            "smollm" => after(json!({"type": "Digits", "individual_digits": true}), true),
            "llama3" | "llama-v3" | "llama-bpe" => words(LLAMA_3_WORDS),
            "qwen2" | "deepseek-r1-qwen" => words(&LLAMA_3_WORDS.replace("{1,3}", "")),
            "tekken" => words(TEKKEN_WORDS),
            other => {
                return Err(format!("the tokenizer.ggml.pre {other:.80?} is not supported").into());
            }
        };
        let takes_whole_words = kind.starts_with("llama") || kind == "tekken";
        let mut merges = Vec::new();
        for merge in self.required::<Vec<String>>("tokenizer.ggml.merges")? {
            let (left, right) =
                merge.split_once(' ').ok_or_else(|| format!("{merge:.80?} is no merge"))?;
            merges.push((left.to_owned(), right.to_owned()));
        }
        let model = BPE::builder()
            .vocab_and_merges(vocabulary.ids(), merges)
            .ignore_merges(takes_whole_words);
        Ok(Stages {
            model: model.build()?,
            normalizer: if kind.contains("qwen") { json!({"type": "NFC"}) } else { Value::Null },
            pre_tokenizer,
            decoder: bytes(true),
            adds_first_token: takes_whole_words,
        })
    }

    /// As in Llama 2, Mistral and Gemma.
    fn sentencepiece(&self, vocabulary: &Vocabulary) -> Result<Stages, BoxError> {
        let scores: Vec<f64> = self.required("tokenizer.ggml.scores")?;
        let mut model =
            BPE::builder().vocab_and_merges(vocabulary.ids(), vocabulary.merges(&scores));
        if let Some(unknown) = vocabulary.types.iter().position(|&kind| kind == UNKNOWN) {
            model = model.unk_token(vocabulary.tokens[unknown].clone());
        }
        let replace =
            |from, to| json!({"type": "Replace", "pattern": {"String": from}, "content": to});
        let mut normalizers = vec![replace(" ", "▁")];
        if self.optional("tokenizer.ggml.add_space_prefix")?.unwrap_or(true) {
            normalizers.push(json!({"type": "Prepend", "prepend": "▁"}));
        }
        Ok(Stages {
            model: model.byte_fallback(true).fuse_unk(true).build()?,
            normalizer: json!({"type": "Sequence", "normalizers": normalizers}),
            pre_tokenizer: Value::Null,
            decoder: json!({"type": "Sequence", "decoders": [replace("▁", " "), {"type": "ByteFallback"}, {"type": "Fuse"}]}),
            adds_first_token: true,
        })
    }
}

impl Vocabulary {
    /// Of equal tokens, the first counts.
    fn ids(&self) -> Vocab {
        self.tokens.iter().enumerate().rev().map(|(id, text)| (text.clone(), id as u32)).collect()
    }

    fn added_tokens(&self) -> impl Iterator<Item = AddedToken> {
        let added = self
            .tokens
            .iter()
            .zip(&self.types)
            .filter(|(_, kind)| [UNKNOWN, CONTROL, USER_DEFINED].contains(kind));
        added.map(|(text, &kind)| AddedToken::from(text, kind != USER_DEFINED).normalized(false))
    }

    /// SentencePiece joins the neighbours that make the token with the best score.
    fn merges(&self, scores: &[f64]) -> Vec<(String, String)> {
        /// Longer ones would take time by the square of their length, and no real vocabulary has any.
        const LONGEST_TOKEN: usize = 256;
        let ids: HashMap<&str, usize> = self.tokens.iter().map(String::as_str).zip(0..).collect();
        let mut merges = Vec::new();
        for ((token, &kind), &score) in self.tokens.iter().zip(&self.types).zip(scores) {
            if kind != NORMAL || token.len() > LONGEST_TOKEN {
                continue;
            }
            let halves = token.char_indices().skip(1).map(|(at, _)| token.split_at(at));
            let known =
                halves.filter(|(left, right)| ids.contains_key(left) && ids.contains_key(right));
            merges.extend(known.map(|pair| (score, pair)));
        }
        merges.sort_by(|a, b| b.0.total_cmp(&a.0));
        merges.into_iter().map(|(_, (left, right))| (left.into(), right.into())).collect()
    }
}

/// The stage that puts these tokens around a text.
fn surround(
    tokenizer: &tokenizers::Tokenizer,
    first: Option<&String>,
    last: Option<&String>,
) -> Result<PostProcessorWrapper, BoxError> {
    let mut single = vec![json!({"Sequence": {"id": "A", "type_id": 0}})];
    let mut special = json!({});
    for (text, place) in [(last, 1), (first, 0)] {
        let Some(text) = text else { continue };
        single.insert(place, json!({"SpecialToken": {"id": text, "type_id": 0}}));
        special[text] = json!({"id": text, "ids": [tokenizer.token_to_id(text)], "tokens": [text]});
    }
    Ok(from_value(
        json!({"type": "TemplateProcessing", "single": single, "pair": single, "special_tokens": special}),
    )?)
}
