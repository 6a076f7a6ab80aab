//! Each kernel against its formula in `f64`, on seeded odd shapes, with every set of instructions
//! that this machine can run.

mod argmax;
mod attend_all;
mod attention;
mod blocks;
mod conv;
mod paged;
mod product;
mod rowwise;
mod sample;
mod threads;

use std::io::Write;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::Instructions;

fn seeded() -> SmallRng {
    let seed = std::env::var("EXLA_TEST_SEED").map_or(7, |seed| seed.parse().unwrap());
    SmallRng::seed_from_u64(seed)
}

fn numbers(random: &mut SmallRng, count: usize) -> Vec<f32> {
    (0..count).map(|_| random.random_range(-1.0..1.0)).collect()
}

fn every_set() -> Vec<Instructions> {
    let sets = Instructions::available();
    #[cfg(target_arch = "x86_64")]
    let sets = {
        let avx2 = fearless_simd::Level::new().as_avx2();
        sets.chain(avx2.map(|avx2| Instructions(crate::vectors::Set::Avx512Shapes(avx2))))
    };
    sets.collect()
}

#[test]
fn the_sets_that_are_tested_are_those_that_the_processor_has() {
    let names: Vec<_> = Instructions::available().map(Instructions::name).collect();
    for absent in ["AVX-512", "AVX2", "NEON"].iter().filter(|name| !names.contains(name)) {
        // Written past the test harness, which would hide it for a test that passes.
        writeln!(std::io::stderr(), "skipped the {absent} kernels: this processor lacks it")
            .unwrap();
    }
    #[cfg(target_arch = "x86_64")]
    if !is_x86_feature_detected!("avx512bf16") {
        writeln!(std::io::stderr(), "skipped the AVX-512 BF16 kernel: this processor lacks it")
            .unwrap();
    }
    #[cfg(target_arch = "x86_64")]
    assert_eq!(names.contains(&"AVX2"), is_x86_feature_detected!("avx2"));
    assert_eq!(names[0], Instructions::best().name());
}
