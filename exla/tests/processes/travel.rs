//! Executables that one process made, in another.

use exla::DiskCache;
use exla::prelude::*;

use crate::child::{succeeded, two_sides};
use crate::common::Outcome;
use crate::common::programs::*;

#[test]
fn a_dump_runs_in_another_process_without_a_compile() {
    two_sides(
        |client, child| {
            client.compile(&Program::from_text(ADD)?)?.save(child.folder.join("add"))?;
            child.run()
        },
        |plugin, folder| {
            let client = Client::builder(plugin).build()?;
            assert_eq!(int(&client.load_file(folder.join("add"))?.run((1, 1))?[0]), 2);
            assert_eq!(client.compile_stats().compiles, 0);
            Ok(())
        },
    );
}

fn hooked_product(client: &Client, by: i32) -> Outcome {
    let mut seen = 0;
    let product = client.jit(|x: Expr| (x * by).hook("product"));
    let result = product
        .with_hook("product", |product: TensorView| seen = product.scalar().unwrap())
        .call(3)?;
    assert_eq!([seen, int(&result)], [3 * by; 2]);
    Ok(())
}

#[test]
fn a_cached_program_with_hooks_calls_the_new_closures() {
    two_sides(
        |client, child| {
            hooked_product(
                &Client::builder(client.plugin())
                    .disk_cache(DiskCache::new(child.folder))
                    .build()?,
                2,
            )?;
            child.run()
        },
        |plugin, folder| {
            let client = Client::builder(plugin).disk_cache(DiskCache::new(folder)).build()?;
            hooked_product(&client, 2)?;
            assert_eq!((client.compile_stats().compiles, client.compile_stats().loads), (0, 1));
            Ok(())
        },
    );
}

#[test]
fn processes_that_write_and_evict_in_one_cache_all_get_right_results() {
    two_sides(
        |_, child| {
            (0..4)
                .map(|_| child.command().spawn().unwrap())
                .collect::<Vec<_>>()
                .into_iter()
                .try_for_each(succeeded)
        },
        |plugin, folder| {
            let client = Client::builder(plugin)
                .memory_cache(1)
                .disk_cache(DiskCache::new(folder).with_limit(30_000))
                .build()?;
            (0..16).try_for_each(|round| hooked_product(&client, 2 + round % 8))
        },
    );
}
