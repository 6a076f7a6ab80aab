//! Users' kernels. Each here gives something else than its definition, to show which of the two ran.

use exla::kernel::{Kernel, KernelCall, Vmap, VmapCall};
use exla::prelude::*;
use exla::vmap;

use crate::common::programs::*;
use crate::common::{Outcome, assert_error, each_cpu_plugin};

/// Adds 100. It fails on 1, and panics on 2 in a helper's task.
static MARKED: Kernel =
    Kernel::new("tests.\"marked\"\n} \u{e9}", |x, _| Ok(vec![x[0] + 0])).cpu(|call| {
        let x = call.operands[0].scalar::<i32>()?;
        if x == 1 {
            return Err(Diverged(x).into());
        }
        call.threads.for_each(8, |task| assert!(x != 2 || task != 7, "two is too many"));
        call.results[0].as_mut_slice()?[0] = x + 100;
        Ok(())
    });

/// Adds its second argument to the first element of its first, in place.
static BUMP: Kernel = Kernel::new("tests.bump", |x, _| Ok(vec![x[0]]))
    .cpu(|call| {
        call.results[0].as_mut_slice::<i32>()?[0] +=
            call.operands[0].as_slice::<i32>()?.iter().sum::<i32>();
        Ok(())
    })
    .in_place(1);

fn marked(x: Expr) -> Expr {
    MARKED.call::<1>(&[x], &[])[0]
}

fn bump(values: Expr, by: Expr) -> Expr {
    BUMP.call::<1>(&[values, by], &[])[0]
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
fn kernels_that_make_no_sense_are_refused() -> Outcome {
    static HOOKED: Kernel = Kernel::new("tests.hooked", |x, _| Ok(vec![x[0].hook("h")]));
    static RETYPED: Kernel =
        Kernel::new("tests.retyped", |x, _| Ok(vec![x[0].convert::<f32>()])).in_place(1);
    static TWIN: Kernel = Kernel::new("tests.bump", |x, _| Ok(x.to_vec()));
    static RESERVED: Kernel = Kernel::new("exla.mine", |x, _| Ok(x.to_vec()));
    static PAIR: Kernel = Kernel::new("tests.pair", |x, _| Ok(vec![x[0], x[0]]));
    static BADLY_MAPPED: Kernel = Kernel::new("tests.badly_mapped", |x, _| Ok(x.to_vec()))
        .vmap(Vmap::Custom(|call| Ok(Some(vec![call.operands[0].sum(0)]))));
    BUMP.register()?;
    let client = Client::from_env()?;
    for (kernel, parts) in [
        (&HOOKED, ["a kernel's call at", "the hook \"h\""]),
        (&RETYPED, ["s32[]", "f32[]"]),
        (&TWIN, ["another kernel", "tests.bump"]),
        (&RESERVED, ["reserved", "exla.mine"]),
        (&PAIR, ["results of the kernel", "expected 1, got 2"]),
        (&BADLY_MAPPED, ["under vmap", "expected s32[2], got s32[]"]),
    ] {
        let mapped = client.jit(|x: Expr| vmap(x, |x| kernel.call::<1>(&[x], &[])));
        assert_error(mapped.lower(Tensor::from([1, 2])), &parts);
    }
    Ok(())
}

/// Gives its attributes' sum plus a hundred times the number of elements that the call was given.
fn count(call: KernelCall<'_, '_>) -> Result<(), BoxError> {
    let counts = call.results[0].as_mut_slice::<i64>()?;
    counts.fill(100 * counts.len() as i64 + call.attributes.iter().sum::<i64>());
    Ok(())
}

#[test]
fn attributes_reach_the_body_and_the_definition_and_the_rule_decides_under_vmap() {
    const fn counting(name: &'static str) -> Kernel {
        Kernel::new(name, |x, attributes| Ok(vec![x[0] + attributes[0]])).cpu(count)
    }
    fn twice_over(call: &VmapCall<'_>) -> exla::Result<Option<Vec<Expr>>> {
        let [counts] = call.kernel.call(&[concatenate([call.with_rows(0); 2], 0)], call.attributes);
        Ok(Some(vec![counts.slice(0, ..call.rows)]))
    }
    static EACH_ROW: Kernel = counting("tests.each_row");
    static LEADING: Kernel = counting("tests.leading").vmap(Vmap::LeadingAxis);
    static DEFINED: Kernel = counting("tests.defined").vmap(Vmap::Definition);
    static CUSTOM: Kernel = counting("tests.custom").vmap(Vmap::Custom(twice_over));
    each_cpu_plugin(|client| {
        for (kernel, expected) in [(&EACH_ROW, 105), (&LEADING, 305), (&DEFINED, 7), (&CUSTOM, 605)]
        {
            let mapped = client.jit(|x: Expr| vmap(x, |x| kernel.call::<1>(&[x], &[7, -2])[0]));
            let dump = mapped.lower(Tensor::from([0i64; 3]))?.compile()?.dump()?;
            let counts = client.load(&dump)?.run(Tensor::from([0i64; 3]))?[0].to_host()?;
            assert_eq!(counts, Tensor::from([expected as i64; 3]), "{kernel:?}");
        }
        let both =
            client.jit(|x: Expr| [1, 2].map(|number| EACH_ROW.call::<1>(&[x], &[number])[0]));
        assert_eq!(both.call(0i64)?.to_host()?, [101i64.into(), 102i64.into()]);
        Ok(())
    });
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
