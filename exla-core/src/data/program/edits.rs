//! Changes to a text, which are collected first and then made all at once.

use std::ops::Range;

/// The new texts hold no line breaks, so the plugin's messages keep their line numbers.
#[derive(Default)]
pub(crate) struct Edits(Vec<(Range<usize>, String)>);

impl Edits {
    pub fn replace(&mut self, place: Range<usize>, text: impl Into<String>) {
        self.0.push((place, text.into()));
    }

    pub fn insert(&mut self, place: usize, text: impl Into<String>) {
        self.replace(place..place, text);
    }

    pub fn apply(mut self, source: &str) -> String {
        self.0.sort_by_key(|(place, _)| (place.start, place.end));
        let mut text = String::with_capacity(source.len());
        let mut copied = 0;
        for (place, replacement) in self.0 {
            // Two edits overlap only in a text that the plugin will refuse.
            if place.start >= copied {
                text.extend([&source[copied..place.start], &replacement]);
                copied = place.end;
            }
        }
        text + &source[copied..]
    }
}
