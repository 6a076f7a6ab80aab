//! What a traced closure may give: a container, or a `Result` of one.

use exla_core::{BoxError, Container, Error, Result};

use crate::Expr;
use crate::trace;

/// What a traced closure returns: a container of expressions, or a `Result` of one.
///
/// An `Err` ends the trace, and is what the call gives. One that is not exla's own comes as
/// [`Error::Callback`], from which [`Error::downcast_ref`] gets it back.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is neither a tensor, nor a container of tensors, nor a `Result` of one",
    note = "a struct of yours needs `#[derive(Container)]`, and a field of it that is no tensor needs `#[container(keep)]`"
)]
pub trait Returned {
    /// The container.
    type Value: Container<Expr>;

    /// The container, or the closure's error.
    fn into_result(self) -> Result<Self::Value>;
}

impl<C: Container<Expr>> Returned for C {
    type Value = C;

    fn into_result(self) -> Result<C> {
        Ok(self)
    }
}

impl<C: Container<Expr>, E: Into<BoxError>> Returned for Result<C, E> {
    type Value = C;

    fn into_result(self) -> Result<C> {
        let error = match self.map_err(Into::into) {
            Ok(value) => return Ok(value),
            Err(cause) => match cause.downcast::<Error>() {
                Ok(ours) => *ours,
                Err(cause) => {
                    Error::Callback { callback: "the traced function".into(), cause: cause.into() }
                }
            },
        };
        trace::fail_with(error.clone());
        Err(error)
    }
}
