//! The StableHLO that a trace becomes.

use exla::prelude::*;

fn lowered(function: impl Fn(Expr) -> Expr + Send + Sync) -> String {
    let client = Client::cpu().unwrap();
    client.jit(function).lower(Typespec::of::<f32>([4])).unwrap().to_string()
}

#[test]
fn a_shared_subexpression_is_emitted_once() {
    // As a tree, this would have 2^60 leaves.
    let text = lowered(|x| (0..60).fold(x.tanh(), |x, _| x + x));
    assert_eq!(text.matches("stablehlo.tanh").count(), 1, "{text}");
    assert_eq!(text.matches("stablehlo.add").count(), 60, "{text}");
}

#[test]
fn a_captured_value_is_emitted_once_and_an_unused_one_never() {
    let text = lowered(|x| {
        let (shared, _unused) = (x.tanh(), x.cos());
        fori_loop(3, shared, |round, x| cond(round.less(1), || x + shared, || shared))
    });
    assert_eq!(text.matches("stablehlo.tanh").count(), 1, "{text}");
    assert!(!text.contains("stablehlo.cosine"), "{text}");
}

#[test]
fn a_long_chain_is_lowered_and_dropped_on_a_small_stack() {
    // Loading the plugin is not what the small stack is for.
    let client = Client::cpu().unwrap();
    let lower = move || {
        let chain = client.jit(|x: Expr| (0..100_000).fold(x, |x, _| x.sin()));
        chain.lower(Typespec::scalar::<f32>()).unwrap().to_string()
    };
    let text = std::thread::Builder::new().stack_size(256 << 10).spawn(lower).unwrap().join();
    assert_eq!(text.unwrap().matches("stablehlo.sine").count(), 100_000);
}

#[test]
fn large_constants_are_written_in_hexadecimal() {
    let text = lowered(|_| constant((0..10_000).map(|k| 1.0 + k as f32 / 7.0).collect::<Vec<_>>()));
    assert!(text.contains("dense<\"0x0000803F"));
    assert!(text.len() < 8 * 10_000 + 1000, "{} bytes", text.len());
}
