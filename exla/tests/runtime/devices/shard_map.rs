//! Code for one device of a mesh, and the collective operations.

use exla::prelude::*;

use super::{counting, shown};
use crate::common::talk::{brought, heard, talk};
use crate::common::{assert_error, each_cpu_plugin};

#[test]
fn replicas_have_every_collective_operation() {
    each_cpu_plugin(|client| {
        let results = client.jit(talk).replicas(4).call_each((0..4).map(brought))?;
        assert_eq!(results.to_host()?, Vec::from_iter((0..4).map(heard)));
        Ok(())
    });
}

#[test]
fn so_have_the_devices_of_a_mesh() {
    each_cpu_plugin(|client| {
        let as_block = |x: Expr| {
            let axes = ["x", "y"].into_iter().chain(vec![""; x.rank()]);
            x.expand_dims(0).expand_dims(0).shard(axes)
        };
        let by_device = |all: Vec<Expr>| {
            let blocks = stack(all, 0).reshape([2, 2, 2, 4]).shard(["x", "y", "", ""]);
            shard_map(blocks, |x| talk(x.reshape([2, 4])).map_leaves(as_block))
        };
        let by_device = client.jit(by_device).mesh([("x", 2), ("y", 2)]);
        let results = by_device.call(Vec::from_iter((0..4).map(brought)))?;
        for device in 0..4 {
            for (result, expected) in results.iter().zip(heard(device)) {
                assert_eq!(
                    result.shards()[device].to_host()?.bytes(),
                    expected.bytes(),
                    "{expected}"
                );
            }
        }
        Ok(())
    });
}

#[test]
fn operations_among_some_axes_stay_within_their_group() {
    each_cpu_plugin(|client| {
        let within = |x: Expr| {
            let down = among(["x"], || x.collective_permute([(0, 1)]) + 10 * replica_id());
            let across = among(["y"], || x.all_gather(1).all_to_all(1, 1).sum(1).expand_dims(1));
            let number = among(["y", "x"], replica_id).reshape([1, 1]);
            [down, across, number].map(|block| block.shard(["x", "y"]))
        };
        let mapped = client.jit(|x: Expr| shard_map(x.shard(["x", "y"]), within));
        let results = mapped.mesh([("x", 2), ("y", 2)]).call(counting([2, 2]))?;
        assert_eq!(
            results.each_ref().map(shown),
            ["[[0, 0], [10, 11]]", "[[0, 2], [4, 6]]", "[[0, 2], [1, 3]]"]
        );
        Ok(())
    });
}

#[test]
fn a_mesh_of_one_device_runs_the_same_code() {
    each_cpu_plugin(|client| {
        for devices in [1, 4] {
            let total =
                |x: Expr| shard_map(x.shard(["x", ""]), |rows| rows.sum(..).all_reduce_sum());
            assert_eq!(
                shown(&client.jit(total).mesh([("x", devices)]).call(counting([4, 2]))?),
                "28"
            );
        }
        Ok(())
    });
}

#[test]
fn mistakes_are_found_when_it_is_traced() {
    each_cpu_plugin(|client| {
        let refuses = |function: fn(Expr) -> Expr, parts: &[&str]| {
            let traced = client.jit(function).mesh([("x", 2), ("y", 2)]).lower(counting([2, 3]));
            assert_error(traced, &[&["shard_map.rs"], parts].concat());
        };
        fn rows(x: Expr, body: fn(Expr) -> Expr) -> Expr {
            shard_map(x.shard(["x", ""]), body)
        }
        refuses(|x| shard_map(x, |x| x), &["straight from `shard`"]);
        refuses(|x| rows(x, |x| x + 1), &["may differ", "\"x\""]);
        refuses(|x| rows(x, |x| among(["y"], || x.all_reduce_sum())), &["may differ", "\"x\""]);
        refuses(|x| rows(x, |x| (x + replica_id()).shard(["x", ""])), &["may differ", "\"y\""]);
        refuses(
            |x| rows(x, |x| fori_loop(2, [constant(0); 2], |_, [_, b]| [b, x.sum(..)])[0]),
            &["may differ"],
        );
        refuses(
            |x| rows(x, |x| cond(x.sum(..).less(3), || constant(1), || constant(2))),
            &["may differ"],
        );
        refuses(|x| rows(x, |x| rows(x, |x| x)), &["inside another"]);
        refuses(|x| among(["x"], || x), &["inside a `shard_map`"]);
        refuses(|x| rows(x, |x| among(["z"], || x)), &["no axis \"z\""]);
        refuses(|x| rows(x, |x| x.reduce_scatter_sum(1)), &["does not divide among 4"]);
        refuses(|x| rows(x, |x| x.collective_permute([(0, 4)])), &["not among the 4"]);
        refuses(|x| rows(x, |x| x.collective_permute([(0, 1), (2, 1)])), &["receive twice"]);
        assert_error(client.jit(|x: Expr| shard_map((), |()| x)).lower(0), &["needs a mesh"]);
        Ok(())
    });
}
