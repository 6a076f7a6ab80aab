//! Windows and convolutions, with any padding.

use exla::prelude::*;

use super::graph::{Draw, Graph};
use crate::reference::*;

pub const DRAWS: &[Draw] = &[pool, pool, cumsum, convolution, convolution];

#[derive(Debug, Default)]
struct Sliding {
    sizes: Vec<usize>,
    strides: Vec<usize>,
    dilation: Vec<usize>,
    edges: Vec<(i64, i64)>,
    /// How many places it has along each axis.
    places: Vec<usize>,
}

impl Sliding {
    fn random(graph: &mut Graph, rooms: &[usize]) -> Option<Self> {
        let mut sliding = Self::default();
        for &room in rooms {
            let size = graph.size(1..=3);
            let stride = graph.choose(&[1, 1, 2, 3]);
            let dilation = graph.choose(&[1, 1, 1, 2]);
            let edges =
                if graph.chance(3) { (0, 0) } else { (graph.number(-2..=2), graph.number(-2..=2)) };
            let padded = usize::try_from(room as i64 + edges.0 + edges.1).ok()?;
            sliding.places.push(padded.checked_sub((size - 1) * dilation + 1)? / stride + 1);
            sliding.sizes.push(size);
            sliding.strides.push(stride);
            sliding.dilation.push(dilation);
            sliding.edges.push(edges);
        }
        Some(sliding)
    }

    /// The element that a tap of the window at a place lies on, if it is not padding.
    fn source(&self, place: &[usize], tap: &[usize], rooms: &[usize]) -> Option<Vec<usize>> {
        let along = |axis: usize| {
            let padded = place[axis] * self.strides[axis] + tap[axis] * self.dilation[axis];
            usize::try_from(padded as i64 - self.edges[axis].0).ok().filter(|&at| at < rooms[axis])
        };
        (0..rooms.len()).map(along).collect()
    }
}

fn pool(graph: &mut Graph) -> Option<usize> {
    let (a, value, element) = graph.summand();
    let sliding = Sliding::random(graph, dims(&value))?;
    let takes_max = graph.chance(3);
    let result = table(F64, &sliding.places, |place| {
        let sources =
            positions(&sliding.sizes).filter_map(|tap| sliding.source(place, &tap, dims(&value)));
        let taps: Vec<_> = sources.map(|source| at(&value, &source)).collect();
        if takes_max { max(&taps) } else { sum(&taps) }
    });
    let text = format!("{} of v{a} in {sliding:?}", if takes_max { "max" } else { "sum" });
    let window = Window::new(sliding.sizes).strides(sliding.strides).dilation(sliding.dilation);
    let window = window.padding(Padding::Explicit(sliding.edges));
    graph.add(text, (result, element), move |x| {
        if takes_max { x[a].max_pool(&window) } else { x[a].sum_pool(&window) }
    })
}

fn cumsum(graph: &mut Graph) -> Option<usize> {
    let (a, value, element) = graph.summand();
    let axis = graph.axis_of(&value)?;
    let result = lanes(&value, axis, |lane, last| sum(&lane[..=last]));
    graph.add(format!("cumsum v{a} along {axis}"), (result, element), move |x| x[a].cumsum(axis))
}

fn convolution(graph: &mut Graph) -> Option<usize> {
    let (mut a, mut value, element) = graph.summand();
    if dims(&value).len() < 3 || graph.chance(3) {
        // The plugins have other code for channels that fill a vector.
        let mut shape: Vec<_> = (0..graph.size(1..=2)).map(|_| graph.size(1..=4)).collect();
        shape.insert(0, 1);
        shape.push(graph.choose(&[1, 2, 4, 8]));
        a = graph.shaped(element, &shape)?;
        value = graph.wide(a);
    }
    let [batch, space @ .., channels] = dims(&value) else { return None };
    (value.spec().element_count() > 0).then_some(())?;
    let spread: Vec<_> = space.iter().map(|_| graph.choose(&[1, 1, 1, 2, 3])).collect();
    let rooms: Vec<_> =
        space.iter().zip(&spread).map(|(size, step)| (size - 1) * step + 1).collect();
    let sliding = Sliding::random(graph, &rooms)?;
    let groups =
        Some(graph.choose(&[1, 1, 2, *channels])).filter(|groups| channels % groups == 0)?;
    let each = channels / groups;
    let out = groups * graph.choose(&[1, 2, 4]);
    let b = graph.shaped(element, &[&sliding.sizes[..], &[each, out]].concat())?;
    let kernel = graph.wide(b);
    // Whether padding is multiplied or passed over is left open, and shows in `0 * inf`.
    values(&kernel).iter().all(|tap| tap.is_finite()).then_some(())?;
    let shape = [&[*batch], &sliding.places[..], &[out]].concat();
    (shape.iter().product::<usize>() <= 150).then_some(())?;

    let result = table(F64, &shape, |i| {
        let output = i[i.len() - 1];
        let term = |tap: Vec<usize>| {
            let source = sliding.source(&i[1..], &tap, &rooms)?;
            let unspread =
                source.iter().zip(&spread).map(|(at, step)| (at % step == 0).then_some(at / step));
            let channel = output / (out / groups) * each + tap[space.len()];
            let input = [vec![i[0]], unspread.collect::<Option<_>>()?, vec![channel]].concat();
            Some(at(&value, &input) * at(&kernel, &[&tap[..], &[output]].concat()))
        };
        positions(&dims(&kernel)[..=space.len()]).filter_map(term).sum()
    });
    let text = format!("conv v{a} spread by {spread:?} with v{b} in {groups} groups, {sliding:?}");
    let options =
        Conv::new().strides(sliding.strides).dilation(sliding.dilation).input_dilation(spread);
    let options = options.groups(groups).padding(Padding::Explicit(sliding.edges));
    graph.add(text, (result, element), move |x| x[a].conv(x[b], &options))
}
