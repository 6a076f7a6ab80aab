//! The leaves that a program can be called with.

use std::fmt;
use std::sync::Arc;

use easy_ext::ext;

use super::{Flat, Flatten, Leaf, Nested};
use crate::data::callback::run_callback;
use crate::data::{
    BoxError, Buffer, Complex32, Complex64, F8E4M3Fn, F8E5M2, Result, Tensor, Typespec, bf16, f16,
    invalid,
};

/// One argument of any kind. Use it for lists that mix kinds: `vec![Argument::from(tensor), ...]`.
#[derive(Clone, Debug)]
pub struct Argument {
    pub(crate) data: ArgumentData,
    pub(crate) donated: bool,
    pub(crate) lazy: bool,
}

/// Where an argument's elements are.
#[derive(Clone, Debug)]
pub enum ArgumentData {
    /// On the host.
    Host(Tensor),
    /// On a device.
    Device(Buffer),
    /// With a closure that has not been called.
    Deferred(Deferred),
    /// Enough to compile with, and to stand in for an argument that is not used.
    Absent(Typespec),
}

/// Gives the buffers inside to the program, which may then write its results over them.
///
/// A buffer that is still held elsewhere, as a clone or through a reference, is an error.
#[derive(Clone, Copy, Debug)]
pub struct Donate<C>(pub C);

/// Marks the arguments inside to be fetched by the running program, when it needs them.
#[derive(Clone, Copy, Debug)]
pub struct Lazy<C>(pub C);

/// An argument that a closure produces, and only if the program uses it.
#[derive(Clone)]
pub struct Deferred {
    spec: Typespec,
    produce: Arc<dyn Fn() -> Result<Tensor, BoxError> + Send + Sync>,
}

impl Deferred {
    /// `produce` must return a tensor that fits `spec`. It runs at most once per call.
    pub fn new(
        spec: Typespec,
        produce: impl Fn() -> Result<Tensor, BoxError> + Send + Sync + 'static,
    ) -> Self {
        Self { spec, produce: Arc::new(produce) }
    }
}

impl Argument {
    /// The type and shape.
    #[inline]
    pub fn spec(&self) -> &Typespec {
        match &self.data {
            ArgumentData::Host(tensor) => tensor.spec(),
            ArgumentData::Device(buffer) => buffer.spec(),
            ArgumentData::Deferred(deferred) => &deferred.spec,
            ArgumentData::Absent(spec) => spec,
        }
    }

    /// The buffer, if this argument is one.
    pub fn into_buffer(self) -> Option<Buffer> {
        match self.data {
            ArgumentData::Device(buffer) => Some(buffer),
            _ => None,
        }
    }
}

/// What an argument holds.
#[ext(ArgumentParts)]
pub impl Argument {
    /// Where its elements are.
    #[inline]
    fn data(&self) -> &ArgumentData {
        &self.data
    }

    /// Whether it came inside [`Donate`].
    #[inline]
    fn is_donated(&self) -> bool {
        self.donated
    }

    /// Whether it came inside [`Lazy`].
    #[inline]
    fn is_lazy(&self) -> bool {
        self.lazy
    }

    /// The same argument, donated or not.
    #[inline]
    fn with_donation(self, donated: bool) -> Argument {
        Argument { donated, ..self }
    }

    /// Brings the data to the host. `what` names the argument in errors.
    fn fetch(&self, what: &dyn Fn() -> String) -> Result<Tensor> {
        match &self.data {
            ArgumentData::Host(tensor) => Ok(tensor.clone()),
            ArgumentData::Device(buffer) => buffer.to_host(),
            ArgumentData::Deferred(Deferred { spec, produce }) => {
                let closure = || format!("the closure for {}", what());
                let tensor = run_callback(closure, || produce())?;
                spec.expect(tensor.spec(), closure)?;
                Ok(tensor)
            }
            ArgumentData::Absent(spec) => {
                invalid!("{} is only the typespec {spec}, but its data is needed", what())
            }
        }
    }
}

macro_rules! argument_leaves {
    ($($variant:ident: $($leaf:ty),*;)*) => {$($(
        impl From<$leaf> for Argument {
            #[inline]
            fn from(leaf: $leaf) -> Self {
                Self { data: ArgumentData::$variant(leaf.into()), donated: false, lazy: false }
            }
        }

        impl Flatten<Argument> for $leaf {
            #[inline]
            fn flatten(&self, out: &mut Flat<Argument>) {
                out.leaf(Clone::clone(self).into());
            }
        }
    )*)*};
}

argument_leaves! {
    Host: Tensor;
    Device: Buffer;
    Absent: Typespec;
}

/// Leaves that can be passed in, but that no container is ever rebuilt with.
macro_rules! input_only_leaves {
    ($($variant:ident: $($leaf:ty),*;)*) => {$(
        argument_leaves!($variant: $($leaf),*;);
        $(impl Nested for $leaf {
            type With<U: Leaf> = U;
        })*
    )*};
}

input_only_leaves! {
    Host: bool, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64;
    Host: Complex32, Complex64, F8E4M3Fn, F8E5M2;
    Deferred: Deferred;
}

macro_rules! marks {
    ($($wrapper:ident $mark:ident),*) => {$(
        impl<C: Nested> Nested for $wrapper<C> {
            type With<U: Leaf> = C::With<U>;
        }

        impl<C: Flatten<Argument>> Flatten<Argument> for $wrapper<C> {
            fn flatten(&self, out: &mut Flat<Argument>) {
                let first = out.leaves.len();
                self.0.flatten(out);
                out.leaves[first..].iter_mut().for_each(|argument| argument.$mark = true);
            }
        }
    )*};
}

marks!(Donate donated, Lazy lazy);

impl fmt::Debug for Deferred {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Deferred").field(&self.spec).finish()
    }
}
