//! Runs an encoder on texts that are packed end to end, so that no arithmetic is spent on padding.

use std::collections::BTreeMap;

use exla::prelude::*;
use tokenizers::{Encoding, PostProcessor, Token};

use crate::decoder::row_type;
use crate::error::{fail, require};
use crate::families::bert::{Bert, Config, Packed};
use crate::files::{Folder, ModelFiles};
use crate::text::{TokenizerFiles, cannot_tokenize, most_bytes};
use crate::{Checkpoint, Error, LoadOptions, Result};

/// The tokens of a full batch, unless one text has more. Batches are padded to a power of two.
pub(crate) const BATCH_TOKENS: usize = 512;
const SMALLEST_BATCH: usize = 16;

pub(super) struct Encoder {
    pub config: Config,
    /// The most tokens in a text.
    pub longest: usize,
    truncates: bool,
    tokenizer: tokenizers::Tokenizer,
    weights: Bert<Buffer>,
    encode: Jit<'static, (Packed<Expr>, Bert<Expr>), Expr>,
}

impl Encoder {
    /// `longest` is the repository's own limit, if it has one beside its tokenizer's.
    pub fn load(
        client: &Client,
        files: &ModelFiles,
        longest: Option<usize>,
        options: &LoadOptions,
    ) -> Result<Self> {
        require!(
            options.adapter.is_none(),
            Model,
            "an adapter needs a language model, and this is an encoder"
        );
        let mut checkpoint = Checkpoint::of(files, options, Config::check)?;
        let config: Config = checkpoint.config()?;
        let fetched = TokenizerFiles::fetch(folder(files)?)?;
        let of_tokenizer =
            fetched.config["model_max_length"].as_u64().map(|length| length as usize);
        let longest = longest.or(of_tokenizer).unwrap_or(usize::MAX).min(config.longest());
        require!(longest >= 8, Model, "the model takes only {longest} tokens");
        let tokenizer = fetched.parse()?.inner;
        let weights = config.load(&mut checkpoint)?;
        let rows = row_type(client, &weights.leaves());
        let weights = client.upload(weights)?;
        let encode = client.jit(move |(texts, model): (_, Bert<Expr>)| model.encode(texts, rows));
        Ok(Self { config, longest, truncates: options.truncate, tokenizer, weights, encode })
    }

    /// A text's own tokens, to be given to [`frame`](Self::frame). `index` is for the error of one that is too long.
    pub fn tokenize(&self, index: usize, text: &str) -> Result<Vec<u32>> {
        let limit = most_bytes(self.longest);
        if text.len() > limit && !self.truncates {
            return Err(Error::TooLong { index, length: text.len(), limit, unit: "bytes" });
        }
        let text = &text[..text.floor_char_boundary(limit)];
        Ok(self.tokenizer.encode_fast(text, false).map_err(cannot_tokenize)?.get_ids().into())
    }

    /// One text or a pair, with the tokens that the model expects around them.
    pub fn frame(&self, index: usize, first: &[u32], second: Option<&[u32]>) -> Result<Encoding> {
        let processor = self.tokenizer.get_post_processor();
        let added = processor.map_or(0, |it| it.added_tokens(second.is_some()));
        let lengths = [first.len(), second.map_or(0, <[u32]>::len)];
        let length = lengths[0] + lengths[1] + added;
        if length > self.longest && !self.truncates {
            return Err(Error::TooLong { index, length, limit: self.longest, unit: "tokens" });
        }
        let [for_first, for_second] = shares(lengths, self.longest.saturating_sub(added));
        let start_of = |text: &[u32], most, kind| {
            let tokens = text.iter().take(most).map(|&id| Token::new(id, String::new(), (0, 0)));
            Encoding::from_tokens(tokens.collect(), kind)
        };
        let first = start_of(first, for_first, 0);
        let second = second.map(|text| start_of(text, for_second, 1));
        let encoding = self.tokenizer.post_process(first, second, true).map_err(cannot_tokenize)?;
        let Some(&highest) = encoding.get_ids().iter().max() else {
            fail!(Request, "a text has no tokens")
        };
        let vocabulary = self.config.vocab_size;
        require!(
            (highest as usize) < vocabulary,
            Model,
            "the tokenizer gives the token {highest}, but the model has only {vocabulary}"
        );
        Ok(encoding)
    }

    /// Gives what `reduce` makes of each text's rows, one for each of its tokens.
    pub fn run<T>(
        &self,
        texts: &[Encoding],
        reduce: impl Fn(std::slice::ChunksExact<'_, f32>) -> T,
    ) -> Result<Vec<T>> {
        let mut results = BTreeMap::new();
        for batch in batches(texts.iter().map(Encoding::len)) {
            let packed = self.pack(batch.iter().map(|&number| &texts[number]));
            let output = self.encode.call((packed, &self.weights))?.to_host()?;
            let width = output.spec().dims()[1];
            let mut rest = output.as_slice::<f32>()?;
            for number in batch {
                let own = rest
                    .split_off(..texts[number].len() * width)
                    .expect("the batch has all its texts");
                if !own.iter().fold(true, |all, number| all & number.is_finite()) {
                    return Err(Error::NotFinite);
                }
                results.insert(number, reduce(own.chunks_exact(width)));
            }
        }
        Ok(results.into_values().collect())
    }

    fn pack<'a>(&self, texts: impl Iterator<Item = &'a Encoding>) -> Packed<Tensor> {
        let has_types = self.config.type_vocab_size != Some(1);
        let padding = self.config.padding();
        let mut packed = Packed::<Vec<i32>>::default();
        for text in texts {
            let mut place = padding.map_or(-1, |token| token as i32);
            for (position, (&token, &kind)) in
                (0..).zip(text.get_ids().iter().zip(text.get_type_ids()))
            {
                let is_padding = Some(token) == padding;
                place += i32::from(!is_padding);
                packed.tokens.push(token as i32);
                packed.types.push(if has_types { kind as i32 } else { 0 });
                packed.positions.push(position);
                packed.places.push(if is_padding { token as i32 } else { place });
            }
        }
        // Each token of padding is at position 0, and so a text of its own.
        let length = packed.tokens.len().next_power_of_two().max(SMALLEST_BATCH);
        let [tokens, types, positions, places] =
            [packed.tokens, packed.types, packed.positions, packed.places].map(|mut column| {
                column.resize(length, 0);
                Tensor::from(column)
            });
        Packed { tokens, types, positions, places }
    }
}

/// How many tokens each of two texts may keep. As in transformers, the longer is cut first.
fn shares([first, second]: [usize; 2], room: usize) -> [usize; 2] {
    let shorter = first.min(second).min(room / 2);
    if first > second { [room - shorter, shorter] } else { [shorter, room - shorter] }
}

pub(super) fn folder(files: &ModelFiles) -> Result<&Folder> {
    match files {
        ModelFiles::Folder(folder) => Ok(folder),
        ModelFiles::Gguf(file) => Err(Error::unusable(
            file.path.display(),
            "an encoder is read from safetensors, and not from GGUF",
        )),
    }
}

/// The texts' numbers, batch by batch. Each batch takes the longest text that still fits, again and again.
pub(crate) fn batches(lengths: impl Iterator<Item = usize>) -> Vec<Vec<usize>> {
    let mut left = std::collections::BTreeSet::from_iter(lengths.zip(0..));
    let mut batches = Vec::new();
    while let Some(&(longest, _)) = left.last() {
        let mut room = longest.next_power_of_two().max(BATCH_TOKENS);
        let mut batch = Vec::new();
        while let Some(&(length, number)) = left.range(..=(room, usize::MAX)).next_back() {
            left.remove(&(length, number));
            batch.push(number);
            room -= length;
        }
        batches.push(batch);
    }
    batches
}
