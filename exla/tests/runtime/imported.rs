//! Exported programs inside a trace, and closures that return a `Result`.

use std::num::ParseIntError;

use exla::nn::Linear;
use exla::prelude::*;
use exla::{PoolOptions, Profiler, Shared, Tracer, vmap};

use crate::common::programs::{ADD, int, s32};
use crate::common::{assert_error, each_plain_cpu, each_plugin};

/// `(x, total) -> (x * x, total + x * x)`, with a hook and a range.
const STEP: &str = r#"func.func @main(%x: tensor<i32> {exla.range = [0, 9]}, %total: tensor<i32>) -> (tensor<i32>, tensor<i32>) {
  %square = stablehlo.multiply %x, %x : tensor<i32> loc("squares"("model.py":7:1))
  %next = stablehlo.add %total, %square : tensor<i32>
  stablehlo.custom_call @exla_hook(%next) {has_side_effect = true, mhlo.backend_config = {name = "next"}} : (tensor<i32>) -> ()
  return %square, %next : tensor<i32>, tensor<i32>
}"#;

/// `(x, total) -> (x, total * x)`, by two operations that tracing lacks.
const BEYOND_TRACING: &str = r#"func.func @main(%x: tensor<1xi32>, %total: tensor<1xi32>) -> (tensor<1xi32>, tensor<1xi32>) {
  %first = stablehlo.constant dense<0> : tensor<1xi32>
  %same = "stablehlo.map"(%x) ({
    ^bb0(%a: tensor<i32>):
      stablehlo.return %a : tensor<i32>
  }) {dimensions = array<i64: 0>} : (tensor<1xi32>) -> tensor<1xi32> loc("each"("model.py":3:1))
  %next = "stablehlo.scatter"(%total, %first, %x) ({
    ^bb0(%a: tensor<i32>, %b: tensor<i32>):
      %product = stablehlo.multiply %a, %b : tensor<i32>
      stablehlo.return %product : tensor<i32>
  }) {scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 0>}
    : (tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<1xi32> loc("times"("model.py":4:1))
  return %same, %next : tensor<1xi32>, tensor<1xi32>
}"#;

#[test]
fn a_program_keeps_its_hook_and_its_range() {
    each_plugin(|client| {
        let program = Program::from_text(STEP)?;
        let twice = client.jit(|x: Expr| program.call((x, program.call((x, x))[1]))[1]);
        let mut seen = Vec::new();
        let total =
            twice.with_hook("next", |next: TensorView| seen.push(next.to_string())).call(3)?;
        assert_eq!((int(&total), seen), (21, vec!["12".into(), "21".into()]));
        assert_error(twice.call(10), &["argument 0", "must hold numbers from 0 to"]);
        Ok(())
    });
}

#[test]
fn a_program_is_mapped_over_rows() {
    each_plugin(|client| {
        let program = Program::from_text(ADD)?;
        let add = |(rows, shared): (Expr, Expr)| {
            vmap((rows, Shared(shared)), |both| program.call(both)[0])
        };
        assert_eq!(
            client.jit(add).call((Tensor::from([1, 2, 3]), 10))?.to_host()?,
            Tensor::from([11, 12, 13])
        );
        assert_error(
            client.jit(|x: Expr| program.call(x)).call(1),
            &["imported.rs", "arguments of the program"],
        );
        assert_error(
            client.jit(|x: Expr| program.call((x, x))).call(1f32),
            &["argument 0", "s32[]", "f32[]"],
        );
        Ok(())
    });
}

#[test]
fn a_kernel_stays_one_and_has_a_gradient() {
    each_plain_cpu(|client| {
        let (x, weight) = (Tensor::from([1f32, 2.0]), Tensor::new([1, 2], &[3f32, 5.0])?);
        let layer = Tracer::new()
            .trace(|(x, weight): (Expr, Expr)| x.linear(&Linear::new(weight)), (&x, &weight))?;
        let program = Program::from_text(&layer.to_string())?;
        let both = client.jit(|(x, weight): (Expr, Expr)| {
            value_and_grad(&x, |x| program.call((x, weight))[0].sum(..))
        });
        let (value, gradient) = both.call((&x, &weight))?.to_host()?;
        assert_eq!((value, gradient), (13f32.into(), [3f32, 5.0].into()));
        assert!(both.lower((&x, &weight))?.program().to_string().contains("exla.linear"));
        Ok(())
    });
}

#[test]
fn what_tracing_lacks_is_listed_at_once_and_still_runs_in_a_pool() {
    each_plugin(|client| {
        let program = Program::from_text(BEYOND_TRACING)?;
        let one = |value: i32| Tensor::from([value]);
        let traced = client.jit(|x: Expr| program.call((x, x))).call(one(1));
        assert_error(traced, &["map (model.py:3)", "scatter that", "model.py:4"]);

        let pool = Step::compile(client, &program, 1, 1)?.pool((), PoolOptions::new().slots(2))?;
        let mut streams = [pool.open(one(2))?, pool.open(one(3))?];
        streams.iter_mut().try_for_each(|stream| stream.send(one(5)))?;
        assert_eq!(streams.map(|mut stream| stream.snapshot().unwrap()), [[one(10)], [one(15)]]);
        Ok(())
    });
}

#[test]
fn the_pool_of_an_exported_step_steps_rows_and_keeps_the_exporters_lines() {
    each_plain_cpu(|client| {
        let profiler = Profiler::new();
        let step =
            Step::compile(&client.with_profiler(&profiler), &Program::from_text(STEP)?, 1, 1)?;
        let pool = step.pool((), PoolOptions::new().slots(2))?;
        let mut streams = [pool.open(100)?, pool.open(200)?];
        streams.iter_mut().try_for_each(|stream| stream.send(3))?;
        assert_error(streams[0].send(10), &["10"]);
        assert_eq!(
            streams.map(|mut stream| stream.snapshot().unwrap()),
            [[Tensor::from(109)], [209.into()]]
        );

        let profile = profiler.take();
        let squares =
            profile.operations().into_iter().find(|it| it.line.as_deref() == Some("model.py:7"));
        assert_eq!(
            squares.and_then(|it| it.result.as_ref()).map(Typespec::rank),
            Some(1),
            "{profile}"
        );
        Ok(())
    });
}

#[test]
fn a_closure_may_return_a_result() {
    each_plugin(|client| {
        let times = |text: &'static str| {
            client.jit(move |x: Expr| Ok::<_, ParseIntError>(x * text.parse::<i32>()?)).call(2)
        };
        assert_eq!(int(&times("21")?), 42);
        assert!(times("many").unwrap_err().downcast_ref::<ParseIntError>().is_some());

        let step = |text: &str| {
            let add = |x: Expr, total: Expr| {
                Ok::<_, exla::Error>((total, Program::from_text(text)?.call((x, total))[0]))
            };
            client.stream(add, s32(), 1)
        };
        let mut sums = step(ADD)?;
        sums.send(2)?;
        sums.recv()?;
        assert_eq!(int(&sums.done()?), 3);
        assert!(matches!(step("module {}"), Err(exla::Error::Program(_))));
        Ok(())
    });
}
