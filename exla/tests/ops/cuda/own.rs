//! A user's kernel in CUDA C++.

use exla::kernel::{CudaCall, CudaLaunch, Kernel, KernelSignature};
use exla::prelude::*;

use super::{Both, EXACT, on_gpus};
use crate::common::{Outcome, assert_error};

/// The first launch adds the amounts up, and the second adds that sum to each number.
const SOURCE: &str = "
__device__ void sum(const int* amounts, int* numbers, int* scratch) {
  int own = amounts[threadIdx.x];
  for (int distance = 16; distance > 0; distance /= 2) own += __shfl_down_sync(0xffffffff, own, distance);
  if (threadIdx.x == 0) *scratch = own;
}
__device__ void add(const int* amounts, int* numbers, int* scratch) {
  numbers[blockIdx.y * blockDim.x + threadIdx.x] += *scratch;
}
__device__ void stray(int* amounts, int* numbers, int* scratch) { amounts[0] = 7; }
__device__ void race(int* amounts, int* numbers, int* scratch) { numbers[0] = threadIdx.x; }
__device__ void diverge(int* amounts, int* numbers, int* scratch) { if (threadIdx.x) __syncwarp(); }";

const SECOND_LAUNCHES: [(&str, u32); 6] =
    [("add", 32), ("stray", 32), ("race", 32), ("diverge", 32), ("absent", 32), ("add", 2000)];

static ADD_SUM: Kernel =
    Kernel::new("test.add_sum", |x, _| Ok(vec![x[0] + x[1].sum(..)])).cuda(launch).in_place(1);

/// The attribute chooses the second launch.
fn launch(call: &KernelSignature<'_>) -> Option<CudaCall> {
    let &[rows, 32] = call.results[0].dims() else { return None };
    let of = |function: &str, blocks, threads| CudaLaunch {
        source: SOURCE.into(),
        function: function.into(),
        grid: [1, blocks, 1],
        block: [threads, 1, 1],
    };
    let (second, threads) = SECOND_LAUNCHES[call.attributes[0] as usize];
    let launches = vec![of("sum", 1, 32), of(second, rows as u32, threads)];
    Some(CudaCall { launches, scratch_bytes: 4 })
}

fn add_sum(both: &Both, kernel: &str, width: usize, variant: i64) -> Outcome {
    let numbers = Tensor::new([3, width], &Vec::from_iter(0..3 * width as i32))?;
    both.compare(kernel, numbers, &[EXACT; 2], |numbers: Expr| {
        vec![ADD_SUM.call::<1>(&[numbers, numbers.take(0, 1)], &[variant])[0], numbers]
    })
}

#[test]
fn launches_run_in_order_and_share_their_scratch_memory() {
    on_gpus(|both| add_sum(both, "test.add_sum", 32, 0).and_then(|()| add_sum(both, "", 5, 0)));
}

#[test]
fn mistakes_are_errors_that_name_the_kernel() -> Outcome {
    let Some(both) = Both::if_there_is_a_cpu_plugin()? else { return Ok(()) };
    let causes = ["writes to an operand", "the order", "never come", "absent", "[2000, 1, 1]"];
    for (variant, cause) in (1..).zip(causes) {
        assert_error(add_sum(&both, "test.add_sum", 32, variant), &["\"test.add_sum\"", cause]);
    }
    Ok(())
}
