//! A process may end at any time.

use std::io::{BufRead, BufReader};
use std::time::Duration;

use exla::prelude::*;
use exla::{DiskCache, DumpInfo};

use crate::child::two_sides;
use crate::common::Outcome;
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
                .with_options(slow)
                .open(0, ())?;
            (0..10).try_for_each(|x| hooked.send(x))?;
            hooked.recv()?;
            drop(hooked);

            let mut waiting = open_sum(&client, 0)?;
            let mut busy = heavy_sum(&client)?.open(0, identity(&client)?)?;
            waiting.send(1)?;
            (0..64).try_for_each(|x| busy.send(x))?;
            busy.recv()?;
            std::mem::forget((waiting, busy));
            Ok(())
        },
    );
}

/// The status that the children below ask for. No crash, panic or test harness gives it.
const STATUS: i32 = 42;

/// Starts `work` in a child, which exits at a later moment of it each time.
pub fn check_exit_during(work: fn(Client) -> Outcome) {
    const DELAY: &str = "EXLA_TEST_EXIT_DELAY";
    extern "C" fn say_goodbye() {
        // SAFETY: the text ends with a zero. C buffers it, so it appears only if that is flushed.
        unsafe { libc::printf(c"the program's own handler ran".as_ptr()) };
    }
    two_sides(
        |_, child| {
            for round in 0..setting("EXLA_TEST_EXITS", 6) {
                let microseconds = (round % 12) * (round % 12) * 1500;
                let output = child.command().env(DELAY, microseconds.to_string()).output()?;
                let log = String::from_utf8_lossy(&output.stderr);
                assert_eq!(output.status.code(), Some(STATUS), "{}: {log}", output.status);
                assert!(output.stdout.ends_with(b"the program's own handler ran"));
            }
            Ok(())
        },
        |plugin, _| {
            // SAFETY: the handler may run at any exit.
            unsafe { libc::atexit(say_goodbye) };
            work(Client::builder(plugin).build()?)?;
            std::thread::sleep(Duration::from_micros(setting(DELAY, 0)));
            std::process::exit(STATUS)
        },
    );
}

#[test]
fn exit_with_runs_queued_on_the_server() {
    check_exit_during(|client| {
        let matrix = identity(&client)?;
        let square = client.jit(|x: Expr| x.matmul(x)).lower(&matrix)?.compile()?;
        let server = client.server()?;
        for _ in 0..200 {
            exla::block_on(server.execute(square.clone(), vec![matrix.clone().into()]))?;
        }
        Ok(())
    });
}

#[test]
fn exit_during_a_step_that_never_ends() {
    check_exit_during(|client| {
        let endless = |x: Expr, total: Expr, identity: Expr| {
            sum(while_loop(x, |x| x.greater(0), |x| heavily(x, identity)), total)
        };
        let matrix = identity(&client)?;
        let mut stream = client.step(endless, 0, 0, &matrix)?.open(0, matrix)?;
        stream.send(1)?;
        std::mem::forget(stream);
        Ok(())
    });
}

#[test]
fn exit_while_other_threads_compile_and_run() {
    check_exit_during(|client| {
        for _ in 0..2 {
            let client = client.clone();
            std::thread::spawn(move || {
                for size in HEAVY.. {
                    let product = |x: Expr| heavily(x, eye::<f32>(size) * x.convert::<f32>());
                    client.jit(product).call(1).unwrap();
                }
            });
        }
        Ok(())
    });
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
