//! The closures that can serve as callbacks, whatever container they take.

use exla_core::container::{Nested, Rebuild, Structure};
use exla_core::{BoxError, Container, Result, Tensor, TensorView};

/// Who calls a hook. A callback gets it if it takes a second argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct HookCall {
    /// The calling replica, from 0.
    pub replica: usize,
    /// The calling device of a mesh, from 0, for a hook that sees one shard. Otherwise it is 0.
    pub partition: usize,
}

/// A closure `|payload|` or `|payload, call: HookCall|` that runs inline and returns `R`.
///
/// Its payload is a [`TensorView`], or the hooked container with views as its leaves. A
/// `Vec<TensorView>` takes any payload. Write the argument's type out: `|loss: TensorView| ...`.
/// The views borrow the running program's memory, so they cannot outlive the call.
pub trait Callback<Marker, R>: Invoke<Marker, R> {}

/// Like [`Callback`], with owned [`Tensor`]s as leaves, for another thread.
pub trait BackgroundCallback<Marker, R>: InvokeInBackground<Marker, R> {}

impl<Marker, R, F: Invoke<Marker, R>> Callback<Marker, R> for F {}
impl<Marker, R, F: InvokeInBackground<Marker, R>> BackgroundCallback<Marker, R> for F {}

// Users cannot name the three traits that have methods here, so only this crate implements them.
pub trait Invoke<Marker, R>: Send {
    fn invoke(
        &mut self,
        structure: &Structure,
        views: &[TensorView<'_>],
        call: HookCall,
    ) -> Result<R>;
}

pub trait InvokeInBackground<Marker, R>: Send + 'static {
    fn invoke(&mut self, structure: &Structure, tensors: &[Tensor], call: HookCall) -> Result<R>;
}

pub trait IntoResult {
    fn into_result(self) -> Result<(), BoxError>;
}

// The first bound of each pair lets the compiler find `P`; the second is the one that is called.
// They are on a reference, or an `impl FnMut` that a function returns would not fit them.
impl<P: Nested, R, F> Invoke<fn(P), R> for F
where
    F: Send,
    for<'f, 'a> &'f mut F: FnMut(P) -> R + FnMut(P::With<TensorView<'a>>) -> R,
{
    #[inline]
    fn invoke(
        &mut self,
        structure: &Structure,
        views: &[TensorView<'_>],
        _: HookCall,
    ) -> Result<R> {
        payload::<_, P::With<TensorView<'_>>>(structure, views).map(self)
    }
}

impl<P: Nested, R, F> Invoke<fn(P, HookCall), R> for F
where
    F: Send,
    for<'f, 'a> &'f mut F: FnMut(P, HookCall) -> R + FnMut(P::With<TensorView<'a>>, HookCall) -> R,
{
    #[inline]
    fn invoke(
        &mut self,
        structure: &Structure,
        views: &[TensorView<'_>],
        call: HookCall,
    ) -> Result<R> {
        fn apply<A, R>(mut f: impl FnMut(A, HookCall) -> R, payload: A, call: HookCall) -> R {
            f(payload, call)
        }
        Ok(apply(self, payload::<_, P::With<TensorView<'_>>>(structure, views)?, call))
    }
}

impl<P: Container<Tensor>, R, F: FnMut(P) -> R + Send + 'static> InvokeInBackground<fn(P), R>
    for F
{
    fn invoke(&mut self, structure: &Structure, tensors: &[Tensor], _: HookCall) -> Result<R> {
        payload(structure, tensors).map(self)
    }
}

impl<P: Container<Tensor>, R, F: FnMut(P, HookCall) -> R + Send + 'static>
    InvokeInBackground<fn(P, HookCall), R> for F
{
    fn invoke(&mut self, structure: &Structure, tensors: &[Tensor], call: HookCall) -> Result<R> {
        Ok(self(payload(structure, tensors)?, call))
    }
}

/// Without its structure, any payload fits a `Vec`.
#[inline]
fn payload<L: Clone, P: Rebuild<L>>(structure: &Structure, leaves: &[L]) -> Result<P> {
    match structure.rebuild(leaves.iter().cloned()) {
        Ok(payload) => Ok(payload),
        Err(error) => Structure::default().rebuild(leaves.iter().cloned()).map_err(|_| error),
    }
}

/// What a hook's callback may return: `()`, or a `Result<(), BoxError>`, so that `?` works in it.
pub trait HookOutcome: IntoResult {}

impl HookOutcome for () {}
impl HookOutcome for Result<(), BoxError> {}

impl IntoResult for () {
    fn into_result(self) -> Result<(), BoxError> {
        Ok(())
    }
}

impl IntoResult for Result<(), BoxError> {
    fn into_result(self) -> Self {
        self
    }
}
