//! Every collective operation, for tests that run it on replicas, on a mesh and over processes.

use exla::prelude::*;

/// What member `number` of four brings.
pub fn brought(number: usize) -> Tensor {
    Tensor::new([2, 4], &Vec::from_iter((0..8).map(|at| 100 * number as i32 + at))).unwrap()
}

pub fn talk(x: Expr) -> Vec<Expr> {
    let own = (replica_id() + 1).convert::<f32>();
    let floats = x.convert::<f32>();
    let in_loop = |x: Expr| fori_loop(2, x, |_, x| x.all_reduce_sum() * own).sum(..);
    vec![
        stack([replica_id(), constant(replica_count() as i32)], 0),
        stack([(-x).all_reduce_sum(), x.all_reduce_max(), x.all_reduce_min()], 0),
        x.all_gather(1),
        x.reduce_scatter_sum(1),
        x.all_to_all(1, 0),
        x.collective_permute([(0, 1), (1, 3), (3, 0)]),
        own.convert::<exla::bf16>().all_reduce_mean().convert::<f32>(),
        replica_id().equal(2).select(f64::NAN, own).all_reduce_max().is_nan(),
        grad(&floats, in_loop).max(..),
        grad(&floats, |x| x.reduce_scatter_sum(1).sum(..) * own).take(0, 0),
        grad(&floats, |x| x.all_to_all(1, 0).sum(..) * own).take(0, 0),
        grad(&own, |x| x.collective_permute([(0, 1), (1, 3), (3, 0)]) * own),
        exla::jvp(&own, &own, |x| x.square().all_reduce_sum()).1,
        exla::vmap(x, |row| row.all_gather(0)),
        grad(&own, |x| (x.reshape([1]).all_gather(0).square().sum(0) + x.all_reduce_max()) * own),
    ]
}

/// What [`talk`] gives member `number`, by plain loops.
pub fn heard(number: usize) -> Vec<Tensor> {
    let all: Vec<Vec<i32>> = (0..4).map(|from| brought(from).to_vec().unwrap()).collect();
    let sum = |at: usize| all.iter().map(|x| x[at]).sum::<i32>();
    let reduced = [Vec::from_iter((0..8).map(|at| -sum(at))), all[3].clone(), all[0].clone()];
    let gathered = (0..2).flat_map(|row| all.iter().flat_map(move |x| x[4 * row..][..4].to_vec()));
    let exchanged = all.iter().flat_map(|x| [x[number], x[4 + number]]);
    let permuted = [&all[3], &all[0], &vec![0; 8], &all[1]][number].clone();
    let tensor = |dims: &[usize], values: Vec<i32>| Tensor::new(dims, &values).unwrap();
    vec![
        [number as i32, 4].into(),
        tensor(&[3, 2, 4], reduced.concat()),
        tensor(&[2, 16], gathered.clone().collect()),
        tensor(&[2, 1], vec![sum(number), sum(4 + number)]),
        tensor(&[8, 1], exchanged.collect()),
        tensor(&[2, 4], permuted),
        2.5f32.into(),
        true.into(),
        // Each round multiplies the total by 1 + 2 + 3 + 4.
        100f32.into(),
        [1f32, 2.0, 3.0, 4.0].into(),
        [1f32, 2.0, 3.0, 4.0].into(),
        [2f32, 4.0, 0.0, 1.0][number].into(),
        60f32.into(),
        tensor(&[2, 16], gathered.collect()),
        (10.0 * [2f32, 4.0, 6.0, 8.0 + 1.0][number]).into(),
    ]
}
