//! Reads the list of *thunks*: the steps that XLA's runtime takes on the host, such as launching a
//! kernel or a CUDA graph.

use std::iter::Peekable;

use anyhow::{Context, Result};

#[derive(Debug)]
pub struct Thunk {
    /// Such as `While`, `CustomCall`, or `CommandBuffer` for a CUDA graph.
    pub kind: String,
    /// Whether it launches the CUDA body of a kernel.
    pub is_own: bool,
    /// Those inside it. A loop has its condition's and then its body's.
    pub inner: Vec<Thunk>,
    /// How many of those are the condition's.
    in_condition: usize,
}

/// How often XLA itself copies a condition to the host and waits for that, in one round of a
/// stream's loop. exla's own copies and waits are counted at the driver.
#[derive(Debug, PartialEq, Eq)]
pub struct Waits {
    pub between_send_and_receive: usize,
    pub after_receive: usize,
}

impl Thunk {
    /// A line such as `  003: kCustomCall [source | sink]` is a thunk, and lies inside the last one
    /// that is indented less.
    pub fn read_all(text: &str) -> Vec<Self> {
        let mut lines = Vec::new();
        let mut starts_body = false;
        for line in text.lines() {
            let indent = line.len() - line.trim_start().len();
            let numbered = line.trim_start().split_once(": k");
            if let Some((_, rest)) = numbered.filter(|(number, _)| number.parse::<u64>().is_ok()) {
                let kind = rest.split_whitespace().next().unwrap_or_default();
                let is_own = rest.contains(exla_cuda::ENTRY);
                lines.push(Line {
                    indent,
                    kind,
                    is_own,
                    starts_body: std::mem::take(&mut starts_body),
                });
            }
            starts_body |= line.trim_end().ends_with("body:");
        }
        Self::read_from(&mut lines.into_iter().peekable(), 0).0
    }

    /// Also gives how many come before the start of a loop's body.
    fn read_from<'a>(
        lines: &mut Peekable<impl Iterator<Item = Line<'a>>>,
        indent: usize,
    ) -> (Vec<Self>, usize) {
        let mut thunks = Vec::new();
        let mut before_body = 0;
        while let Some(line) = lines.next_if(|line| line.indent >= indent) {
            if line.starts_body {
                before_body = thunks.len();
            }
            let (inner, in_condition) = Self::read_from(lines, line.indent + 1);
            thunks.push(Self { kind: line.kind.into(), is_own: line.is_own, inner, in_condition });
        }
        (thunks, before_body)
    }

    /// The loop of a stream.
    pub fn the_loop(thunks: &[Self]) -> Result<&Self> {
        thunks.iter().find(|thunk| thunk.kind == "While").context("the program has no loop")
    }

    /// A stream waits for a send in its first call to the host, and hands the output over in its last.
    pub fn waits(&self) -> Result<Waits> {
        let is_call = |thunk: &Self| thunk.kind == "CustomCall";
        let first =
            self.inner.iter().position(is_call).context("the loop does not call the host")?;
        let last = self.inner.iter().rposition(is_call).unwrap_or(first);
        let in_step: usize = self.inner[first..last].iter().map(Self::decisions).sum();
        let in_all: usize = self.inner.iter().map(Self::decisions).sum();
        let own_is_in_step = usize::from(first < self.in_condition);
        Ok(Waits {
            between_send_and_receive: in_step + own_is_in_step,
            after_receive: in_all - in_step + 1 - own_is_in_step,
        })
    }

    /// The loops and branches that the host decides. Inside a graph, the GPU does.
    fn decisions(&self) -> usize {
        match &*self.kind {
            "CommandBuffer" => 0,
            kind => {
                let inside: usize = self.inner.iter().map(Self::decisions).sum();
                usize::from(matches!(kind, "While" | "Conditional")) + inside
            }
        }
    }
}

struct Line<'a> {
    indent: usize,
    kind: &'a str,
    is_own: bool,
    starts_body: bool,
}
