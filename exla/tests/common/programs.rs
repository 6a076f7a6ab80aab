//! Small programs and helpers that many tests share.

use exla::prelude::*;
use tracing_subscriber::layer::{Context, Layer};

use super::Outcome;

pub const ADD: &str = "func.func @main(%a: tensor<i32>, %b: tensor<i32>) -> tensor<i32> {
  %sum = stablehlo.add %a, %b : tensor<i32>
  return %sum : tensor<i32>
}";

/// Heavy programs run on the plugin's threads, and light ones on the caller's.
pub const HEAVY: usize = 384;

pub fn add((a, b): (Expr, Expr)) -> Expr {
    a + b
}

/// The step that outputs the accumulator from before it.
pub fn sum(x: Expr, total: Expr) -> (Expr, Expr) {
    (total, x + total)
}

pub fn s32() -> Typespec {
    Typespec::scalar::<i32>()
}

pub fn open_sum(client: &Client, first: i32) -> exla::Result<Stream<Tensor, Buffer>> {
    client.stream(sum, s32(), first)
}

pub fn int(buffer: &Buffer) -> i32 {
    buffer.to_host().unwrap().scalar().unwrap()
}

pub fn next<A: Container<Buffer>>(stream: &mut Stream<Tensor, A>) -> exla::Result<i32> {
    stream.recv()?.scalar()
}

/// `x`, by way of a large product with an identity matrix that the compiler cannot see through.
pub fn heavily(x: Expr, identity: Expr) -> Expr {
    (identity * x.convert::<f32>()).matmul(identity).max(..).convert::<i32>()
}

pub fn identity(client: &Client) -> Outcome<Buffer> {
    Ok(client.jit(|()| eye::<f32>(HEAVY)).call(())?)
}

/// The sum step for inputs of 0 or more, with an identity matrix as its constant.
pub fn heavy_sum(client: &Client) -> exla::Result<Step<Tensor, Buffer>> {
    let step = |x: Expr, total: Expr, identity: Expr| sum(heavily(x, identity), total);
    client.step(step, s32(), s32(), Typespec::of::<f32>([HEAVY, HEAVY]))
}

/// The seed of a property test: fixed, unless `EXLA_TEST_SEED` gives another.
pub fn seed() -> u64 {
    setting("EXLA_TEST_SEED", 7)
}

pub fn setting<T: std::str::FromStr<Err: std::fmt::Debug>>(variable: &str, default: T) -> T {
    std::env::var(variable).map_or(default, |value| value.parse().unwrap())
}

/// Says that it is being dropped, and panics.
pub struct Bomb(pub std::sync::mpsc::Sender<()>);

impl Drop for Bomb {
    fn drop(&mut self) {
        self.0.send(()).unwrap();
        panic!("a destructor panics on purpose");
    }
}

#[derive(Debug, PartialEq)]
pub struct Diverged(pub i32);

impl std::fmt::Display for Diverged {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "diverged at {}", self.0)
    }
}

impl std::error::Error for Diverged {}

/// Calls back with the name of each span that opens.
pub struct Spans<F>(pub F);

impl<S: tracing::Subscriber, F: Fn(&'static str) + 'static> Layer<S> for Spans<F> {
    fn on_new_span(
        &self,
        span: &tracing::span::Attributes<'_>,
        _: &tracing::Id,
        _: Context<'_, S>,
    ) {
        self.0(span.metadata().name());
    }
}
