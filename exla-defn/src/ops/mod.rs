//! The operations of a traced function that are not methods of [`Expr`](crate::Expr).

mod barrier;
mod check;
mod collective;
mod control;
mod conv;
mod conv_patches;
mod create;
mod dot;
mod dot_forms;
mod einsum;
mod elementwise;
mod gather;
mod hooks;
mod linalg;
mod nn;
mod operators;
pub mod random;
mod reduce;
mod shape;
mod sharding;
mod slice;
mod sort;
mod subroutine;
mod window;

pub use barrier::optimization_barrier;
pub use check::check;
pub use collective::{replica_count, replica_id};
pub(crate) use control::{
    check_like, placeholders, rebuilt, scan_leaves, scan_with_history, traced_once,
};
pub use control::{cond, fori_loop, scan, scan_reverse, switch, while_loop};
pub use conv::Conv;
pub(crate) use conv::{ConvGeometry, convolve};
pub use create::{arange, constant, eye, full, iota, ones, zeros};
pub use dot::DotDims;
pub(crate) use dot::{dot_general, matmul};
pub(crate) use dot_forms::{as_factor, plain_product};
pub use einsum::einsum;
pub(crate) use einsum::sum_by_formula;
pub(crate) use elementwise::{Binary, Takes, Unary};
pub(crate) use gather::indices as as_indices;
pub use gather::{Combine, GatherDims};
pub use hooks::{hook, hook_with, host_call};
pub(crate) use linalg::Fft;
pub use linalg::Triangular;
pub use reduce::reduce;
pub(crate) use reduce::{Reducer, extreme};
pub use shape::{concatenate, stack};
pub use sharding::{among, shard_map};
pub(crate) use sharding::{is_in_shard, push_shard_map, shard_region, sharding, undivided};
pub use sort::sort_by;
pub(crate) use sort::sorted;
pub use subroutine::subroutine;
pub(crate) use window::dilated;
pub use window::{Padding, Window};
