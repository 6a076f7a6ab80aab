//! The CUDA bodies of kernels: exla's own in the shapes of real models, and a user's.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use exla::kernel::{CudaCall, CudaLaunch, Kernel, KernelSignature};
use exla::nn::BlockFormat;
use exla::prelude::*;
use exla_cuda::{Dequantize, Float, Layer, Linear, Module, Nvrtc, PagedAttention, Weights};

use super::{Check, compiled, expect_failure, f32s};

const CAPABILITIES: [&str; 2] = ["sm_80", "sm_90"];
const ATTENTION_TENSORS: usize = 10;

/// Llama 3 8B's.
const ATTENTION: PagedAttention = PagedAttention {
    rows: Float::Bf16,
    cache: Float::Bf16,
    tokens: 1,
    heads: 32,
    key_heads: 8,
    width: 128,
    pages: 30_000,
    layers: 32,
    sequences: 16,
    table_width: 8192,
    window: i32::MAX as usize,
    scale: 0.09,
};

pub fn all() -> Vec<Check> {
    let mut checks = vec![
        Check::new("a user's kernel stands in for its definition where it fits", launched),
        Check::new("control: a kernel that spills is found", spills),
    ];
    let in_blocks = BlockFormat::ALL.iter().map(|&format| Weights::Blocks(format));
    for weights in [Weights::Bf16, Weights::F16, Weights::Int8].into_iter().chain(in_blocks) {
        let name = format!("the kernel for weights in {weights:?}");
        checks.push(Check::new(name, move |client| linear(client, weights)));
    }
    for (what, attention) in [
        ("one token", ATTENTION),
        ("a prompt", PagedAttention { tokens: 2048, ..ATTENTION }),
        ("narrow heads", PagedAttention { tokens: 128, width: 64, heads: 56, ..ATTENTION }),
        ("wide heads in a window", PagedAttention { width: 256, window: 1024, ..ATTENTION }),
        ("f32", PagedAttention { rows: Float::F32, cache: Float::F32, ..ATTENTION }),
        ("the widest heads", PagedAttention { cache: Float::F16, width: 1024, ..ATTENTION }),
    ] {
        let check = move |client: &Client| assemble(client, attention.call(), ATTENTION_TENSORS);
        checks.push(Check::new(format!("the kernels of attention for {what}"), check));
    }
    checks
}

/// One row, and as many as it takes.
fn linear(client: &Client, weights: Weights) -> Result<()> {
    let result = Float::Bf16;
    let layer = Layer { outputs: 4096, weights, bias: None, residual: Some(result), result };
    let tensors = 4 + usize::from(weights == Weights::Int8);
    for (rows, inputs) in [(1, 4096), (exla_cuda::MOST_ROWS, 14_336)] {
        assemble(client, Linear { rows, inputs, layers: vec![layer] }.call(), tensors)?;
    }
    match weights {
        Weights::Blocks(format) => {
            assemble(client, Dequantize { format, blocks: 1 << 20, result }.call(), 2)
        }
        _ => Ok(()),
    }
}

/// Compiles each launch for each capability, and fails if anything would leave the registers.
fn assemble(client: &Client, call: Option<CudaCall>, tensors: usize) -> Result<()> {
    let toolkit = toolkit_beside(client.plugin().path())?;
    let nvrtc = Nvrtc::load(&toolkit.join("lib"))?;
    let folder = tempfile::tempdir()?;
    for launch in call.context("the kernel does not take this shape")?.launches {
        let ptx = nvrtc.compile(&Module::new(&launch, tensors, 0)?.source)?;
        std::fs::write(folder.path().join("kernel.ptx"), ptx)?;
        for capability in CAPABILITIES {
            let mut ptxas = Command::new(toolkit.join("bin/ptxas"));
            ptxas.current_dir(&folder).args(["--verbose", "--gpu-name", capability, "kernel.ptx"]);
            let report = String::from_utf8(ptxas.output()?.stderr)?;
            ensure!(
                report.contains(" 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads"),
                "it does not stay in the registers of {capability}:\n{report}"
            );
        }
    }
    Ok(())
}

fn toolkit_beside(plugin: &Path) -> Result<PathBuf> {
    Ok(plugin.ancestors().nth(3).context("the plugin is in no wheel")?.join("nvidia/cu13"))
}

fn spills(client: &Client) -> Result<()> {
    // A thread of so large a block has 64 registers.
    let source = "__device__ void hoard(volatile float* x) {
      float held[100];
      #pragma unroll
      for (int i = 0; i < 100; i++) held[i] = x[i];
      #pragma unroll
      for (int i = 0; i < 100; i++) x[i] = held[99 - i];
    }";
    let launch = CudaLaunch {
        source: source.into(),
        function: "hoard".into(),
        grid: [1; 3],
        block: [1024, 1, 1],
    };
    expect_failure(assemble(client, Some(launch.into()), 1), "does not stay in the registers")
}

static ADD: Kernel =
    Kernel::new("check.add", |x, amount| Ok(vec![x[0] + amount[0]])).cuda(launch).in_place(1);

/// It takes as many numbers as one block has threads, and does not compile for a negative amount.
fn launch(call: &KernelSignature<'_>) -> Option<CudaCall> {
    let threads = u32::try_from(call.results[0].element_count()).ok().filter(|&it| it <= 1024)?;
    let source = "template <int AMOUNT> __device__ void add(float* x) {
      static_assert(AMOUNT >= 0, \"it only adds\");
      x[threadIdx.x] += AMOUNT;
    }";
    let function = format!("add<{}>", call.attributes[0]);
    Some(
        CudaLaunch { source: source.into(), function, grid: [1; 3], block: [threads, 1, 1] }.into(),
    )
}

fn launched(client: &Client) -> Result<()> {
    let compile = |length, amount| {
        let add = |x: Expr| ADD.call::<1>(&[x.sin()], &[amount]);
        compiled(client, |client| client.jit(add).lower(f32s([length]))?.compile())
    };
    let mut identities = Vec::new();
    for (length, amount, launches) in [(64, 1, 1), (64, 2, 1), (2000, 1, 0)] {
        let made = compile(length, amount)?;
        let found = made.own_launches();
        ensure!(
            found == launches,
            "there are {found} launches for {length} numbers, not {launches}"
        );
        ensure!(made.executable.target().libraries.contains_key("nvrtc"), "the target lacks NVRTC");
        identities.push(made.executable.target().kernels.clone());
    }
    ensure!(identities[0] != identities[1], "the caches cannot tell two sources apart");
    expect_failure(compile(64, -1), "it only adds")
}
