//! Sees through transposes and reshapes, which a kernel that takes strides has no need of.

use crate::data::hlo::{Editor, Id};

/// `(size, stride)`
type Run = (usize, usize);

/// For each axis of a value, the runs in memory that it is made of, outermost first.
pub(super) struct View(Vec<Vec<Run>>);

impl View {
    /// The furthest source of a value in which its axes, in this order and regrouped as `dims`, each
    /// have one stride.
    pub fn strides_at_source(
        editor: &Editor,
        value: Id,
        axes: &[i64],
        dims: [usize; 5],
    ) -> Option<(Id, [usize; 5])> {
        /// Longer chains are rare, and each is tried from its start.
        const MOST_STEPS: usize = 8;
        let moves = |id: &Id| matches!(&*editor.get(*id).opcode, "transpose" | "reshape");
        let source = |id: &Id| moves(id).then(|| editor.get(*id).operands[0]);
        let chain = Vec::from_iter(std::iter::successors(Some(value), source).take(MOST_STEPS));
        (0..chain.len()).rev().find_map(|steps| {
            let mut view = Self::dense(&editor.get(chain[steps]).shape.dims);
            for step in chain[..steps].iter().rev().map(|&id| editor.get(id)) {
                view = match &*step.opcode {
                    "transpose" => view.transposed(&step.axes),
                    _ => view.reshaped(step.shape.dims.iter().map(|&size| size as usize))?,
                };
            }
            Some((chain[steps], view.transposed(axes).strides(dims)?))
        })
    }

    pub fn dense(dims: &[i64]) -> Self {
        let run = |axis: usize| {
            vec![(dims[axis] as usize, dims[axis + 1..].iter().product::<i64>() as usize)]
        };
        Self((0..dims.len()).map(run).collect())
    }

    pub fn transposed(&self, axes: &[i64]) -> Self {
        Self(axes.iter().map(|&axis| self.0[axis as usize].clone()).collect())
    }

    /// An axis of one element has the stride 1.
    pub fn strides(&self, dims: [usize; 5]) -> Option<[usize; 5]> {
        let stride = |runs: Vec<Run>| (runs.len() < 2).then(|| runs.first().map_or(1, |run| run.1));
        self.reshaped(dims)?.0.into_iter().map(stride).collect::<Option<Vec<_>>>()?.try_into().ok()
    }

    fn reshaped(&self, dims: impl IntoIterator<Item = usize>) -> Option<Self> {
        // Innermost first, with neighbours joined.
        let mut runs = Vec::<Run>::new();
        for &(size, stride) in self.0.iter().flatten().rev().filter(|run| run.0 != 1) {
            match runs.last_mut() {
                Some(inner) if inner.0 * inner.1 == stride => inner.0 *= size,
                _ => runs.push((size, stride)),
            }
        }
        let mut axes = Vec::new();
        for mut left in dims {
            let mut axis = Vec::new();
            while left > 1 {
                let (size, stride) = runs.pop()?;
                let taken = left.min(size);
                if size % taken != 0 || left % taken != 0 {
                    return None;
                }
                axis.push((taken, stride * (size / taken)));
                runs.extend((taken < size).then_some((size / taken, stride)));
                left /= taken;
            }
            axes.push(axis);
        }
        Some(Self(axes))
    }
}
