//! The caches of traces and executables, in memory and on disk.

use std::collections::HashMap;
use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, Barrier, Mutex};
use std::{fs, thread};

use exla::DiskCache;
use exla::prelude::*;
use tracing_subscriber::layer::SubscriberExt;

use crate::common::programs::*;
use crate::common::{Outcome, each_plugin};

#[test]
fn each_signature_compiles_once() {
    each_plugin(|client| {
        let add = client.jit(add);
        assert_eq!([int(&add.call((2, 3))?), int(&add.call((4, 5))?)], [5, 9]);
        assert_eq!(
            add.call((Tensor::from([1, 2]), Tensor::from([3, 4])))?.to_host()?,
            Tensor::from([4, 6])
        );
        assert_eq!(int(&client.jit(|(a, b): (Expr, Expr)| a + b).call((1, 1))?), 2);
        assert_eq!(client.compile_stats().compiles, 2);
        Ok(())
    });
}

#[test]
fn map_keys_and_kept_fields_are_part_of_the_key() {
    #[derive(Container)]
    struct Scaled<T>(T, #[container(keep)] i32);
    each_plugin(|client| {
        let by_key = client.jit(|map: HashMap<String, Expr>| {
            map.iter().fold(constant(0), |total, (key, x)| total + x * key.len())
        });
        let call = |key: &str| int(&by_key.call(HashMap::from([(key.to_owned(), 5)])).unwrap());
        assert_eq!([call("a"), call("abc"), call("a")], [5, 15, 5]);
        let scale = client.jit(|Scaled(x, by): Scaled<Expr>| x * by);
        assert_eq!([2, 3, 2].map(|by| int(&scale.call(Scaled(5, by)).unwrap())), [10, 15, 10]);
        assert_eq!(client.compile_stats().compiles, 4);
        Ok(())
    });
}

#[test]
fn one_compile_serves_all_who_ask_at_once() {
    each_plugin(|client| {
        let add = client.jit(add);
        let start = Barrier::new(8);
        thread::scope(|scope| {
            for x in 0..8 {
                let add = &add;
                let start = &start;
                scope.spawn(move || {
                    start.wait();
                    assert_eq!(int(&add.call((x, 1)).unwrap()), x + 1);
                });
            }
        });
        assert_eq!(client.compile_stats().compiles, 1);
        Ok(())
    });
}

#[test]
fn when_the_first_compile_fails_the_second_thread_compiles() {
    each_plugin(|client| {
        let program = Program::from_text(ADD)?;
        let inside = Arc::new(Barrier::new(2));
        thread::scope(|scope| {
            let failing = scope.spawn(|| {
                let inside = inside.clone();
                let sabotage = Spans(move |name| {
                    assert!(
                        name != "compile" || {
                            inside.wait();
                            false
                        },
                        "this compile fails on purpose"
                    );
                });
                tracing::subscriber::with_default(
                    tracing_subscriber::registry().with(sabotage),
                    || client.compile(&program),
                )
            });
            inside.wait();
            assert_eq!(int(&client.compile(&program).unwrap().run((1, 2)).unwrap()[0]), 3);
            assert!(failing.join().is_err());
        });
        let broken = Program::from_text(&ADD.replace("%a, %b", "%a, %c"))?;
        assert!(client.compile(&broken).is_err() && client.compile(&broken).is_err());
        assert_eq!((client.compile_stats().compiles, client.compile_stats().memory_hits), (1, 0));
        Ok(())
    });
}

#[test]
fn tracing_compiling_and_running_are_spans() {
    each_plugin(|client| {
        let names = Arc::new(Mutex::new(Vec::new()));
        let seen = names.clone();
        let subscriber =
            tracing_subscriber::registry().with(Spans(move |name| seen.lock().unwrap().push(name)));
        // With one subscriber only, `tracing` caches what other threads' lack of one wants.
        let _second = tracing::Dispatch::new(tracing_subscriber::registry());
        tracing::subscriber::with_default(subscriber, || client.jit(add).call((1, 2)))?;
        assert_eq!(*names.lock().unwrap(), ["trace", "emit", "compile", "run"]);
        Ok(())
    });
}

#[test]
fn the_memory_cache_is_bounded_and_holds_no_closure() {
    each_plugin(|client| {
        let client = Client::builder(client.plugin()).memory_cache(2).build()?;
        let held = Arc::new(());
        for by in [1, 2, 1, 3, 1, 2] {
            let default = held.clone();
            let passed = held.clone();
            let defaults = Hooks::new().with_hook("x", move |_: TensorView| drop(default.clone()));
            let scale = client.jit(|x: Expr| (x * by).hook("x")).defaults(defaults);
            scale.with_background_hook("x", move |_: Tensor| drop(passed.clone())).call(1)?;
        }
        assert_eq!((client.compile_stats().compiles, Arc::strong_count(&held)), (4, 1));
        Ok(())
    });
}

/// Multiplies in a client of its own, and returns how many compiles that took.
fn compiles(client: &Client, cache: &DiskCache, by: i32) -> Outcome<usize> {
    let client = Client::builder(client.plugin()).disk_cache(cache.clone()).build()?;
    assert_eq!(int(&client.jit(|x: Expr| x * by).call(3)?), 3 * by);
    Ok(client.compile_stats().compiles)
}

#[test]
fn programs_with_one_signature_share_a_private_cache_folder() {
    let folder = tempfile::tempdir().unwrap();
    let cache = DiskCache::new(folder.path().join("cache"));
    each_plugin(|client| {
        assert_eq!([2, 5, 2, 5].map(|by| compiles(client, &cache, by).unwrap()), [1, 1, 0, 0]);
        assert_eq!(cache.folder().metadata()?.permissions().mode() & 0o077, 0);
        Ok(())
    });
}

#[test]
fn a_damaged_swapped_or_unwritable_cache_costs_a_compile() {
    each_plugin(|client| {
        let folder = tempfile::tempdir()?;
        let cache = DiskCache::new(folder.path());
        let entries = || {
            fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path()).collect::<Vec<_>>()
        };
        compiles(client, &cache, 2)?;
        let entry = entries().remove(0);
        let whole = fs::read(&entries()[0])?;
        for damaged in [&whole[..whole.len() / 2], &[], b"text"] {
            fs::write(&entry, damaged)?;
            assert_eq!([compiles(client, &cache, 2)?, compiles(client, &cache, 2)?], [1, 0]);
        }
        compiles(client, &cache, 5)?;
        entries().iter().try_for_each(|entry| fs::write(entry, &whole))?;
        assert_eq!(compiles(client, &cache, 5)?, 1);
        assert_eq!(compiles(client, &DiskCache::new(entry.join("under a file")), 2)?, 1);
        Ok(())
    });
}

#[test]
fn the_least_recently_used_entry_goes_first() {
    each_plugin(|client| {
        let folder = tempfile::tempdir()?;
        let cache = DiskCache::new(folder.path());
        compiles(client, &cache, 3)?;
        let cache = cache.clone().with_limit(cache.usage()?.bytes * 5 / 2);
        assert_eq!(
            [5, 3, 7, 3, 5].map(|by| compiles(client, &cache, by).unwrap()),
            [1, 0, 1, 0, 1]
        );
        assert_eq!(cache.usage()?.entries, 2);
        cache.clear()?;
        assert_eq!(cache.usage()?.entries, 0);
        Ok(())
    });
}
