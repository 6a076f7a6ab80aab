//! A small language model whose weights and attention cache are split over a mesh.

use exla::nn::{KvCache, Linear};
use exla::prelude::*;

use super::bytes_in_use;
use crate::common::programs::s32;
use crate::common::{Outcome, each_cpu_plugin};

const TOKENS: usize = 200;
const HEADS: usize = 4;
const HEAD_WIDTH: usize = 16;
const WIDTH: usize = HEADS * HEAD_WIDTH;
const STEPS: usize = 24;

/// The matrices are `[outputs, inputs]`.
#[derive(Container)]
struct Weights<T> {
    embedding: T,
    query_key_value: [T; 3],
    merge: T,
    widen: T,
    narrow: T,
    head: T,
}

type State = (KvCache<Expr>, Expr);

fn random_weights(key: Expr) -> Weights<Expr> {
    let mut drawn = 0;
    let mut matrix = |rows, columns| {
        drawn += 1;
        random::normal(random::fold_in(key, drawn), &Typespec::of::<f32>([rows, columns])) * 0.3
    };
    Weights {
        embedding: matrix(TOKENS, WIDTH),
        query_key_value: [(); 3].map(|()| matrix(WIDTH, WIDTH)),
        merge: matrix(WIDTH, WIDTH),
        widen: matrix(4 * WIDTH, WIDTH),
        narrow: matrix(WIDTH, 4 * WIDTH),
        head: matrix(TOKENS, WIDTH),
    }
}

fn divided(weights: Weights<Expr>) -> Weights<Expr> {
    let by_outputs = |matrix: Expr| matrix.shard(["model", ""]);
    let by_inputs = |matrix: Expr| matrix.shard(["", "model"]);
    Weights {
        embedding: by_inputs(weights.embedding),
        query_key_value: weights.query_key_value.map(by_outputs),
        merge: by_inputs(weights.merge),
        widen: by_outputs(weights.widen),
        narrow: by_inputs(weights.narrow),
        head: by_outputs(weights.head),
    }
}

fn by_heads(cache: KvCache<Expr>) -> KvCache<Expr> {
    cache.map_leaves(|part| part.shard(["model", "", ""]))
}

/// Outside a `shard_map`, the sums and the gathers do nothing.
fn decode(token: Expr, (cache, position): State, weights: Weights<Expr>) -> (Expr, State) {
    let dense = |x: Expr, matrix| x.linear(&Linear::new(matrix));
    let mut x = weights.embedding.take(0, token.reshape([1])).all_gather(1);
    let heads = |matrix| dense(x.rms_norm(1e-5), matrix).reshape([1, INFER, HEAD_WIDTH]);
    let [queries, keys, values] = weights.query_key_value.map(heads);
    let (mixed, cache) = cache.attend(queries, keys, values, position);
    x += dense(mixed.reshape([1, INFER]), weights.merge).all_reduce_sum();
    x += dense(dense(x.rms_norm(1e-5), weights.widen).gelu(), weights.narrow).all_reduce_sum();
    let logits = dense(x, weights.head).all_gather(1);
    (logits.squeeze(0).argmax(0), (cache, position + 1))
}

/// Gives the tokens, and the bytes that each device held meanwhile.
fn generate(client: &Client, devices: usize, is_by_hand: bool) -> Outcome<(Vec<i32>, Vec<usize>)> {
    let step = |(token, (cache, position), weights): (Expr, State, Weights<Expr>)| {
        let (cache, weights) = (by_heads(cache), divided(weights));
        if !is_by_hand {
            return decode(token, (cache, position), weights);
        }
        shard_map((cache, weights), |(cache, weights)| {
            let (token, (cache, position)) = decode(token, (cache, position), weights);
            (token, (by_heads(cache), position))
        })
    };
    let step = client.jit(step).mesh([("model", devices)]);
    let weights = client.jit(random_weights).call(random::key(3))?.to_host()?;
    let state = (KvCache::empty::<f32>(HEADS, STEPS, HEAD_WIDTH)?, 0);
    let (_, _, shardings) = step.shardings((s32(), &state, &weights))?;
    let weights = client.upload_sharded(weights, &shardings)?;
    let step = step.step(s32(), &state, &weights)?;
    let uses_kernels = !step.executable(Hooks::new())?.target().kernels.is_empty();
    assert_eq!(uses_kernels, is_by_hand || devices == 1);

    let mut stream = step.open(state, weights)?;
    let mut tokens = vec![1];
    for position in 0..STEPS {
        stream.send(tokens[position])?;
        tokens.push(stream.recv()?.scalar()?);
    }
    stream.snapshot()?;
    Ok((tokens, bytes_in_use(client)))
}

#[test]
fn two_devices_give_the_tokens_of_one_and_each_holds_half() {
    each_cpu_plugin(|client| {
        let (expected, alone) = generate(client, 1, false)?;
        assert!(std::collections::HashSet::<_>::from_iter(&expected).len() > 8, "{expected:?}");
        for is_by_hand in [false, true] {
            let (tokens, held) = generate(client, 2, is_by_hand)?;
            assert_eq!(tokens, expected);
            // Each has the position.
            assert_eq!(held, [alone[0] / 2 + 2, alone[0] / 2 + 2, 0, 0]);
        }
        Ok(())
    });
}
