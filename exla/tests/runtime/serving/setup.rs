//! Exported buckets, and servings that cannot be made.

use exla::prelude::*;
use exla::{Serving, ServingOptions, block_on};

use crate::common::{assert_error, each_cpu_plugin, each_plugin};

/// `x * scale`, whose input may be written over.
fn scaled(rows: usize, constant: &str) -> Program {
    let text = format!(
        r#"func.func @main(%x: tensor<{rows}xi32> {{tf.aliasing_output = 0 : i32}}, %k: tensor<i32> loc("{constant}")) -> tensor<{rows}xi32> {{
          %wide = stablehlo.broadcast_in_dim %k, dims = [] : (tensor<i32>) -> tensor<{rows}xi32>
          %y = stablehlo.multiply %x, %wide : tensor<{rows}xi32>
          return %y : tensor<{rows}xi32>
        }}"#
    );
    Program::from_text(&text).unwrap()
}

#[test]
fn exported_programs_and_dumps_serve_on_several_devices() {
    each_plugin(|client| {
        let options = ServingOptions::new().devices(client.devices().len().min(3));
        let compiled = Serving::compile(client, &[scaled(4, "k"), scaled(1, "k")], 1, 3, options)?;
        let dump = client.load(&client.compile(&scaled(4, "k"))?.dump()?)?;
        let loaded = Serving::from_executables([dump], 1, 3, ServingOptions::new())?;
        let rows = Tensor::from(Vec::from_iter(0..100));
        let tripled = Tensor::from(Vec::from_iter((0..300).step_by(3)));
        for serving in [compiled, loaded] {
            assert_eq!(block_on(serving.call(&rows))?, std::slice::from_ref(&tripled));
        }
        Ok(())
    });
}

#[test]
fn exported_buckets_that_cannot_work_are_refused() {
    each_cpu_plugin(|client| {
        let new = ServingOptions::new;
        let one = [scaled(2, "k")];
        let compile = |programs: &[Program], inputs, options| {
            Serving::compile(client, programs, inputs, 3, options)
        };
        assert_error(compile(&[], 1, new()), &["at least one bucket"]);
        assert_error(compile(&one, 3, new()), &["3 inputs", "2 arguments"]);
        assert_error(compile(&one, 0, new()), &["number of constants"]);
        assert_error(Serving::compile(client, &one, 1, 3f32, new()), &["constant 0 (k)", "f32[]"]);
        assert_error(
            Serving::compile(client, &one, 2, (), new()),
            &["input 1 is s32[]", "batch of 2"],
        );
        assert_error(
            compile(&[scaled(2, "k"), scaled(2, "k")], 1, new()),
            &["two buckets", "s32[2]"],
        );
        assert_error(
            compile(&[scaled(2, "k"), scaled(4, "bias")], 1, new()),
            &["argument 1", "bias"],
        );
        assert_error(compile(&[scaled(2, "k").with_replicas(2)], 1, new()), &["one device"]);
        assert_error(compile(&one, 1, new().devices(5)), &["no device 4"]);
        assert_error(compile(&one, 1, new().devices(0)), &["at least one device"]);
        assert_error(compile(&one, 1, new().capacity(0)), &["at least one call"]);
        assert_error(compile(&one, 1, new().pad(0)), &["axis 0 is the batch"]);
        assert_error(compile(&one, 1, new().pad(1)), &["has an axis 1"]);
        assert_error(
            compile(&one, 1, new().with_hook("typo", |_: TensorView| ())),
            &["no hook \"typo\""],
        );

        let uneven = [client.compile(&one[0])?, client.on_device(1)?.compile(&scaled(4, "k"))?];
        assert_error(Serving::from_executables(uneven, 1, 3, new()), &["cpu:1 has other buckets"]);
        Ok(())
    });
}

#[test]
fn traced_functions_whose_first_axis_is_no_batch_are_refused() {
    each_plugin(|client| {
        let buckets = [2, 4].map(|rows| Typespec::of::<f32>([rows, 3]));
        let trace = |function: fn(Expr, ()) -> Expr| {
            Serving::trace(client, function, &buckets, (), ServingOptions::new())
        };
        assert_error(trace(|x, ()| x.sum(0)), &["output 0 is f32[3]", "batch of 2"]);
        assert_error(
            trace(|x, ()| einsum("ik,jk->ij", [x, x])),
            &["only the first axis", "f32[4,4]"],
        );
        assert_error(trace(|x, ()| x.matmul(x)), &["matmul at", "setup.rs"]);
        assert_error(trace(|x, ()| host_call("ask", x, x.spec())), &["\"ask\" has no callback"]);
        Ok(())
    });
}
