//! What a GPU launches, and the entry point that is written around it.

use crate::Error;

/// The name of every [`Module`]'s `__global__` function.
pub const ENTRY: &str = "exla_entry";

const MOST_BLOCKS: [u32; 3] = [i32::MAX as u32, 65_535, 65_535];
const MOST_THREADS: [u32; 3] = [1024, 1024, 64];

/// What a GPU runs for one call of a kernel.
#[derive(Clone, Debug)]
pub struct CudaCall {
    /// Each starts when the one before it has ended.
    pub launches: Vec<CudaLaunch>,
    /// The size of memory that they share. It starts with anything in it.
    pub scratch_bytes: usize,
}

/// One launch of a function in CUDA C++.
#[derive(Clone, Debug)]
pub struct CudaLaunch {
    /// It includes no headers, and has no variables outside functions.
    pub source: String,
    /// A `__device__` function in it, such as `scale<256>`. It gets pointers to the operands that are
    /// not updated in place, to the results, and to the scratch memory if there is any.
    pub function: String,
    /// How many blocks there are along each axis.
    pub grid: [u32; 3],
    /// How many threads a block has along each axis.
    pub block: [u32; 3],
}

/// A whole program for one launch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Module {
    /// It defines [`ENTRY`].
    pub source: String,
    /// How many addresses that takes.
    pub parameters: usize,
    /// How many blocks there are along each axis.
    pub grid: [u32; 3],
    /// How many threads a block has along each axis.
    pub block: [u32; 3],
}

impl From<CudaLaunch> for CudaCall {
    fn from(launch: CudaLaunch) -> Self {
        Self { launches: vec![launch], scratch_bytes: 0 }
    }
}

impl Module {
    /// The entry takes this many addresses, and passes on all but the first `skipped`.
    pub fn new(launch: &CudaLaunch, parameters: usize, skipped: usize) -> Result<Self, Error> {
        let &CudaLaunch { ref source, ref function, grid, block } = launch;
        let fits = |sizes: [u32; 3], most: [u32; 3]| {
            sizes.iter().zip(most).all(|(size, most)| (1..=most).contains(size))
        };
        let is_possible = fits(grid, MOST_BLOCKS)
            && fits(block, MOST_THREADS)
            && block.iter().product::<u32>() <= MOST_THREADS[0];
        if !is_possible {
            return Err(Error::Shape { grid, block });
        }
        let threads: u32 = block.iter().product();
        let declared = Vec::from_iter((0..parameters).map(|at| format!("void* p{at}"))).join(", ");
        let passed = (skipped..parameters).map(|at| format!("ExlaAddress{{p{at}}}"));
        let passed = Vec::from_iter(passed).join(", ");
        let source = format!(
            "{source}
struct ExlaAddress {{
  void* start;
  template <class T> __device__ operator T*() const {{ return static_cast<T*>(start); }}
}};
extern \"C\" __global__ void __launch_bounds__({threads}) {ENTRY}({declared}) {{
  {function}({passed});
}}
"
        );
        Ok(Self { source, parameters, grid, block })
    }
}
