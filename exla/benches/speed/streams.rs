//! The rows about streams. Each step adds its input to the accumulator, and outputs the sum.

use std::hint::black_box;
use std::ptr::null_mut;

use anyhow::Result;
use exla::prelude::*;

use crate::bare_loops::{self, Mail, Pinned};
use crate::calls::{dispatcher, roundtripper};
use crate::harness::{Bench, SIZE, check, filled, time};

const STEPS: usize = 10_000;

/// A running sum of ones, which checks each output.
pub struct Sum {
    stream: Stream<Tensor, Buffer>,
    ones: Tensor,
    total: f32,
}

impl Sum {
    pub fn step(client: &Client, size: usize) -> Result<Step<Tensor, Buffer>> {
        let spec = Typespec::of::<f32>([size]);
        Ok(client.step(|x: Expr, sum: Expr, ()| (sum + x, sum + x), &spec, &spec, ())?)
    }

    pub fn open(step: &Step<Tensor, Buffer>, size: usize) -> Result<Self> {
        Ok(Self {
            stream: step.open(Tensor::from(vec![0.0f32; size]), ())?,
            ones: vec![1.0f32; size].into(),
            total: 0.0,
        })
    }

    pub fn small(client: &Client) -> Result<Self> {
        Self::open(&Self::step(client, SIZE)?, SIZE)
    }

    #[inline]
    pub fn send(&mut self) -> Result<()> {
        Ok(self.stream.send(&self.ones).map_err(exla::Error::from)?)
    }

    #[inline]
    pub fn recv(&mut self) -> Result<()> {
        self.total += 1.0;
        check(self.stream.recv()?.as_slice()?, self.total)
    }

    #[inline]
    pub fn advance(&mut self) -> Result<()> {
        self.send().and_then(|()| self.recv())
    }
}

/// Batches of the same steps in a loop that the bare C API runs, with both sides spinning.
pub fn bare_stepper(bench: &Bench) -> Result<impl FnMut() -> Result<f64> + use<>> {
    let api = bench.bare;
    let executable = bare_loops::stream_loop(bench.bare, STEPS + 1)?;
    let executable = executable.expose_provenance();
    let first = api.upload(&filled(0.0))?.expose_provenance();
    Ok(move || {
        let mail = Mail::default();
        let mut steps = 0;
        let mut advance = || {
            steps += 1;
            mail.inputs.post([1.0; SIZE]);
            check(&mail.outputs.take(steps), steps as f32)
        };
        std::thread::scope(|scope| {
            scope.spawn(|| {
                bare_loops::run(api, executable as _, first as _, &mail).expect("the bare loop")
            });
            advance().and_then(|()| time(STEPS, advance))
        })
    })
}

pub fn step(bench: &mut Bench) -> Result<()> {
    const AHEAD: usize = 32;
    let mut sum = Sum::small(&bench.client)?;
    let mut ahead = Sum::small(&bench.client)?;
    let mut exla = || time(STEPS, || sum.advance());
    let mut pipelined = || {
        (0..AHEAD).try_for_each(|_| ahead.send())?;
        let each = time(STEPS, || ahead.advance())?;
        (0..AHEAD).try_for_each(|_| ahead.recv()).map(|()| each)
    };
    let mut bare = bare_stepper(bench)?;
    let mut roundtrip = roundtripper(&bench.client)?;
    let contenders = &mut [
        ("exla", &mut exla as _),
        ("bare", &mut bare as _),
        ("host_roundtrip", &mut roundtrip as _),
        ("pipelined", &mut pipelined as _),
    ];
    let row = bench.race(
        "stream_step",
        contenders,
        &[("jax", "stream_step"), ("jax_host_roundtrip", "host_roundtrip")],
    )?;
    row.against("bare").against("host_roundtrip");
    bench
        .record(
            "stream_pipelined",
            [("exla", row.get("pipelined")), ("stream_step", row.get("exla"))],
        )
        .against("stream_step");
    Ok(())
}

pub fn large(bench: &mut Bench) -> Result<()> {
    const LARGE: usize = 4 << 20;
    const STEPS: usize = 10;
    let mut sum = Sum::open(&Sum::step(&bench.client, LARGE)?, LARGE)?;
    let mut exla = || time(STEPS, || sum.advance());

    let api = bench.bare;
    let ones = Tensor::from(vec![1.0f32; LARGE]);
    if !api.is_cpu {
        let pinned = Pinned::new(ones.bytes().len())?;
        let mut bare = || {
            time(STEPS, || {
                pinned.to_device(pinned.device, null_mut());
                pinned.to_host(pinned.device, null_mut());
                Ok(())
            })
        };
        bench
            .race("stream_large", &mut [("exla", &mut exla), ("bare", &mut bare)], &[])?
            .faster(0.7, "bare");
        return Ok(());
    }
    // Two copies between memory that is in use already, and the step on a donated buffer.
    let add = api.compile(
        &bench.client.jit(crate::calls::add).lower((Donate(ones.spec()), ones.spec()))?.to_string(),
    )?;
    let mut state = [api.upload(&ones)?];
    let input = api.upload(&ones)?;
    let [mut inward, made, mut outward] = [0; 3].map(|_| ones.bytes().to_vec());
    let mut total = 1.0;
    let mut bare = || {
        time(STEPS, || {
            black_box(&mut inward).copy_from_slice(ones.bytes());
            let last = state;
            api.run(add, &[last[0], input], &mut state)?;
            black_box(&mut outward).copy_from_slice(black_box(&made));
            total += 1.0;
            check(&api.read::<[f32; SIZE]>(state[0])?, total).and(api.destroy(&last))
        })
    };
    bench
        .race("stream_large", &mut [("exla", &mut exla), ("bare", &mut bare)], &[])?
        .at_most(1.3, "bare");
    Ok(())
}

/// Batches of steps over this many streams of one device, each sent to and received from in turn.
pub fn in_turn(client: &Client, streams: usize) -> Result<impl FnMut() -> Result<f64> + use<>> {
    let step = Sum::step(client, SIZE)?;
    let mut sums = (0..streams).map(|_| Sum::open(&step, SIZE)).collect::<Result<Vec<_>>>()?;
    Ok(move || {
        Ok(time(3000 / streams, || sums.iter_mut().try_for_each(Sum::advance))? / streams as f64)
    })
}

pub fn shared(bench: &mut Bench) -> Result<()> {
    let mut exla = in_turn(&bench.client, 100)?;
    let mut dispatch = dispatcher(&bench.client)?;
    bench
        .race("stream_shared", &mut [("exla", &mut exla), ("dispatch", &mut dispatch)], &[])?
        .against("dispatch");
    Ok(())
}
