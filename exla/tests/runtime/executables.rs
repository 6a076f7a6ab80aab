//! Running executables, and the traps that the plugins leave open.

use exla::prelude::*;
use exla::{Error, Plugin};

use crate::common::programs::*;
use crate::common::{assert_error, each_cpu_plugin, each_plugin};

fn compile(client: &Client, text: &str) -> exla::Result<Executable> {
    client.compile(&Program::from_text(text)?)
}

#[test]
fn arguments_may_be_on_the_host_or_the_device() {
    each_plugin(|client| {
        assert_eq!(int(&client.jit(|()| constant(7)).lower(())?.compile()?.run(())?[0]), 7);
        let add = compile(client, ADD)?;
        let two = client.upload(2)?;
        let three = add.run((1, &two))?;
        assert_eq!(
            [add.run((1, 1))?, add.run((&two, &two))?, add.run((&three, &three))?]
                .map(|sum| int(&sum[0])),
            [2, 4, 6]
        );
        assert_eq!([int(&two), int(&three[0])], [2, 3]);
        Ok(())
    });
}

#[test]
fn a_result_that_is_a_host_argument_outlives_the_next_run() {
    each_plugin(|client| {
        let same = client.jit(|(a, b): (Expr, Expr)| (b, a));
        let results = [same.call((1, 2))?, same.call((3, 4))?, same.call((5, 6))?];
        assert_eq!(results.map(|(b, a)| [int(&a), int(&b)]), [[1, 2], [3, 4], [5, 6]]);
        Ok(())
    });
}

#[test]
fn arguments_of_the_right_size_but_another_type_or_shape_are_refused() {
    each_plugin(|client| {
        let negate = client.jit(|x: Expr| -x).lower(Typespec::of::<f32>([16]))?.compile()?;
        assert_error(
            negate.run(Tensor::from([0; 16])),
            &["argument 0: expected f32[16], got s32[16]"],
        );
        assert_error(
            negate.run(client.upload(Tensor::new([4, 4], &[0f32; 16])?)?),
            &["expected f32[16], got f32[4,4]"],
        );
        assert_error(negate.run(()), &["arguments: expected 1, got 0"]);
        Ok(())
    });
}

#[test]
fn a_buffer_on_another_device_is_an_error_that_names_both() {
    each_cpu_plugin(|client| {
        let there = compile(&client.on_device(1)?, ADD)?.run((1, 2))?.remove(0);
        let add = compile(client, ADD)?;
        assert!(matches!(
            add.run((&there, 1)),
            Err(Error::WrongDevice { expected: 0, found: 1, .. })
        ));
        assert_eq!(int(&add.run((there.copy_to(client.device())?, 1))?[0]), 4);
        assert_error(client.on_device(4), &["no device 4"]);
        assert_eq!(Client::builder(client.plugin()).cpu_devices(6).build()?.devices().len(), 6);
        Ok(())
    });
}

#[test]
fn only_a_buffer_that_nobody_else_holds_is_donated() {
    each_cpu_plugin(|client| {
        let add = client.jit(add);
        let ones = Tensor::from(vec![1; 1000]);
        let fresh = || add.call((&ones, &ones)).unwrap();
        let shared = fresh();
        let mut places = Vec::new();
        assert_error(
            add.call((Donate(shared.clone()), &shared)),
            &["argument 0", "donated", "held elsewhere"],
        );
        assert_error(add.call((Donate(&shared), &ones)), &["held elsewhere"]);

        // The same executable, with a buffer that it may write over and with ones that it may not.
        let watched = client.jit(|(a, b): (Expr, Expr)| (a + b).hook("sum"));
        let mut place = Hooks::new()
            .with_hook("sum", |sum: TensorView| places.push(sum.bytes().as_ptr().addr()));
        let in_place =
            watched.with_hooks(place.clone()).lower((Donate(&shared), &ones))?.compile()?;
        let three = in_place.with_hooks(place.clone()).run((&shared, &ones))?;
        let four = in_place.with_hooks(std::mem::take(&mut place)).run((Donate(three), &ones))?;
        drop(place);
        assert_eq!(places[0], places[1]);
        assert_eq!(
            [four[0].to_host()?, shared.to_host()?],
            [4, 2].map(|value| Tensor::from(vec![value; 1000]))
        );
        in_place.run((Donate(client.upload(&ones)?), &ones))?;
        in_place.run((Donate(&ones), &ones))?;
        assert_eq!(ones.as_slice::<i32>()?, [1; 1000]);
        Ok(())
    });
}

#[test]
fn handles_may_be_dropped_in_any_order_and_sent_anywhere() {
    fn anywhere<T: Send + Sync>(value: T) -> T {
        value
    }
    each_plugin(|client| {
        let client = anywhere(Client::builder(client.plugin()).build()?);
        let (add, one, mut stream) =
            anywhere((compile(&client, ADD)?, client.upload(1i32)?, open_sum(&client, 4)?));
        drop(client);
        let two = add.run((&one, &one))?.remove(0);
        drop((add, one));
        stream.send(1)?;
        assert_eq!(next(&mut stream)?, 4);
        drop(stream);
        assert_eq!(std::thread::spawn(move || int(&two)).join().unwrap(), 2);
        Ok(())
    });
}

#[test]
fn every_type_makes_the_round_trip_also_when_empty() {
    each_plugin(|client| {
        let specs = ElementType::ALL.iter().flat_map(|&element| {
            [&[][..], &[0, 3], &[3, 50]].map(|dims| Typespec::new(element, dims))
        });
        let pattern = |spec: Typespec| {
            Tensor::from_bytes(
                spec.clone(),
                &(0..spec.byte_size()).map(|at| at as u8 % 61).collect::<Vec<_>>(),
            )
        };
        let tensors = specs.map(pattern).collect::<Result<Vec<_>, _>>()?;
        assert_eq!(
            client.jit(|all: Vec<Expr>| all).call(client.upload(&tensors)?)?.to_host()?,
            tensors
        );
        let mut stream =
            client.stream(|all: Vec<Expr>, last: Vec<Expr>| (last, all), &tensors, &tensors)?;
        stream.send(tensors.clone())?;
        assert_eq!((stream.recv()?, stream.done()?.to_host()?), (tensors.clone(), tensors));

        let empty = client.upload(Tensor::zeros(Typespec::of::<f32>([0, 3]))?)?;
        assert_eq!(client.jit(|x: Expr| x.sum(0)).call(empty)?.to_host()?, Tensor::from([0f32; 3]));
        Ok(())
    });
}

#[test]
fn max_and_min_keep_nans() {
    each_plugin(|client| {
        let extremes = client
            .jit(|(a, b): (Expr, Expr)| [a.maximum(b), b.maximum(a), a.minimum(b), b.minimum(a)]);
        assert!(
            extremes
                .call((f32::NAN, 1f32))?
                .to_host()?
                .iter()
                .all(|x| x.scalar::<f32>().unwrap().is_nan())
        );
        Ok(())
    });
}

#[test]
fn layouts_that_a_program_asks_for_do_not_change_its_values() {
    let text = r#"func.func @main(%x: tensor<2x3xi32> {mhlo.layout_mode = "{0,1}"}) -> (tensor<3x2xi32> {mhlo.layout_mode = "auto"}) {
      %t = stablehlo.transpose %x, dims = [1, 0] : (tensor<2x3xi32>) -> tensor<3x2xi32>
      return %t : tensor<3x2xi32>
    }"#;
    each_plugin(|client| {
        let transposed = compile(client, text)?.run(Tensor::new([2, 3], &[1, 2, 3, 4, 5, 6])?)?;
        assert_eq!(transposed[0].to_host()?.to_string(), "[[1, 4], [2, 5], [3, 6]]");
        Ok(())
    });
}

#[test]
fn the_generic_form_gets_its_signature_from_the_compiler() {
    let text = r#""func.func"() <{function_type = (tensor<2xf32>, tensor<i8>) -> tensor<2xf32>, sym_name = "main", arg_attrs = [{tf.aliasing_output = 0 : i32}, {}]}> ({
    ^bb0(%x: tensor<2xf32> loc("p['w']"), %unused: tensor<i8>):
      "stablehlo.custom_call"(%x) {call_target_name = "exla_hook", api_version = 4 : i32, has_side_effect = true, backend_config = {name = "x"}} : (tensor<2xf32>) -> ()
      %y = "stablehlo.negate"(%x) : (tensor<2xf32>) -> tensor<2xf32>
      "func.return"(%y) : (tensor<2xf32>) -> ()
    }) : () -> ()"#;
    each_plugin(|client| {
        let negate = compile(client, text)?;
        let first = &negate.signature().parameters[0];
        assert_eq!(
            (negate.signature().to_string(), first.name.as_deref(), first.donatable),
            ("(f32[2], s8[]) -> (f32[2])".into(), Some("p['w']"), true)
        );
        let loaded = Client::builder(client.plugin()).build()?.load(&negate.dump()?)?;
        assert_eq!(
            (loaded.signature(), loaded.hook_names()),
            (negate.signature(), &["x".to_owned()][..])
        );
        assert_eq!(
            loaded.run((Tensor::from([1f32, 2.0]), 0i8))?[0].to_host()?,
            Tensor::from([-1f32, -2.0])
        );
        Ok(())
    });
}

#[test]
fn mistakes_that_only_the_plugin_finds_give_their_line() {
    each_plugin(|client| {
        assert_error(
            compile(client, &ADD.replace("stablehlo.add", "stablehlo.plus")),
            &["line 2", "stablehlo.plus"],
        );
        assert_error(
            Step::compile(client, &Program::from_text(&ADD.replace("%a, %b", "%a, %c"))?, 1, 0),
            &["line 2"],
        );
        Ok(())
    });
}

#[test]
fn a_transfer_that_no_flag_table_explains_is_an_error() {
    each_plugin(|client| {
        let hooked = client
            .jit(|x: Expr| x.hook("x"))
            .with_hook("x", |_: TensorView| {})
            .lower(1)?
            .to_string();
        assert_error(compile(client, &hooked)?.run(1), &["flag table"]);
        Ok(())
    });
}

#[test]
fn a_tensor_too_large_for_memory_is_an_error() {
    let huge = Typespec::of::<u8>([1 << 20, 1 << 20]);
    assert_error(
        Tensor::zeros(Typespec::of::<f32>([1 << 40, 1 << 40])),
        &["bytes in a tensor", "limit"],
    );
    assert_error(Tensor::zeros(Typespec::of::<f32>([1; 33])), &["axes", "32"]);
    if std::fs::read_to_string("/proc/sys/vm/overcommit_memory")
        .is_ok_and(|mode| mode.trim() == "1")
    {
        return crate::common::skipped("running out of memory", "this kernel promises any amount");
    }
    assert!(matches!(Tensor::zeros(huge.clone()), Err(Error::OutOfMemory(_))));
    each_plugin(|client| {
        let outcome = client.jit(|x: Expr| x.broadcast_to(huge.dims())).call(1u8);
        assert!(matches!(outcome, Err(Error::OutOfMemory(_))), "{outcome:?}");
        assert_eq!(int(&client.jit(add).call((1, 2))?), 3);
        Ok(())
    });
}

#[test]
fn cuda_is_cuda_or_an_error() {
    match Plugin::cuda() {
        Ok(_) => assert_eq!(Client::cuda().unwrap().platform(), exla::Platform::Cuda),
        Err(_) => assert!(matches!(Client::cuda(), Err(Error::NoCuda(_)))),
    }
}

#[test]
fn no_spelling_of_an_alias_writes_over_a_buffer_that_was_not_donated() {
    each_plugin(|client| {
        let add = compile(
            client,
            &ADD.replace("%a: tensor<i32>", r#"%a: tensor<i32> {"tf.aliasing_output" = 0 : i32}"#),
        )?;
        let two = client.upload(2i32)?;
        assert_eq!([int(&add.run((&two, 1))?[0]), int(&two)], [3, 2]);
        let whole_module =
            format!(r#"module attributes {{"mhlo.input_output_alias" = [{{}}]}} {{ {ADD} }}"#);
        assert_error(compile(client, &whole_module), &["tf.aliasing_output"]);
        Ok(())
    });
}

#[test]
fn an_exported_hook_of_an_unknown_type_is_an_error() {
    let text = r#"func.func @main() -> tensor<2xi8> {
      %x = stablehlo.custom_call @exla_hook() {api_version = 4 : i32, has_side_effect = true, backend_config = {name = "x"}} : () -> tensor<2xi4>
      %y = stablehlo.convert %x : (tensor<2xi4>) -> tensor<2xi8>
      return %y : tensor<2xi8>
    }"#;
    each_plugin(|client| {
        assert_error(compile(client, text)?.run(()), &["element type"]);
        Ok(())
    });
}
