//! The checks inside a program, and the result in which it says whether one has failed.

use crate::data::{Error, Result};

/// The attribute that gives a check's message. Checks are numbered from 1, in the order of the text.
pub const CHECK_ATTRIBUTE: &str = "exla.check";
/// The attribute that makes the last result of a function its *status*: an `s32` that is 0, or the
/// number of the first check that has failed. A pool's has one for each row.
pub const STATUS_ATTRIBUTE: &str = "exla.status";

/// What to say when a check has failed.
#[derive(Clone, Debug)]
pub(crate) struct Check {
    pub message: String,
    /// The operation, with its file and line.
    pub place: Option<String>,
}

/// The error of the first of these statuses that is not 0.
pub(crate) fn verdict(checks: &[Check], statuses: &[u8]) -> Result<()> {
    let mut numbers = statuses.as_chunks().0.iter().map(|&bytes| u32::from_le_bytes(bytes));
    let Some(number) = numbers.find(|&number| number != 0) else { return Ok(()) };
    Err(match checks.get(number as usize - 1).cloned() {
        Some(Check { message, place }) => Error::Check { message, place },
        None => Error::Check { message: format!("check {number} has failed"), place: None },
    })
}
