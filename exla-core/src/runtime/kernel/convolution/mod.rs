//! Runs convolutions of floats with our own kernel, where XLA's CPU code is slow: in groups, and with
//! the channels first. It is done on the HLO, so traced and exported programs both get it.

mod view;

use std::collections::HashMap;

use exla_kernels::{ConvAxis, Convolution, Instructions};

use self::view::View;
use super::substitute::cpu_config;
use super::{KernelBodies, KernelCall};
use crate::data::hlo::{Editor, Id, Instruction, Module, Shape};
use crate::data::writer::KERNEL_TARGET;
use crate::data::{BoxError, ElementType};

/// `(input, weights) -> result`. The attributes are the fields of a [`Convolution`].
pub(super) static CONVOLVE: KernelBodies = KernelBodies {
    name: "exla.convolve",
    in_place: 0,
    may_refuse_values: false,
    cpu: Some(convolve),
    cuda: None,
};

fn convolve(call: KernelCall<'_, '_>) -> Result<(), BoxError> {
    let conv = bytemuck::try_from_bytes::<Convolution>(bytemuck::cast_slice(call.attributes));
    let (Ok(conv), [x, weights], [y]) = (conv, call.operands, call.results) else {
        return Err("it takes two tensors and their sizes".into());
    };
    conv.run(
        x.as_slice()?,
        weights.as_slice()?,
        y.as_mut_slice()?,
        Instructions::best(),
        call.threads,
    );
    Ok(())
}

/// A call of the kernel, with the axes of its result that the result's strides are for.
#[derive(Clone)]
struct Call {
    conv: Convolution,
    operands: [Id; 2],
    /// The batch, the channels, and the spatial axes.
    result_axes: Vec<i64>,
}

pub(super) fn use_kernel(module: &mut Module) {
    let mut uses = HashMap::<Id, usize>::new();
    let results = module.computations.iter().map(|computation| &computation.root_id);
    let operands = module.instructions().flat_map(|instruction| &instruction.operands);
    results.chain(operands).for_each(|&id| *uses.entry(id).or_default() += 1);

    // Those whose one use may be a transpose, which the kernel then does as it writes.
    let mut open_calls = HashMap::<Id, Call>::new();
    module.edit(|editor, instruction| {
        let mut call = match &*instruction.opcode {
            "convolution" => Call::of(editor, instruction)?,
            "transpose" => open_calls.remove(&instruction.operands[0])?,
            _ => return None,
        };
        if instruction.opcode == "transpose" {
            let moved =
                |axis: &i64| instruction.axes.iter().position(|it| it == axis).map(|it| it as i64);
            call.result_axes = call.result_axes.iter().map(moved).collect::<Option<_>>()?;
        }
        let result = call.write(editor, &instruction.shape)?;
        if uses.get(&instruction.id) == Some(&1) {
            open_calls.insert(result, call);
        }
        Some(result)
    });
}

impl Call {
    fn of(editor: &mut Editor, instruction: &Instruction) -> Option<Self> {
        let axes = instruction.convolution.as_ref()?;
        let window = &instruction.window.as_ref()?.axes;
        let [input, kernel] = instruction.operands[..] else { return None };
        let shapes = [editor.shape(input), editor.shape(kernel), instruction.shape.clone()];
        let is_taken = |shape: &Shape| {
            let fits_f32 = shape.element().is_some_and(|it| it.is_float() && it.size() <= 4);
            fits_f32 && shape.count() > 0 && !shape.is_dynamic.contains(&true)
        };
        let is_plain = (1..=2).contains(&window.len())
            && window.iter().all(|it| !it.is_reversed && it.before >= 0);
        if !is_plain || !shapes.iter().all(is_taken) {
            return None;
        }

        let size = |tensor: usize, axis: i64| shapes[tensor].dims[axis as usize] as usize;
        let mut conv_axes = [ConvAxis {
            input: 1,
            taps: 1,
            output: 1,
            stride: 1,
            dilation: 1,
            spread: 1,
            before: 0,
        }; 2];
        for (number, (ours, axis)) in
            conv_axes[2 - window.len()..].iter_mut().zip(window).enumerate()
        {
            *ours = ConvAxis {
                input: size(0, axes.input_spatial[number]),
                taps: axis.size as usize,
                output: size(2, axes.output_spatial[number]),
                stride: axis.stride as usize,
                dilation: axis.dilation as usize,
                spread: axis.input_dilation as usize,
                before: axis.before as usize,
            };
        }
        let groups_the_batch = instruction.batch_groups > 1;
        let groups = instruction.feature_groups.max(instruction.batch_groups).max(1) as usize;
        let mut conv = Convolution {
            batch: size(2, axes.output_batch),
            groups,
            inputs: size(1, axes.kernel_input),
            outputs: size(1, axes.kernel_output) / groups,
            axes: conv_axes,
            ..bytemuck::Zeroable::zeroed()
        };

        let [mut x_dims, weight_dims, _] = conv.dims();
        // Either way, the groups are the outer part of their axis.
        let swap_for_batch = |list: &mut [usize; 5]| list.swap(0, usize::from(groups_the_batch));
        swap_for_batch(&mut x_dims);
        let of_input = [&[axes.input_batch, axes.input_feature], &axes.input_spatial[..]].concat();
        let of_kernel =
            [&[axes.kernel_output, axes.kernel_input], &axes.kernel_spatial[..]].concat();
        let (x, weights);
        (x, conv.x_strides) = View::strides_at_source(editor, input, &of_input, x_dims)?;
        (weights, conv.weight_strides) =
            View::strides_at_source(editor, kernel, &of_kernel, weight_dims)?;
        swap_for_batch(&mut conv.x_strides);

        let has_channels_first = conv.x_strides[4] == 1 && conv.inputs > 1 && !is_by_channel(&conv);
        if groups == 1 && !has_channels_first {
            return None;
        }
        let operands = [x, weights].map(|operand| editor.convert(operand, ElementType::F32));
        let result_axes =
            [&[axes.output_batch, axes.output_feature], &axes.output_spatial[..]].concat();
        Some(Self { conv, operands, result_axes })
    }

    fn write(&self, editor: &mut Editor, result: &Shape) -> Option<Id> {
        let [.., y_dims] = self.conv.dims();
        let y_strides = View::dense(&result.dims).transposed(&self.result_axes).strides(y_dims)?;
        let conv = Convolution { y_strides, ..self.conv };
        let [x, weights] = self.operands.map(|operand| editor.shape(operand).count() as usize);
        if !conv.fits([x, weights, result.count() as usize]) {
            return None;
        }
        let config = cpu_config(&CONVOLVE, 0, bytemuck::cast_slice(&[conv]));
        let sums = editor.custom_call(
            KERNEL_TARGET,
            &config,
            &self.operands,
            Shape::new(ElementType::F32, &result.dims),
        );
        Some(editor.convert(sums, result.element()?))
    }
}

/// Whether an input's images lie inside its channels, as in the gradient of a dense layer's weights.
/// XLA does that well.
fn is_by_channel(conv: &Convolution) -> bool {
    conv.batch > 1 && conv.x_strides[0] < conv.x_strides[2]
}
