//! Convolutions that our kernel takes, and their gradients, against XLA's own code in `f64`.

use exla::Profiler;
use exla::prelude::*;
use rand::SeedableRng;
use rand::rngs::StdRng;

use crate::cases::close;
use crate::common::each_plain_cpu;
use crate::common::programs::seed;
use crate::layers::noise;
use crate::reference::*;

#[test]
fn groups_and_channels_first_give_what_xla_gives() {
    let same = || Conv::new().padding(Padding::Same);
    let cases: [(&[usize], &[usize], Conv); 5] = [
        (&[2, 19, 9, 11], &[3, 3, 1, 19], same().groups(19)),
        (&[3, 16, 8, 9], &[2, 3, 1, 32], same().groups(16).strides([2, 3])),
        (
            &[2, 6, 7, 5],
            &[3, 2, 3, 10],
            Conv::new().groups(2).dilation([2, 1]).input_dilation([1, 2]),
        ),
        (
            &[2, 5, 9, 10],
            &[3, 3, 5, 7],
            Conv::new().padding(Padding::Explicit(vec![(0, 2), (1, 0)])),
        ),
        (
            &[2, 24, 21],
            &[4, 2, 12],
            Conv::new().groups(12).padding(Padding::Explicit(vec![(-2, 1)])),
        ),
    ];
    each_plain_cpu(|client| {
        let random = &mut StdRng::seed_from_u64(seed());
        let profiler = Profiler::new();
        for (image, taps, options) in &cases {
            let with_gradients = |both: (Expr, Expr)| {
                let convolve = |(x, kernel): (Expr, Expr)| {
                    let inward = Vec::from_iter([0].into_iter().chain(2..x.rank()).chain([1]));
                    x.transpose(inward).conv(kernel, options).swap_axes(1, -1)
                };
                let (for_x, for_kernel) = grad(&both, |both| convolve(both).sin().sum(..));
                [convolve(both), for_x, for_kernel].map(Expr::convert::<f32>)
            };
            let both = (noise(random, F32, image), noise(random, F32, taps));
            let found =
                client.with_profiler(&profiler).jit(with_gradients).call(&both)?.to_host()?;
            let expected = client
                .jit(with_gradients)
                .call((cast(&both.0, F64), cast(&both.1, F64)))?
                .to_host()?;
            assert!(found.iter().zip(&expected).all(|(a, b)| close(a, b)), "{options:?}");
            assert!(
                profiler.take().by_kind().iter().any(|(kind, _)| kind == "exla.convolve"),
                "{options:?}"
            );
        }
        Ok(())
    });
}
