//! One answer as text. It is made on the thread that reads it.

use std::sync::Arc;

use crate::engine::{Canceller, Finish, Token, Tokens, Usage};
use crate::text::{StopStrings, Utf8Stream};
use crate::{Result, Tokenizer};

/// The next part of an answer.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Piece {
    /// It may be empty: a part of a character is held back, and so is what may begin a stop string.
    pub text: String,
    /// Only a last piece, which brings the text that was held back, has none. A token of a scored
    /// prompt comes without text.
    pub token: Option<Token>,
}

/// The pieces of one answer, as they come. Dropping it cancels the request.
///
/// An error is the last item.
#[derive(Debug)]
#[must_use = "dropping it cancels the request"]
pub struct Generation {
    tokens: Tokens,
    tokenizer: Arc<Tokenizer>,
    characters: Utf8Stream,
    stops: StopStrings,
}

impl Generation {
    pub(crate) fn new(tokens: Tokens, tokenizer: Arc<Tokenizer>, stops: Vec<String>) -> Self {
        Self {
            tokens,
            tokenizer,
            characters: Utf8Stream::default(),
            stops: StopStrings::new(stops),
        }
    }

    /// Like [`next`](Iterator::next), without blocking the thread. Dropping the future loses nothing.
    pub async fn next_async(&mut self) -> Option<Result<Piece>> {
        let token = self.tokens.next_async().await;
        self.piece(token)
    }

    /// Waits for all the text that is still to come.
    pub fn text(&mut self) -> Result<String> {
        self.map(|piece| Ok(piece?.text)).collect()
    }

    /// Why the answer ended, once it has without an error.
    pub fn finish(&self) -> Option<Finish> {
        self.tokens.finish()
    }

    /// The counts so far.
    pub fn usage(&self) -> Usage {
        self.tokens.usage()
    }

    /// A handle that ends this answer from another thread.
    pub fn canceller(&self) -> Canceller {
        self.tokens.canceller()
    }

    fn piece(&mut self, token: Option<Result<Token>>) -> Option<Result<Piece>> {
        let token = match token.transpose() {
            Ok(token) => token,
            Err(error) => {
                self.drop_held_text();
                return Some(Err(error));
            }
        };
        let characters = match &token {
            Some(token) if token.is_in_prompt => String::new(),
            Some(token) => self.characters.push(&self.tokenizer.bytes(token.id)),
            None => self.characters.finish(),
        };
        let (mut text, has_stopped) = self.stops.push(&characters);
        if has_stopped {
            self.tokens.stop();
            self.drop_held_text();
        }
        if token.is_none() {
            text += &self.stops.finish();
        }
        (token.is_some() || !text.is_empty()).then_some(Ok(Piece { text, token }))
    }

    fn drop_held_text(&mut self) {
        self.characters.finish();
        self.stops.finish();
    }
}

impl Iterator for Generation {
    type Item = Result<Piece>;

    fn next(&mut self) -> Option<Self::Item> {
        let token = self.tokens.next();
        self.piece(token)
    }
}
