//! A user's kernel with a body for CUDA.

use anyhow::{Result, ensure};
use exla::kernel::{CudaLaunch, Kernel, KernelSignature};
use exla::prelude::*;

use super::{Check, compiled, f32s};

/// Each thread adds `AMOUNT` to one number.
const PTX: &str = "
.version 8.0
.target sm_80
.address_size 64
.visible .entry add(.param .u64 operand, .param .u64 result) {
    .reg .u32 %thread;
    .reg .u64 %start, %address;
    .reg .f32 %x;
    ld.param.u64 %start, [result];
    mov.u32 %thread, %tid.x;
    mad.wide.u32 %address, %thread, 4, %start;
    ld.f32 %x, [%address];
    add.f32 %x, %x, AMOUNT.0;
    st.f32 [%address], %x;
    ret;
}";

static ADD: Kernel =
    Kernel::new("check.add", |x, amount| Ok(vec![x[0] + amount[0]])).cuda(launch).in_place(1);

/// It takes as many numbers as one block has threads.
fn launch(call: &KernelSignature<'_>) -> Option<CudaLaunch> {
    let threads = call.results[0].element_count();
    (1..=1024).contains(&threads).then(|| CudaLaunch {
        ptx: PTX.replace("AMOUNT", &call.attributes[0].to_string()),
        entry: "add".into(),
        grid: [1; 3],
        block: [threads as u32, 1, 1],
        shared_bytes: 0,
    })
}

pub fn all() -> Vec<Check> {
    vec![Check::new("a kernel's PTX stands in for its definition where it fits", launched)]
}

fn launched(client: &Client) -> Result<()> {
    let mut identities = Vec::new();
    for (length, amount, launches) in [(64, 1, 1), (64, 2, 1), (2000, 1, 0)] {
        let add = |x: Expr| ADD.call::<1>(&[x.sin()], &[amount]);
        let made = compiled(client, |client| client.jit(add).lower(f32s([length]))?.compile())?;
        let found = made.hlo.instructions().filter(|it| it.calls("__gpu$xla.gpu.ptx")).count();
        ensure!(
            found == launches,
            "there are {found} launches for {length} numbers, not {launches}"
        );
        identities.push(made.executable.target().kernels.clone());
    }
    ensure!(identities[0] != identities[1], "the caches cannot tell two texts of PTX apart");
    Ok(())
}
