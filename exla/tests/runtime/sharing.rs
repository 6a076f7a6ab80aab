//! Streams, runs and compiles on one device. Light steps hide these faults, so the steps are heavy.

use std::thread;
use std::time::Duration;

use exla::Error;
use exla::prelude::*;

use crate::common::programs::*;
use crate::common::{Outcome, PLUGINS, each_cpu_plugin, each_plugin, each_plugin_alone};

#[test]
fn a_heavy_program_compiles_and_runs_beside_a_waiting_heavy_stream() {
    each_plugin(|client| {
        let identity = identity(client)?;
        let mut stream = heavy_sum(client)?.open(0, &identity)?;
        for round in 0..3 {
            stream.send(1)?;
            assert_eq!(next(&mut stream)?, round);
            let program = client.jit(|(x, identity): (Expr, Expr)| heavily(x, identity) + round);
            assert_eq!(int(&program.call((7, &identity))?), 7 + round);
        }
        Ok(())
    });
}

#[test]
fn a_hundred_heavy_streams_advance_in_turn_and_from_eight_threads() {
    each_plugin(|client| {
        let step = heavy_sum(client)?;
        let identity = identity(client)?;
        let mut streams: Vec<_> =
            (0..100).map(|id| (id, step.open(0, &identity).unwrap())).collect();
        let advance = |streams: &mut [(i32, Stream<Tensor, Buffer>)], round: i32| {
            streams.iter_mut().for_each(|(id, stream)| stream.send(*id).unwrap());
            streams
                .iter_mut()
                .for_each(|(id, stream)| assert_eq!(next(stream).unwrap(), *id * round));
        };
        advance(&mut streams, 0);
        thread::scope(|scope| {
            streams.chunks_mut(13).for_each(|some| drop(scope.spawn(move || advance(some, 1))))
        });
        assert!(streams.into_iter().all(|(id, stream)| int(&stream.done().unwrap()) == 2 * id));
        Ok(())
    });
}

#[test]
fn busy_streams_on_one_device_take_turns_and_starve_none() {
    const STREAMS: i32 = 3;
    const STEPS: i32 = 20;
    each_plugin(|client| {
        let step =
            |x: Expr, total: Expr, identity: Expr| sum(heavily(x, identity).hook("x"), total);
        let identity = identity(client)?;
        let step = client.step(step, s32(), s32(), &identity)?;
        let (note, order) = std::sync::mpsc::channel();
        let open = |_| {
            let note = note.clone();
            let options = StreamOptions::new().time_slice(Duration::ZERO);
            step.with_options(options.with_hook("x", move |x: TensorView| {
                note.send(x.scalar::<i32>().unwrap()).unwrap()
            }))
            .open(0, &identity)
        };
        let mut streams = (0..STREAMS).map(open).collect::<Result<Vec<_>, _>>()?;
        // This run holds the device until every stream has all its inputs.
        let fill = |()| {
            for (id, stream) in (0..).zip(&mut streams) {
                (0..STEPS).for_each(|_| stream.send(id).unwrap());
            }
        };
        client.jit(|()| hook("hold", ())).with_hook("hold", fill).call(())?;

        for (id, stream) in (0..).zip(&mut streams) {
            (0..STEPS).for_each(|taken| assert_eq!(next(stream).unwrap(), id * taken));
        }
        let in_turn = (0..STEPS).flat_map(|_| 0..STREAMS);
        assert_eq!(Vec::from_iter(order.try_iter()), Vec::from_iter(in_turn));
        Ok(())
    });
}

#[test]
fn idle_reserved_streams_leave_the_plugins_threads_to_other_devices() {
    each_cpu_plugin(|client| {
        let client = Client::builder(client.plugin()).threads(1).cpu_devices(4).build()?;
        let mut streams = Vec::new();
        for id in 0..3 {
            let client = client.on_device(id)?;
            let mut stream = heavy_sum(&client)?
                .with_options(StreamOptions::new().reserve(true))
                .open(0, identity(&client)?)?;
            stream.send(1)?;
            assert_eq!(next(&mut stream)?, 0);
            streams.push(stream);
        }
        let last = client.on_device(3)?;
        assert_eq!(
            int(&last.jit(|(x, identity)| heavily(x, identity)).call((7, identity(&last)?))?),
            7
        );
        for stream in &mut streams {
            stream.send(1)?;
            assert_eq!(next(stream)?, 1);
        }
        Ok(())
    });
}

#[test]
fn a_stream_that_never_runs_dry_still_lets_others_in() {
    each_plugin(|client| {
        let (mut sender, mut receiver) = heavy_sum(client)?.open(0, identity(client)?)?.split();
        let feeding = thread::spawn(move || while sender.send(0).is_ok() {});
        let add = client.jit(add);
        receiver.recv()?;
        thread::scope(|scope| {
            let calls = scope.spawn(|| (0..20).all(|x| int(&add.call((x, 1)).unwrap()) == x + 1));
            while !calls.is_finished() {
                receiver.recv().unwrap();
            }
            assert!(calls.join().unwrap());
        });
        drop(receiver);
        feeding.join().unwrap();
        Ok(())
    });
}

#[test]
fn a_reserved_device_is_busy_for_others() {
    each_plugin_alone(|client| {
        let add = client.jit(add);
        let step = client.step(|x, total, ()| sum(x, total), s32(), 0, ())?;
        let reserve = || StreamOptions::new().reserve(true).spin(Duration::from_micros(200));
        let other = step.open(0, ())?;
        assert!(matches!(step.with_options(reserve()).open(0, ()), Err(Error::Busy { .. })));
        drop(other);

        let mut stream = step.with_options(reserve()).open(0, ())?;
        stream.send(1)?;
        assert!(matches!(add.call((1, 2)), Err(Error::Busy { device: 0, .. })));
        assert!(matches!(step.open(0, ()), Err(Error::Busy { .. })));
        assert_eq!(
            [stream.snapshot()?.scalar()?, next(&mut stream)?, int(&stream.done()?)],
            [1, 0, 1]
        );
        assert_eq!(int(&add.call((1, 2))?), 3);
        Ok(())
    });
}

#[test]
fn all_plugins_work_side_by_side_in_one_process() {
    let _turn = crate::common::share_the_gpu();
    let _watchdog = crate::common::watchdog(Duration::from_secs(120));
    let clients: Vec<_> =
        PLUGINS.iter().map(|&plugin| Client::builder(plugin).build().unwrap()).collect();
    let mut streams: Vec<_> = clients.iter().map(|client| open_sum(client, 0).unwrap()).collect();
    let mut value = clients[0].upload(1).unwrap();
    for round in 0..3 {
        for (client, stream) in clients.iter().zip(&mut streams) {
            value = client.jit(add).call((&value, 1)).unwrap();
            stream.send(1).unwrap();
            assert_eq!(next(stream).unwrap(), round);
        }
    }
    assert_eq!(int(&value), 1 + 3 * clients.len() as i32);
}

#[test]
fn a_closure_whose_destructor_panics_does_not_stop_other_streams() {
    each_plugin(|client| {
        let (dropped, notice) = std::sync::mpsc::channel();
        let bomb = Bomb(dropped);
        let options = StreamOptions::new()
            .with_hook("x", move |_: TensorView| _ = std::hint::black_box(&bomb));
        let mut doomed = Some(
            client
                .step(|x: Expr, total, ()| sum(x.hook("x"), total), s32(), 0, ())?
                .with_options(options)
                .open(0, ())?,
        );
        // While this run holds the device, the stream is queued and dropped, so its last holder is the
        // worker. If the worker lets go first, the panic fails this run instead.
        let abandon = |()| doomed.take().unwrap().send(1).unwrap();
        let _ = client.jit(|()| hook("hold", ())).with_hook("hold", abandon).call(());
        notice.recv()?;
        let mut stream = open_sum(client, 3)?;
        stream.send(1)?;
        assert_eq!(next(&mut stream)?, 3);
        Ok(())
    });
}

#[test]
fn the_shared_client_lives_as_long_as_any_of_its_buffers() -> Outcome {
    let buffer = Client::from_env()?.upload(1i32)?;
    assert_eq!(Client::from_env()?.device(), buffer.device());
    Ok(())
}
