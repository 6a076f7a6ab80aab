//! Programs that XLA's CPU compiler gets wrong unless they are helped. Each is a program of its own,
//! because a fault may need the right neighbours.

use exla::Error;
use exla::prelude::*;

use crate::common::{assert_error, each_cpu_plugin, each_plugin};
use crate::reference::*;

#[track_caller]
fn check<const N: usize>(
    inputs: [Tensor; N],
    function: impl Fn([Expr; N]) -> Expr + Copy + Send + Sync,
    expected: &str,
) {
    each_plugin(|client| {
        assert_eq!(client.jit(function).call(&inputs)?.to_host()?.to_string(), expected);
        let mut stream = client.stream(|(), state| (function(state), state), (), &inputs)?;
        stream.send(())?;
        assert_eq!(stream.recv()?.to_string(), expected);
        Ok(())
    });
}

fn counting(dims: &[usize]) -> Tensor {
    tensor(S32, dims, (1..).take(dims.iter().product()))
}

#[test]
fn operations_with_several_results_take_constants() {
    let all = |[x]: [Expr; 1]| {
        let [keys, values] = [constant([3, 1, 2]), constant([7, 8, 9])];
        let sorted = sort_by((keys, values), 0, |a, b| a.0.less(b.0)).1;
        let (largest, positions) = keys.top_k(2);
        let chosen = cond(constant(true), || (keys + 1, keys), || (keys, keys + 2)).0;
        let (sum, product) =
            reduce((keys, values), 0, (constant(0), constant(1)), |a, b| (a.0 + b.0, a.1 * b.1));
        let scalars = stack([sum, product, keys.argmax(0)], 0);
        concatenate([sorted, keys.argsort(0), largest, positions, chosen, scalars, x], 0)
    };
    check([counting(&[1])], all, "[8, 9, 7, 1, 2, 0, 3, 2, 0, 2, 4, 2, 3, 6, 504, 0, 1]");
}

#[test]
fn an_update_from_the_same_tensor_reads_the_old_values() {
    let shift = |[y]: [Expr; 1]| y.dynamic_update([1], y.slice(0, ..4)).expand_dims(0);
    check([counting(&[5])], shift, "[[1, 1, 2, 3, 4]]");
}

#[test]
fn a_loop_with_a_stride_takes_its_only_round() {
    let count = |[n]: [Expr; 1]| {
        while_loop((constant(0), n), |(i, _)| i.less(1), |(i, n)| (i + 2, n + 1)).0
    };
    check([0.into()], count, "2");
}

/// A loop with a small state is compiled in another way, which has no such fault.
#[test]
fn a_loop_with_a_large_state_takes_the_right_number_of_rounds() {
    let rounds = |first: i32, stride: i32, goes_on: fn(Expr) -> Expr| {
        move |[n]: [Expr; 1]| {
            let state = (constant(first), n.broadcast_to([9999]));
            while_loop(state, |(i, _)| goes_on(i), |(i, n)| (i + stride, n + 1)).1.max(..)
        }
    };
    check([0.into()], rounds(-5, 2, |i| i.less(0)), "3");
    check([0.into()], rounds(2, 1, |i| i.greater(6)), "0");
    check([0.into()], rounds(2, 1, |i| i.greater_equal(6)), "0");

    let by_two = "%first = stablehlo.constant dense<-5> : tensor<i32>
        %many = stablehlo.broadcast_in_dim %x, dims = [] : (tensor<i32>) -> tensor<9999xi32>
        %end, %n = stablehlo.while(%i = %first, %m = %many) : tensor<i32>, tensor<9999xi32> cond {
          %limit = stablehlo.constant dense<0> : tensor<i32>
          %on = stablehlo.compare LT, %i, %limit, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
          stablehlo.return %on : tensor<i1>
        } do {
          %stride = stablehlo.constant dense<2> : tensor<i32>
          %next = stablehlo.add %i, %stride : tensor<i32>
          %one = stablehlo.constant dense<1> : tensor<9999xi32>
          %more = stablehlo.add %m, %one : tensor<9999xi32>
          stablehlo.return %next, %more : tensor<i32>, tensor<9999xi32>
        }
        %y = stablehlo.reduce(%n init: %x) applies stablehlo.maximum across dimensions = [0]
          : (tensor<9999xi32>, tensor<i32>) -> tensor<i32>";
    each_cpu_plugin(|client| {
        let results = exported(client, "%x: tensor<i32>", "i32", by_two)?.run(0)?;
        assert_eq!(results[0].to_host()?.to_string(), "3");
        Ok(())
    });
}

#[test]
fn a_convolution_whose_axis_looks_like_a_group_compiles() {
    let options = || Conv::new().padding(Padding::Explicit(vec![(0, 0), (1, 0)]));
    let inputs = || [counting(&[1, 3, 2, 1]), counting(&[2, 3, 1, 1])];
    let spread = |[x, k]: [Expr; 2]| x.conv(k, &options().input_dilation([2, 1])).reshape([4]);
    check(inputs(), spread, "[8, 39, 18, 61]");
    let padded = |[x, k]: [Expr; 2]| {
        let x = x.pad_between([(0, 0, 0), (0, 0, 1), (0, 0, 0), (0, 0, 0)], 0);
        x.conv(k, &options()).reshape([4])
    };
    check(inputs(), padded, "[8, 39, 18, 61]");
}

#[test]
fn a_convolution_of_integer_constants_wraps_around() {
    fn doubled<T: exla::Element>(value: T) -> Expr {
        let x = constant([value, value]).reshape([1, 2, 1]);
        x.conv(ones::<T>([2, 1, 1]), &Conv::new()).reshape([])
    }
    check([], |[]| doubled(200u8), "144");
    check([], |[]| doubled(i32::MAX), "-2");
}

#[test]
fn each_of_two_starts_is_moved_into_range() {
    let inputs = || [counting(&[8]), 7.into(), 0.into()];
    check(inputs(), |[x, i, j]| x.dynamic_slice([i], [3]).dynamic_slice([j], [1]), "[6]");
    let write = |[x, i, j]: [Expr; 3]| {
        x.dynamic_update([i], x.dynamic_slice([i], [3]).dynamic_update([j], constant([0])))
    };
    check(inputs(), write, "[1, 2, 3, 4, 5, 0, 7, 8]");
    fn block(x: Expr, start: Expr, size: usize) -> Expr {
        let dims = GatherDims {
            start_index_map: vec![0],
            slice_sizes: vec![size],
            collapsed_dims: vec![],
            offset_dims: vec![0],
        };
        x.gather(start.reshape([1]), &dims)
    }
    check(inputs(), |[x, i, j]| block(block(x, i, 3), j, 1), "[6]");
    check(inputs(), |[x, i, j]| x.dynamic_slice([j], [3]).take(0, i), "3");
    check(inputs(), |[x, i, j]| x.dynamic_slice([j], [3]).index_add(0, i, 10), "[1, 2, 3]");
    check(inputs(), |[x, i, j]| x.dynamic_slice([j], [3]).index_set(0, i, 10), "[1, 2, 3]");
    each_cpu_plugin(|client| {
        let sharded = client
            .jit(|(x, i): (Expr, Expr)| x.shard(["x"]).dynamic_slice([i], [3]))
            .mesh([("x", 2)]);
        for (start, block) in [(7, "[6, 7, 8]"), (-2, "[1, 2, 3]")] {
            assert_eq!(sharded.call((counting(&[8]), start))?.to_host()?.to_string(), block);
        }
        Ok(())
    });
}

#[test]
fn negative_padding_cuts() {
    fn edges<const N: usize>(edges: [(i64, i64); N]) -> Padding {
        Padding::Explicit(edges.into())
    }
    check(
        [counting(&[2])],
        |[x]| x.pad([(0, -1)], 0).sum_pool(&Window::new([2]).padding(edges([(0, 1)]))),
        "[1]",
    );
    check(
        [counting(&[4])],
        |[x]| x.sum_pool(&Window::new([1]).padding(edges([(-1, 0)]))),
        "[2, 3, 4]",
    );
    let ones = |dims: [usize; 4]| table(F32, &dims, |_| 1.0);
    let convolve = |[x, kernel]: [Expr; 2]| {
        x.conv(kernel, &Conv::new().padding(edges([(0, 0), (-2, 1)]))).sum(-1)
    };
    check([ones([1, 2, 3, 8]), ones([1, 1, 8, 8])], convolve, "[[[64.0, 0.0], [64.0, 0.0]]]");
}

#[test]
fn starts_without_numbers_all_land() {
    fn add_all(x: Expr, updates: Expr) -> Expr {
        let offset_dims = (1..=x.rank()).collect();
        let dims = GatherDims {
            start_index_map: vec![],
            slice_sizes: x.shape().to_vec(),
            collapsed_dims: vec![],
            offset_dims,
        };
        x.scatter(zeros::<i32>([3, 0]), updates, &dims, Combine::Add)
    }
    check([[100].into(), counting(&[3, 1])], |[x, updates]| add_all(x, updates), "[106]");
    check([100.into(), counting(&[3])], |[x, updates]| add_all(x, updates), "106");
}

#[test]
fn no_rule_of_algebra_overlooks_special_values() {
    check([f32::NAN.into()], |[x]| x.abs().greater_equal(0), "false");
    check([95f32.into()], |[x]| x.exp().log(), "inf");
    check([f32::INFINITY.into()], |[x]| x - x, "NaN");
    check([(-0f32).into()], |[x]| x + 0, "0.0");
    check([(-4f32).into()], |[x]| x.sqrt() * x.sqrt(), "NaN");
    check([5i32.into()], |[n]| (n - n).convert::<f32>().atan2(0), "0.0");
    check([14i8.into()], |[a]| (a * a).sign(), "-1");
    check([i32::MAX.into()], |[n]| (n + 1).greater(n), "false");
    check([], |[]| constant(0f32).maximum(f32::NAN), "NaN");
    check([], |[]| constant(-0f32).sign(), "-0.0");
}

#[test]
fn a_long_reduction_over_axes_of_one_compiles() {
    for dims in [[1, 1, 9000], [1, 9000, 1], [9000, 1, 1]] {
        let weights = |[x]: [Expr; 1]| (x.exp() / x.exp().sum(KeepDims(..))).t().sum(..).round();
        check([table(F32, &dims, |_| 0.0)], weights, "1.0");
    }
}

#[test]
fn integers_wrap_around() {
    check([13i8.into()], |[a]| (a * a).abs(), "87");
    let powers = "[0, 0, 8733086111712066817, 1]";
    check([[0i64, 2, 3, -1].into(), 64i64.into()], |[a, b]| a.pow(b), powers);
    check([[0i64, 2, 3, -1].into()], |[a]| a.pow(64), powers);
    check([[2, 1, -1, -1].into(), [-1, -1, -1, -2].into()], |[a, b]| a.pow(b), "[0, 1, -1, 1]");
}

/// Compiles a function with this signature and body, whose result is `%y`.
fn exported(
    client: &Client,
    arguments: &str,
    result: &str,
    body: &str,
) -> exla::Result<Executable> {
    let text = format!(
        "func.func @main({arguments}) -> tensor<{result}> {{\n{body}\nreturn %y : tensor<{result}>\n}}"
    );
    client.compile(&Program::from_text(&text)?)
}

/// Also from its dump, whose native code must hold the mend.
#[track_caller]
fn check_exported(inputs: &[Tensor], result: &str, body: &str, expected: &str) {
    let typed = |(name, input): (&str, &Tensor)| format!("%{name}: {}", input.spec().mlir());
    let arguments: Vec<_> = ["x", "a", "b"].into_iter().zip(inputs).map(typed).collect();
    each_cpu_plugin(|client| {
        let executable = exported(client, &arguments.join(", "), result, body)?;
        let other = Client::builder(client.plugin()).build()?;
        for executable in [other.load(&executable.dump()?)?, executable] {
            assert_eq!(executable.run_checked(inputs)?[0].to_string(), expected);
        }
        assert_eq!(other.compile_stats().loads, 1);
        Ok(())
    });
}

#[test]
fn an_exported_convolution_stays_inside_its_input() {
    let inputs = [table(F32, &[1, 2, 4, 8], |i| i[2] as f64), table(F32, &[1, 1, 8, 1], |_| 1.0)];
    let body = "%y = stablehlo.convolution(%x, %a) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f],
        window = {pad = [[0, 0], [-2, 1]]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64}
        : (tensor<1x2x4x8xf32>, tensor<1x1x8x1xf32>) -> tensor<1x2x3x1xf32>";
    check_exported(
        &inputs,
        "1x2x3x1xf32",
        body,
        "[[[[16.0], [24.0], [0.0]], [[16.0], [24.0], [0.0]]]]",
    );
}

#[test]
fn exported_blocks_are_read_and_written_in_the_right_places() {
    let inputs = [counting(&[6]), 9.into(), 1.into()];
    let twice = "%0 = stablehlo.dynamic_slice %x, %a, sizes = [3] : (tensor<6xi32>, tensor<i32>) -> tensor<3xi32>
        %y = \"stablehlo.dynamic_slice\"(%0, %b) {slice_sizes = array<i64: 1>} : (tensor<3xi32>, tensor<i32>) -> tensor<1xi32>";
    check_exported(&inputs, "1xi32", twice, "[5]");
    let unsigned = "%far = stablehlo.constant dense<200> : tensor<ui8>
        %y = stablehlo.dynamic_slice %x, %far, sizes = [1] : (tensor<6xi32>, tensor<ui8>) -> tensor<1xi32>";
    check_exported(&inputs, "1xi32", unsigned, "[6]");
    let shift = "%0 = stablehlo.slice %x [0:5] : (tensor<6xi32>) -> tensor<5xi32>
        %1 = stablehlo.dynamic_update_slice %x, %0, %b : (tensor<6xi32>, tensor<5xi32>, tensor<i32>) -> tensor<6xi32>
        %y = stablehlo.reshape %1 : (tensor<6xi32>) -> tensor<1x6xi32>";
    check_exported(&inputs, "1x6xi32", shift, "[[1, 1, 2, 3, 4, 5]]");
}

#[test]
fn a_layout_constraint_is_ignored() {
    let body = "%y = stablehlo.custom_call @LayoutConstraint(%x) {operand_layouts = [dense<[0, 1]> : tensor<2xindex>],
        result_layouts = [dense<[0, 1]> : tensor<2xindex>]} : (tensor<2x2xi32>) -> tensor<2x2xi32>";
    check_exported(&[counting(&[2, 2])], "2x2xi32", body, "[[1, 2], [3, 4]]");
}

#[test]
fn exported_windows_and_squares_are_right() {
    let window = |operand: &str, size, padding, length| {
        format!(
            "%y = \"stablehlo.reduce_window\"({operand}, %a) <{{window_dimensions = array<i64: {size}>,
                padding = dense<[{padding}]> : tensor<1x2xi64>}}> ({{
              ^bb0(%p: tensor<i32>, %q: tensor<i32>):
                %r = stablehlo.add %p, %q : tensor<i32>
                stablehlo.return %r : tensor<i32>
            }}) : (tensor<{length}xi32>, tensor<i32>) -> tensor<3xi32>"
        )
    };
    let inputs = [counting(&[4]), 0.into()];
    check_exported(&inputs, "3xi32", &window("%x", 1, "[-1, 0]", 4), "[2, 3, 4]");
    let cut = "%zero = stablehlo.constant dense<0> : tensor<i32>
        %0 = stablehlo.pad %x, %zero, low = [0], high = [-1], interior = [0] : (tensor<4xi32>, tensor<i32>) -> tensor<3xi32> loc(\"cut\")\n";
    check_exported(
        &inputs,
        "3xi32",
        &(cut.to_owned() + &window("%0", 2, "[0, 1]", 3).replace("%a)", "%zero)")),
        "[3, 5, 3]",
    );
    let square = "%0 = stablehlo.multiply %x, %x : tensor<i8>\n%y = stablehlo.abs %0 : tensor<i8>";
    check_exported(&[13i8.into()], "i8", square, "87");
}

#[test]
fn a_checked_run_finds_a_difference_and_forgives_rounding() {
    each_cpu_plugin(|client| {
        let mut answers = [0, 3].into_iter();
        let answer = |_: TensorView| Ok(answers.next().unwrap());
        let asking = client.jit(|x: Expr| host_call("ask", x, x.spec())).lower(0)?.compile()?;
        let outcome = asking.with_host_call("ask", answer).run_checked(0);
        assert!(matches!(outcome, Err(Error::Disagreement(_))), "{outcome:?}");
        assert_error(outcome, &["result 0", "it is 0, but 3"]);

        // The compiler fuses the product into the difference, so all of this is rounding.
        let noise = client.jit(|x: Expr| x * x - optimization_barrier(x * x).hook("square"));
        let x = table(F32, &[100], |i| i[0] as f64 + 0.1);
        let mut calls = 0;
        let executable = noise.with_hook("square", |_: TensorView| ()).lower(&x)?.compile()?;
        executable.with_hook("square", |_: TensorView| calls += 1).run_checked(&x)?;
        assert_eq!(calls, 1);
        Ok(())
    });
}
