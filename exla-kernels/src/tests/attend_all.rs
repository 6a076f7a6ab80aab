use rand::Rng;
use rand::seq::IndexedRandom;

use super::{every_set, numbers, seeded};
use crate::{AttendAll, Heads, Threads};

fn head_of<'a>(heads: Heads<'a>, place: [usize; 3]) -> impl Iterator<Item = f64> + 'a {
    row_of(heads.values, heads.dims, place).iter().map(|&x| f64::from(x))
}

/// An axis of size 1 stands for all.
fn row_of(values: &[f32], dims: [usize; 4], place: [usize; 3]) -> &[f32] {
    let row = (0..3).fold(0, |row, axis| row * dims[axis] + place[axis].min(dims[axis] - 1));
    &values[row * dims[3]..][..dims[3]]
}

fn one_result(call: &AttendAll<'_>, entry: usize, token: usize, head: usize) -> Vec<f64> {
    let key_head = head * call.keys.dims[2] / call.queries.dims[2];
    let mut mixed = vec![0.0; call.values.dims[3]];
    let mut total = 0.0;
    for (key, &bias) in row_of(call.bias, call.bias_dims, [entry, head, token]).iter().enumerate() {
        let query = head_of(call.queries, [entry, token, head]);
        let pairs = query.zip(head_of(call.keys, [entry, key, key_head]));
        let product: f64 = pairs.map(|(query, key)| query * key).sum();
        let share = (product * f64::from(call.scale) + f64::from(bias)).exp();
        total += share;
        for (mixed, value) in mixed.iter_mut().zip(head_of(call.values, [entry, key, key_head])) {
            *mixed += share * value;
        }
    }
    mixed.into_iter().map(|mixed| if total == 0.0 { 0.0 } else { mixed / total }).collect()
}

#[test]
fn each_query_mixes_the_values_that_its_bias_lets_it_see() {
    let mut random = seeded();
    for _ in 0..80 {
        let mut one_of = |sizes: &[usize]| *sizes.choose(&mut random).unwrap();
        let (batch, queries, keys) =
            (one_of(&[1, 3]), one_of(&[0, 1, 13, 133]), one_of(&[0, 1, 2, 70]));
        let (key_heads, group) = (one_of(&[1, 2]), one_of(&[1, 3]));
        let (width, value_width) = (one_of(&[1, 8, 33]), one_of(&[3, 32]));
        let heads = key_heads * group;
        let dims = [
            [batch, queries, heads, width],
            [batch, keys, key_heads, width],
            [batch, keys, key_heads, value_width],
            [one_of(&[1, batch]), one_of(&[1, heads]), one_of(&[1, queries]), keys],
        ];
        let mut data = dims.map(|dims| numbers(&mut random, dims.iter().product()));
        data[3].iter_mut().filter(|_| random.random()).for_each(|bias| *bias = f32::NEG_INFINITY);
        let operand = |number: usize| Heads { values: &data[number], dims: dims[number] };
        let call = AttendAll {
            queries: operand(0),
            keys: operand(1),
            values: operand(2),
            scale: 0.7,
            bias: &data[3],
            bias_dims: dims[3],
        };

        let result =
            |at: usize| one_result(&call, at / heads / queries, at / heads % queries, at % heads);
        let expected: Vec<f64> = (0..batch * queries * heads).flat_map(result).collect();
        for instructions in every_set() {
            let mut y = vec![f32::NAN; expected.len()];
            call.write(&mut y, instructions, Threads::all());
            let is_close = |(&y, expected): (&f32, &f64)| (f64::from(y) - expected).abs() < 1e-5;
            assert!(y.iter().zip(&expected).all(is_close), "{dims:?}, {}", instructions.name());
        }
    }
}
