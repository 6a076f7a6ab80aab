//! `vmap` against a loop over the rows. The random graphs and the gradients' cases are mapped too;
//! here is what those lack.

use exla::kernel::Kernel;
use exla::nn::{KvCache, Linear, Rotary};
use exla::prelude::*;
use exla::{Along, Product, Shared, Tracer, bf16, vmap, vmap_to};

use crate::cases::close;
use crate::common::{assert_error, each_plugin, quick_to_compile};

const ROWS: usize = 3;

/// A function of an `s32` number, a key and some `f32[4,64]`.
type OfRow = fn(Expr, Expr, Expr) -> Vec<Expr>;

/// Each function is run with all its arguments mapped, with each alone, and inside another `vmap`.
fn check(functions: &[OfRow]) {
    each_plugin(|client| {
        let client = &quick_to_compile(client);
        let draw = |row: usize| {
            let key = random::fold_in(constant(random::key(3)), row);
            [constant([2, 0, 5][row]), key, random::normal(key, &Typespec::of::<f32>([4, 64]))]
        };
        let rows = client.jit(|()| Vec::from_iter((0..ROWS).map(draw))).call(())?;
        for (number, function) in functions.iter().enumerate() {
            let compare = client.jit(|rows: Vec<[Expr; 3]>| {
                Vec::from_iter(
                    [0b111, 0b001, 0b010, 0b100].map(|mapped| both_ways(*function, &rows, mapped)),
                )
            });
            for (by_loop, by_vmap, nested) in compare.call(&rows)?.to_host()? {
                for ((expected, found), nested) in by_loop.iter().zip(&by_vmap).zip(&nested) {
                    assert!(
                        close(found, expected),
                        "function {number}: {found:?}, not {expected:?}"
                    );
                    assert!(close(nested, expected), "function {number}, nested: {nested:?}");
                }
            }
        }
        Ok(())
    });
}

/// `mapped` has a bit for each argument.
fn both_ways(
    function: OfRow,
    rows: &[[Expr; 3]],
    mapped: usize,
) -> (Vec<Expr>, Vec<Expr>, Vec<Expr>) {
    let apply = |row: [Option<Expr>; 3]| {
        let [number, key, x] = std::array::from_fn(|at| row[at].unwrap_or(rows[0][at]));
        function(number, key, x)
    };
    let own =
        |row: &[Expr; 3]| std::array::from_fn(|at| (mapped >> at & 1 == 1).then_some(row[at]));
    let each: Vec<_> = rows.iter().map(|row| apply(own(row))).collect();
    let by_loop =
        (0..each[0].len()).map(|at| stack(Vec::from_iter(each.iter().map(|row| row[at])), 0));

    let stacks =
        own(&std::array::from_fn(|at| stack(Vec::from_iter(rows.iter().map(|row| row[at])), 0)));
    if mapped != 0b111 {
        let by_vmap = vmap(stacks, apply);
        return (by_loop.collect(), by_vmap.clone(), by_vmap);
    }
    let twice = stacks.map_leaves(|rows| stack([rows.reverse(0), rows], 0));
    let nested = vmap(twice, |rows| vmap(rows, apply)).map_leaves(|both| both.take(0, 1));
    (by_loop.collect(), vmap(stacks, apply), nested)
}

#[test]
fn random_numbers_are_those_of_each_rows_key() {
    check(&[|number, key, x| {
        let key = random::fold_in(key, number);
        vec![
            random::bits(key, &Typespec::of::<u64>([3])),
            random::uniform(random::split::<2>(key)[1], &Typespec::of::<f32>([5])),
            random::categorical(key, x.keep_top_k(9).keep_top_p(0.9)),
        ]
    }]);
}

#[test]
fn operations_without_a_gradient() {
    check(&[
        |number, key, x| {
            let bytes = key.bitcast::<u8>();
            let (largest, places) = x.top_k(3);
            vec![
                bytes,
                bytes.bitcast::<f64>().bitcast::<i64>(),
                x.argsort(1),
                x.argmax(0),
                largest,
                places,
                key.pow(number.convert::<u64>()),
            ]
        },
        |number, _, x| {
            let floor = number.convert::<f32>();
            let larger = |a: Expr, b: Expr| a.maximum(b);
            vec![
                x.reduce(1, floor, larger),
                x.reduce_window(&Window::new([2, 9]), floor, larger),
                x.greater(0).pad([(1, 0), (0, 2)], number.greater(1)),
                x.slice(0, ..0).sum(0) + floor,
                x.slice(0, ..0).pad([(1, 0), (0, 0)], floor),
            ]
        },
        |number, _, x| {
            let small = (x * 9).convert::<i8>() + number.convert::<i8>();
            let narrow = x.convert::<bf16>();
            vec![
                Product::new().result::<i32>().matmul(small, small.t()),
                Product::new().result::<f32>().matmul(narrow, narrow.t()),
                narrow.dynamic_update_along(0, number, narrow.take(0, 0)),
                x.greater(0).index_set(1, number, true),
            ]
        },
    ]);
}

#[test]
fn kernels() {
    static HALVE: Kernel = Kernel::new("mapping.halve", |x, _| Ok(vec![x[0] / 2])).cpu(|call| {
        let x = call.operands[0].as_slice::<f32>()?;
        call.results[0].as_mut_slice()?.iter_mut().zip(x).for_each(|(y, x)| *y = x / 2.0);
        Ok(())
    });
    check(&[
        |_, key, x| {
            let weight = random::normal(key, &Typespec::of::<f32>([70, 64])) / 8;
            let mut quantized = Linear::new((weight * 50).convert::<i8>());
            quantized.scales = Some((weight.slice(1, ..2) / 8).convert::<bf16>());
            vec![
                x.linear(&Linear::new(weight.convert::<bf16>())),
                x.linear(&quantized),
                x.matmul(weight.reshape([64, 70])),
                weight.reshape([INFER]).argmax(0),
                HALVE.call::<1>(&[x], &[])[0],
            ]
        },
        |position, key, x| {
            let old = random::normal(key, &Typespec::of::<f32>([2, 7, 32]));
            let heads =
                x.reshape([2, 4, 32]).rotate(Rotary::new(32, 100.0).at(position + arange(2)));
            let [keys, values] = heads.split(1);
            let (mixed, cache) = KvCache::new(old, -old).attend(heads, keys, values, position);
            vec![mixed, cache.keys, cache.values]
        },
    ]);
}

#[test]
fn shared_weights_are_read_by_one_kernel_for_all_rows() -> exla::Result<()> {
    let layer = |(x, weight): (Expr, Expr)| vmap(x, |x| x.linear(&Linear::new(weight)));
    let specs = (Typespec::of::<f32>([5, 64]), Typespec::of::<bf16>([70, 64]));
    let text = format!("{:#}", Tracer::new().trace(layer, specs)?);
    assert_eq!(text.matches("exla.linear").count(), 1);
    assert!(
        text.contains("(tensor<5x64xf32>, tensor<70x64xbf16>) -> (tensor<5x70xf32>)"),
        "{text}"
    );
    Ok(())
}

#[test]
fn each_row_takes_its_own_way_through_loops_and_branches() {
    /// It never ends for 0.
    fn doubled_past_20(n: Expr) -> Expr {
        while_loop(n, |n| n.less(20), |n| n * 2)
    }
    check(&[
        |number, _, x| {
            let state = (constant(0), constant(1.0f32), x.sum(1));
            let (rounds, product, rest) = while_loop(
                state,
                |(round, ..)| round.less(number),
                |(round, product, rest)| {
                    (round + 1, product * rest.take(0, round), rest.reverse(0))
                },
            );
            vec![rounds, product, rest]
        },
        |number, _, x| {
            let unless_zero = cond(number.equal(0), || number, || doubled_past_20(number));
            let never = cond(number.less(0), || doubled_past_20(constant(0)), || constant(1));
            let chosen =
                switch(number, 3, |branch| (x.take(0, branch).sum(0), constant(branch as i32)));
            vec![unless_zero, never, chosen.0, chosen.1]
        },
        |number, _, _| {
            // Its first answer is the same for all rows. It never ends for a row that is idle.
            let counted = |by: Expr| while_loop(constant(0), |sum| sum.less(10), |sum| sum + by);
            let count_down = |(left, total): (Expr, Expr)| (left - 1, total + counted(left));
            let (_, total) =
                while_loop((number, constant(0)), |(left, _)| left.greater(0), count_down);
            vec![total, cond(number.greater(0), || counted(number), || number)]
        },
        |number, _, x| {
            // The rows reach one more carry in each round.
            let zero = constant(0.0f32);
            let (last, all) =
                scan_reverse((zero, zero, zero), x.sum(1), |(a, b, c), x| ((x, a, b), c + a));
            let inner = |outer: Expr, total: Expr| {
                while_loop(total, |total| total.less(number * outer), |total| total + 3)
            };
            vec![
                last.2,
                all,
                fori_loop(3, constant(0), inner),
                subroutine("both", || (x.max(..), arange(2))).0,
            ]
        },
    ]);
}

#[test]
fn loops_inside_loops_are_not_traced_again_and_again() -> exla::Result<()> {
    fn nested(x: Expr, depth: usize) -> Expr {
        match depth {
            0 => x,
            _ => fori_loop(2, constant(0), |_, total| total + nested(x, depth - 1)),
        }
    }
    let _watchdog = crate::common::watchdog(crate::common::patience());
    let program =
        Tracer::new().trace(|x: Expr| vmap(x, |x| nested(x, 40)), Typespec::of::<i32>([2]))?;
    assert_eq!(program.to_string().matches("stablehlo.while").count(), 40);
    Ok(())
}

#[test]
fn hooks_and_host_calls_fire_for_each_row_that_runs() {
    let of_row = |n: Expr| {
        _ = hook("seen", constant(100));
        let left = while_loop(n, |n| n.greater(1), |n| n.hook("seen") - 2);
        cond(left.equal(0), || host_call("ask", n, n.spec()), || left)
    };
    each_plugin(|client| {
        let mut seen = Vec::new();
        let mut asked = Vec::new();
        let mapped = client.jit(|all: Expr| vmap(all, of_row));
        let call = mapped.with_hook("seen", |n: TensorView| seen.push(n.scalar::<i32>().unwrap()));
        let call = call.with_host_call("ask", |n: TensorView| {
            asked.push(n.scalar::<i32>()?);
            Ok(10 * n.scalar::<i32>()?)
        });
        assert_eq!(call.call(Tensor::from([4, 1, 3, 2]))?.to_host()?, Tensor::from([40, 1, 1, 20]));
        assert_eq!(seen, [100, 100, 100, 100, 4, 3, 2, 2]);
        assert_eq!(asked, [4, 2]);
        Ok(())
    });
}

#[derive(Container)]
struct Point<T> {
    coordinates: Vec<T>,
    weight: T,
    #[container(keep)]
    scale: i32,
}

#[test]
fn any_container_is_mapped_along_any_axis() {
    each_plugin(|client| {
        let mapped = client.jit(|x: Expr| {
            let point = Point { coordinates: vec![x, -x], weight: x, scale: 10 };
            let arguments =
                (Along("row", point), Along(-1, [Some(x)]), Along(1, Shared(x.sum(..))));
            let along_columns = vmap_to(-1, arguments, |(point, [same], total)| {
                (point.coordinates[1] * point.scale + same.unwrap() + total, total)
            });
            (along_columns, vmap(x.slice(0, ..0), |row| row.sum(0)))
        });
        let x = Tensor::new([2, 3], &[1, 2, 3, 4, 5, 6])?.named(["", "row"])?;
        let ((sums, totals), empty) = mapped.call(x)?.to_host()?;
        assert_eq!(sums, Tensor::new([2, 3], &[12, 3, -6, -15, -24, -33])?.named(["", "row"])?);
        assert_eq!(totals, Tensor::from([21; 3]).named(["row"])?);
        assert_eq!(empty.spec().dims(), [0]);
        Ok(())
    });
}

#[test]
fn mistakes_say_what_is_wrong_and_where() {
    type Function = fn(Expr) -> Expr;
    let refused: [(Function, &[&str]); 6] = [
        (
            |x| vmap((x, x.t()), |(a, _)| a),
            &["vmap at", "axis 0 of f32[2,3] with axis 0 of f32[3,2]"],
        ),
        (|x| vmap((x, x.sum(..)), |(a, _)| a), &["the scalar f32[] has no rows", "`Shared`"]),
        (|x| vmap(Shared(x), |x| x), &["no argument is mapped"]),
        (|x| vmap(Along(2, x), |x| x), &["f32[2,3] has no axis 2"]),
        (|x| vmap_to(2, x, |x| x), &["vmap_to at", "has no axis 2"]),
        (|x| vmap(x, |row| row.matmul(x)), &["matmul at", "f32[3] with f32[2,3]"]),
    ];
    for (function, parts) in refused {
        let outcome = Tracer::new().trace(function, Typespec::of::<f32>([2, 3]));
        assert_error(outcome, &[parts, &["mapping.rs"]].concat());
    }
}
