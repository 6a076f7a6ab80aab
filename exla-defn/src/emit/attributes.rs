//! The StableHLO name and attributes of each plain operation.

use std::fmt::Display;

use exla_core::internal::{list, sharding_text};
use exla_core::{ElementType, Tensor, Typespec};

use super::devices::MESH;
use crate::Precision;
use crate::graph::{Node, Op};
use crate::ops::{ConvGeometry, DotDims, Fft, GatherDims, Window};

pub(super) fn of(node: &Node, specs: &[Typespec]) -> (&'static str, String) {
    let result = &specs[node.outputs.start];
    let index_axis = || specs[node.inputs[1]].rank() - 1;
    let plain = |name| (name, String::new());
    match &node.op {
        Op::Constant(tensor) => (
            "stablehlo.constant",
            format!("value = dense<{}> : {}", elements(tensor), result.mlir()),
        ),
        Op::Iota(axis) => ("stablehlo.iota", format!("iota_dimension = {axis} : i64")),
        Op::Unary(kind) => plain(kind.mlir()),
        Op::Binary(kind) => plain(kind.mlir()),
        Op::Compare(direction) => {
            ("stablehlo.compare", comparison(direction, specs[node.inputs[0]].element()))
        }
        Op::Select => plain("stablehlo.select"),
        Op::Clamp => plain("stablehlo.clamp"),
        Op::Convert => plain("stablehlo.convert"),
        Op::Bitcast => plain("stablehlo.bitcast_convert"),
        Op::ReducePrecision { exponent, mantissa } => (
            "stablehlo.reduce_precision",
            format!("exponent_bits = {exponent} : i32, mantissa_bits = {mantissa} : i32"),
        ),
        Op::Reshape => plain("stablehlo.reshape"),
        Op::Transpose(order) => ("stablehlo.transpose", format!("permutation = {}", array(order))),
        Op::Broadcast(axes) => {
            ("stablehlo.broadcast_in_dim", format!("broadcast_dimensions = {}", array(axes)))
        }
        Op::Slice(ranges) => {
            let starts = array(ranges.iter().map(|range| range.0.start));
            let limits = array(ranges.iter().map(|range| range.0.end));
            let strides = array(ranges.iter().map(|range| range.1));
            (
                "stablehlo.slice",
                format!("start_indices = {starts}, limit_indices = {limits}, strides = {strides}"),
            )
        }
        Op::DynamicSlice => {
            ("stablehlo.dynamic_slice", format!("slice_sizes = {}", array(result.dims())))
        }
        Op::DynamicUpdate => plain("stablehlo.dynamic_update_slice"),
        Op::Concatenate(axis) => ("stablehlo.concatenate", format!("dimension = {axis} : i64")),
        Op::Pad(padding) => {
            let low = array(padding.iter().map(|pad| pad.0));
            let high = array(padding.iter().map(|pad| pad.1));
            let interior = array(padding.iter().map(|pad| pad.2));
            (
                "stablehlo.pad",
                format!(
                    "edge_padding_low = {low}, edge_padding_high = {high}, interior_padding = {interior}"
                ),
            )
        }
        Op::Reverse(axes) => ("stablehlo.reverse", format!("dimensions = {}", array(axes))),
        Op::Gather(dims) => {
            let numbers = blocks(
                dims,
                ["offset_dims", "collapsed_slice_dims", "start_index_map"],
                index_axis(),
            );
            (
                "stablehlo.gather",
                format!(
                    "dimension_numbers = #stablehlo.gather<{numbers}>, slice_sizes = {}",
                    array(&dims.slice_sizes)
                ),
            )
        }
        Op::Scatter(dims, _) => {
            let numbers = blocks(
                dims,
                ["update_window_dims", "inserted_window_dims", "scatter_dims_to_operand_dims"],
                index_axis(),
            );
            (
                "stablehlo.scatter",
                format!("scatter_dimension_numbers = #stablehlo.scatter<{numbers}>"),
            )
        }
        Op::Reduce(axes, _) => ("stablehlo.reduce", format!("dimensions = {}", array(axes))),
        Op::ReduceWindow(window, _) => {
            let sizes = array(&window.sizes);
            let dilation = array(&window.dilation);
            (
                "stablehlo.reduce_window",
                format!(
                    "window_dimensions = {sizes}, window_dilations = {dilation}, {}",
                    sliding(window)
                ),
            )
        }
        Op::Barrier => plain("stablehlo.optimization_barrier"),
        Op::Dot(dims, level) => ("stablehlo.dot_general", dot(dims) + &precision(*level)),
        Op::Conv(geometry, level) => {
            ("stablehlo.convolution", convolution(geometry) + &precision(*level))
        }
        Op::Sort(axis) => ("stablehlo.sort", format!("dimension = {axis} : i64, is_stable = true")),
        Op::TopK => ("chlo.top_k", format!("k = {} : i64", result.dims()[result.rank() - 1])),
        Op::Fft(kind, length) => {
            let kind = match kind {
                Fft::Forward => "FFT",
                Fft::Inverse => "IFFT",
                Fft::Real => "RFFT",
                Fft::InverseReal => "IRFFT",
            };
            (
                "stablehlo.fft",
                format!("fft_type = #stablehlo<fft_type {kind}>, fft_length = {}", array([length])),
            )
        }
        Op::Cholesky => ("stablehlo.cholesky", "lower = true".into()),
        Op::TriangularSolve(form) => {
            let left = !form.on_right;
            let transpose = if form.transposed { "TRANSPOSE" } else { "NO_TRANSPOSE" };
            let sides = format!(
                "left_side = {left}, lower = {}, unit_diagonal = {}",
                form.lower, form.unit_diagonal
            );
            (
                "stablehlo.triangular_solve",
                format!("{sides}, transpose_a = #stablehlo<transpose {transpose}>"),
            )
        }
        Op::RandomBits => (
            "stablehlo.rng_bit_generator",
            "rng_algorithm = #stablehlo<rng_algorithm THREE_FRY>".into(),
        ),
        Op::Shard(axes) => ("sdy.sharding_constraint", format!("sharding = {}", sharding(axes))),
        Op::Identity
        | Op::StopGradient
        | Op::Custom { .. }
        | Op::Kernel(_)
        | Op::Call(_)
        | Op::Checkpoint
        | Op::While
        | Op::Case
        | Op::Scan { .. }
        | Op::Collective(..)
        | Op::ShardMap(_)
        | Op::KernelForRow(_)
        | Op::Check(_)
        | Op::Hook(_)
        | Op::HostCall(_) => {
            unreachable!("the emitter handles these itself")
        }
    }
}

/// The type is optional, but without it StableHLO 1.13 folds signed constants as unsigned.
pub(super) fn comparison(direction: &str, element: ElementType) -> String {
    let kind = match element {
        _ if element.is_signed() => "SIGNED",
        _ if element.is_float() || element.is_complex() => "FLOAT",
        _ => "UNSIGNED",
    };
    format!(
        "comparison_direction = #stablehlo<comparison_direction {direction}>, compare_type = #stablehlo<comparison_type {kind}>"
    )
}

pub(super) fn array(numbers: impl IntoIterator<Item: Display>) -> String {
    let numbers = list(numbers);
    format!("array<i64{}{numbers}>", if numbers.is_empty() { "" } else { ": " })
}

pub(super) fn sharding(mesh_axes: &[String]) -> String {
    format!("#sdy.sharding{}", sharding_text(MESH, mesh_axes))
}

/// The least that [`elements`] writes.
pub(super) fn text_bytes(tensor: &Tensor) -> usize {
    let each = if tensor.spec().element() == ElementType::Pred { "true, ".len() } else { 2 };
    each * tensor.bytes().len()
}

/// Raw bytes in hexadecimal are exact, and far quicker than decimals to write and to parse.
fn elements(tensor: &Tensor) -> String {
    fn nested(dims: &[usize], bytes: &[u8]) -> String {
        match dims.split_first() {
            Some((size, inner)) => format!(
                "[{}]",
                list(bytes.chunks(bytes.len() / size).map(|row| nested(inner, row)))
            ),
            None => (bytes[0] != 0).to_string(),
        }
    }
    match tensor.bytes() {
        [] => String::new(),
        // MLIR versions disagree on whether these are packed as bits.
        bytes if tensor.spec().element() == ElementType::Pred => {
            nested(tensor.spec().dims(), bytes)
        }
        bytes => format!("\"0x{}\"", hex::encode_upper(bytes)),
    }
}

fn blocks(dims: &GatherDims, names: [&str; 3], index_axis: usize) -> String {
    let lists = names.iter().zip([&dims.offset_dims, &dims.collapsed_dims, &dims.start_index_map]);
    format!(
        "{}, index_vector_dim = {index_axis}",
        list(lists.map(|(name, axes)| format!("{name} = [{}]", list(axes))))
    )
}

fn sliding(window: &Window) -> String {
    let edges = window.edges();
    let pairs = if edges.is_empty() {
        String::new()
    } else {
        format!("[{}]", list(edges.iter().map(|(low, high)| format!("[{low}, {high}]"))))
    };
    format!(
        "window_strides = {}, padding = dense<{pairs}> : tensor<{}x2xi64>",
        array(&window.strides),
        edges.len()
    )
}

/// What follows a product's other attributes.
fn precision(level: Precision) -> String {
    let name = match level {
        Precision::Default => return String::new(),
        Precision::High => "HIGH",
        Precision::Highest => "HIGHEST",
    };
    format!(", precision_config = [#stablehlo<precision {name}>, #stablehlo<precision {name}>]")
}

fn dot(dims: &DotDims) -> String {
    let [left_batch, left] = dims.side(false).map(list);
    let [right_batch, right] = dims.side(true).map(list);
    format!(
        "dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = [{left_batch}], rhs_batching_dimensions = [{right_batch}], \
         lhs_contracting_dimensions = [{left}], rhs_contracting_dimensions = [{right}]>"
    )
}

fn convolution(ConvGeometry { window, input_dilation, groups }: &ConvGeometry) -> String {
    let space = list(0..window.sizes.len());
    format!(
        "{}, lhs_dilation = {}, rhs_dilation = {}, dimension_numbers = #stablehlo.conv<[b, {space}, f]x[{space}, i, o]->[b, {space}, f]>, \
         feature_group_count = {groups} : i64, batch_group_count = 1 : i64",
        sliding(window),
        array(input_dilation),
        array(&window.dilation),
    )
}
