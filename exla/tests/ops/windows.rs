//! Pooling, running sums and convolution.

use exla::prelude::*;

use crate::cases::check;
use crate::reference::*;

/// A window over two axes, and the edges that its padding comes to.
struct Sliding {
    sizes: [usize; 2],
    strides: [usize; 2],
    dilation: [usize; 2],
    padding: Padding,
    edges: [(i64, i64); 2],
}

/// For a 5 by 6 input.
fn slidings() -> [Sliding; 6] {
    let plain = |sizes| Sliding {
        sizes,
        strides: [1, 1],
        dilation: [1, 1],
        padding: Padding::Valid,
        edges: [(0, 0); 2],
    };
    let edges = [(2, 0), (-1, 3)];
    [
        plain([2, 3]),
        Sliding { strides: [2, 3], dilation: [2, 1], ..plain([2, 2]) },
        Sliding {
            padding: Padding::Same,
            edges: [(0, 1), (2, 2)],
            dilation: [1, 2],
            ..plain([2, 3])
        },
        Sliding {
            padding: Padding::Same,
            edges: [(1, 1), (0, 1)],
            strides: [2, 2],
            ..plain([3, 3])
        },
        Sliding { padding: Padding::Explicit(edges.into()), edges, ..plain([2, 2]) },
        plain([6, 2]),
    ]
}

impl Sliding {
    fn places(&self, padded: &[usize]) -> [usize; 2] {
        [0, 1].map(|axis| {
            let last = |start: &usize| start + (self.sizes[axis] - 1) * self.dilation[axis];
            (0..).step_by(self.strides[axis]).take_while(|start| last(start) < padded[axis]).count()
        })
    }

    fn source(&self, place: &[usize], tap: &[usize]) -> [usize; 2] {
        [0, 1].map(|axis| place[axis] * self.strides[axis] + tap[axis] * self.dilation[axis])
    }

    fn pool(&self, x: &Tensor, beyond: f64, reduce: fn(&[f64]) -> f64) -> Tensor {
        let x = padded(x, &self.edges.map(|(before, after)| (before, after, 0)), beyond);
        table(element(&x), &self.places(dims(&x)), |place| {
            let taps = positions(&self.sizes).map(|tap| at(&x, &self.source(place, &tap)));
            reduce(&taps.collect::<Vec<_>>())
        })
    }

    fn convolve(&self, x: &Tensor, kernel: &Tensor, spread: [usize; 2], groups: usize) -> Tensor {
        let [rows, columns] = [0, 1].map(|k| (self.edges[k].0, self.edges[k].1, spread[k] - 1));
        let x = padded(x, &[(0, 0, 0), rows, columns, (0, 0, 0)], 0.0);
        let [height, width] = self.places(&dims(&x)[1..]);
        let each = dims(kernel)[2];
        let out = dims(kernel)[3];
        table(element(&x), &[dims(&x)[0], height, width, out], |i| {
            let product = |tap: Vec<usize>| {
                let [row, column] = self.source(&i[1..], &tap);
                let channel = i[3] / (out / groups) * each + tap[2];
                at(&x, &[i[0], row, column, channel]) * at(kernel, &[tap[0], tap[1], tap[2], i[3]])
            };
            positions(&dims(kernel)[..3]).map(product).sum()
        })
    }

    fn conv(&self) -> Conv {
        Conv::new().strides(self.strides).dilation(self.dilation).padding(self.padding.clone())
    }
}

#[test]
fn pools_reduce_each_window() {
    type Pool = (fn(Expr, &Window) -> Expr, f64, fn(&[f64]) -> f64);
    let pools: [Pool; _] = [
        (Expr::max_pool, -INF, max),
        (Expr::min_pool, INF, min),
        (Expr::sum_pool, 0.0, sum),
        (Expr::avg_pool, 0.0, mean),
        (|x, window| x.reduce_window(window, 1, |a, b| a * b), 1.0, |all| all.iter().product()),
    ];
    let x = sample(F32, &[5, 6], 0);
    check(|c| {
        for sliding in slidings() {
            for (traced, beyond, plain) in pools {
                let window = Window::new(sliding.sizes)
                    .strides(sliding.strides)
                    .dilation(sliding.dilation)
                    .padding(sliding.padding.clone());
                c.add([&x], move |[x]| traced(x, &window), sliding.pool(&x, beyond, plain));
            }
        }
        let x = floats([1.0, NAN, 2.0, 3.0]);
        c.add([&x], |[x]| x.max_pool(&Window::new([2])), floats([NAN, NAN, 3.0]));
        c.add([&3.into()], |[x]| x.sum_pool(&Window::new([])), 3);
    });
}

#[test]
fn cumsum_runs_along_any_axis() {
    check(|c| {
        for (shape, axis) in [([3, 4], 0), ([2, 100], 1), ([2, 0], 1), ([1, 2], 0)] {
            let x = sample(S32, &shape, 0);
            c.add([&x], move |[x]| x.cumsum(axis), lanes(&x, axis, |lane, k| sum(&lane[..=k])));
        }
    });
}

#[test]
fn convolution_matches_naive_loops_with_every_option() {
    check(|c| {
        let mut add = |sliding: &Sliding, element, spread: [usize; 2], groups: usize| {
            let x = sample(element, &[2, 5, 6, 4], 0);
            let kernel = sample(element, &[sliding.sizes[0], sliding.sizes[1], 4 / groups, 4], 1);
            let options = sliding.conv().input_dilation(spread).groups(groups);
            let expected = sliding.convolve(&x, &kernel, spread, groups);
            c.add([&x, &kernel], move |[x, kernel]| x.conv(kernel, &options), expected);
        };
        let slidings = slidings();
        slidings.iter().for_each(|sliding| add(sliding, F32, [1, 1], 1));
        add(&slidings[1], F32, [1, 1], 2);
        add(&slidings[3], F32, [1, 1], 4);
        add(&slidings[4], F32, [2, 3], 1);
        add(&slidings[1], F64, [2, 1], 2);
        // A GPU makes these in another way.
        slidings.iter().for_each(|sliding| add(sliding, S32, [1, 1], 1));
        add(&slidings[3], S64, [2, 3], 2);
        add(&slidings[4], S32, [3, 1], 4);
        add(&slidings[0], Bf16, [1, 1], 1);
    });
}

#[test]
fn convolution_takes_any_number_of_spatial_axes() {
    check(|c| {
        for space in [1, 3, 4] {
            let [x, kernel] = [vec![1, 4], vec![2]].map(|dims| [dims, vec![1; space - 1]].concat());
            let x = tensor(F32, &[&x[..], &[1]].concat(), [1, 2, 3, 4]);
            let kernel = tensor(F32, &[&kernel[..], &[1, 1]].concat(), [10, 1]);
            let expected = tensor(F32, &with(dims(&x), 1, 3), [12, 23, 34]);
            c.add([&x, &kernel], |[x, kernel]| x.conv(kernel, &Conv::new()), expected);
        }
    });
}
