//! Every way into and out of the plugin, in one short test, for `cargo xtask memcheck`.

use exla::block_on;
use exla::prelude::*;

use crate::common::each_cpu_plugin;
use crate::common::programs::*;

#[test]
fn every_path_through_the_c_api_gives_the_right_value() {
    each_cpu_plugin(|client| {
        let program = client.jit(|(state, lazy, x): (Expr, Expr, Expr)| {
            (state + lazy + host_call("ask", x, s32())).hook("sum")
        });
        let ones = Tensor::from([1; 100]);
        let echo = Hooks::new().with_host_call("ask", |x: TensorView| Ok(x.to_tensor()?));
        let hooks = echo
            .clone()
            .with_background_hook("sum", |sum: Tensor| assert_eq!(sum.bytes().len(), 400));
        let state = program.with_hooks(hooks.clone()).call((
            Donate(client.upload(&ones)?),
            Lazy(&ones),
            1,
        ))?;
        let state = program.with_hooks(hooks.clone()).call((Donate(state), Lazy(&ones), 1))?;
        assert_eq!(state.to_host()?, Tensor::from([5; 100]));
        let failing = echo.with_hook("sum", |_: TensorView| Err(Diverged(0).into()));
        assert!(program.with_hooks(failing).call((Donate(state), Lazy(&ones), 1)).is_err());
        assert!(client.compile(&Program::from_text(&ADD.replace("%a, %b", "%a, %c"))?).is_err());

        let step = client.step(
            |x: Expr, total: Expr, by: Expr| (total, total + x * by),
            &ones,
            &ones,
            &ones,
        )?;
        let loader = Client::builder(client.plugin()).build()?;
        let loaded = loader.load(&step.executable(Hooks::new())?.dump()?)?;
        assert_eq!(loaded.memory_plan()?.aliased_bytes, 400);
        let mut stream = Step::from_executable(loaded)?.open(&ones, &ones)?;
        drop(loader);
        for total in 1..4 {
            stream.send(ones.clone())?;
            assert_eq!(
                (stream.recv()?, stream.snapshot()?),
                (vec![[total; 100].into()], vec![[total + 1; 100].into()])
            );
        }
        stream.send(ones.clone())?;
        drop(stream);

        let sharded = client.jit(|x: Expr| -x.shard(["x"])).mesh([("x", 2)]);
        assert_eq!(sharded.call(&ones)?.to_host()?, Tensor::from([-1; 100]));
        let server = client.server()?;
        assert_eq!(
            block_on(async { server.read(&[server.empty(&s32()).await?]).await })?,
            [0.into()]
        );
        Ok(())
    });
}
