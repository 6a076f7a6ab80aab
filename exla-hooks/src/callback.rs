//! The closures that can serve as callbacks, whatever container they take.

use exla_core::container::{Nested, Rebuild, Structure};
use exla_core::{BoxError, Container, Result, Tensor, TensorView};

/// Who calls a hook. A callback gets it if it takes a second argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct HookCall {
    /// The calling replica, from 0.
    pub replica: usize,
}

/// A closure `|payload|` or `|payload, call: HookCall|` that runs inline and returns `R`.
///
/// Its payload is a [`TensorView`], or the hooked container with views as its leaves. A
/// `Vec<TensorView>` takes any payload. Write the argument's type out: `|loss: TensorView| ...`.
/// The views borrow the running program's memory, so they cannot outlive the call.
pub trait Callback<Marker, R>: Send {
    #[doc(hidden)]
    fn invoke(
        &mut self,
        structure: &Structure,
        views: &[TensorView<'_>],
        call: HookCall,
    ) -> Result<R>;
}

/// Like [`Callback`], with owned [`Tensor`]s as leaves, for another thread.
pub trait BackgroundCallback<Marker, R>: Send + 'static {
    #[doc(hidden)]
    fn invoke(&mut self, structure: &Structure, tensors: &[Tensor], call: HookCall) -> Result<R>;
}

// The first bound of each pair lets the compiler find `P`; the second is the one that is called.
// They are on a reference, or an `impl FnMut` that a function returns would not fit them.
impl<P: Nested, R, F> Callback<fn(P), R> for F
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

impl<P: Nested, R, F> Callback<fn(P, HookCall), R> for F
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

impl<P: Container<Tensor>, R, F: FnMut(P) -> R + Send + 'static> BackgroundCallback<fn(P), R>
    for F
{
    fn invoke(&mut self, structure: &Structure, tensors: &[Tensor], _: HookCall) -> Result<R> {
        payload(structure, tensors).map(self)
    }
}

impl<P: Container<Tensor>, R, F: FnMut(P, HookCall) -> R + Send + 'static>
    BackgroundCallback<fn(P, HookCall), R> for F
{
    fn invoke(&mut self, structure: &Structure, tensors: &[Tensor], call: HookCall) -> Result<R> {
        Ok(self(payload(structure, tensors)?, call))
    }
}

/// Without its structure, any payload fits a `Vec`.
#[inline]
fn payload<L: Clone, P: Rebuild<L>>(structure: &Structure, leaves: &[L]) -> Result<P> {
    (structure.rebuild(leaves.iter().cloned()))
        .or_else(|error| Structure::default().rebuild(leaves.iter().cloned()).map_err(|_| error))
}

/// What a hook's callback may return: `()`, or a `Result<(), BoxError>`, so that `?` works in it.
pub trait HookOutcome {
    #[doc(hidden)]
    fn into_result(self) -> Result<(), BoxError>;
}

impl HookOutcome for () {
    fn into_result(self) -> Result<(), BoxError> {
        Ok(())
    }
}

impl HookOutcome for Result<(), BoxError> {
    fn into_result(self) -> Self {
        self
    }
}
