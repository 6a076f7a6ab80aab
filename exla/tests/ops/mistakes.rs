//! Mistakes in a traced function come back as errors, with the user's line.

use std::sync::OnceLock;

use exla::Error;
use exla::prelude::*;

use crate::common::assert_error;

/// Calls a function of an `f32[2,3]` and an `s32[4]`, whose mistake is on this line.
#[track_caller]
fn check_mistake(line: u32, function: impl Fn(Expr, Expr) -> Expr + Send + Sync, parts: &[&str]) {
    let client = Client::from_env().unwrap();
    let arguments = (Tensor::new([2, 3], &[0f32; 6]).unwrap(), Tensor::from([0; 4]));
    let outcome = client.jit(|(x, n): (Expr, Expr)| function(x, n)).call(arguments);
    let Err(error @ Error::Trace { at, .. }) = &outcome else { panic!("gave {outcome:?}") };
    assert_eq!((at.file(), at.line()), (file!(), line), "{error}");
    assert_error(outcome, parts);
}

/// Each row is a formula and parts of its message. Its line is found by counting from the macro's.
macro_rules! mistakes {
    (|$x:ident, $n:ident| $($formula:expr => $($part:literal)*;)*) => {
        let mut lines = line!() + 1..;
        $(check_mistake(lines.next().unwrap(), |$x, $n| { let _ = ($x, $n); $formula }, &[$($part),*]);)*
    };
}

#[test]
fn operands_that_disagree_are_both_named() {
    mistakes! { |x, n|
        x + x.t() => "add at" "f32[2,3]" "f32[3,2]";
        x * n => "mul at" "f32[2,3]" "s32[4]" "convert";
        x.less(n) => "less at" "f32[2,3]" "s32[4]";
        x.named(["a", "b"]) - x.named(["b", "a"]) => "f32[a=2,b=3]" "f32[b=2,a=3]";
        n.less(0).select(x, x) => "select at" "f32[2,3]" "pred[4]";
        x.clamp(0, n) => "clamp at" "f32[2,3]" "s32[4]";
        x.matmul(x) => "matmul at" "f32[2,3] with f32[2,3]";
        x.matmul(zeros::<i32>([5, 3, 2])) => "f32[2,3] with s32[5,3,2]";
        concatenate([x, x.t()], 0) => "concatenate at" "f32[2,3]" "f32[3,2]";
        stack([x, n], 0) => "stack at" "f32[2,3]" "s32[4]";
        x.reshape([4, INFER]) => "f32[2,3]" "f32[4,INFER]";
        x.broadcast_to([3, 3]) => "f32[2,3]" "f32[3,3]";
        x.dynamic_update([0, 0], n) => "f32[2,3]" "s32[4]";
        x.conv(n, &Conv::new()) => "conv at" "f32[2,3]" "s32[4]";
        x.take_along(0, n) => "take_along at" "f32[2,3]" "s32[4]";
        x.index_add(0, n, x) => "index_add at" "f32[2,3]" "f32[4,3]";
        x.cross_entropy(n) => "cross_entropy at" "f32[2,3]" "s32[4]";
        einsum("ij,j", [x, n]) => "einsum at" "f32[2,3]" "s32[4]";
        sort_by((x, n), 0, |a, b| a.0.less(b.0)).0 => "f32[2,3]" "s32[4]";
    }
}

#[test]
fn wrong_types_axes_and_numbers_are_named() {
    mistakes! { |x, n|
        n.exp() => "exp at" "s32[4]" "convert";
        !x => "not at" "f32[2,3]";
        n + 0.5 => "0.5" "s32";
        1e10 * n => "10000000000" "s32";
        { let mut y = x; y <<= 1; y } => "shl at" "f32[2,3]";
        x.sum(2) => "f32[2,3] has no axis 2";
        x.sum([1, -1]) => "twice";
        x.max("batch") => "no axis named \"batch\"";
        x.slice(1, 2..5) => "2..5" "f32[2,3]";
        x.fft().convert::<f32>() => "imaginary";
        { let [_] = x.dims(); x } => "dims at" "f32[2,3]";
        switch(n.sum(0), 0, |k| [x][k + 1]) => "switch at" "no branches";
    }
}

#[test]
fn composite_operations_report_as_themselves() {
    mistakes! { |x, n|
        n.softmax(0) => "softmax at" "s32[4]";
        x.log_softmax(5) => "log_softmax at" "f32[2,3]";
        n.gelu() => "gelu at" "s32[4]";
        n.layer_norm(0.1) => "layer_norm at" "s32[4]";
        x.fft().rms_norm(0.1) => "rms_norm at" "c64[2,3]";
        x.take(0, x) => "take at" "integers" "f32[2,3]";
        n.tril(0) => "tril at" "s32[4]";
        x.cholesky() => "cholesky at" "f32[2,3]";
        x.cumsum(3) => "cumsum at" "f32[2,3]";
        random::normal(n, &x.spec()) => "normal at" "u64[2]" "s32[4]";
        random::split::<2>(n)[0] => "split at" "u64[2]" "s32[4]";
        fori_loop(1 << 32, x, |_, x| x) => "fori_loop at" "s32";
        arange(1 << 32) => "arange at" "s32";
        zeros::<u8>([1 << 32]).argmax(0) => "argmax at" "s32";
    }
}

#[test]
fn regions_check_what_they_return() {
    mistakes! { |x, n|
        while_loop(x, |x| x.less(0), |x| x) => "while_loop at" "pred[]" "pred[2,3]";
        while_loop(x, |x| x.any(..), |x| x.t()) => "while_loop at" "f32[2,3]" "f32[3,2]";
        cond(x.any(..), || x, || n) => "cond at" "f32[2,3]" "s32[4]";
        cond(n, || x, || x) => "cond at" "pred[]" "s32[4]";
        switch(n.sum(0), 2, |k| vec![x; k + 1])[0] => "switch at" "list lengths";
        scan(x, n, |_, n| (n, ())).0 => "scan at" "f32[2,3]" "s32[]";
        scan_reverse((), (x, n), |(), (x, _)| ((), x)).1 => "f32[2,3]" "s32[4]";
        fori_loop(2, x, |_, _| n) => "fori_loop at" "f32[2,3]" "s32[4]";
        x.reduce(0, 0, |a, b| a.less(b)) => "reduce at" "f32[]" "pred[]";
        x.reduce(0, 0, |a, b| a + b + x.sum(..)) => "reducer";
    }
}

#[test]
fn a_mistake_inside_a_region_has_its_own_line() {
    let line = line!() + 1;
    let wrong = |x: Expr| x + x.t();
    let functions: [&(dyn Fn(Expr, Expr) -> Expr + Sync); _] = [
        &|x, _| while_loop(x, |x| wrong(x).any(..), |x| x),
        &|x, _| while_loop(x, |x| x.any(..), wrong),
        &|x, _| cond(x.any(..), || wrong(x), || x),
        &|x, _| cond(x.any(..), || x, || wrong(x)),
        &|x, n| switch(n.sum(0), 3, |k| if k == 1 { wrong(x) } else { x }),
        &|x, n| scan(x, n, |x, n| (wrong(x), n)).0,
        &|x, _| fori_loop(2, x, |_, x| fori_loop(2, x, |_, x| wrong(x))),
        // Only the first mistake counts, even if what follows it panics.
        &|x, n| wrong(x).matmul(n).reshape([x.shape()[1]]),
    ];
    for function in functions {
        check_mistake(line, function, &["add at", "f32[2,3]", "f32[3,2]"]);
    }
}

#[test]
fn an_expression_that_escapes_is_an_error() {
    let leaked = OnceLock::new();
    let client = Client::from_env().unwrap();
    client.jit(|x: Expr| *leaked.get_or_init(|| x + 1)).lower(1f32).unwrap();
    let old = *leaked.get().unwrap();
    let outside = constant(1f32);
    let from_a_loop = |x: Expr| {
        let mut inner = x;
        let _ = fori_loop(2, x, |_, x| {
            inner = x + 1;
            inner
        });
        inner
    };
    mistakes! { |x, n|
        x + old => "add at" "escaped";
        x + outside => "outside any trace";
        from_a_loop(x).exp() => "exp at" "escaped";
        { let mut y = x; let _ = cond(x.any(..), || { y = -x; x }, || x); y + 1 } => "escaped";
        cond(x.any(..), || old, || old) => "cond at" "escaped";
    }
    assert_error(client.jit(|_: Expr| old).call(1), &["escaped", file!()]);
}
