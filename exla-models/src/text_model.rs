//! A language model with its tokenizer: text in, and text out.

use std::sync::Arc;

use exla::Client;
use serde_json::{Map, Value};

use crate::engine::{Neighbours, Weights};
use crate::files::ModelFiles;
use crate::sampling::GenerationConfig;
use crate::text::{TokenizerFiles, most_bytes};
use crate::{
    Checkpoint, Decoder, Engine, Error, Generation, LoadOptions, Message, Result, Sampling,
    Tokenizer, families,
};

/// A language model that is ready for requests, from any number of threads and tasks. Clones share it.
#[derive(Clone, Debug)]
pub struct TextModel {
    engine: Engine,
    text: TextSettings,
}

/// A language model that has been read, and is on no device yet. Reading needs no plugin, so the
/// two can load side by side.
#[derive(Debug)]
pub struct HostModel {
    weights: Weights,
    text: TextSettings,
    options: LoadOptions,
}

#[derive(Clone, Debug)]
struct TextSettings {
    tokenizer: Arc<Tokenizer>,
    /// The tokens with which the model ends a text.
    ends: Vec<u32>,
    /// What generation_config.json asks for. Only chats use it, so only they fail over it.
    sampling: Result<Sampling>,
}

/// The tokens that an answer follows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Prompt {
    /// There must be at least one.
    pub tokens: Vec<u32>,
    /// Whether the end of a turn ends the answer too.
    pub is_chat: bool,
}

type LoadWeights = fn(&mut Checkpoint) -> Result<Weights>;

impl HostModel {
    /// Finds a model as [`TextModel::load`] does, and reads it.
    pub fn read(model: &str, options: &LoadOptions) -> Result<Self> {
        Self::read_with(model, options, families::decoder_for)
    }

    /// The same for an architecture of your own.
    pub fn read_as<D: Decoder>(model: &str, options: &LoadOptions) -> Result<Self> {
        Self::read_with(model, options, |_| Ok(Weights::load::<D>))
    }

    fn read_with(
        model: &str,
        options: &LoadOptions,
        choose: fn(&Value) -> Result<LoadWeights>,
    ) -> Result<Self> {
        let files = ModelFiles::find(model, options)?;
        let mut checkpoint = Checkpoint::of(&files, options, |config| choose(config).map(drop))?;
        let config: Value = checkpoint.config()?;
        let (generation, parse_tokenizer): (
            GenerationConfig,
            Box<dyn FnOnce() -> Result<Tokenizer> + Send>,
        ) = match &files {
            ModelFiles::Folder(folder) => {
                let fetched = TokenizerFiles::fetch(folder)?;
                (folder.json_or_default("generation_config.json")?, Box::new(|| fetched.parse()))
            }
            ModelFiles::Gguf(file) => {
                (checkpoint.parse(&file.generation_config()?)?, Box::new(|| file.tokenizer()))
            }
        };
        let load = choose(&config)?;
        let (weights, tokenizer) = std::thread::scope(|scope| {
            let tokenizer = scope.spawn(parse_tokenizer);
            (load(&mut checkpoint), tokenizer.join())
        });
        let weights = weights?;
        let tokenizer = tokenizer
            .map_err(|_| Error::Model(format!("the tokenizer of {model} is damaged")))??;

        let mut ends = generation.ends(&config)?;
        if ends.is_empty() {
            ends.extend(tokenizer.inner.token_to_id("<|endoftext|>"));
        }
        let text =
            TextSettings { tokenizer: Arc::new(tokenizer), ends, sampling: generation.sampling() };
        Ok(Self { weights, text, options: options.clone() })
    }

    /// Puts it on the client's device.
    pub fn start(self, client: &Client) -> Result<TextModel> {
        self.start_beside(Neighbours::default(), client)
    }

    pub(crate) fn start_beside(self, neighbours: Neighbours, client: &Client) -> Result<TextModel> {
        let engine = Engine::beside(neighbours, client, self.weights, &self.options)?;
        Ok(TextModel { engine, text: self.text })
    }

    pub(crate) fn bytes(&self) -> usize {
        self.weights.bytes()
    }
}

impl TextModel {
    /// Loads a model of one of the [`families`], and downloads it first if need be.
    ///
    /// `model` is a folder, a GGUF file, `OWNER/NAME` on the hub, or `OWNER/NAME/FILE.gguf` there.
    /// The last two may end with `@REVISION`.
    pub fn load(client: &Client, model: &str, options: &LoadOptions) -> Result<Self> {
        HostModel::read(model, options)?.start(client)
    }

    /// Starts the assistant's answer. What `sampling` leaves open is as the model's generation_config.json has it.
    pub fn chat(&self, messages: &[Message], sampling: Sampling) -> Result<Generation> {
        self.generate(self.chat_prompt(messages)?, sampling.or(self.own_sampling()?))
    }

    /// A text to be continued.
    pub fn prompt(&self, text: &str) -> Result<Prompt> {
        self.check_bytes(text.len())?;
        Ok(Prompt { tokens: self.text.tokenizer.encode(text)?, is_chat: false })
    }

    /// A conversation, up to where the assistant goes on.
    pub fn chat_prompt(&self, messages: &[Message]) -> Result<Prompt> {
        self.chat_prompt_with(messages, &Map::new())
    }

    /// The same with more variables for the template, such as `tools` or `enable_thinking`.
    pub fn chat_prompt_with(
        &self,
        messages: &[Message],
        variables: &Map<String, Value>,
    ) -> Result<Prompt> {
        let as_json = serde_json::to_vec(&(messages, variables)).expect("they are plain data");
        self.check_bytes(as_json.len())?;
        let rendered = self.text.tokenizer.render_chat(messages, variables)?;
        self.check_bytes(rendered.len())?;
        Ok(Prompt { tokens: self.text.tokenizer.encode_rendered(&rendered)?, is_chat: true })
    }

    /// Starts an answer with these settings alone.
    ///
    /// # Errors
    /// A request that could never run is refused here, as by [`Engine::check`].
    pub fn generate(&self, prompt: Prompt, sampling: Sampling) -> Result<Generation> {
        Ok(self.generate_all([(prompt, sampling)])?.remove(0))
    }

    /// Starts several, which then share their first step. If one is refused, none starts.
    pub fn generate_all(
        &self,
        requests: impl IntoIterator<Item = (Prompt, Sampling)>,
    ) -> Result<Vec<Generation>> {
        let tokenizer = &self.text.tokenizer;
        let mut stops = Vec::new();
        let answers =
            self.engine.submit_all(requests.into_iter().map(|(prompt, mut sampling)| {
                stops.push(sampling.stop.clone());
                // A control token leaves no text in which its name could be found.
                let named = sampling.stop.iter().filter_map(|it| tokenizer.inner.token_to_id(it));
                sampling.stop_tokens.extend(named.filter(|&it| tokenizer.bytes(it).is_empty()));
                if !sampling.ignores_end {
                    sampling.stop_tokens.extend(self.ends(prompt.is_chat));
                }
                (prompt.tokens, sampling)
            }))?;
        let as_text = |(tokens, stops)| Generation::new(tokens, tokenizer.clone(), stops);
        Ok(answers.into_iter().zip(stops).map(as_text).collect())
    }

    /// Compiles each size of step now, so that no chat with the model's own settings waits for that.
    pub fn warm_up(&self) -> Result<()> {
        self.engine.warm_up(self.own_sampling()?)
    }

    /// Its tokenizer.
    pub fn tokenizer(&self) -> &Tokenizer {
        &self.text.tokenizer
    }

    /// The engine that runs it.
    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// What its generation_config.json asks for.
    pub(crate) fn own_sampling(&self) -> Result<&Sampling> {
        self.text.sampling.as_ref().map_err(Clone::clone)
    }

    /// The tokens that end an answer.
    pub(crate) fn ends(&self, is_chat: bool) -> impl Iterator<Item = u32> {
        let ends_of_turns = self.text.tokenizer.ends_of_turns.iter().filter(move |_| is_chat);
        self.text.ends.iter().chain(ends_of_turns).copied()
    }

    pub(crate) fn check_bytes(&self, bytes: usize) -> Result<()> {
        let (tokens, what) = self.engine.longest();
        let limit = most_bytes(tokens);
        if bytes > limit {
            return Err(Error::Oversize { bytes, limit, tokens, what });
        }
        Ok(())
    }
}
