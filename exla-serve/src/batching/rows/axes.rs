//! What an operation does with one axis of one of its operands.

use exla_core::ElementType;
use exla_core::internal::hlo::{BlockAxes, Instruction, Shape};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fate {
    /// It is this axis of the result, and the operation treats each entry along it alike and alone.
    Kept(usize),
    /// Entries along it are combined, or change places.
    Crossed,
    Unknown,
}

const ELEMENTWISE: &str = "abs acos acosh add and asin asinh atan2 atanh cbrt ceil clamp compare \
    complex convert copy cosh cosine count-leading-zeros divide erf exponential \
    exponential-minus-one floor imag is-finite log log-plus-one logistic map maximum minimum \
    multiply negate not or popcnt power real reduce-precision remainder round-nearest-afz \
    round-nearest-even rsqrt select shift-left shift-right-arithmetic shift-right-logical sign \
    sine sinh sqrt subtract tan tanh xor";

/// `shapes` are those of all the operands.
pub(super) fn fate(
    operation: &Instruction,
    shapes: &[&Shape],
    operand: usize,
    axis: usize,
) -> Fate {
    let dims = &shapes[operand].dims;
    let result = &operation.shape.members()[0];
    let is_listed = has(&operation.axes, axis);
    let kept_if = |condition: bool| if condition { Fate::Kept(axis) } else { Fate::Unknown };
    let crossed_if = |condition: bool| if condition { Fate::Crossed } else { Fate::Kept(axis) };
    let is_whole = result.dims.get(axis) == Some(&dims[axis]);
    let kept = |axis: Option<usize>| axis.map_or(Fate::Unknown, Fate::Kept);

    match &*operation.opcode {
        "broadcast" => Fate::Kept(operation.axes[axis] as usize),
        "transpose" => kept(position(&operation.axes, axis)),
        "reshape" => kept(
            after_reshape(dims, axis, 1, dims[axis], &result.dims)
                .map(|it| it.0)
                .filter(|&to| result.dims[to] == dims[axis]),
        ),
        "slice" | "dynamic-slice" | "bitcast-convert" => kept_if(is_whole),
        "dynamic-update-slice" => kept_if(shapes[1].dims[axis] == result.dims[axis]),
        "concatenate" => kept_if(is_whole && !is_listed),
        "pad" => kept_if(operation.padding.iter().all(|it| it.axes[axis] == Default::default())),
        "reverse" | "sort" => crossed_if(is_listed),
        "topk" => crossed_if(axis + 1 == dims.len()),
        "fft" => crossed_if(axis + operation.fft_length.len() >= dims.len()),
        "cholesky" | "triangular-solve" => crossed_if(axis + 2 >= dims.len()),
        // Whether any row needs a branch or one more round need not show in the answers.
        "reduce" if is_listed && result.element() == Some(ElementType::Pred) => Fate::Unknown,
        "reduce" if is_listed => Fate::Crossed,
        "reduce" => Fate::Kept(rank_among_others(&[&operation.axes], axis)),
        "reduce-window" | "select-and-scatter" => {
            let window = operation.window.as_ref().map(|window| &window.axes[axis]);
            match window {
                Some(window) if window.size > 1 => Fate::Crossed,
                Some(window) => kept_if(is_whole && window.stride == 1 && window.before == 0),
                None => Fate::Unknown,
            }
        }
        "dot" => in_product(operation, shapes, operand, axis).unwrap_or(Fate::Unknown),
        "convolution" => kept(operation.convolution.as_ref().and_then(|axes| {
            let is_batch = operand == 0 && axis == axes.input_batch as usize;
            (is_batch && operation.batch_groups <= 1).then_some(axes.output_batch as usize)
        })),
        "gather" => kept(in_gather(operation, shapes, operand, axis)),
        "scatter" => kept(in_scatter(operation, shapes, operand, axis)),
        "custom-call" => match &*operation.custom_call_target {
            "TopK" => crossed_if(axis + 1 == dims.len()),
            target => kept_if(target == "Sharding"),
        },
        opcode => kept_if(ELEMENTWISE.split(' ').any(|known| known == opcode)),
    }
}

/// Along `axis`, each of `rows` rows has `stride` entries in turn. Gives the same two after a reshape.
pub(super) fn after_reshape(
    before: &[i64],
    axis: usize,
    stride: i64,
    rows: i64,
    after: &[i64],
) -> Option<(usize, i64)> {
    let inner = |dims: &[i64], axis: usize| dims[axis + 1..].iter().product::<i64>();
    let elements = stride * inner(before, axis);
    (0..after.len()).find_map(|axis| {
        let stride = elements.checked_div(inner(after, axis)).filter(|&stride| stride > 0)?;
        let is_even = stride * inner(after, axis) == elements
            && after[axis].checked_rem(stride * rows) == Some(0);
        is_even.then_some((axis, stride))
    })
}

fn in_product(
    product: &Instruction,
    shapes: &[&Shape],
    operand: usize,
    axis: usize,
) -> Option<Fate> {
    let axes = product.dot.as_ref()?;
    let (summed, batch, first_free) = match operand {
        0 => (&axes.left_summed, &axes.left_batch, axes.left_batch.len()),
        _ => (&axes.right_summed, &axes.right_batch, shapes[0].dims.len() - axes.left_summed.len()),
    };
    if has(summed, axis) {
        return Some(Fate::Crossed);
    }
    let free = || first_free + rank_among_others(&[summed, batch], axis);
    Some(Fate::Kept(position(batch, axis).unwrap_or_else(free)))
}

fn in_gather(
    gather: &Instruction,
    shapes: &[&Shape],
    operand: usize,
    axis: usize,
) -> Option<usize> {
    let axes = gather.gather.as_ref()?;
    let to_blocks = |axis| of_starts_in_blocks(axes, gather.shape.dims.len(), axis);
    if operand == 1 {
        return to_blocks(axis);
    }
    match position(&axes.operand_batch, axis) {
        Some(pair) => to_blocks(axes.index_batch[pair] as usize),
        None => {
            let is_whole = gather.gather_sizes[axis] == shapes[0].dims[axis];
            of_whole_in_blocks(axes, axis).filter(|_| is_whole)
        }
    }
}

fn in_scatter(
    scatter: &Instruction,
    shapes: &[&Shape],
    operand: usize,
    axis: usize,
) -> Option<usize> {
    let axes = scatter.scatter.as_ref()?;
    let starts = shapes.len() / 2;
    let [whole, blocks] = [&shapes[0].dims, &shapes[starts + 1].dims];
    // For an axis of the whole: those of the starts and of the blocks that run along with it.
    let partners = |axis: usize| match position(&axes.operand_batch, axis) {
        Some(pair) => {
            let of_starts = axes.index_batch[pair] as usize;
            Some((Some(of_starts), of_starts_in_blocks(axes, blocks.len(), of_starts)?))
        }
        None => {
            let of_blocks = of_whole_in_blocks(axes, axis)?;
            (blocks[of_blocks] == whole[axis]).then_some((None, of_blocks))
        }
    };
    (0..whole.len()).find(|&of_whole| {
        partners(of_whole).is_some_and(|(of_starts, of_blocks)| match operand.cmp(&starts) {
            std::cmp::Ordering::Less => of_whole == axis,
            std::cmp::Ordering::Equal => of_starts == Some(axis),
            std::cmp::Ordering::Greater => of_blocks == axis,
        })
    })
}

/// The axis of the blocks that one of the starts' axes stands for.
fn of_starts_in_blocks(axes: &BlockAxes, rank: usize, axis: usize) -> Option<usize> {
    let mut listing = (0..rank).filter(|&axis| !has(&axes.offset, axis));
    let place = rank_among_others(&[&[axes.index_vector]], axis);
    listing.nth(place).filter(|_| axis as i64 != axes.index_vector)
}

/// The axis of the blocks that runs along one of the whole, if no start moves along it.
fn of_whole_in_blocks(axes: &BlockAxes, axis: usize) -> Option<usize> {
    if has(&axes.indexed, axis) || has(&axes.collapsed, axis) {
        return None;
    }
    let place = rank_among_others(&[&axes.collapsed, &axes.operand_batch], axis);
    Some(axes.offset[place] as usize)
}

/// How many axes before this one are in none of the lists.
fn rank_among_others(lists: &[&[i64]], axis: usize) -> usize {
    (0..axis).filter(|&earlier| !lists.iter().any(|list| has(list, earlier))).count()
}

fn position(axes: &[i64], axis: usize) -> Option<usize> {
    axes.iter().position(|&listed| listed == axis as i64)
}

fn has(axes: &[i64], axis: usize) -> bool {
    axes.contains(&(axis as i64))
}
