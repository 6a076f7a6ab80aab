//! Sharded buffers.

use std::collections::BTreeMap;

use exla::Sharding;
use exla::files::{self, TensorFile};
use exla::prelude::*;

use super::{bytes_in_use, counting, shown};
use crate::common::{assert_error, each_cpu_plugin};

fn by_rows(tensor: &Tensor, devices: usize) -> Sharding {
    Sharding::new(tensor.spec(), [("x", devices)], ["x", ""]).unwrap()
}

#[test]
fn a_container_is_uploaded_by_its_shardings_and_results_stay_on_their_devices() {
    each_cpu_plugin(|client| {
        let add = |(x, bias): (Expr, Expr)| (x.shard(["y", "x"]) + bias).shard(["y", "x"]);
        let add = client.jit(add).mesh([("x", 2), ("y", 2)]);
        let values = (counting([4, 2]), Tensor::from(10));
        let shardings = add.shardings(&values)?;
        let compiled = add.lower(&values)?.compile()?;
        assert_eq!(shardings.leaves(), compiled.argument_shardings());

        let (x, bias) = client.upload_sharded(&values, &shardings)?;
        assert_eq!(bytes_in_use(client), [8 + 4; 4]);
        assert_eq!((x.spec(), x.sharding()), (values.0.spec(), Some(&shardings.0)));
        assert_eq!((shown(&x.shards()[1]), x.shards()[1].device().id()), ("[[4], [6]]".into(), 1));

        let twice = add.call((add.call((&x, &bias))?, 100))?;
        assert_eq!(shown(&twice), "[[110, 111], [112, 113], [114, 115], [116, 117]]");
        assert_eq!(twice.sharding(), x.sharding());
        assert_eq!(exla::block_on(add.call_async((&x, 0)))?.to_host()?, values.0);
        Ok(())
    });
}

#[test]
fn a_sharded_buffer_is_donated_unless_it_or_a_shard_is_held() {
    each_cpu_plugin(|client| {
        let double =
            client.jit(|x: Expr| (x.shard(["x", ""]) * 2).shard(["x", ""])).mesh([("x", 2)]);
        let x = double.call(counting([2, 2]))?;
        let shard = x.shards()[1].clone();
        let refused = double.call(Donate(x)).unwrap_err();
        assert!(refused.to_string().contains("still held elsewhere"), "{refused}");
        drop(shard);

        let x = refused.into_arguments::<exla::Argument>()?.into_buffer().unwrap();
        let doubled = double.call(Donate(x))?;
        assert_eq!(
            (shown(&doubled), bytes_in_use(client)),
            ("[[0, 4], [8, 12]]".into(), vec![8, 8, 0, 0])
        );
        let plan = double.lower(Donate(doubled.spec().clone()))?.compile()?.memory_plan()?;
        assert_eq!(plan.aliased_bytes, 8);
        Ok(())
    });
}

#[test]
fn a_value_that_lies_otherwise_is_divided_anew() {
    each_cpu_plugin(|client| {
        let whole = counting([4, 4]);
        let on_four = client.upload_sharded(&whole, &by_rows(&whole, 4))?;
        let on_two = client.upload_sharded(&on_four, &by_rows(&whole, 2))?;
        let further_on = client.on_device(2)?.upload_sharded(&on_two, &by_rows(&whole, 2))?;
        assert_eq!(further_on.shards()[1].device().id(), 3);
        let by_columns = client.jit(|x: Expr| x.shard(["", "x"]) + 0).mesh([("x", 2)]);
        let alone = client.jit(|x: Expr| x + 0);
        for buffer in [on_four, on_two, further_on, client.upload(&whole)?] {
            let copies = [by_columns.call(&buffer)?, alone.call(&buffer)?, client.upload(&buffer)?];
            assert_eq!(copies.to_host()?, [(); 3].map(|()| whole.clone()));
            assert!(copies[2].sharding().is_none());
        }
        Ok(())
    });
}

#[test]
fn a_checkpoint_is_loaded_onto_the_devices() {
    each_cpu_plugin(|client| {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("weights.safetensors");
        let weights =
            BTreeMap::from([("a".to_owned(), counting([2, 8])), ("b".into(), counting([4, 1]))]);
        files::save(&path, &weights)?;
        let shardings = weights.map_leaves(|tensor| by_rows(&tensor, 2));
        let loaded = client.load_sharded(&mut TensorFile::open(&path)?, &shardings)?;
        assert_eq!((loaded.to_host()?, bytes_in_use(client)), (weights, vec![40, 40, 0, 0]));

        let wrong = shardings.map_leaves(|_| by_rows(&counting([2, 8]), 2));
        assert_error(client.load_sharded(&mut TensorFile::open(&path)?, &wrong), &["s32[4,1]"]);
        Ok(())
    });
}

#[test]
fn shardings_that_do_not_fit_are_refused() {
    each_cpu_plugin(|client| {
        let x = counting([8, 2]);
        assert_error(Sharding::new(x.spec(), [("x", 3)], ["x", ""]), &["size 8", "3 devices"]);
        assert_error(Sharding::new(x.spec(), [("x", 2)], ["y", ""]), &["no axis \"y\""]);
        assert_error(Sharding::new(x.spec(), [("x", 0)], ["x", ""]), &["from 1 to"]);
        assert_error(client.upload_sharded(&x, &by_rows(&x, 8)), &["needs 8 devices", "has 4"]);
        assert_error(client.upload_sharded(1, &by_rows(&x, 2)), &["s32[8,2]", "s32[]"]);
        assert_error(
            client.upload_sharded((&x, &x), &by_rows(&x, 2)),
            &["shardings", "expected 2"],
        );
        let halves = client.upload(by_rows(&x, 2).split(&x)?)?;
        assert_error(Buffer::from_shards(&by_rows(&x, 2), halves), &["shard 1", "must be on"]);
        Ok(())
    });
}
