//! Several devices: replicas, and tensors that are sharded over a mesh.

use exla::prelude::*;

use crate::common::programs::*;
use crate::common::{assert_error, each_cpu_plugin};

fn counting(dims: [usize; 2]) -> Tensor {
    Tensor::new(dims, &(0..dims[0] as i32 * dims[1] as i32).collect::<Vec<_>>()).unwrap()
}

#[test]
fn replicas_reduce_gather_and_know_their_number() {
    each_cpu_plugin(|client| {
        let talk = |x: Expr| {
            [
                x.all_reduce_sum(),
                x.all_reduce_max(),
                x.all_reduce_min(),
                replica_id(),
                x.expand_dims(0).all_gather(0),
            ]
        };
        for (replica, results) in
            client.jit(talk).replicas(4).call_each([1, 2, 3, 4])?.iter().enumerate()
        {
            assert_eq!(
                results.to_host()?.map(|tensor| tensor.to_string()),
                ["10", "4", "1", &replica.to_string(), "[1, 2, 3, 4]"]
            );
            assert_eq!(results[0].device().id(), replica);
        }
        let mean = client
            .on_device(2)?
            .jit(|x: Expr| x.all_reduce_mean())
            .replicas(2)
            .call_each([1f32, 2.0])?;
        assert_eq!((mean[1].device().id(), mean[1].to_host()?.scalar::<f32>()?), (3, 1.5));
        let alone = client.jit(talk).call(5)?.to_host()?;
        assert_eq!(alone.map(|tensor| tensor.to_string()), ["5", "5", "5", "0", "[5]"]);
        Ok(())
    });
}

#[test]
fn a_callback_learns_its_replica_and_may_fail_without_a_hang() {
    each_cpu_plugin(|client| {
        for (first, count) in [(0, 4), (2, 2)] {
            let program = client
                .on_device(first)?
                .jit(|x: Expr| host_call("ask", x.hook("x"), s32()).all_reduce_sum())
                .replicas(count);
            let program = program.lazy_transfers(LazyTransfers::Always);
            let inputs = (0..count as i32).map(|replica| 10 * replica);
            let mut seen = Vec::new();
            let watch = |x: TensorView, call: HookCall| {
                seen.push((call.replica as i32 * 10, x.scalar::<i32>().unwrap()))
            };
            let sums = program
                .with_hook("x", watch)
                .with_host_call("ask", |_: TensorView| Ok(1))
                .call_each(inputs.clone())?;
            seen.sort_unstable();
            assert!(
                seen.into_iter().eq(inputs.clone().zip(inputs.clone()))
                    && int(&sums[0]) == count as i32
            );

            let one_fails = |_: TensorView, call: HookCall| {
                if call.replica == 1 { Err(Diverged(1).into()) } else { Ok(0) }
            };
            assert_eq!(
                program
                    .with_host_call("ask", one_fails)
                    .call_each(inputs)
                    .unwrap_err()
                    .downcast_ref(),
                Some(&Diverged(1))
            );
        }
        Ok(())
    });
}

#[test]
fn counts_that_do_not_fit_the_devices_are_errors() {
    each_cpu_plugin(|client| {
        let add = Program::from_text(ADD)?;
        assert_error(client.compile(&add.clone().with_replicas(5)), &["5 devices", "the 4"]);
        assert_error(client.compile(&add.clone().with_replicas(0)), &["0 devices"]);
        assert_error(
            client.on_device(3)?.compile(&add.clone().with_replicas(2)),
            &["2 devices", "from device 3"],
        );
        let pair = client.compile(&add.with_replicas(2))?;
        assert_error(pair.run((1, 2)), &["one for each replica", "expected 2, got 1"]);
        assert_error(
            pair.run_each([client.upload((1, 2))?, client.upload((1, 2))?]),
            &["on device 0", "on device 1"],
        );
        assert_eq!(
            pair.run_each([(1, 2), (3, 4)])?.concat().iter().map(int).collect::<Vec<_>>(),
            [3, 7]
        );

        assert_error(client.jit(|x: Expr| x).mesh([("x", 3), ("y", 2)]).call(1), &["6 devices"]);
        let uneven = client.jit(|x: Expr| x.shard(["x", ""])).mesh([("x", 4)]);
        assert_error(uneven.call(counting([6, 2])), &["replicas.rs", "size 6", "4 devices"]);
        Ok(())
    });
}

#[test]
fn a_traced_program_is_sharded_over_a_mesh() {
    each_cpu_plugin(|client| {
        let x = counting([4, 8]);
        let w = counting([8, 2]);
        let product = |(x, w): (Expr, Expr)| {
            (x.shard(["y", "x"]).matmul(w.shard(["x", ""])).shard(["y", ""]), x.sum(..))
        };
        let sharded = client.jit(product).mesh([("x", 2), ("y", 2)]);
        let expected = client
            .jit(|(x, w): (Expr, Expr)| (x.matmul(w), x.sum(..)))
            .call((&x, &w))?
            .to_host()?;
        assert_eq!(sharded.call((&x, &w))?.to_host()?, expected);

        let executable = Client::builder(client.plugin())
            .build()?
            .load(&sharded.lower((&x, &w))?.compile()?.dump()?)?;
        let [xs, ws] = [(0, &x), (1, &w)]
            .map(|(index, whole)| executable.argument_shardings()[index].split(whole).unwrap());
        assert_eq!(xs[1].to_string(), "[[16, 17, 18, 19], [24, 25, 26, 27]]");
        let blocks = executable.run_each(xs.iter().zip(&ws))?.to_host()?;
        let blocks: Vec<_> = blocks.into_iter().map(|mut results| results.remove(0)).collect();
        assert_eq!(
            (blocks[0].spec().dims(), executable.result_shardings()[0].join(&blocks)?),
            (&[2, 2][..], expected.0)
        );
        assert_error(executable.run_each([(&x, &w); 4]), &["expected s32[2,4], got s32[4,8]"]);
        Ok(())
    });
}

#[test]
fn an_exported_program_with_gspmd_shardings_runs() {
    let text = r#"module attributes {mhlo.num_partitions = 4 : i32} {
      func.func @main(%x: tensor<4x2xi32> {mhlo.sharding = "{devices=[2,2]3,1,2,0}"}) -> (tensor<4x2xi32> {mhlo.sharding = "{devices=[4,1]<=[4]}"}) {
        %y = stablehlo.multiply %x, %x : tensor<4x2xi32>
        return %y : tensor<4x2xi32>
      }
    }"#;
    each_cpu_plugin(|client| {
        let squares =
            client.compile(&Program::from_text(text)?)?.run(counting([4, 2]))?.to_host()?;
        assert_eq!(squares[0].to_string(), "[[0, 1], [4, 9], [16, 25], [36, 49]]");
        Ok(())
    });
}

#[test]
fn two_clients_do_not_mix_their_sums() {
    each_cpu_plugin(|client| {
        let sum_often = |value: i32| {
            let client = Client::builder(client.plugin()).build().unwrap();
            let total = client.jit(|x: Expr| x.all_reduce_sum()).replicas(2);
            for _ in 0..500 {
                let sums = total.call_each([value; 2]).unwrap();
                assert_eq!([int(&sums[0]), int(&sums[1])], [2 * value; 2]);
            }
        };
        std::thread::scope(|scope| {
            scope.spawn(|| sum_often(1));
            sum_often(1000);
        });
        Ok(())
    });
}
