//! The compute server.

use std::sync::mpsc;
use std::task::{Context, Poll, Waker};
use std::thread;
use std::time::Duration;

use exla::prelude::*;
use exla::server::{Handle, QUEUE_LENGTH};
use exla::{Error, Platform, Server, block_on};

use crate::common::programs::*;
use crate::common::{Outcome, assert_error, each_cpu_plugin, each_plugin};

fn adder(client: &Client) -> exla::Result<Executable> {
    client.jit(add).lower((Donate(s32()), s32()))?.compile()
}

#[test]
fn every_message_works() {
    each_plugin(|client| {
        let server = client.server()?;
        let add = adder(client)?;
        let mut stream = open_sum(client, 0)?;
        block_on(async {
            let two = server.create(2.into()).await?;
            let zero = server.empty(&s32()).await?;
            assert_error(server.sync_elapsed().await, &["timestamps are off"]);
            server.set_timestamps(true).await?;
            stream.send(1)?;
            let four = server.execute(add.clone(), vec![two.clone(), two.clone()]).await?.remove(0);
            let seven = server
                .execute(add.clone(), vec![four.clone(), Handle::from(client.upload(3i32)?)])
                .await?
                .remove(0);
            server.flush()?;
            assert!(server.sync_elapsed().await? > Duration::ZERO);
            assert_eq!(server.sync_elapsed().await?, Duration::ZERO);
            assert_eq!(
                server.read(&[zero, two, four, seven.clone()]).await?,
                [0, 2, 4, 7].map(Tensor::from)
            );
            assert_eq!(
                [int(&add.run((server.resource(&seven).await?, 1))?[0]), next(&mut stream)?],
                [8, 0]
            );
            assert!(server.memory_usage().await?.bytes_in_use >= 4);
            Outcome::Ok(())
        })
    });
}

#[test]
fn a_failure_surfaces_at_its_reads_and_its_own_next_sync() {
    each_plugin(|client| {
        let server = client.server()?;
        let add = adder(client)?;
        let other = server.clone();
        block_on(async {
            let one = server.create(1.into()).await?;
            let wrong = server.create(1f32.into()).await?;
            let failed = server.execute(add.clone(), vec![one.clone(), wrong]).await?;
            let after = server.execute(add.clone(), vec![one.clone(), failed[0].clone()]).await?;
            for results in [failed, after] {
                assert_error(server.read(&results).await, &["expected s32[], got f32[]"]);
            }
            other.sync().await?;
            assert_error(server.sync().await, &["expected s32[], got f32[]"]);
            server.sync().await?;
            assert_eq!(
                server.read(&server.execute(add, vec![one.clone(), one]).await?).await?,
                [2.into()]
            );
            Ok(())
        })
    });
}

#[test]
fn an_executable_of_another_device_is_refused() {
    each_cpu_plugin(|client| {
        let server = client.server()?;
        let one = block_on(server.create(1.into()))?;
        let results =
            block_on(server.execute(adder(&client.on_device(1)?)?, vec![one.clone(), one]))?;
        assert_error(block_on(server.read(&results)), &["cpu:0", "cpu:1"]);
        Ok(())
    });
}

#[test]
fn a_full_queue_hands_values_back_and_a_sender_can_await_room() {
    each_plugin(|client| {
        let server = client.server()?;
        let add = adder(client)?;
        let hooked =
            client.jit(|()| hook("wait", ())).with_hook("wait", |()| {}).lower(())?.compile()?;
        let (entered, inside) = mpsc::channel();
        let (release, gate) = mpsc::channel::<()>();
        let wait = move |()| {
            entered.send(()).unwrap();
            let _ = gate.recv();
        };
        block_on(server.execute(hooked.with_hook("wait", wait), vec![]))?;
        inside.recv()?;
        let handles: Vec<_> =
            (0..QUEUE_LENGTH as i32).map(|x| server.try_create(x.into()).unwrap()).collect();
        let refused = server.try_create(9.into()).unwrap_err();
        assert!(matches!(refused.error, Error::Full(_)) && refused.value == 9.into());
        let (add, arguments) = server.try_execute(add, handles[3..5].into()).unwrap_err().value;
        let waiting = thread::spawn(move || {
            block_on(async { server.read(&server.execute(add, arguments).await?).await })
        });
        drop(release);
        assert_eq!(waiting.join().unwrap()?, [7.into()]);
        Ok(())
    });
}

#[test]
fn sixteen_threads_share_one_server_and_leave_no_memory_behind() {
    async fn work(server: Server, add: &Executable, id: i32) -> Outcome {
        let mut total = server.empty(&s32()).await?;
        for round in 1..=200 {
            let step = server.create(id.into()).await?;
            total = server.execute(add.clone(), vec![total, step]).await?.remove(0);
            match round % 20 {
                3 if id == 5 => {
                    server.execute(add.clone(), vec![total.clone()]).await?;
                    assert_error(server.sync().await, &["expected 2, got 1"]);
                }
                7 => server.sync().await?,
                11 => assert_eq!(int(&server.resource(&total).await?), id * round),
                0 => assert_eq!(
                    server.read(std::slice::from_ref(&total)).await?,
                    [(id * round).into()]
                ),
                _ => server.flush()?,
            }
        }
        Ok(())
    }
    each_plugin(|client| {
        let server = client.server()?;
        let add = adder(client)?;
        let before = block_on(server.memory_usage())?;
        thread::scope(|scope| {
            for id in 0..16 {
                let server = server.clone();
                let add = &add;
                scope.spawn(move || block_on(work(server, add, id)).unwrap());
            }
        });
        // A GPU's figures count the whole process, and other tests run beside this one.
        assert!(client.platform() != Platform::Cpu || block_on(server.memory_usage())? == before);
        Ok(())
    });
}

#[test]
fn a_new_handle_finds_the_work_that_a_dropped_one_queued() {
    each_plugin(|client| {
        let hooked = client
            .jit(|()| constant(1).hook("wait"))
            .with_hook("wait", |_: TensorView| {})
            .lower(())?
            .compile()?;
        let (release, gate) = mpsc::channel::<()>();
        let results = block_on(
            client
                .server()?
                .execute(hooked.with_hook("wait", move |_: TensorView| _ = gate.recv()), vec![]),
        )?;
        let server = client.server()?;
        let mut read = std::pin::pin!(server.read(&results));
        assert!(read.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        drop(release);
        assert_eq!(block_on(read)?, [1.into()]);
        Ok(())
    });
}

#[test]
fn a_closure_whose_destructor_panics_fails_its_own_job_only() {
    each_plugin(|client| {
        let hooked = client.jit(|()| hook("x", ())).with_hook("x", |()| {}).lower(())?.compile()?;
        let server = client.server()?;
        let (dropped, _notice) = mpsc::channel();
        let bomb = Bomb(dropped);
        block_on(
            server
                .execute(hooked.with_hook("x", move |()| _ = std::hint::black_box(&bomb)), vec![]),
        )?;
        assert_error(block_on(server.sync()), &["destructor", "on purpose"]);
        Ok(block_on(server.sync())?)
    });
}

#[test]
fn block_on_keeps_a_wake_up_that_a_blocking_call_inside_it_has_used() {
    let _watchdog = crate::common::watchdog(Duration::from_secs(60));
    let mut polls = 0;
    block_on(std::future::poll_fn(|context| {
        polls += 1;
        context.waker().wake_by_ref();
        thread::park_timeout(Duration::ZERO);
        if polls < 3 { Poll::Pending } else { Poll::Ready(()) }
    }));
    assert_eq!(polls, 3);
}

#[test]
fn async_calls_take_containers_donate_and_can_be_spawned() {
    each_plugin(|client| {
        let runtime = tokio::runtime::Runtime::new()?;
        let shift =
            client.jit(|(list, by): (Vec<Expr>, Expr)| (by, vec![list[0] + by, list[1] + by]));
        let list = client.upload(vec![1, 2])?;
        let call = shift.call_async((Donate(list), &client.upload(10i32)?));
        let (by, list) = runtime.block_on(runtime.spawn(call))??;
        assert_eq!([int(&by), int(&list[0]), int(&list[1])], [10, 11, 12]);
        assert_error(block_on(shift.call_async((Donate(&list), 1))), &["still held elsewhere"]);
        assert_error(block_on(shift.call_async((vec![1, 2], 1f32))), &["server.rs"]);

        let add = adder(client)?;
        let run = add.run_async((Donate(by), &list[0]));
        assert_eq!(int(&runtime.block_on(runtime.spawn(run))??[0]), 21);
        assert_error(block_on(add.run_async(1)), &["wrong number of arguments"]);
        Ok(())
    });
}
