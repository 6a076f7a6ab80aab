//! A profile counts every operation where it runs, and changes no result.

use exla::Profiler;
use exla::nn::Linear;
use exla::prelude::*;

use crate::common::programs::{add, next, s32, sum};
use crate::common::{assert_error, each_plain_cpu};

#[test]
fn operations_in_loops_and_branches_are_counted_by_their_lines() {
    each_plain_cpu(|client| {
        let first_line = line!();
        let function = |(x, weight): (Expr, Expr)| {
            let layer = Linear::new(weight);
            let looped = fori_loop(5, x, |_, x: Expr| {
                x.linear(&layer).dynamic_update([constant(1)], x.slice(0, ..2))
            });
            cond(x.sum(..).greater(0), || looped.linear(&layer), || looped.sin())
        };
        let arguments = (Tensor::from([1f32, 2.0, 3.0]), Tensor::new([3, 3], &[0.5f32; 9])?);
        let profiler = Profiler::new();
        let profiled = client.with_profiler(&profiler).jit(function);
        let expected = client.jit(function).call(&arguments)?.to_host()?;
        for _ in 0..2 {
            assert_eq!(profiled.call(&arguments)?.to_host()?, expected);
            let profile = profiler.take();
            let runs_at = |offset: u32| {
                let line = format!("{}:{}", file!(), first_line + offset);
                let mut kernels =
                    profile.operations().into_iter().filter(|it| it.kind == "exla.linear");
                kernels.find(|it| it.line.as_ref() == Some(&line)).map(|it| it.runs)
            };
            assert_eq!(Vec::from_iter((1..12).filter_map(runs_at)), [5, 1], "{profile}");
            assert!(profile.by_kind().iter().all(|(kind, _)| !kind.contains("sine")), "{profile}");
        }
        assert!(profiler.take().operations().is_empty());
        Ok(())
    });
}

#[test]
fn a_streams_steps_are_counted_and_written_as_a_trace() {
    each_plain_cpu(|client| {
        let profiler = Profiler::new();
        let mut sums = client.with_profiler(&profiler).stream(sum, s32(), 0)?;
        for total in 0..7 {
            sums.send(1)?;
            assert_eq!(next(&mut sums)?, total);
        }
        sums.done()?;
        let profile = profiler.take();
        let folder = tempfile::tempdir()?;
        profile.save_trace(folder.path().join("trace.json"))?;
        let trace: serde_json::Value =
            serde_json::from_slice(&std::fs::read(folder.path().join("trace.json"))?)?;
        let events = trace["traceEvents"].as_array().unwrap();
        assert_eq!(events.iter().filter(|event| event["name"] == "add").count(), 7, "{profile}");
        // The input and the output, and not the wait for the next input.
        assert_eq!(events.iter().filter(|event| event["name"] == "transfer or hook").count(), 14);
        Ok(())
    });
}

#[test]
fn a_profiled_program_stays_out_of_caches_and_dumps() {
    each_plain_cpu(|client| {
        let profiler = Profiler::new();
        let program = client.jit(add).lower((1, 2))?.program().clone();
        let profiled = client.with_profiler(&profiler);
        let dump = profiled.compile(&program)?.dump()?;
        assert_error(profiled.compile(&program.clone().with_replicas(2)), &["one device"]);
        let plain = client.compile(&program)?;
        plain.run((1, 2))?;
        Client::builder(client.plugin()).build()?.load(&dump)?.run((1, 2))?;
        assert!(profiler.take().operations().is_empty());
        profiled.load(&plain.dump()?)?.run((1, 2))?;
        assert_eq!(profiler.take().by_kind()[0].0, "add");
        Ok(())
    });
}
