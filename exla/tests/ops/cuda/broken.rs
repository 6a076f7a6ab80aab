//! The tests of the kernels must fail when a kernel is broken. A compiler's wrapper breaks one line.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use exla::kernel::CudaEmulator;
use exla::nn::BlockFormat;

use super::{Both, attention, linear};
use crate::common::{Outcome, assert_error, patience, watchdog};

type Test = fn(&Both) -> Outcome;

const PLAIN: Test = |both| linear::check_plain_weights(both, [5, 600]);
const BLOCKS: Test = |both| linear::check_blocks(both, BlockFormat::Q4_K, 2);
const PAGES: Test = |both| attention::check(both, attention::USUAL);

/// What `sed` changes, the test, and how that must fail.
const BREAKS: [(&str, Test, &str); 6] = [
    ("/^  __syncthreads();$/d", PLAIN, "depend on the order"),
    ("s/min(upper + 8, OUTPUTS - 1)/upper + 8/", PLAIN, "heap-buffer-overflow"),
    ("s/scales >> 2 & 48/scales >> 2 \\& 16/", BLOCKS, "differs at"),
    ("s/is_needed ? load/true ? load/", PAGES, "NaN is not"),
    ("s/position - (WINDOW - 1)/position - (WINDOW - 2)/", PAGES, "differs at"),
    ("s/PAGE_TOKENS + 2 \\* quad/PAGE_TOKENS + quad/", PAGES, "misaligned"),
];

#[test]
fn a_broken_kernel_fails_its_test() -> Outcome {
    let _watchdog = watchdog(patience());
    if Both::if_there_is_a_cpu_plugin()?.is_none() {
        return Ok(());
    }
    let folder = tempfile::tempdir()?;
    for (number, (change, test, failure)) in BREAKS.into_iter().enumerate() {
        let script = format!(
            "#!/bin/sh\n[ ! -f kernel.cc ] || sed -i '{change}' kernel.cc\nexec c++ \"$@\"\n"
        );
        let compiler = folder.path().join(format!("compiler-{number}"));
        fs::write(&compiler, script)?;
        fs::set_permissions(&compiler, Permissions::from_mode(0o755))?;
        let emulator = CudaEmulator::new(folder.path()).compiler(compiler);
        assert_error(test(&Both::emulated(emulator)?), &[failure]);
    }
    Ok(())
}
