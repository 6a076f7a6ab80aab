//! Where the CUDA plugin, left to itself, differs from the CPU's.

use std::os::unix::fs::PermissionsExt;

use anyhow::{Result, ensure};
use exla::prelude::*;
use exla::{Precision, Product};

use super::{Check, compiled, compiled_text, expect_failure, f32s};
use crate::compiled::Compiled;

/// Each form in which exporters write a product of `%x` and `%k`, which are `f32[1,64,64]`.
const PRODUCTS: [&str; 5] = [
    "stablehlo.dot_general %x, %k, batching_dims = [0] x [0], contracting_dims = [2] x [1]",
    "stablehlo.dot_general %x, %k, batching_dims = [0] x [0], contracting_dims = [2] x [1], precision = [DEFAULT, DEFAULT]",
    r#""stablehlo.dot_general"(%x, %k) <{dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = [0],
       rhs_batching_dimensions = [0], lhs_contracting_dimensions = [2], rhs_contracting_dimensions = [1]>}>"#,
    "stablehlo.convolution(%x, %k) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {}
       {batch_group_count = 1 : i64, feature_group_count = 1 : i64}",
    "stablehlo.convolution(%x, %k) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {}
       {batch_group_count = 1 : i64, feature_group_count = 1 : i64,
        precision_config = [#stablehlo<precision DEFAULT>, #stablehlo<precision DEFAULT>]}",
];

pub fn all() -> Vec<Check> {
    vec![
        Check::new("exported products are exact, unless TF32 is allowed", exported_products),
        Check::new("products in bytecode are exact, unless TF32 is allowed", bytecode_products),
        Check::new("traced kernels use TF32 only where it is asked for", traced_products),
        Check::new("a row times weights writes nothing of their size", row_times_weights),
        Check::new("convert rounds", convert_rounds),
        Check::new("loops with a stride are counted right", strided_loop),
        Check::new(
            "linear algebra exported for a TPU compiles, and cuSOLVER's gets that advice",
            linear_algebra,
        ),
        Check::new("an exported convolution of integers is refused", integer_convolution),
        Check::new(
            "a stray ptxas is not used, and the toolkit's path is not in the target",
            toolkit,
        ),
        Check::new("the plain program of a checked run compiles", unoptimized),
    ]
}

fn on_two(result: &str, body: &str) -> String {
    format!(
        "func.func @main(%x: tensor<1x64x64x{result}>, %k: tensor<1x64x64x{result}>) -> tensor<1x64x64x{result}> {{
           %y = {body} : (tensor<1x64x64x{result}>, tensor<1x64x64x{result}>) -> tensor<1x64x64x{result}>
           return %y : tensor<1x64x64x{result}>
         }}"
    )
}

fn is_exact_unless_allowed(client: &Client, program: &Program) -> Result<()> {
    compiled(client, |client| client.compile(program))?;
    let loose = compiled(&client.with_tf32(true), |client| client.compile(program));
    expect_failure(loose, "may use TF32")
}

fn exported_products(client: &Client) -> Result<()> {
    for product in PRODUCTS {
        is_exact_unless_allowed(client, &Program::from_text(&on_two("f32", product))?)?;
    }
    Ok(())
}

fn bytecode_products(client: &Client) -> Result<()> {
    let bytecode = include_bytes!("../../../exla/tests/fixtures/product.mlirbc");
    let program = Program::from_bytes(bytecode)?;
    is_exact_unless_allowed(client, &program)?;
    // The changed program must be divided as the first was.
    let [exact, loose] = [false, true].map(|tf32| client.with_tf32(tf32).compile(&program));
    let [exact, loose] = [exact?, loose?];
    ensure!(
        exact.argument_shardings() == loose.argument_shardings(),
        "its arguments are divided anew"
    );
    ensure!(exact.signature() == loose.signature(), "its signature has changed");
    Ok(())
}

/// Looks at the assembly, where a product on the tensor cores names its type.
fn traced_products(client: &Client) -> Result<()> {
    let uses_tf32 = |client: &Client, precision| -> Result<bool> {
        let product =
            |[x, y]: [Expr; 2]| Product::new().precision(precision).matmul(x, y.convert::<f32>());
        let operands = [f32s([128, 256]), Typespec::of::<exla::bf16>([256, 256])];
        let with_assembly = client.with_xla_option("xla_dump_emitter_re", ".*");
        let product =
            Compiled::of(&with_assembly, |client| client.jit(product).lower(operands)?.compile())?;
        ensure!(!product.ptx.is_empty(), "no assembly was saved");
        Ok(product.ptx.contains("tf32"))
    };
    let allowing = client.with_tf32(true);
    ensure!(!uses_tf32(client, Precision::Default)?, "it is used by default");
    ensure!(uses_tf32(client, Precision::High)?, "it is not used where a product asks for it");
    ensure!(uses_tf32(&allowing, Precision::Default)?, "it is not used where it is allowed");
    ensure!(!uses_tf32(&allowing, Precision::Highest)?, "it is used where a product forbids it");
    Ok(())
}

fn row_times_weights(client: &Client) -> Result<()> {
    let weights = [f32s([3072, 768])];
    let text =
        "func.func @main(%x: tensor<3072xf32>, %w: tensor<3072x768xf32>) -> tensor<768xf32> {
           %y = stablehlo.dot_general %x, %w, contracting_dims = [0] x [0]
             : (tensor<3072xf32>, tensor<3072x768xf32>) -> tensor<768xf32>
           return %y : tensor<768xf32>
         }";
    compiled_text(client, text)?.check_no_copy(&[], &weights, 1.0)?;
    let layer = |[x, w]: [Expr; 2]| x.matmul(w);
    let specs = [f32s([1, 3072]), weights[0].clone()];
    let traced = compiled(client, |client| client.jit(layer).lower(specs)?.compile())?;
    traced.check_no_copy(&[], &weights, 1.0)
}

fn convert_rounds(client: &Client) -> Result<()> {
    let rounds = |client: &Client, narrow: ElementType| -> Result<bool> {
        let there_and_back = |x: Expr| x.convert_to(narrow).convert::<f32>();
        let program =
            compiled(client, |client| client.jit(there_and_back).lower(f32s([9]))?.compile())?;
        let mut results = program.hlo.instructions().flat_map(|it| &it.results);
        Ok(results.any(|array| array.element == narrow.to_string()))
    };
    for narrow in [ElementType::Bf16, ElementType::F16, ElementType::F8E4M3Fn, ElementType::F8E5M2]
    {
        ensure!(rounds(client, narrow)?, "nothing is rounded to {narrow}");
    }
    let careless = client.with_xla_option("xla_allow_excess_precision", true);
    ensure!(
        !rounds(&careless, ElementType::Bf16)?,
        "XLA's own setting rounds too, so this shows nothing"
    );
    Ok(())
}

/// The loop from -5 to 0 by 2 has three rounds, and XLA counts two.
fn strided_loop(client: &Client) -> Result<()> {
    let text = "func.func @main(%x: tensor<9999xf32>) -> tensor<9999xf32> {
      %first = stablehlo.constant dense<-5> : tensor<i32>
      %end, %y = stablehlo.while(%i = %first, %z = %x) : tensor<i32>, tensor<9999xf32> cond {
        %limit = stablehlo.constant dense<0> : tensor<i32>
        %on = stablehlo.compare LT, %i, %limit, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
        stablehlo.return %on : tensor<i1>
      } do {
        %stride = stablehlo.constant dense<2> : tensor<i32>
        %next = stablehlo.add %i, %stride : tensor<i32>
        %sine = stablehlo.sine %z : tensor<9999xf32>
        stablehlo.return %next, %sine : tensor<i32>, tensor<9999xf32>
      }
      return %y : tensor<9999xf32>
    }";
    let by_two =
        |x: Expr| while_loop((constant(-5), x), |(i, _)| i.less(0), |(i, x)| (i + 2, x.sin())).1;
    let thrice = |x: Expr| fori_loop(3, x, |_, x| x.sin());
    let traced = |function: fn(Expr) -> Expr| {
        compiled(client, |client| client.jit(function).lower(f32s([9999]))?.compile())
    };
    let count = |program: Compiled| program.hlo.instructions().find_map(|it| it.trip_count());

    for program in [compiled_text(client, text)?, traced(by_two)?] {
        let rounds = count(program);
        ensure!(rounds.is_none_or(|rounds| rounds == 3), "it counts {rounds:?} rounds");
    }
    // Without a count, a loop waits for the host in each round.
    ensure!(count(traced(thrice)?) == Some(3), "a `fori_loop` has lost its count");
    Ok(())
}

fn linear_algebra(client: &Client) -> Result<()> {
    let call = |target: &str, second: &str| {
        format!(
            "func.func @main(%x: tensor<8x8xf32>) -> tensor<8x8xf32> {{
               %y:2 = stablehlo.custom_call @{target} : (tensor<8x8xf32>) -> (tensor<8x8xf32>, tensor<{second}>)
               return %y#0 : tensor<8x8xf32>
             }}"
        )
    };
    compiled_text(client, &call("Qr(%x)", "8xf32"))?;
    compiled_text(client, &call(r#"Eigh(%x) {backend_config = "1,1,100,1e-6"}"#, "8xf32"))?;
    let by_cusolver = call("cusolver_geqrf_ffi(%x) {api_version = 4 : i32}", "8xf32");
    expect_failure(compiled_text(client, &by_cusolver), r#"platforms=["tpu"]"#)
}

fn integer_convolution(client: &Client) -> Result<()> {
    for element in ["i16", "i32", "ui64"] {
        expect_failure(
            compiled_text(client, &on_two(element, PRODUCTS[3])),
            "no convolution of integers",
        )?;
    }
    Ok(())
}

/// XLA's own search begins with `cuda_sdk_lib` in the working folder.
fn toolkit(client: &Client) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let programs = folder.path().join("cuda_sdk_lib/bin");
    std::fs::create_dir_all(&programs)?;
    let stray =
        "#!/bin/sh\ntouch was_called\necho 'Cuda compilation tools, release 13.0, V13.0.88'\n";
    std::fs::write(programs.join("ptxas"), stray)?;
    std::fs::set_permissions(programs.join("ptxas"), std::fs::Permissions::from_mode(0o755))?;

    let before = std::env::current_dir()?;
    std::env::set_current_dir(&folder)?;
    let cube = client.jit(|x: Expr| x * x * x).lower(f32s([77]))?.compile();
    let was_called = std::fs::exists("was_called")?;
    let unguarded = client.with_xla_option("xla_gpu_cuda_data_dir", "./cuda_sdk_lib");
    let _ = unguarded.jit(|x: Expr| x * x * x).lower(f32s([78]))?.compile();
    let can_be_called = std::fs::exists("was_called")?;
    std::env::set_current_dir(before)?;
    ensure!(!was_called, "the stray one was called");
    ensure!(can_be_called, "XLA's own default does not call it, so this shows nothing");

    let target = cube?.target().clone();
    ensure!(target.libraries.contains_key("ptxas"), "the target does not name its version");
    let options = String::from_utf8_lossy(&hex::decode(&target.options)?).into_owned();
    ensure!(!options.contains("cuda_data_dir"), "the target holds the path");
    Ok(())
}

fn unoptimized(client: &Client) -> Result<()> {
    let layer = |[x, y]: [Expr; 2]| fori_loop(3, x, |_, x| x.matmul(y).softmax(1)).sort(0);
    let executable = client.jit(layer).lower([f32s([8, 8]), f32s([8, 8])])?.compile()?;
    Ok(exla_core::internal::unoptimized(&executable).map(drop)?)
}
