//! The filter `tojson` as transformers has it, which is Python's `json.dumps`. Jinja's own escapes
//! as for HTML, and so gives other tokens.

use std::fmt::Write;

use minijinja::value::{Kwargs, ValueKind};
use minijinja::{Error, Value};

use super::template::failure;

const MOST_DEPTH: usize = 128;
/// Indenting can make a small value hundreds of times as long.
const MOST_BYTES: usize = 8 << 20;

struct Style {
    ensure_ascii: bool,
    sort_keys: bool,
    indent: Option<usize>,
    after_item: String,
    after_key: String,
}

pub(super) fn tojson(value: &Value, options: Kwargs) -> Result<String, Error> {
    let indent: Option<u8> = options.get("indent")?;
    let usual = vec![if indent.is_some() { "," } else { ", " }.into(), ": ".into()];
    let separators: Vec<String> = options.get::<Option<_>>("separators")?.unwrap_or(usual);
    let [after_item, after_key] =
        separators.try_into().map_err(|_| failure("separators must be two"))?;
    let style = Style {
        ensure_ascii: options.get::<Option<_>>("ensure_ascii")?.unwrap_or(false),
        sort_keys: options.get::<Option<_>>("sort_keys")?.unwrap_or(false),
        indent: indent.map(usize::from),
        after_item,
        after_key,
    };
    options.assert_all_used()?;
    let mut json = String::new();
    style.write(value, 0, &mut json)?;
    Ok(json)
}

impl Style {
    fn write(&self, value: &Value, depth: usize, json: &mut String) -> Result<(), Error> {
        match value.kind() {
            _ if depth > MOST_DEPTH => {
                return Err(failure("a value is nested too deeply for JSON"));
            }
            _ if json.len() > MOST_BYTES => {
                return Err(failure(format_args!("a value has over {MOST_BYTES} bytes as JSON")));
            }
            ValueKind::None => *json += "null",
            ValueKind::Bool => *json += if value.is_true() { "true" } else { "false" },
            ValueKind::Number => *json += &value.to_string(),
            ValueKind::String => self.write_string(&value.to_string(), json),
            ValueKind::Map | ValueKind::Seq | ValueKind::Iterable => {
                self.write_items(value, depth, json)?
            }
            other => {
                return Err(failure(format_args!("JSON has no form for a value that is {other}")));
            }
        }
        Ok(())
    }

    fn write_items(&self, all: &Value, depth: usize, json: &mut String) -> Result<(), Error> {
        let is_map = all.kind() == ValueKind::Map;
        let mut items = Vec::from_iter(all.try_iter()?);
        if is_map && self.sort_keys {
            items.sort();
        }
        let new_line = |depth: usize| {
            self.indent.map_or(String::new(), |indent| format!("\n{:1$}", "", indent * depth))
        };
        json.push(if is_map { '{' } else { '[' });
        for (number, item) in items.iter().enumerate() {
            if number > 0 {
                *json += &self.after_item;
            }
            *json += &new_line(depth + 1);
            if is_map {
                self.write_string(&item.to_string(), json);
                *json += &self.after_key;
                self.write(&all.get_item(item)?, depth + 1, json)?;
            } else {
                self.write(item, depth + 1, json)?;
            }
        }
        if !items.is_empty() {
            *json += &new_line(depth);
        }
        json.push(if is_map { '}' } else { ']' });
        Ok(())
    }

    fn write_string(&self, text: &str, json: &mut String) {
        for letter in serde_json::Value::from(text).to_string().chars() {
            if letter <= '~' || letter == super::BREAK || !self.ensure_ascii {
                json.push(letter);
                continue;
            }
            for unit in letter.encode_utf16(&mut [0; 2]) {
                write!(json, "\\u{unit:04x}").expect("a string takes any text");
            }
        }
    }
}
