//! Small pieces of StableHLO text.

use std::fmt::{self, Display, Write as _};

use crate::data::ElementType;

/// Items with commas between them.
pub fn list(items: impl IntoIterator<Item: Display>) -> String {
    let items: Vec<_> = items.into_iter().collect();
    commas(&items, |item| item).to_string()
}

/// Like [`list`] for one part of each item, without making a string.
pub(super) fn commas<'a, T, D: Display>(items: &'a [T], part: impl Fn(&'a T) -> D) -> impl Display {
    fmt::from_fn(move |f| {
        for (index, item) in items.iter().enumerate() {
            if index > 0 {
                f.write_str(", ")?;
            }
            part(item).fmt(f)?;
        }
        Ok(())
    })
}

/// Any text as an MLIR string literal. No quote or line break is left inside it.
pub fn quoted(text: &str) -> impl Display {
    fmt::from_fn(move |f| {
        f.write_char('"')?;
        let is_plain = |byte: u8| matches!(byte, b' '..=b'~') && byte != b'"' && byte != b'\\';
        if text.bytes().all(is_plain) {
            f.write_str(text)?;
        } else {
            for byte in text.bytes() {
                match is_plain(byte) {
                    true => f.write_char(byte.into())?,
                    false => write!(f, "\\{byte:02X}")?,
                }
            }
        }
        f.write_char('"')
    })
}

/// A dictionary of attributes with a space before it, or nothing if there are none.
pub fn dictionary(attributes: &str) -> impl Display {
    fmt::from_fn(move |f| match attributes {
        "" => Ok(()),
        _ => write!(f, " {{{attributes}}}"),
    })
}

/// The layouts of a custom call's tensors of these ranks. Handlers read and write row-major memory,
/// and XLA would otherwise be free to choose.
pub(crate) fn row_major_layouts(ranks: impl Iterator<Item = usize>) -> String {
    list(ranks.map(|rank| match rank {
        0 => "dense<> : tensor<0xindex>".into(),
        _ => format!("dense<[{}]> : tensor<{rank}xindex>", list((0..rank).rev())),
    }))
}

pub(super) fn zero(element: ElementType) -> &'static str {
    match element {
        ElementType::Pred => "false",
        _ if element.is_complex() => "(0.0, 0.0)",
        _ if element.is_float() => "0.0",
        _ => "0",
    }
}

/// An array attribute of at least one number.
pub fn integers(numbers: &[i64]) -> String {
    format!("array<i64: {}>", list(numbers))
}
