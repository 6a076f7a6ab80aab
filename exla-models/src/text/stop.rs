//! Ends a text before the first of some strings, however it is cut into pieces.

#[derive(Clone, Debug)]
pub(crate) struct StopStrings {
    stops: Vec<String>,
    /// It may be the start of a stop string.
    held: String,
}

impl StopStrings {
    pub fn new(stops: Vec<String>) -> Self {
        Self { stops, held: String::new() }
    }

    /// Gives the text that is now sure to count, and says whether a stop string follows it.
    pub fn push(&mut self, text: &str) -> (String, bool) {
        self.held += text;
        // The one that is complete first wins, as it would if the text came letter by letter.
        let found = self
            .stops
            .iter()
            .filter_map(|stop| self.held.find(stop).map(|start| (start + stop.len(), start)));
        if let Some((_, start)) = found.min() {
            self.held.truncate(start);
            return (self.finish(), true);
        }
        let may_begin_stop =
            |start: &usize| self.stops.iter().any(|stop| stop.starts_with(&self.held[*start..]));
        let start = self.held.char_indices().map(|(start, _)| start).find(may_begin_stop);
        let rest = self.held.split_off(start.unwrap_or(self.held.len()));
        (std::mem::replace(&mut self.held, rest), false)
    }

    pub fn finish(&mut self) -> String {
        std::mem::take(&mut self.held)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pieces_do_not_matter() {
        for (text, stops, expected) in [
            ("one aab two", &["ab"][..], "one a"),
            ("é鳥猫 end", &["猫 e", "zz"], "é鳥"),
            ("abcd", &["abcd", "bc"], "a"),
            ("almost sto", &["stop"], "almost sto"),
        ] {
            let letters = Vec::from_iter(text.chars());
            for length in 1..=letters.len() {
                let mut filter = StopStrings::new(stops.iter().map(|&stop| stop.into()).collect());
                let mut found = String::new();
                for piece in letters.chunks(length) {
                    let (sure, has_stopped) = filter.push(&String::from_iter(piece));
                    found += &sure;
                    if has_stopped {
                        break;
                    }
                }
                assert_eq!(found + &filter.finish(), expected);
            }
        }
    }
}
