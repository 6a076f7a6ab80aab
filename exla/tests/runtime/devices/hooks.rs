//! Hooks and host calls under a mesh.

use exla::prelude::*;

use super::{counting, shown};
use crate::common::each_cpu_plugin;
use crate::common::programs::{Diverged, s32};

#[test]
fn a_callback_sees_the_whole_value_once_and_in_order() {
    each_cpu_plugin(|client| {
        let doubling =
            |x: Expr| fori_loop(20, x.shard(["x", ""]), |round, x| hook("x", (round, x)).1 + 1);
        let doubling = client.jit(doubling).mesh([("x", 4)]);
        let mut seen = Vec::new();
        let note = |(round, x): (TensorView, TensorView)| seen.push(format!("{round} {x}"));
        doubling.with_hook("x", note).call(counting([4, 1]))?;
        let expected =
            (0..20).map(|n| format!("{n} [[{n}], [{}], [{}], [{}]]", n + 1, n + 2, n + 3));
        assert_eq!(seen, Vec::from_iter(expected));
        Ok(())
    });
}

#[test]
fn a_callback_may_see_each_shard_also_after_a_dump() {
    each_cpu_plugin(|client| {
        let show = |x: Expr| x.hook_shards("part", ["", "y"]).hook("whole");
        let show = client.jit(show).mesh([("x", 2), ("y", 2)]);
        let kept =
            show.with_hook("part", |_: TensorView| {}).with_hook("whole", |_: TensorView| {});
        let dump = kept.lower(counting([1, 2]))?.compile()?.dump()?;
        let loaded = Client::builder(client.plugin()).build()?.load(&dump)?;

        let (mut parts, mut wholes) = (Vec::new(), 0);
        let note = |x: TensorView, call: HookCall| parts.push(format!("{} {x}", call.partition));
        let count = |_: TensorView| wholes += 1;
        loaded.with_hook("part", note).with_hook("whole", count).run(counting([1, 2]))?;
        parts.sort();
        assert_eq!((parts.join(", "), wholes), ("0 [[0]], 1 [[1]], 2 [[0]], 3 [[1]]".into(), 1));
        Ok(())
    });
}

#[test]
fn a_host_call_is_answered_once_for_all_devices_and_may_fail() {
    each_cpu_plugin(|client| {
        let add = |_, x: Expr| x + host_call("next", x.sum(..), s32());
        let adding = client.jit(|x: Expr| fori_loop(3, x.shard(["x", ""]), add)).mesh([("x", 4)]);
        let mut calls = 0;
        let next = |_: TensorView| {
            calls += 1;
            Ok(calls)
        };
        let sum = adding.with_host_call("next", next).call(counting([4, 1]))?;
        assert_eq!(shown(&sum), "[[6], [7], [8], [9]]");

        let refuse = |_: TensorView| -> Result<i32, BoxError> { Err(Diverged(1).into()) };
        let error = adding.with_host_call("next", refuse).call(counting([4, 1])).unwrap_err();
        assert_eq!(error.downcast_ref(), Some(&Diverged(1)));
        Ok(())
    });
}
