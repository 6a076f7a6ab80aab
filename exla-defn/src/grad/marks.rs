//! Only some values have gradients. These go between a full list and a list of just those.

use super::tape::Gradients;
use crate::Expr;

/// The values that are marked: `[a, b, c]` and `[true, false, true]` give `[a, c]`.
pub(super) fn only_marked<T: Clone>(values: &[T], marks: &[bool]) -> Vec<T> {
    values
        .iter()
        .zip(marks)
        .filter(|(_, marked)| **marked)
        .map(|(value, _)| value.clone())
        .collect()
}

/// The reverse: `[a, c]` and `[true, false, true]` give `[Some(a), None, Some(c)]`.
pub(super) fn spread_over_marks(values: &[Expr], marks: &[bool]) -> Gradients {
    let mut values = values.iter().copied();
    marks.iter().map(|&marked| if marked { values.next() } else { None }).collect()
}
