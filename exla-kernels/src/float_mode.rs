//! How a thread rounds, and whether it takes subnormal numbers for zero, as XLA's threads do.

use std::arch::asm;

#[derive(Clone, Copy)]
pub(crate) struct FloatMode(u64);

#[cfg(target_arch = "x86_64")]
impl FloatMode {
    /// Takes subnormal operands and results for zero.
    #[cfg(test)]
    pub const FLUSHING: Self = Self(0x9fc0);

    pub fn of_this_thread() -> Self {
        let mut bits = 0u64;
        // SAFETY: this writes the four low bytes of `bits`.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut bits, options(nostack)) };
        Self(bits)
    }

    pub fn adopt(self) {
        // SAFETY: another thread has this mode, and runs the same code in it.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const self.0, options(nostack)) };
    }
}

#[cfg(target_arch = "aarch64")]
impl FloatMode {
    #[cfg(test)]
    pub const FLUSHING: Self = Self(1 << 24);

    pub fn of_this_thread() -> Self {
        let bits;
        // SAFETY: this only reads a register.
        unsafe { asm!("mrs {}, fpcr", out(reg) bits, options(nostack)) };
        Self(bits)
    }

    pub fn adopt(self) {
        // SAFETY: another thread has this mode, and runs the same code in it.
        unsafe { asm!("msr fpcr, {}", in(reg) self.0, options(nostack)) };
    }
}

#[cfg(test)]
mod tests {
    use std::hint::black_box;
    use std::time::Duration;

    use parking_lot::Mutex;

    use super::FloatMode;
    use crate::Threads;

    #[test]
    fn helpers_work_in_their_callers_mode() {
        let usual = FloatMode::of_this_thread();
        for (mode, bits) in [(usual, 1 << 22), (FloatMode::FLUSHING, 0), (usual, 1 << 22)] {
            mode.adopt();
            let halves = Mutex::new(Vec::new());
            Threads::all().for_each(8, |_| {
                // Long enough for a helper to join.
                std::thread::sleep(Duration::from_millis(2));
                halves.lock().push((black_box(f32::MIN_POSITIVE) / 2.0).to_bits());
            });
            assert_eq!(halves.into_inner(), [bits; 8]);
        }
    }
}
