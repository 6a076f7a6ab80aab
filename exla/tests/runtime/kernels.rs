//! Users' kernels. Each here gives something else than its definition, to show which of the two ran.

use exla::kernel::{Kernel, call_kernel};
use exla::prelude::*;

use crate::common::programs::*;
use crate::common::{Outcome, assert_error, each_cpu_plugin};

/// Adds 100. It fails on 1, and panics on 2 in a helper's task.
static MARKED: Kernel = Kernel::new("tests.\"marked\"\n} \u{e9}", |call| {
    let x = call.operands[0].scalar::<i32>()?;
    if x == 1 {
        return Err(Diverged(x).into());
    }
    call.threads.for_each(8, |task| assert!(x != 2 || task != 7, "two is too many"));
    call.results[0].as_mut_slice()?[0] = x + 100;
    Ok(())
});

/// Adds its second argument to the first element of its first, in place.
static BUMP: Kernel = Kernel::new("tests.bump", |call| {
    call.results[0].as_mut_slice::<i32>()?[0] +=
        call.operands[0].as_slice::<i32>()?.iter().sum::<i32>();
    Ok(())
})
.in_place(1);

fn marked(x: Expr) -> Expr {
    call_kernel(&MARKED, x, |x| x + 0)
}

fn bump(values: Expr, by: Expr) -> Expr {
    call_kernel(&BUMP, (values, by), |(values, _)| values)
}

#[test]
fn the_cpu_runs_the_kernel_and_otherwise_the_definition_runs() {
    each_cpu_plugin(|client| {
        assert_eq!(int(&client.jit(|x| marked(marked(x))).call(5)?), 205);
        assert_eq!(int(&client.jit(|x| fori_loop(3, x, |_, x| marked(x))).call(5)?), 305);
        let replicated = client.jit(marked).replicas(2).call_each([5, 6])?;
        assert_eq!(replicated.iter().map(int).collect::<Vec<_>>(), [105, 106]);

        assert_eq!(client.jit(marked).mesh([("x", 2)]).call(5)?.to_host()?.scalar::<i32>()?, 5);
        let without = Client::builder(client.plugin()).kernels(false).build()?;
        assert_eq!(int(&without.jit(marked).call(5)?), 5);
        Ok(())
    });
}

#[test]
fn a_dump_uses_the_kernel_where_there_is_one() {
    each_cpu_plugin(|client| {
        let without = Client::builder(client.plugin()).kernels(false).build()?;
        let fresh = Client::builder(client.plugin()).build()?;
        let dump = client.jit(marked).lower(0)?.compile()?.dump()?;
        assert_eq!(int(&fresh.load(&dump)?.run(5)?[0]), 105);
        assert_eq!(fresh.compile_stats().compiles, 0);
        assert_eq!(int(&without.load(&dump)?.run(5)?[0]), 5);

        let text = client.jit(marked).lower(0)?.to_string().replace("tests.", "nobody.");
        assert_eq!(int(&client.compile(&Program::from_text(&text)?)?.run(5)?[0]), 5);
        Ok(())
    });
}

#[test]
fn an_error_or_a_panic_fails_that_run_alone() {
    each_cpu_plugin(|client| {
        let function = client.jit(marked);
        let mut bystander = client.stream(|x, total| sum(marked(x), total), s32(), 0)?;
        assert_error(function.call(1), &["the kernel", "diverged at 1"]);
        assert_error(function.call(2), &["the kernel", "two is too many"]);
        assert_eq!(int(&function.call(3)?), 103);

        let summed = client.jit(|x| marked(x).all_reduce_sum()).replicas(2);
        assert_error(summed.call_each([5, 2]), &["two is too many"]);
        assert_eq!(int(&summed.call_each([5, 6])?[0]), 211);

        bystander.send(5)?;
        assert_eq!(next(&mut bystander)?, 0);
        bystander.send(2)?;
        assert_error(bystander.recv(), &["two is too many"]);
        Ok(())
    });
}

#[test]
fn an_update_in_place_leaves_other_holders_their_values() {
    each_cpu_plugin(|client| {
        let values = client.upload(Tensor::from([1, 2]))?;
        let (bumped, doubled) = client.jit(|x: Expr| (bump(x, x), x * 2)).call(&values)?;
        assert_eq!(bumped.to_host()?, Tensor::from([4, 2]));
        assert_eq!(doubled.to_host()?, Tensor::from([2, 4]));
        assert_eq!(values.to_host()?, Tensor::from([1, 2]));
        let twice = client.jit(|x: Expr| bump(bump(x, x), x)).call(Donate(values))?;
        assert_eq!(twice.to_host()?, Tensor::from([7, 2]));
        Ok(())
    });
}

#[test]
fn definitions_that_a_kernel_cannot_stand_for_are_refused() -> Outcome {
    static TWIN: Kernel = Kernel::new("tests.bump", |_| Ok(()));
    static RESERVED: Kernel = Kernel::new("exla.mine", |_| Ok(()));
    BUMP.register()?;
    let client = Client::from_env()?;
    let trace = |function: fn(Expr) -> Expr| client.jit(function).lower(0);
    assert_error(
        trace(|x| call_kernel(&MARKED, x, |y| x + y)),
        &["call_kernel at", "from outside"],
    );
    assert_error(trace(|x| call_kernel(&MARKED, x, |x| x.hook("h"))), &["the hook \"h\""]);
    assert_error(trace(|x| call_kernel(&BUMP, x, |x| x.convert::<f32>())), &["s32[]", "f32[]"]);
    assert_error(trace(|x| call_kernel(&TWIN, x, |x| x)), &["another kernel"]);
    assert_error(trace(|x| call_kernel(&RESERVED, x, |x| x)), &["reserved"]);
    Ok(())
}

#[test]
fn a_builtin_kernel_refuses_tensors_that_do_not_fit() {
    each_cpu_plugin(|client| {
        let text = r#"
            func.func @main(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
              %y = func.call @exla_kernel_0(%x, %x) : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
              return %y : tensor<2x3xf32>
            }
            func.func private @exla_kernel_0(%x: tensor<2x3xf32>, %w: tensor<2x3xf32>) -> (tensor<2x3xf32>)
                attributes {exla.kernel = "exla.linear"} {
              return %x : tensor<2x3xf32>
            }"#;
        let executable = client.compile(&Program::from_text(text)?)?;
        assert_error(executable.run(Tensor::new([2, 3], &[0f32; 6])?), &["exla.linear", "weights"]);
        for name in ["exla.dense", "exla.gelu", "exla.layer_norm", "exla.attend_all"] {
            let other = client.compile(&Program::from_text(&text.replace("exla.linear", name))?)?;
            assert_error(other.run(Tensor::new([2, 3], &[0f32; 6])?), &[name, "do not fit"]);
        }
        Ok(())
    });
}
