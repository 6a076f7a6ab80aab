//! Answers that fit a JSON schema or a grammar, by way of llguidance.

mod limits;

use std::fmt;
use std::sync::Arc;

use llguidance::api::TopLevelGrammar;
use llguidance::toktrie::{ApproximateTokEnv, SimpleVob, TokEnv, TokRxInfo, TokTrie};
use llguidance::{Matcher, ParserFactory};
use serde_json::{Value, json};

use crate::error::{fail, require};
use crate::{Constraint, Error, Result, TextModel};

/// In a schema as JSON, or in a grammar with all its schemas.
const MOST_BYTES: usize = 128 << 10;
/// Enough for the deepest schema, also without optimization.
const STACK_BYTES: usize = 64 << 20;
/// A state takes up to 2 KB.
const MOST_LEXER_STATES: usize = 20_000;

/// Compiles schemas and grammars for one model's tokens. Making it takes a moment, so keep it.
pub struct GrammarCompiler(ParserFactory);

/// A [`Constraint`] under which a text fits a schema or a grammar, unless its tokens run out.
pub struct Grammar {
    matcher: Matcher,
    allowed: SimpleVob,
}

impl GrammarCompiler {
    /// For the answers of a chat with this model.
    pub fn new(model: &TextModel) -> Result<Self> {
        let count = model.engine().sizes().vocabulary as u32;
        let ends = Vec::from_iter(model.ends(true).filter(|&token| token < count));
        let Some(&first_end) = ends.first() else {
            fail!(Request, "the model has no token that ends a text, so it can follow no grammar");
        };
        let spelling = |token| match model.tokenizer().bytes(token) {
            bytes if bytes.is_empty() || ends.contains(&token) => {
                [&[TokTrie::SPECIAL_TOKEN_MARKER], format!("<{token}>").as_bytes()].concat()
            }
            bytes => bytes,
        };
        let spellings = Vec::from_iter((0..count).map(spelling));
        let trie = TokTrie::from(&TokRxInfo::new(count, first_end), &spellings);
        let tokens: TokEnv = Arc::new(ApproximateTokEnv::new(trie.with_eos_tokens(&ends)));
        let mut factory = ParserFactory::new_simple(&tokens).map_err(cannot_follow)?;
        factory.quiet();
        factory.limits_mut().max_lexer_states = MOST_LEXER_STATES;
        factory.limits_mut().verbose_errors = false;
        Ok(Self(factory))
    }

    /// JSON that fits the schema, on one line. A keyword that cannot be enforced is an error that names it.
    pub fn json_schema(&self, schema: &Value) -> Result<Grammar> {
        self.rule(&json_rule(schema, true)?)
    }

    pub(crate) fn rule(&self, rule: &str) -> Result<Grammar> {
        self.lark(&format!("start: {rule}"))
    }

    /// A grammar in llguidance's form of Lark, of up to 128 KiB.
    pub fn lark(&self, grammar: &str) -> Result<Grammar> {
        check_bytes(grammar.len())?;
        std::thread::scope(|scope| {
            let builder = std::thread::Builder::new().stack_size(STACK_BYTES);
            let thread = builder.spawn_scoped(scope, || self.compile(grammar));
            let compiled = thread.map_err(exla::Error::from)?.join();
            compiled.unwrap_or_else(|_| Err(cannot_follow("its compiler has failed")))
        })
    }

    fn compile(&self, grammar: &str) -> Result<Grammar> {
        let parser = self.0.create_parser(TopLevelGrammar::from_lark(grammar.into()));
        let mut matcher = Matcher::new(Ok(parser.map_err(cannot_follow)?));
        let allowed = matcher.compute_mask_or_eos().map_err(cannot_follow)?;
        Ok(Grammar { matcher, allowed })
    }
}

/// For a grammar, or for schemas as JSON.
pub(crate) fn check_bytes(length: usize) -> Result<()> {
    require!(
        length <= MOST_BYTES,
        Request,
        "the schema or grammar has {length} bytes, and the limit is {MOST_BYTES}"
    );
    Ok(())
}

/// A schema as a part of a grammar. Unless it `is_strict`, what cannot be enforced is left out.
pub(crate) fn json_rule(schema: &Value, is_strict: bool) -> Result<String> {
    check_bytes(schema.to_string().len())?;
    let mut schema = match schema {
        Value::Object(_) => schema.clone(),
        Value::Bool(true) => json!({}),
        _ => fail!(Request, "a schema must be a JSON object"),
    };
    limits::check(&schema)?;
    // Where white space is free, a small model may write nothing else.
    schema["x-guidance"] = json!({
        "whitespace_flexible": false,
        "item_separator": ", ",
        "key_separator": ": ",
        "lenient": !is_strict,
        "coerce_one_of": !is_strict,
    });
    Ok(format!("%json {schema}"))
}

impl Constraint for Grammar {
    fn forbid(&self, biases: &mut [f32]) {
        self.allowed.iter_unset_entries(|token| {
            if let Some(bias) = biases.get_mut(token) {
                *bias = f32::NEG_INFINITY;
            }
        });
    }

    fn advance(&mut self, token: u32) -> Result<()> {
        self.matcher.consume_token(token).map_err(cannot_follow)?;
        self.allowed = self.matcher.compute_mask_or_eos().map_err(cannot_follow)?;
        Ok(())
    }

    fn fork(&self) -> Box<dyn Constraint> {
        // A plain clone shares its lexer, whose limit on states would then count for all requests.
        Box::new(Self { matcher: self.matcher.deep_clone(), allowed: self.allowed.clone() })
    }
}

/// Further lines quote the grammar.
fn cannot_follow(cause: impl fmt::Display) -> Error {
    let cause = cause.to_string();
    let first_line = cause.lines().next().unwrap_or_default();
    Error::Request(format!("cannot follow the schema or grammar: {first_line}"))
}

impl fmt::Debug for GrammarCompiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("GrammarCompiler")
    }
}

impl fmt::Debug for Grammar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Grammar").field("allowed", &self.allowed.num_set()).finish()
    }
}
