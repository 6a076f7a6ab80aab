//! From tokens to bytes, and from bytes to text as they come. A token may be a part of a character.

use tokenizers::{Decoder, DecoderWrapper};

use super::Tokenizer;

impl Tokenizer {
    /// The bytes that a token adds to a text. A control token has none.
    pub fn bytes(&self, token: u32) -> Vec<u8> {
        let text = self.inner.id_to_token(token);
        let Some(text) =
            text.filter(|text| !self.inner.get_added_vocabulary().is_special_token(text))
        else {
            return Vec::new();
        };
        let Some(decoder) = self.inner.get_decoder() else { return format!(" {text}").into() };
        if has_stage(decoder, |stage| matches!(stage, DecoderWrapper::ByteLevel(_))) {
            return text.chars().map(byte_of).collect::<Option<_>>().unwrap_or_else(|| text.into());
        }
        if has_stage(decoder, |stage| matches!(stage, DecoderWrapper::ByteFallback(_)))
            && let Some(digits) = text.strip_prefix("<0x").and_then(|rest| rest.strip_suffix('>'))
            && let Ok(byte) = u8::from_str_radix(digits, 16)
        {
            return vec![byte];
        }
        // Some decoders drop the space that a text begins with, so the token comes second.
        let decoded = decoder.decode(vec!["a".into(), text.clone()]).unwrap_or(text);
        decoded.strip_prefix('a').unwrap_or(&decoded).into()
    }
}

fn has_stage(decoder: &DecoderWrapper, is_wanted: fn(&DecoderWrapper) -> bool) -> bool {
    match decoder {
        DecoderWrapper::Sequence(stages) => {
            stages.get_decoders().iter().any(|it| has_stage(it, is_wanted))
        }
        stage => is_wanted(stage),
    }
}

/// GPT-2 writes a printable byte as itself, and the others, in order, as the characters from 256 on.
fn byte_of(letter: char) -> Option<u8> {
    match u32::from(letter) {
        code @ (33..=126 | 161..=172 | 174..=255) => Some(code as u8),
        code @ 256..=288 => Some((code - 256) as u8),
        code @ 289..=322 => Some((code - 289 + 127) as u8),
        323 => Some(173),
        _ => None,
    }
}

/// Holds back the start of a character. A byte that can be part of none becomes U+FFFD.
#[derive(Debug, Default)]
pub(crate) struct Utf8Stream {
    held: Vec<u8>,
}

impl Utf8Stream {
    pub fn push(&mut self, bytes: &[u8]) -> String {
        self.held.extend(bytes);
        let last = self.held.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        let may_go_on = str::from_utf8(last).is_err_and(|error| error.error_len().is_none());
        let rest = self.held.split_off(self.held.len() - if may_go_on { last.len() } else { 0 });
        String::from_utf8_lossy(&std::mem::replace(&mut self.held, rest)).into()
    }

    pub fn finish(&mut self) -> String {
        String::from_utf8_lossy(&std::mem::take(&mut self.held)).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_in_any_pieces_give_what_they_give_whole() {
        let bytes =
            ["é鳥".as_bytes(), &[0xff, b'a', 0xe9, 0xb3, b'b'], "🐈".as_bytes(), &[0xf0, 0x9f]]
                .concat();
        for length in 1..=bytes.len() {
            let mut stream = Utf8Stream::default();
            let text = String::from_iter(bytes.chunks(length).map(|piece| stream.push(piece)));
            assert_eq!(text + &stream.finish(), String::from_utf8_lossy(&bytes));
        }
    }

    #[test]
    fn every_byte_has_one_letter() {
        let alphabet = tokenizers::pre_tokenizers::byte_level::ByteLevel::alphabet();
        let mut bytes = Vec::from_iter(alphabet.into_iter().filter_map(byte_of));
        bytes.sort_unstable();
        assert_eq!(bytes, Vec::from_iter(0..=255));
        assert_eq!(['Ġ', 'Ċ', 'ł'].map(byte_of), [b' ', b'\n', 160].map(Some));
    }
}
