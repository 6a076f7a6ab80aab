//! Keeps a list of all that the `exla` crate offers, so that a change to it shows in a diff.
//!
//! The list is read from rustdoc's pages. Its JSON would be tidier, but it is unstable, and leaves
//! out what a crate re-exports from others, which here is nearly everything.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use regex::Regex;

use crate::workspace;

const LIST: &str = "exla/api.txt";

pub fn record(check: bool) -> Result<()> {
    let pages = workspace::target().join("doc/exla");
    // Rustdoc leaves the page of a removed item behind, and Cargo notices only a missing index.
    let _ = fs::remove_dir_all(&pages);
    workspace::run(&mut workspace::cargo(&format!(
        "doc --quiet {} --no-deps",
        workspace::FEATURES
    )))?;
    let mut offered = BTreeSet::new();
    Patterns::new()?.read_module(&pages, "exla", &mut offered)?;

    let path = workspace::root().join(LIST);
    let listed: BTreeSet<_> = fs::read_to_string(&path)?.lines().map(String::from).collect();
    let changed = lines(listed.symmetric_difference(&offered));
    ensure!(
        !check || changed.is_empty(),
        "run `cargo xtask api`, as these have changed:\n{changed}"
    );
    Ok(fs::write(path, lines(&offered))?)
}

fn lines<'a>(items: impl IntoIterator<Item = &'a String>) -> String {
    items.into_iter().map(|item| format!("{item}\n")).collect()
}

struct Patterns {
    declaration: Regex,
    member: Regex,
    field: Regex,
    reexport: Regex,
    markup: Regex,
}

impl Patterns {
    fn new() -> Result<Self> {
        Ok(Self {
            declaration: Regex::new(r#"(?s)<pre class="rust item-decl">(.*?)</pre>"#)?,
            member: Regex::new(
                r#"(?s)<section id="([^"]*)" class="([^"]*)">.*?class="code-header">(.*?)</h[34]>"#,
            )?,
            field: Regex::new(r#"(?s)<span id="[^"]*field\.[^>]*>.*?<code>(.*?)</code>"#)?,
            reexport: Regex::new(r"(?s)<dt[^>]*><code>(pub use .*?)</code>")?,
            markup: Regex::new(r"(?s)<summary.*?</summary>|<[^>]*>|ⓘ")?,
        })
    }

    fn read_module(&self, folder: &Path, module: &str, api: &mut BTreeSet<String>) -> Result<()> {
        for entry in folder.read_dir()? {
            let path = entry?.path();
            let file = path.file_name().unwrap_or_default().to_string_lossy();
            let (name, items) = match Vec::from_iter(file.split('.'))[..] {
                [inner] if path.is_dir() => {
                    self.read_module(&path, &format!("{module}::{inner}"), api)?;
                    continue;
                }
                ["index", "html"] => {
                    (module.into(), self.all(&self.reexport, &fs::read_to_string(&path)?))
                }
                // Its items are described under their own paths.
                [kind, item, "html"] if module.ends_with("::prelude") => {
                    (format!("{module}::{item}"), vec![kind.into()])
                }
                [_kind, item, "html"] => {
                    (format!("{module}::{item}"), self.read_item(&fs::read_to_string(&path)?))
                }
                _ => continue,
            };
            api.extend(items.iter().map(|item| format!("{name}: {item}")));
        }
        Ok(())
    }

    fn read_item(&self, page: &str) -> Vec<String> {
        // Blanket implementations are other crates' doing.
        let page = page.split(r#"id="blanket-implementations""#).next().unwrap_or(page);
        let mut items = self.all(&self.field, page);
        for declaration in self.all(&self.declaration, page) {
            // Where members may be added, they are listed one by one, and the body is left out.
            let may_grow = ["non_exhaustive", "pub trait", "private fields"]
                .iter()
                .any(|sign| declaration.contains(sign));
            let head = declaration.split(" {").next().unwrap_or_default();
            let head = head.trim_end_matches("(/* private fields */);");
            items.push(if may_grow { head.into() } else { declaration });
        }
        for member in self.member.captures_iter(page) {
            let (_, [id, class, markup]) = member.extract();
            let text = self.text(markup);
            let is_settled_by_trait = class.contains("trait-impl") && id.starts_with("method");
            let is_unstable =
                ["impl-Freeze", "impl-UnsafeUnpin"].iter().any(|it| id.starts_with(it));
            let is_a_lack = id.starts_with("impl") && text.contains(" !");
            if id.starts_with("tymethod") {
                items.push(format!("required {text}"));
            } else if !is_settled_by_trait && !is_unstable && !is_a_lack {
                items.push(text);
            }
        }
        items
    }

    fn all(&self, pattern: &Regex, page: &str) -> Vec<String> {
        pattern.captures_iter(page).map(|found| self.text(&found[1])).collect()
    }

    /// On one line, however rustdoc has broken it.
    fn text(&self, markup: &str) -> String {
        let spaced = markup.replace("<div", " <div").replace("</div>", " ");
        let plain = self.markup.replace_all(&spaced, "");
        let words = html_escape::decode_html_entities(&plain);
        let line = Vec::from_iter(words.split_whitespace()).join(" ");
        line.replace("( ", "(").replace(", )", ")").trim_end_matches(',').into()
    }
}
