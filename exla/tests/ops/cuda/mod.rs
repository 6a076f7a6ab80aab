//! The CUDA bodies of kernels against their definitions: in the strict emulator, and on a GPU if there is one.

mod attention;
mod broken;
mod linear;
mod own;

use exla::kernel::CudaEmulator;
use exla::prelude::*;
use exla::{ClientBuilder, Plugin};

use crate::common::{Outcome, emulator, patience, share_the_gpu, skipped, watchdog};
use crate::reference::values;

/// Two clients of one platform.
struct Both {
    with_kernels: Client,
    without: Client,
}

/// A number may differ by `of_itself` times its size, plus `of_largest` times that of the largest.
#[derive(Clone, Copy)]
struct Tolerance {
    of_itself: f64,
    of_largest: f64,
}

const EXACT: Tolerance = Tolerance { of_itself: 0.0, of_largest: 0.0 };
/// For sums in another order.
const REORDERED: Tolerance = Tolerance { of_itself: 0.0, of_largest: 2e-5 };
/// Those may then round to the next `bf16`.
const ROUNDED: Tolerance = Tolerance { of_itself: 1.0 / 128.0, ..REORDERED };

fn on_gpus(body: impl Fn(&Both) -> Outcome) {
    let _watchdog = watchdog(patience());
    if let Some(both) = Both::if_there_is_a_cpu_plugin().unwrap() {
        body(&both).unwrap_or_else(|error| panic!("{error}"));
    }
    match Plugin::cuda() {
        Ok(plugin) => {
            let _turn = share_the_gpu();
            body(&Both::of(Client::builder(plugin)).unwrap())
                .unwrap_or_else(|error| panic!("{error}"));
        }
        Err(error) => skipped("CUDA", error),
    }
}

impl Both {
    fn of(builder: ClientBuilder) -> Outcome<Self> {
        Ok(Self {
            with_kernels: builder.clone().build()?,
            without: builder.kernels(false).build()?,
        })
    }

    /// A machine with a GPU may have no other.
    fn if_there_is_a_cpu_plugin() -> Outcome<Option<Self>> {
        match Plugin::cpu() {
            Err(error) if Plugin::cuda().is_ok() => {
                skipped("a rehearsal", error);
                Ok(None)
            }
            _ => Self::emulated(emulator()).map(Some),
        }
    }

    fn emulated(emulator: CudaEmulator) -> Outcome<Self> {
        Self::of(Client::builder(Plugin::cpu()?).rehearse_cuda(emulator))
    }

    /// Fails unless the function launches the named kernel, or none for an empty name, and gives what
    /// the definitions give. Each result has its tolerance.
    fn compare<In: Container<Expr>>(
        &self,
        kernel: &str,
        arguments: impl Arguments<With<Expr> = In>,
        tolerances: &[Tolerance],
        function: impl Fn(In) -> Vec<Expr> + Send + Sync,
    ) -> Outcome {
        let traced = self.with_kernels.jit(&function);
        let launched = traced.lower(&arguments)?.compile()?.target().kernels.clone();
        let is_launched = launched.iter().any(|name| name.starts_with(kernel));
        assert_eq!(is_launched, !kernel.is_empty(), "{kernel:?} among {launched:?}");

        let found = traced.call(&arguments)?.to_host()?;
        let defined = self.without.jit(&function).call(&arguments)?.to_host()?;
        assert_eq!(found.len(), tolerances.len());
        for ((found, defined), &tolerance) in found.iter().zip(&defined).zip(tolerances) {
            check_close(found, defined, tolerance)?;
        }
        Ok(())
    }
}

fn check_close(found: &Tensor, expected: &Tensor, tolerance: Tolerance) -> Outcome {
    assert_eq!(found.spec(), expected.spec());
    let largest = values(expected).iter().fold(0.0, |size: f64, value| size.max(value.abs()));
    assert!(largest > 0.0 && largest.is_finite(), "nothing would be compared");
    for (at, (a, b)) in values(found).into_iter().zip(values(expected)).enumerate() {
        let allowed = tolerance.of_itself * b.abs() + tolerance.of_largest * largest;
        if !((a - b).abs() <= allowed || (a.is_nan() && b.is_nan())) {
            return Err(format!("{} differs at {at}: {a} is not {b}", found.spec()).into());
        }
    }
    Ok(())
}
