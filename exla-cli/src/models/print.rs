//! Prints an answer as it comes.

use std::io::Write;

use anyhow::Result;
use exla_models::Generation;

use crate::report;

/// Gives all of its text.
pub fn stream(answer: &mut Generation) -> Result<String> {
    let mut whole = String::new();
    // A spinner would wipe the line that the answer is on.
    let mut no_spinners = None;
    for piece in answer {
        let text = piece?.text;
        no_spinners.get_or_insert_with(report::hide_spinners);
        now(&text)?;
        whole += &text;
    }
    Ok(whole)
}

pub fn now(text: &str) -> Result<()> {
    let mut out = std::io::stdout();
    out.write_all(text.as_bytes()).and_then(|()| out.flush()).map_err(report::output_failed)
}
