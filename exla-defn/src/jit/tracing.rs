//! The methods that start from a client and a closure.

use exla_core::internal::Origin;
use exla_core::{Arguments, Buffer, Client, Container, Result, Tensor};
use exla_hooks::Hooks;
use exla_stream::{Step, Stream};

use super::recent::Recent;
use super::step::Setting;
use super::{Jit, LazyTransfers, SIGNATURES, topology_of};
use crate::{Expr, Returned};

/// Traces Rust closures on a [`Client`].
pub trait Tracing {
    /// Makes a function of containers of [`Expr`] callable with data. Nothing is traced or compiled
    /// until the first call. It may return a `Result`, as steps may: see [`Returned`].
    fn jit<'f, In: Container<Expr>, Out: Returned>(
        &self,
        function: impl Fn(In) -> Out + Send + Sync + 'f,
    ) -> Jit<'f, In, Out::Value>;

    /// Opens a stream of the step `(input, accumulator) -> (output, next accumulator)`. `input`
    /// gives the typespecs of what will be sent, and `accumulator` the first value.
    fn stream<
        I: Container<Expr>,
        O: Container<Expr>,
        A: Container<Expr>,
        R: Returned<Value = (O, A)>,
    >(
        &self,
        step: impl FnOnce(I, A) -> R,
        input: impl Arguments<With<Expr> = I>,
        accumulator: impl Arguments<With<Expr> = A>,
    ) -> Result<Stream<O::With<Tensor>, A::With<Buffer>>>;

    /// Traces the step `(input, accumulator, constants) -> (output, next accumulator)`, from which
    /// any number of streams can be opened, with constants, callbacks and options. Only the
    /// typespecs of the last three arguments matter here, so values and typespecs both do.
    fn step<
        I: Container<Expr>,
        O: Container<Expr>,
        A: Container<Expr>,
        K: Container<Expr>,
        R: Returned<Value = (O, A)>,
    >(
        &self,
        step: impl FnOnce(I, A, K) -> R,
        input: impl Arguments<With<Expr> = I>,
        accumulator: impl Arguments<With<Expr> = A>,
        constants: impl Arguments<With<Expr> = K>,
    ) -> Result<Step<O::With<Tensor>, A::With<Buffer>>>;
}

impl Tracing for Client {
    #[track_caller]
    fn jit<'f, In: Container<Expr>, Out: Returned>(
        &self,
        function: impl Fn(In) -> Out + Send + Sync + 'f,
    ) -> Jit<'f, In, Out::Value> {
        Jit {
            client: self.clone(),
            function: Box::new(move |arguments| function(arguments).into_result()),
            origin: Origin::caller("jit"),
            lazy: LazyTransfers::default(),
            topology: topology_of(self),
            defaults: Hooks::new(),
            traces: Recent::new(SIGNATURES),
        }
    }

    #[track_caller]
    fn stream<
        I: Container<Expr>,
        O: Container<Expr>,
        A: Container<Expr>,
        R: Returned<Value = (O, A)>,
    >(
        &self,
        step: impl FnOnce(I, A) -> R,
        input: impl Arguments<With<Expr> = I>,
        accumulator: impl Arguments<With<Expr> = A>,
    ) -> Result<Stream<O::With<Tensor>, A::With<Buffer>>> {
        self.step(|input, accumulator, ()| step(input, accumulator), input, &accumulator, ())?
            .open(accumulator, ())
    }

    #[track_caller]
    fn step<
        I: Container<Expr>,
        O: Container<Expr>,
        A: Container<Expr>,
        K: Container<Expr>,
        R: Returned<Value = (O, A)>,
    >(
        &self,
        step: impl FnOnce(I, A, K) -> R,
        input: impl Arguments<With<Expr> = I>,
        accumulator: impl Arguments<With<Expr> = A>,
        constants: impl Arguments<With<Expr> = K>,
    ) -> Result<Step<O::With<Tensor>, A::With<Buffer>>> {
        let setting = Setting {
            client: self.clone(),
            origin: Origin::caller("step"),
            topology: topology_of(self),
            defaults: Hooks::new(),
        };
        Ok(super::step::trace(setting, step, &input, &accumulator, &constants)?.into_step())
    }
}
