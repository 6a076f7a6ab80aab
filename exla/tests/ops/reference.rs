//! Array arithmetic by naive loops in `f64`, on host tensors.

pub use exla::ElementType::*;
use exla::{ElementType, Scalar, Tensor, Typespec};

pub const NAN: f64 = f64::NAN;
pub const INF: f64 = f64::INFINITY;

pub fn scalars(
    element: ElementType,
    dims: &[usize],
    values: impl IntoIterator<Item = Scalar>,
) -> Tensor {
    let mut bytes = Vec::new();
    values.into_iter().for_each(|value| value.write(element, &mut bytes).unwrap());
    Tensor::from_bytes(Typespec::new(element, dims), &bytes).unwrap()
}

/// Values are cut toward zero for integers, and compared with zero for preds.
pub fn tensor(
    element: ElementType,
    dims: &[usize],
    values: impl IntoIterator<Item: Into<f64>>,
) -> Tensor {
    let scalar = |value: f64| match element {
        Pred => Scalar::Bool(value != 0.0),
        _ if element.is_integer() => Scalar::Int(value as i128),
        _ => Scalar::Float(value),
    };
    scalars(element, dims, values.into_iter().map(|value| scalar(value.into())))
}

pub fn floats<const N: usize>(values: [f64; N]) -> Tensor {
    tensor(F32, &[N], values)
}

pub fn table(
    element: ElementType,
    dims: &[usize],
    mut value: impl FnMut(&[usize]) -> f64,
) -> Tensor {
    tensor(element, dims, positions(dims).map(|index| value(&index)))
}

/// Small, scrambled values: quarters for floats, and whole numbers for the rest.
pub fn sample(element: ElementType, dims: &[usize], seed: usize) -> Tensor {
    let value = |position: usize| {
        let step = ((position * 37 + position * position / 3 + seed * 11 + 5) % 23) as f64;
        match element {
            Pred => step % 2.0,
            _ if element.is_unsigned() => step % 7.0,
            _ if element.is_signed() => step % 11.0 - 5.0,
            _ => (step - 11.0) / 4.0,
        }
    };
    tensor(element, dims, (0..dims.iter().product()).map(value))
}

/// Every index of a shape, in row-major order.
pub fn positions(dims: &[usize]) -> impl Iterator<Item = Vec<usize>> + '_ {
    (0..dims.iter().product()).map(move |flat: usize| {
        let digit = |axis: usize| flat / dims[axis + 1..].iter().product::<usize>() % dims[axis];
        (0..dims.len()).map(digit).collect()
    })
}

pub fn dims(x: &Tensor) -> &[usize] {
    x.spec().dims()
}

pub fn element(x: &Tensor) -> ElementType {
    x.spec().element()
}

fn real(scalar: Scalar) -> f64 {
    match scalar {
        Scalar::Bool(value) => value.into(),
        Scalar::Int(value) => value as f64,
        Scalar::Float(value) => value,
        Scalar::Complex(value) => value.re,
    }
}

pub fn values(x: &Tensor) -> Vec<f64> {
    x.scalars().map(real).collect()
}

/// The element at an index, to which `x` is broadcast by NumPy's rule.
pub fn at(x: &Tensor, index: &[usize]) -> f64 {
    let own = index[index.len() - dims(x).len()..].iter().zip(dims(x));
    let flat = own.fold(0, |flat, (&at, &size)| flat * size + if size == 1 { 0 } else { at });
    let size = element(x).size();
    let one = Tensor::from_bytes(Typespec::new(element(x), []), &x.bytes()[flat * size..][..size]);
    values(&one.unwrap())[0]
}

/// A list with one entry replaced.
pub fn with(list: &[usize], axis: usize, entry: usize) -> Vec<usize> {
    [&list[..axis], &[entry], &list[axis + 1..]].concat()
}

pub fn named<const N: usize>(x: Tensor, names: [&str; N]) -> Tensor {
    x.named(names).unwrap()
}

pub fn reshaped(x: &Tensor, dims: &[usize]) -> Tensor {
    x.clone().reshape(dims).unwrap()
}

pub fn cast(x: &Tensor, element: ElementType) -> Tensor {
    tensor(element, dims(x), values(x))
}

pub fn map(x: &Tensor, function: impl Fn(f64) -> f64) -> Tensor {
    tensor(element(x), dims(x), values(x).into_iter().map(function))
}

/// The shape that two broadcast to, if they do.
pub fn broadcast(a: &[usize], b: &[usize]) -> Option<Vec<usize>> {
    let rank = a.len().max(b.len());
    let [a, b] = [a, b].map(|dims| [&vec![1; rank - dims.len()], dims].concat());
    let size = |(a, b)| if a == 1 { Some(b) } else { (b == 1 || a == b).then_some(a) };
    a.into_iter().zip(b).map(size).collect()
}

pub fn zip(a: &Tensor, b: &Tensor, function: impl Fn(f64, f64) -> f64) -> Tensor {
    table(element(a), &broadcast(dims(a), dims(b)).unwrap(), |i| function(at(a, i), at(b, i)))
}

/// Reduces some axes, and keeps them with size 1.
pub fn fold_keeping(x: &Tensor, axes: &[usize], reduce: impl Fn(&[f64]) -> f64) -> Tensor {
    let shape = |reduced: bool| -> Vec<_> {
        let size = |(axis, &size)| if axes.contains(&axis) == reduced { size } else { 1 };
        dims(x).iter().enumerate().map(size).collect()
    };
    table(element(x), &shape(false), |outer| {
        let read = |inner: Vec<usize>| {
            at(x, &inner.iter().zip(outer).map(|(a, b)| a + b).collect::<Vec<_>>())
        };
        reduce(&positions(&shape(true)).map(read).collect::<Vec<_>>())
    })
}

pub fn fold(x: &Tensor, axes: &[usize], reduce: impl Fn(&[f64]) -> f64) -> Tensor {
    let kept = (0..dims(x).len()).filter(|axis| !axes.contains(axis));
    reshaped(&fold_keeping(x, axes, reduce), &kept.map(|axis| dims(x)[axis]).collect::<Vec<_>>())
}

/// Computes each element from the line through it along an axis, and its position in that.
pub fn lanes(x: &Tensor, axis: usize, value: impl Fn(&[f64], usize) -> f64) -> Tensor {
    table(element(x), dims(x), |i| {
        let lane: Vec<_> = (0..dims(x)[axis]).map(|k| at(x, &with(i, axis, k))).collect();
        value(&lane, i[axis])
    })
}

pub fn sum(values: &[f64]) -> f64 {
    values.iter().sum()
}

pub fn mean(values: &[f64]) -> f64 {
    sum(values) / values.len() as f64
}

pub fn variance(values: &[f64]) -> f64 {
    let centre = mean(values);
    values.iter().map(|value| (value - centre).powi(2)).sum::<f64>() / values.len() as f64
}

pub fn max(values: &[f64]) -> f64 {
    values
        .iter()
        .fold(-INF, |best, &value| if value > best || value.is_nan() { value } else { best })
}

pub fn min(values: &[f64]) -> f64 {
    values
        .iter()
        .fold(INF, |best, &value| if value < best || value.is_nan() { value } else { best })
}

/// By its Taylor series, which is accurate up to about 3.
pub fn erf(x: f64) -> f64 {
    let mut term = x;
    let mut total = 0.0;
    for n in 0..80 {
        total += term / f64::from(2 * n + 1);
        term *= -x * x / f64::from(n + 1);
    }
    total * std::f64::consts::FRAC_2_SQRT_PI
}

pub fn transposed(x: &Tensor, order: &[usize]) -> Tensor {
    let shape: Vec<_> = order.iter().map(|&axis| dims(x)[axis]).collect();
    table(element(x), &shape, |i| {
        let mut source = vec![0; order.len()];
        order.iter().zip(i).for_each(|(&axis, &at)| source[axis] = at);
        at(x, &source)
    })
}

pub fn sliced(x: &Tensor, axis: usize, kept: impl IntoIterator<Item = usize>) -> Tensor {
    let kept: Vec<_> = kept.into_iter().collect();
    table(element(x), &with(dims(x), axis, kept.len()), |i| at(x, &with(i, axis, kept[i[axis]])))
}

pub fn joined(a: &Tensor, b: &Tensor, axis: usize) -> Tensor {
    let first = dims(a)[axis];
    table(element(a), &with(dims(a), axis, first + dims(b)[axis]), |i| {
        i[axis].checked_sub(first).map_or_else(|| at(a, i), |k| at(b, &with(i, axis, k)))
    })
}

/// `padding` has `(before, after, between)` for each axis.
pub fn padded(x: &Tensor, padding: &[(i64, i64, usize)], value: f64) -> Tensor {
    let axes = || dims(x).iter().zip(padding);
    let size = |(&size, &(before, after, between)): (&usize, &(i64, i64, usize))| {
        ((size + size.saturating_sub(1) * between) as i64 + before + after) as usize
    };
    table(element(x), &axes().map(size).collect::<Vec<_>>(), |i| {
        let source = axes().zip(i).map(|((&size, &(before, _, between)), &at)| {
            (0..size).find(|k| (k * (between + 1)) as i64 + before == at as i64)
        });
        source.collect::<Option<Vec<_>>>().map_or(value, |source| at(x, &source))
    })
}

/// Einstein summation, for a formula with `->` and only letters.
pub fn contracted(formula: &str, operands: &[&Tensor]) -> Tensor {
    let (inputs, output) = formula.split_once("->").unwrap();
    let terms = || inputs.split(',').zip(operands);
    let sizes: std::collections::BTreeMap<char, usize> =
        terms().flat_map(|(labels, x)| labels.chars().zip(dims(x).iter().copied())).collect();
    let summed: String = sizes.keys().filter(|&&label| !output.contains(label)).collect();
    let shape = |labels: &str| labels.chars().map(|label| sizes[&label]).collect::<Vec<_>>();
    let order = format!("{output}{summed}");
    table(element(operands[0]), &shape(output), |outer| {
        let product = |inner: Vec<usize>| {
            let all = [outer, &inner].concat();
            let index = |label| all[order.find(label).unwrap()];
            terms()
                .map(|(labels, x)| at(x, &labels.chars().map(index).collect::<Vec<_>>()))
                .product::<f64>()
        };
        positions(&shape(&summed)).map(product).sum()
    })
}
