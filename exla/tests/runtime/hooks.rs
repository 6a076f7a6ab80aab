//! Hooks and host calls.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use exla::Error;
use exla::prelude::*;

use crate::common::programs::*;
use crate::common::{assert_error, each_plain_cpu, each_plugin};

/// Collects what its callbacks see, as text.
#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    fn callback(&self, label: &'static str) -> impl FnMut(Vec<TensorView>) + Send + use<> {
        let log = self.clone();
        move |views| {
            log.0
                .lock()
                .unwrap()
                .push(views.iter().fold(label.into(), |line, view| format!("{line}{view};")))
        }
    }

    fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

#[test]
fn a_callback_for_one_call_overrides_the_default_without_a_compile() {
    each_plugin(|client| {
        let log = Log::default();
        let add =
            client.jit(|(a, b): (Expr, Expr)| (a + b).hook_with("sum", log.callback("default ")));
        assert_eq!(int(&add.call((2, 3))?), 5);
        add.with_hook("sum", log.callback("first ")).call((2, 3))?;
        add.with_hook("sum", log.callback("second ")).call((2, 3))?;
        assert_eq!(log.take(), ["default 5;", "first 5;", "second 5;"]);
        assert_eq!(client.compile_stats().compiles, 1);
        Ok(())
    });
}

#[test]
fn a_hook_without_a_callback_is_compiled_out() {
    each_plugin(|client| {
        let add = client.jit(|(a, b, watched): (Expr, Expr, Expr)| hook("sum", (a + b, watched)).0);
        let plain = add.lower((2, 3, 4))?;
        assert!(
            !plain.to_string().contains("custom_call")
                && plain.used_hooks().is_empty()
                && plain.used_inputs().len() == 2
        );
        assert_eq!(int(&add.call((2, 3, 4))?), 5);
        let mut seen = 0;
        add.with_hook("sum", |(sum, _): (TensorView, TensorView)| seen = sum.scalar().unwrap())
            .call((2, 3, 4))?;
        assert_eq!((seen, client.compile_stats().compiles), (5, 2));
        assert_eq!(
            add.with_hook("sum", |_: Vec<TensorView>| {}).lower((2, 3, 4))?.used_hooks(),
            ["sum"]
        );
        Ok(())
    });
}

#[test]
fn hooks_fire_in_loops_in_order_even_if_nothing_uses_them() {
    each_plugin(|client| {
        let log = Log::default();
        let factorial = client.jit(|n: Expr| {
            let more = |(_, n): (Expr, Expr)| n.hook("condition").greater(1);
            while_loop((constant(1), n), more, |(product, n)| hook("state", (product * n, n - 1))).0
        });
        assert_eq!(int(&factorial.with_hook("state", log.callback("")).call(5)?), 120);
        assert_eq!(log.take(), ["5;4;", "20;3;", "60;2;", "120;1;"]);
        factorial
            .with_hook("state", log.callback(""))
            .with_hook("condition", log.callback("? "))
            .call(2)?;
        assert_eq!(log.take(), ["? 2;", "2;1;", "? 1;"]);

        let unused = client.jit(|()| fori_loop(5, (), |round, ()| _ = (round * 2).hook("unused")));
        unused.with_hook("unused", log.callback("")).call(())?;
        assert_eq!(log.take(), ["0;", "2;", "4;", "6;", "8;"]);
        Ok(())
    });
}

#[test]
fn only_the_branch_taken_fires_with_its_own_type() {
    each_plugin(|client| {
        let log = Log::default();
        let choose = client.jit(|x: Expr| {
            switch(x, 3, |branch| match branch {
                0 => (x.convert::<f32>() + 0.5).hook("taken").convert::<i32>(),
                _ => (x * 10 + branch).hook("taken"),
            })
        });
        (0..3).try_for_each(|x| choose.with_hook("taken", log.callback("")).call(x).map(drop))?;
        assert_eq!(log.take(), ["0.5;", "11;", "22;"]);
        Ok(())
    });
}

#[test]
fn a_hook_in_a_stream_fires_once_per_step() {
    each_plugin(|client| {
        let log = Log::default();
        let mut stream = client.stream(
            |x: Expr, total: Expr| hook_with("step", sum(x, total), log.callback("")),
            s32(),
            0,
        )?;
        for x in [1, 2] {
            stream.send(x)?;
            stream.recv()?;
        }
        stream.done()?;
        assert_eq!(log.take(), ["0;1;", "1;3;"]);
        Ok(())
    });
}

#[test]
fn independent_hooks_keep_program_order_inline_and_in_the_background() {
    each_plugin(|client| {
        // The first payload takes longest to compute, so only the tokens can keep it first.
        let three = client.jit(|(m, x, y): (Expr, Expr, Expr)| {
            (m.matmul(m).matmul(m).hook("a"), x.hook("b"), y.hook("c"))
        });
        let matrix = identity(client)?;
        let order = Arc::new(Mutex::new(String::new()));
        let mut inline = Hooks::new();
        let mut background = Hooks::new();
        for name in ["a", "b", "c"] {
            let order = order.clone();
            let note = move || {
                thread::sleep(Duration::from_millis(if name == "b" { 30 } else { 0 }));
                order.lock().unwrap().push_str(name);
            };
            let other = note.clone();
            inline = inline.with_hook(name, move |_: TensorView| note());
            background = background.with_background_hook(name, move |_: Tensor| other());
        }
        for hooks in [inline, background] {
            three.with_hooks(hooks).call((&matrix, &matrix, 1))?;
            assert_eq!(std::mem::take(&mut *order.lock().unwrap()), "abc");
        }
        Ok(())
    });
}

#[test]
fn a_background_callback_does_not_hold_the_device_up() {
    each_plugin(|client| {
        let count =
            client.jit(|()| fori_loop(10, constant(0), |round, _| round.hook("slow")).hook("end"));
        let (ended, end) = mpsc::channel();
        let (seen, rounds) = mpsc::channel();
        // The first call waits until the program has reached its last hook.
        let slow = move |round: Tensor| {
            let _ = round.scalar::<i32>()? == 0 && end.recv().is_ok();
            Ok(seen.send(round.scalar::<i32>()?)?)
        };
        count
            .with_background_hook("slow", slow)
            .with_hook("end", |_: TensorView| Ok(ended.send(())?))
            .call(())?;
        assert!(rounds.try_iter().eq(0..10));
        Ok(())
    });
}

#[test]
fn host_calls_answer_the_program() {
    each_plugin(|client| {
        let grow = client.jit(|x: Expr| {
            while_loop(
                x,
                |x| x.less(100),
                |x| host_call("double", host_call("more", x, s32()), s32()),
            )
        });
        let more = Hooks::new().with_host_call("more", |x: TensorView| Ok(x.scalar::<i32>()? + 1));
        assert_error(grow.with_hooks(more.clone()).call(0), &["\"double\" has no callback"]);
        assert_eq!(
            int(&grow
                .with_hooks(more)
                .with_host_call("double", |x: TensorView| Ok(x.scalar::<i32>()? * 2))
                .call(0)?),
            126
        );

        let pair = client.jit(|()| host_call("pair", (), Typespec::of::<i32>([2])));
        assert_error(pair.with_hook("pair", |()| {}).call(()), &["`with_host_call`"]);
        let three = pair.with_host_call("pair", |()| Ok(Tensor::from([1, 2, 3]))).call(());
        assert_error(three, &["\"pair\"", "expected s32[2], got s32[3]"]);
        Ok(())
    });
}

#[test]
fn a_callback_without_a_hook_is_an_error_that_lists_the_hooks() {
    each_plugin(|client| {
        let two = client.jit(|x: Expr| x.hook("loss").hook("accuracy"));
        assert_error(
            two.with_hook("los", |_: TensorView| {}).call(1),
            &[r#"no hook "los""#, r#"["accuracy", "loss"]"#],
        );
        assert_error(
            two.with_hook("loss", |_: (TensorView, TensorView)| {}).call(1),
            &["\"loss\"", "[1]", "no tensor is left"],
        );
        let in_reducer = client.jit(|x: Expr| x.reduce(0, 0, |a, b| (a + b).hook("inside")));
        assert_error(
            in_reducer.call(Tensor::from([1, 2])),
            &["hooks.rs", "\"inside\" cannot run inside a reducer"],
        );
        Ok(())
    });
}

#[test]
fn a_failing_callback_fails_its_own_run_only() {
    each_plugin(|client| {
        let program = client.jit(|(x, m): (Expr, Expr)| heavily(x, m).hook("x"));
        let identity = identity(client)?;
        let inline = Hooks::new().with_hook("x", |x: TensorView| Err(Diverged(x.scalar()?).into()));
        let background =
            Hooks::new().with_background_hook("x", |x: Tensor| Err(Diverged(x.scalar()?).into()));
        for hooks in [inline, background] {
            let error = program.with_hooks(hooks).call((3, &identity)).unwrap_err();
            assert_eq!(error.downcast_ref(), Some(&Diverged(3)));
        }
        let panics = program
            .with_hook("x", |x: TensorView| assert!(x.bytes().is_empty(), "on purpose"))
            .call((3, &identity));
        assert_error(panics, &["the hook \"x\" panicked: on purpose"]);
        assert_eq!(int(&program.with_hook("x", |_: TensorView| {}).call((4, &identity))?), 4);
        Ok(())
    });
}

#[test]
fn a_hook_that_fails_in_a_stream_keeps_the_accumulator_and_a_host_call_loses_it() {
    each_plugin(|client| {
        let fail_at_three =
            |x: TensorView| if x.scalar::<i32>()? == 3 { Err(Diverged(3).into()) } else { Ok(()) };
        let mut stream = client.stream(
            |x: Expr, total| sum(x.hook_with("x", fail_at_three), total),
            s32(),
            0,
        )?;
        (1..=3).try_for_each(|x| stream.send(x))?;
        assert_eq!([next(&mut stream)?, next(&mut stream)?, next(&mut stream)?], [0, 1, 3]);
        let error = stream.done().unwrap_err();
        assert_eq!(
            (error.error.downcast_ref(), error.error.accumulator().ok().as_ref().map(int)),
            (Some(&Diverged(3)), Some(6))
        );
        let mut stream = error.value;
        assert!(matches!(
            (stream.send(4).unwrap_err().error, stream.recv()),
            (Error::StreamFailed { .. }, Err(Error::StreamFailed { .. }))
        ));

        let step = client.step(
            |x: Expr, total, ()| sum(host_call("ask", x.hook("x"), s32()), total),
            s32(),
            0,
            (),
        )?;
        let echo = StreamOptions::new().with_host_call("ask", |x: TensorView| Ok(x.to_tensor()?));
        let mut stream = step
            .with_options(echo.with_background_hook("x", |_: Tensor| Err(Diverged(0).into())))
            .open(0, ())?;
        stream.send(5)?;
        assert_eq!(stream.snapshot().unwrap_err().accumulator().ok().as_ref().map(int), Some(5));

        let refuse = StreamOptions::new()
            .with_host_call("ask", |_: TensorView| Err::<i32, _>(Diverged(1).into()));
        let mut stream = step.with_options(refuse).open(0, ())?;
        stream.send(1)?;
        let error = stream.recv().unwrap_err();
        assert!(
            error.downcast_ref() == Some(&Diverged(1)) && error.accumulator::<Buffer>().is_err(),
            "{error}"
        );
        Ok(())
    });
}

#[test]
fn waiting_inside_a_callback_is_an_error_at_once() {
    each_plugin(|client| {
        let outer = client.jit(|x: Expr| x.hook("x"));
        let inner = client.jit(add);
        let mut stream = open_sum(client, 0)?;
        inner.call((1, 2))?;
        let mut errors = Vec::new();
        let attempt = |_: TensorView| {
            stream.send(1).unwrap();
            errors.extend([
                inner.call((1, 2)).err(),
                inner.call((1u8, 2u8)).err(),
                stream.recv().err(),
                stream.snapshot().err(),
            ]);
        };
        outer.with_hook("x", attempt).call(0)?;
        assert!(
            errors.len() == 4
                && errors.iter().all(|error| matches!(error, Some(Error::InCallback(_)))),
            "{errors:?}"
        );
        assert_eq!(next(&mut stream)?, 0);

        let same = client.clone();
        let lazy = Deferred::new(s32(), move || Ok(same.jit(add).call((1, 2))?.to_host()?));
        assert_error(inner.call((Lazy(lazy), 1)), &["inside a callback or a lazy closure"]);
        Ok(())
    });
}

#[test]
fn runs_at_once_see_only_their_own_data() {
    each_plugin(|client| {
        let other = Client::builder(client.plugin()).build()?;
        thread::scope(|scope| {
            for (size, client) in [(1, client), (1000, client), (7, &other), (50_000, &other)] {
                scope.spawn(move || {
                    let program = client.jit(|x: Expr| x.broadcast_to([size]).hook("data").sum(..));
                    for x in 0..200 {
                        let mut seen = Vec::new();
                        program
                            .with_hook("data", |data: TensorView| {
                                seen = data.to_vec::<i32>().unwrap()
                            })
                            .call(x)
                            .unwrap();
                        assert!(seen == vec![x; size]);
                    }
                });
            }
        });
        Ok(())
    });
}

#[test]
fn a_144_mib_payload_is_borrowed_on_cpu() {
    each_plain_cpu(|client| {
        let large = Tensor::zeros(Typespec::of::<u8>([144 << 20]))?;
        let mut seen = 0..0;
        let watch = |view: TensorView| {
            seen = view.bytes().as_ptr().addr()..view.bytes().as_ptr_range().end.addr()
        };
        client.jit(|x: Expr| _ = x.hook("large")).with_hook("large", watch).call(&large)?;
        assert_eq!((seen.start, seen.len()), (large.bytes().as_ptr().addr(), 144 << 20));
        Ok(())
    });
}

#[test]
fn odd_text_stays_text() {
    const ODD: &str = "a \"quote\"} \\22 back\\slash\nline é 日本 @main // stablehlo.outfeed";
    each_plugin(|client| {
        let program = client.jit(|map: BTreeMap<String, Expr>| hook(ODD, map));
        let input = BTreeMap::from([(ODD.to_owned(), Tensor::from([1, 2]).named([ODD])?)]);
        let mut seen = None;
        let watch =
            |map: BTreeMap<String, TensorView>| seen = map.get(ODD).map(|view| view.spec().clone());
        assert_eq!(program.with_hook(ODD, watch).call(&input)?.to_host()?, input);
        assert_eq!(seen.as_ref(), Some(input[ODD].spec()));

        let lowered = program.with_hook(ODD, |_: Vec<TensorView>| {}).lower(&input)?;
        let read_back = Program::from_text(&lowered.to_string())?;
        let parameter = &read_back.signature().unwrap().parameters[0];
        assert_eq!(
            (parameter.spec.name(0), parameter.name.clone()),
            (Some(ODD), Some(format!("['{ODD}']")))
        );
        assert_eq!(client.load(&lowered.compile()?.dump()?)?.hook_names(), [ODD]);
        Ok(())
    });
}

#[test]
fn too_many_transfer_sites_are_an_error() {
    each_plugin(|client| {
        let lower = |count| {
            let many = client.jit(move |x: Expr| (0..count).fold(x, |x, _| x.hook("x")));
            many.with_hook("x", |_: TensorView| {}).lower(0).map(drop)
        };
        assert_error(lower(65_536), &["transfer sites", "65535"]);
        Ok(lower(300)?)
    });
}
