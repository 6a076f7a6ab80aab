//! Nested values with tensors as leaves.
//!
//! Tuples, `()`, arrays, `Vec`, `Option`, maps and structs with `#[derive(Container)]` are
//! containers. One definition serves every kind of leaf: `Params<Typespec>`, `Params<Tensor>`,
//! `Params<Buffer>` and `Params<Expr>`. Most code needs only [`Container`] and [`Arguments`]; the
//! rest is what the derive macro and hand-written containers implement.

pub(crate) mod argument;
mod flat;
mod path;
mod standard;

pub use argument::{Argument, Deferred, Donate, Lazy};
pub use flat::{Flat, Structure};
pub use path::{LeafPath, Segment};

use crate::data::{Buffer, Error, Result, Sharding, Tensor, TensorView, Typespec};

/// A nested value whose leaves are all of type `L`.
///
/// ```
/// # use exla_core::{Container, Tensor};
/// let pair = (Tensor::from(1), vec![Tensor::from([1.0f32, 2.0])]);
/// let specs = pair.map_leaves(|tensor| tensor.spec().clone());
/// assert_eq!(specs.1[0].to_string(), "f32[2]");
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is neither a tensor nor a container of tensors",
    note = "a struct of yours needs `#[derive(Container)]`, and a field of it that is no tensor needs `#[container(keep)]`"
)]
pub trait Container<L>: Flatten<L> + Rebuild<L> {
    /// The leaves, in order: fields as declared, and map entries by key.
    fn leaves(&self) -> Vec<L> {
        Flat::of(self).leaves.into_vec()
    }

    /// The path of each leaf, such as `layers[2].bias`.
    fn leaf_paths(&self) -> Vec<LeafPath> {
        Flat::<L>::paths_of(self)
    }

    /// The same structure with each leaf replaced.
    fn map_leaves<U: Leaf>(&self, mut f: impl FnMut(L) -> U) -> Self::With<U> {
        self.try_map_leaves(|leaf| Ok(f(leaf))).expect("a container fits its own structure")
    }

    /// Like [`map_leaves`](Self::map_leaves), and stops at the first error.
    fn try_map_leaves<U: Leaf>(&self, f: impl FnMut(L) -> Result<U>) -> Result<Self::With<U>> {
        let flat = Flat::of(self);
        let leaves = flat.leaves.into_iter().map(f).collect::<Result<Vec<U>>>()?;
        flat.structure.rebuild(leaves)
    }

    /// Copies every device buffer to the host.
    fn to_host(&self) -> Result<Self::With<Tensor>>
    where
        L: Into<Buffer>,
    {
        self.try_map_leaves(|buffer| buffer.into().to_host())
    }
}

impl<L, C: Flatten<L> + Rebuild<L>> Container<L> for C {}

/// What a program can be called with: a container whose leaves are any mix of Rust scalars,
/// [`Tensor`]s, [`Buffer`]s and [`Deferred`] closures, owned or borrowed, perhaps wrapped in
/// [`Donate`] or [`Lazy`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is neither a tensor nor a container of tensors",
    note = "a struct of yours needs `#[derive(Container)]`, and a field of it that is no tensor needs `#[container(keep)]`"
)]
pub trait Arguments: Flatten<Argument> {}

impl<C: Flatten<Argument> + ?Sized> Arguments for C {}

/// A structure that can hold any kind of leaf.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is neither a tensor nor a container of tensors",
    note = "a struct of yours needs `#[derive(Container)]`, and a field of it that is no tensor needs `#[container(keep)]`"
)]
pub trait Nested {
    /// The same structure with leaves of type `U`.
    type With<U: Leaf>: Container<U>;
    /// Whether this is a [`Leaf`] itself.
    const IS_LEAF: bool = false;
}

/// A type that stands at the leaves of containers.
pub trait Leaf: Container<Self> + Clone {}

/// Takes a value apart into leaves of type `L`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is neither a tensor nor a container of tensors",
    note = "a struct of yours needs `#[derive(Container)]`, and a field of it that is no tensor needs `#[container(keep)]`"
)]
pub trait Flatten<L>: Nested {
    /// Adds this value's leaves and structure to `out`.
    fn flatten(&self, out: &mut Flat<L>);
}

/// Puts a value together from leaves of type `L`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is neither a tensor nor a container of tensors",
    note = "a struct of yours needs `#[derive(Container)]`, and a field of it that is no tensor needs `#[container(keep)]`"
)]
pub trait Rebuild<L>: Nested + Sized {
    /// Takes from `source` what [`Flatten::flatten`] added, in the same order.
    fn rebuild(source: &mut impl Source<L>) -> Result<Self>;
}

/// Where a container's leaves and structure come from: a flattened value, or a file.
pub trait Source<L>: Sized {
    /// The next leaf.
    fn leaf(&mut self) -> Result<L>;
    /// The length of the list that starts here.
    fn length(&mut self) -> Result<usize>;
    /// Whether the `Option` that starts here holds a value.
    fn is_some(&mut self) -> Result<bool>;
    /// The same for a field that [`Flat::added`] recorded.
    fn has_added(&mut self) -> Result<bool> {
        self.is_some()
    }
    /// The keys of the map that starts here. `of_leaves` says that its values are leaves.
    fn keys(&mut self, of_leaves: bool) -> Result<Vec<String>>;
    /// The field here, which is no tensor.
    fn kept<K: Clone + 'static>(&mut self) -> Result<K>;

    /// Runs `read` one step further down.
    #[inline]
    fn child<T>(
        &mut self,
        segment: Segment<'_>,
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        read(self).map_err(|error| within(segment, error))
    }
}

#[cold]
fn within(segment: Segment<'_>, error: Error) -> Error {
    match error {
        Error::Container { path, reason } => {
            Error::Container { path: format!("{segment}{path}"), reason }
        }
        other => other,
    }
}

#[cold]
pub(crate) fn malformed(reason: impl Into<String>) -> Error {
    Error::Container { path: String::new(), reason: reason.into() }
}

/// Makes a type a leaf of containers.
#[macro_export]
macro_rules! impl_leaf {
    ($leaf:ty $(, $lifetime:lifetime)?) => {
        impl<$($lifetime)?> $crate::container::Nested for $leaf {
            type With<U: $crate::container::Leaf> = U;
            const IS_LEAF: bool = true;
        }
        impl<$($lifetime)?> $crate::container::Leaf for $leaf {}
        impl<$($lifetime)?> $crate::container::Flatten<$leaf> for $leaf {
            #[inline]
            fn flatten(&self, out: &mut $crate::container::Flat<$leaf>) {
                out.leaf(Clone::clone(self));
            }
        }
        impl<$($lifetime)?> $crate::container::Rebuild<$leaf> for $leaf {
            #[inline]
            fn rebuild(source: &mut impl $crate::container::Source<$leaf>) -> $crate::Result<Self> {
                source.leaf()
            }
        }
    };
}

impl_leaf!(Typespec);
impl_leaf!(Tensor);
impl_leaf!(TensorView<'a>, 'a);
impl_leaf!(Buffer);
impl_leaf!(Sharding);
impl_leaf!(Argument);
