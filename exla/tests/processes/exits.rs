//! A process may end at any time.

use std::io::{BufRead, BufReader};
use std::time::Duration;

use exla::prelude::*;
use exla::{DiskCache, DumpInfo};

use crate::child::two_sides;
use crate::common::programs::*;

#[test]
fn main_returns_with_streams_open_and_background_hooks_queued() {
    two_sides(
        |_, child| (0..3).try_for_each(|_| child.run()),
        |plugin, _| {
            let client = Client::builder(plugin).build()?;
            let slow = StreamOptions::new().with_background_hook("x", |_: Tensor| {
                std::thread::sleep(Duration::from_secs(3600))
            });
            let mut hooked = client
                .step(|x: Expr, total, ()| sum(x.hook("x"), total), s32(), 0, ())?
                .open_with(0, (), slow)?;
            (0..10).try_for_each(|x| hooked.send(x))?;
            hooked.recv()?;
            drop(hooked);

            let (mut waiting, mut busy) =
                (open_sum(&client, 0)?, heavy_sum(&client)?.open(0, identity(&client)?)?);
            waiting.send(1)?;
            (0..64).try_for_each(|x| busy.send(x))?;
            busy.recv()?;
            std::mem::forget((waiting, busy));
            Ok(())
        },
    );
}

#[test]
fn a_kill_while_writing_leaves_the_old_file_or_the_new_one() {
    two_sides(
        |_, child| {
            for delay in 0..6 {
                let mut writer = child.command().spawn()?;
                let mut lines = BufReader::new(writer.stdout.take().unwrap()).lines();
                assert!(lines.any(|line| line.unwrap().ends_with("writing")));
                std::thread::sleep(Duration::from_millis(delay * 7));
                writer.kill()?;
                writer.wait()?;
                let files = std::fs::read_dir(child.folder)?.map(|entry| entry.unwrap().path());
                let dumps: Vec<_> = files
                    .filter(|path| path.extension().is_some_and(|extension| extension == "exla"))
                    .collect();
                assert!(dumps.len() >= 2, "{dumps:?}");
                dumps
                    .iter()
                    .for_each(|path| drop(DumpInfo::read(&std::fs::read(path).unwrap()).unwrap()));
            }
            Ok(())
        },
        |plugin, folder| {
            let client = Client::builder(plugin).disk_cache(DiskCache::new(folder)).build()?;
            let large = client
                .jit(|x: Expr| x * constant((0..200_000).collect::<Vec<i32>>()))
                .lower(1)?
                .compile()?;
            large.save(folder.join("saved.exla"))?;
            println!("writing");
            let dump = folder.join("saved.exla");
            std::thread::spawn(move || while large.save(&dump).is_ok() {});
            (0..).try_for_each(|by: i32| {
                client.jit(|x: Expr| x * by * std::process::id()).call(1).map(drop)
            })?;
            Ok(())
        },
    );
}
