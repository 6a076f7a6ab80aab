//! What a kernel says about its calls under `vmap`. `batch::kernels` acts on it.

use exla_core::Result;

use super::Kernel;
use crate::Expr;

/// What becomes of a kernel's call under [`vmap`](crate::vmap()) and in a pool.
///
/// With any rule but the first, a body also gets rows that do not run, and a failure cannot be
/// traced to its row. So it must take any values: in a pool, its error fails every stream of that step.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Vmap {
    /// It is called for each row that runs. This is the default.
    EachRow,
    /// It is called once, with the rows as a new first axis of every operand and result.
    LeadingAxis,
    /// Its definition is mapped in its place.
    Definition,
    /// The function gives the results, with the rows as their first axis. Where it gives nothing,
    /// the definition is mapped.
    Custom(fn(&VmapCall<'_>) -> Result<Option<Vec<Expr>>>),
    /// This other kernel updates a pool's accumulators where they lie. What it updates has a first
    /// axis of slots, in which only the number of elements in a slot counts. All else has one of rows.
    ///
    /// A last operand has the `s32` slot of each row, which is out of range if the row does not run.
    /// A last attribute is 1 if each row has the slot of its own number, and 0 if not.
    InSlots(&'static Kernel),
}

/// A kernel's call for many rows, as a [`Vmap::Custom`] rule sees it.
#[derive(Debug)]
#[non_exhaustive]
pub struct VmapCall<'a> {
    /// The kernel that was called for one row.
    pub kernel: &'static Kernel,
    /// The attributes of that call.
    pub attributes: &'a [i64],
    /// How many rows there are.
    pub rows: usize,
    /// Those that are mapped have the rows as their first axis.
    pub operands: &'a [Expr],
    /// For each operand, whether it differs from row to row.
    pub is_mapped: &'a [bool],
}

impl VmapCall<'_> {
    /// An operand with the rows as its first axis, whether it is mapped or not.
    pub fn with_rows(&self, position: usize) -> Expr {
        let operand = self.operands[position];
        if self.is_mapped[position] {
            return operand;
        }
        operand.broadcast_to([&[self.rows], &operand.shape()[..]].concat())
    }
}
