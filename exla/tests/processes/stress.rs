//! Eight threads do everything at random on two clients, and a model checks every value. It is brief
//! here; `cargo xtask soak` sets `EXLA_STRESS_SECONDS` and a new seed.

use std::collections::VecDeque;
use std::os::unix::process::CommandExt;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::thread;
use std::time::{Duration, Instant};

use exla::prelude::*;
use exla::server::QUEUE_LENGTH;
use exla::{Error, Platform, Pool, PoolOptions, Server, block_on};
use rand::prelude::*;

use crate::child::{Footprint, alone, succeeded, two_sides};
use crate::common::programs::*;
use crate::common::{Outcome, watchdog};
use crate::exits::check_exit_during;

/// The input at which the hooks fail.
const POISON: i32 = 13;

struct World {
    client: Client,
    identity: Buffer,
    /// A light step and a heavy one.
    steps: [Step<Tensor, Buffer>; 2],
    /// One for each step, with fewer slots than the threads want.
    pools: Vec<Pool<Tensor, Buffer>>,
    /// The light step on meshes whose devices overlap, on the CPU.
    spread: Vec<Step<Tensor, Buffer>>,
    heavy_add: Jit<'static, (Expr, Expr, Expr), Expr>,
    add: Executable,
    /// Over two replicas, on the CPU.
    total: Option<Jit<'static, Expr, Expr>>,
    server: Server,
}

/// A stream, and what it must give.
struct Model {
    stream: Stream<Tensor, Buffer>,
    total: i32,
    due: VecDeque<i32>,
}

fn reject_poison(x: i32) -> Result<(), BoxError> {
    if x == POISON { Err(Diverged(x).into()) } else { Ok(()) }
}

fn hooks(random: &mut StdRng) -> Hooks<'static> {
    match random.random() {
        true => Hooks::new().with_hook("x", |x: TensorView| reject_poison(x.scalar()?)),
        false => Hooks::new().with_background_hook("x", |x: Tensor| reject_poison(x.scalar()?)),
    }
}

impl World {
    fn new(client: &Client) -> Outcome<Self> {
        let identity = identity(client)?;
        let step = |heavy: bool| {
            let step = |x: Expr, total: Expr, identity: Expr| {
                sum(if heavy { heavily(x, identity) } else { x }.hook("x"), total)
            };
            client.step(step, s32(), s32(), &identity)
        };
        let steps = [step(false)?, step(true)?];
        let pool = |step: &Step<_, _>| step.pool(&identity, PoolOptions::new().slots(3));
        let on_mesh = |(first, devices): (usize, usize)| {
            let step = |(x, total, ()): (Expr, Expr, ())| {
                let parts = (arange(devices).equal(0).convert::<i32>() * x.hook("x")).shard(["d"]);
                sum(shard_map(parts, |part| part.sum(..).all_reduce_sum()), total)
            };
            client.on_device(first)?.jit(step).mesh([("d", devices)]).step(s32(), s32(), ())
        };
        let meshes =
            [(0, 2), (1, 3), (2, 2)].into_iter().filter(|_| client.platform() == Platform::Cpu);
        Ok(Self {
            spread: meshes.map(on_mesh).collect::<Result<_, _>>()?,
            pools: steps.iter().map(pool).collect::<Result<_, _>>()?,
            steps,
            heavy_add: client
                .jit(|(x, y, identity): (Expr, Expr, Expr)| heavily(x, identity).hook("x") + y),
            add: client.compile(&Program::from_text(ADD)?)?,
            total: (client.platform() == Platform::Cpu)
                .then(|| client.jit(Expr::all_reduce_sum).replicas(2)),
            server: client.server()?,
            client: client.clone(),
            identity,
        })
    }

    fn work(&self, seed: u64, until: Instant) -> Outcome<usize> {
        let mut random = StdRng::seed_from_u64(seed);
        let mut models = Vec::new();
        let server = self.server.clone();
        let mut actions = 0;
        while Instant::now() < until {
            let _watchdog = watchdog(Duration::from_secs(120));
            for _ in 0..20 {
                self.act(&mut random, &mut models, &server)?;
                actions += 1;
            }
        }
        Ok(actions)
    }

    /// A quarter of the streams are on a mesh, and half of the others in a pool, as far as there is room.
    fn open(
        &self,
        random: &mut StdRng,
        step: usize,
        first: i32,
        options: StreamOptions,
    ) -> exla::Result<Stream<Tensor, Buffer>> {
        if let Some(step) = self.spread.choose(random).filter(|_| random.random_ratio(1, 4)) {
            return step.with_options(options).open(first, ());
        }
        match random
            .random_ratio(1, 2)
            .then(|| self.pools[step].with_options(options.clone()).open(first))
        {
            None | Some(Err(Error::Full(_))) => {
                self.steps[step].with_options(options).open(first, &self.identity)
            }
            Some(opened) => opened,
        }
    }

    fn act(&self, random: &mut StdRng, models: &mut Vec<Model>, server: &Server) -> Outcome {
        let x = random.random_range(0..POISON);
        let y = random.random_range(0..1000);
        match random.random_range(0..100) {
            0..10 if models.len() < 4 => {
                let options = StreamOptions::new().capacity(random.random_range(1..9));
                let options =
                    if random.random() { options.with_hooks(hooks(random)) } else { options };
                let step = usize::from(random.random_ratio(1, 4));
                let stream = self.open(random, step, y, options)?;
                models.push(Model { stream, total: y, due: VecDeque::new() });
            }
            0..15 => assert_eq!(int(&self.add.run((x, y))?[0]), x + y),
            15..18 => assert_eq!(
                int(&self.heavy_add.with_hooks(hooks(random)).call((x, y, &self.identity))?),
                x + y
            ),
            18..20 => {
                let error = self
                    .heavy_add
                    .with_hooks(hooks(random))
                    .call((POISON, y, &self.identity))
                    .unwrap_err();
                assert_eq!(error.downcast_ref(), Some(&Diverged(POISON)));
            }
            // More programs than the memory cache holds, so that compiles and evictions go on.
            20 if random.random_ratio(1, 4) => {
                assert_eq!(int(&self.client.jit(|x: Expr| x + y).call(x)?), x + y)
            }
            20..28 => block_on(async {
                let arguments =
                    vec![server.create(x.into()).await?, server.create(y.into()).await?];
                assert_eq!(
                    server.read(&server.execute(self.add.clone(), arguments).await?).await?,
                    [(x + y).into()]
                );
                server.sync().await
            })?,
            28..30 => {
                let options = StreamOptions::new().with_hooks(hooks(random));
                let mut stream = self.open(random, x as usize % 2, y, options)?;
                [x, POISON].into_iter().try_for_each(|x| stream.send(x))?;
                assert_eq!(
                    stream.done().unwrap_err().error.accumulator().ok().as_ref().map(int),
                    Some(y + x + POISON)
                );
            }
            30..34 => {
                for sum in self.total.iter().flat_map(|total| total.call_each([x, y]).unwrap()) {
                    assert_eq!(int(&sum), x + y);
                }
            }
            34 => self.crowd(random, server)?,
            35 => {
                block_on(server.execute(self.add.clone(), Vec::new()))?;
                let outcome = cancelled(server.sync()).unwrap_or_else(|| block_on(server.sync()));
                assert!(matches!(outcome, Err(Error::Count { .. })), "{outcome:?}");
            }
            _ if models.is_empty() => {}
            _ => {
                let model = models.swap_remove(random.random_range(0..models.len()));
                models.extend(model.act(random, x)?);
            }
        }
        Ok(())
    }

    /// More tasks than the server's queue has places, of which some give up.
    fn crowd(&self, random: &mut StdRng, server: &Server) -> Outcome {
        let runtime = tokio::runtime::Builder::new_current_thread().build()?;
        let start = |x: i32| {
            let server = server.clone();
            runtime.spawn(async move { server.read(&[server.create(x.into()).await?]).await })
        };
        let tasks: Vec<_> = (0..2 * QUEUE_LENGTH as i32).map(start).collect();
        runtime.block_on(tokio::task::yield_now());
        let (dropped, kept): (Vec<_>, Vec<_>) =
            (0..).zip(tasks).partition(|_| random.random_ratio(1, 4));
        dropped.iter().for_each(|(_, task)| task.abort());
        for (x, task) in kept {
            assert_eq!(runtime.block_on(task)??, [Tensor::from(x)]);
        }
        Ok(())
    }
}

/// Polls a future once, and drops it.
fn cancelled<T>(future: impl Future<Output = T>) -> Option<T> {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(outcome) => Some(outcome),
        Poll::Pending => None,
    }
}

impl Model {
    fn act(mut self, random: &mut StdRng, x: i32) -> Outcome<Option<Self>> {
        match random.random_range(0..100) {
            0..45 => match self.stream.send(x) {
                Ok(()) => self.accept(x),
                Err(refused) => assert!(
                    matches!(refused.error, Error::Full(_)) && !self.due.is_empty(),
                    "{refused}"
                ),
            },
            45..80 => {
                let output = if random.random() {
                    self.stream.recv()
                } else {
                    let early = cancelled(self.stream.recv_async());
                    early.unwrap_or_else(|| block_on(self.stream.recv_async()))
                };
                match self.due.pop_front() {
                    Some(due) => assert_eq!(output?.scalar::<i32>()?, due),
                    None => assert!(matches!(output, Err(Error::NothingSent))),
                }
            }
            80..82 => drop(cancelled(self.stream.snapshot_async())),
            // Enough steps in a row for the caller to take over, and for the loop to come back.
            82 if self.due.is_empty() => {
                for _ in 0..100 {
                    self.stream.send(x)?;
                    assert_eq!(next(&mut self.stream)?, self.total);
                    self.total += x;
                }
            }
            82..88 => assert_eq!(self.stream.snapshot()?.scalar::<i32>()?, self.total),
            88..91 => {
                (0..10).for_each(|_| self.accept(x));
                let (mut sender, mut receiver) = self.stream.split();
                let sending = thread::spawn(move || {
                    (0..10).try_for_each(|_| sender.send(x)).map(|()| sender)
                });
                self.due.drain(..).for_each(|due| {
                    assert_eq!(receiver.recv().unwrap().scalar::<i32>().unwrap(), due)
                });
                self.stream = sending.join().unwrap()?.rejoin(receiver)?;
            }
            91..97 => match self.stream.done() {
                Ok(total) => {
                    assert_eq!((int(&total), self.due.len()), (self.total, 0));
                    return Ok(None);
                }
                Err(refused) => {
                    assert!(
                        matches!(refused.error, Error::UnreadOutputs(unread) if unread == self.due.len())
                    );
                    self.stream = refused.value;
                }
            },
            97 => {
                drop(cancelled(self.stream.done_async()));
                return Ok(None);
            }
            _ => return Ok(None),
        }
        Ok(Some(self))
    }

    fn accept(&mut self, x: i32) {
        self.due.push_back(self.total);
        self.total += x;
    }
}

fn two_worlds(client: &Client) -> Outcome<[World; 2]> {
    let world = || World::new(&Client::builder(client.plugin()).memory_cache(8).build()?);
    Ok([world()?, world()?])
}

fn stress(client: &Client) -> Outcome {
    let mut worlds = two_worlds(client)?;
    let phase = |number: u64, share: f64| {
        let until =
            Instant::now() + Duration::from_secs_f64(setting("EXLA_STRESS_SECONDS", 4.0) * share);
        let worlds = &worlds;
        thread::scope(|scope| {
            let workers: Vec<_> = (0..8)
                .map(|worker| {
                    scope.spawn(move || {
                        worlds[worker as usize % 2]
                            .work(seed() * 100 + number * 10 + worker, until)
                            .unwrap()
                    })
                })
                .collect();
            workers.into_iter().map(|worker| worker.join().unwrap()).sum::<usize>()
        })
    };
    let first = phase(0, 0.3);
    let before = Footprint::now();
    println!("{} actions", first + phase(1, 0.7));
    // The allowance is for the allocator's arenas, and for threads that XLA starts at their first use.
    before.assert_flat(96, 8);
    worlds.iter_mut().for_each(|world| world.pools.clear());
    // Our threads let go of their last buffers a moment later. A leak ends in the watchdog.
    let _watchdog = watchdog(Duration::from_secs(30));
    let has_more = |world: &World| {
        world.client.device().memory_usage().bytes_in_use != world.identity.spec().byte_size()
    };
    while client.platform() == Platform::Cpu && worlds.iter().any(has_more) {
        thread::sleep(Duration::from_millis(1));
    }
    Ok(())
}

#[test]
fn on_all_cores() {
    alone(stress);
}

#[test]
fn an_exit_under_load_has_its_own_status() {
    check_exit_during(|client| {
        let worlds = &*Box::leak(Box::new(two_worlds(&client)?));
        let until = Instant::now() + Duration::from_secs(60);
        for worker in 0..8 {
            thread::spawn(move || worlds[worker % 2].work(seed() + worker as u64, until).unwrap());
        }
        thread::sleep(Duration::from_millis(300));
        Ok(())
    });
}

#[test]
fn on_one_core() {
    let pin = || {
        // SAFETY: these system calls touch only this function's own memory.
        unsafe {
            let mut cores: libc::cpu_set_t = std::mem::zeroed();
            libc::CPU_SET(libc::sched_getcpu() as usize, &mut cores);
            libc::sched_setaffinity(0, size_of_val(&cores), &raw const cores);
        }
        Ok(())
    };
    two_sides(
        |_, child| {
            let mut command = child.command();
            // SAFETY: `pin` neither allocates nor locks, so it may run between fork and exec.
            succeeded(unsafe { command.pre_exec(pin) }.spawn()?)
        },
        |plugin, _| {
            assert_eq!(thread::available_parallelism()?.get(), 1);
            stress(&Client::builder(plugin).build()?)
        },
    );
}
