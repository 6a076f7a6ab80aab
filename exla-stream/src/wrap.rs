//! Wraps a step's StableHLO in a loop. Traced and exported steps both come through here.
//!
//! ```text
//! main(state... {donated}, constants...) -> state...
//!   while (state..., token)
//!     condition: ask the host whether to take another step
//!     body: fetch the input; call the step; hand over the output
//! ```
//!
//! With the question in the condition, a step's hooks have ended and its output has left before the loop waits.
//!
//! On a GPU, XLA copies a condition back to the host and waits for that, which would stand between
//! every send and its step. So there the loop is *gated*:
//!
//! ```text
//!   while (state..., token, go)
//!     condition: go
//!     body: fetch go and the input at once; if go, call the step; hand over the output
//! ```
//!
//! The `if` and the step become one CUDA graph, so the GPU itself decides. XLA still reads the
//! condition, but after the output has left.

use exla_core::internal::{
    Describe, MainFunction, Partitioner, ProgramInterface, Transfer, Type, Value, Values, Writer,
    check_limit, dictionary, list,
};
use exla_core::{
    Client, Delivery, Error, Executable, Parameter, Platform, Program, Result, Signature, Typespec,
};

use crate::gate::Gate;
use crate::sites::{LoopFlags, StreamSignature};

/// What the step's `@main` is renamed to.
const STEP: &str = "@exla_step";
/// More than any client has. The step's inputs are listed for each, before that is checked.
const MOST_DEVICES: u64 = 4096;
const KEEP_UNUSED: &str = "JAX drops unused arguments unless `jit` has `keep_unused=True`";

/// Compiles the loop around a step that takes `inputs` inputs first and gives `outputs` outputs first.
pub fn compile_loop(
    client: &Client,
    step: &Program,
    inputs: usize,
    outputs: usize,
) -> Result<Executable> {
    // What this pass lifts out of the loop, such as widened weights, would be made again at the
    // start of every turn, and held to its end.
    let mut client =
        client.with_xla_option("xla_disable_hlo_passes", "while-loop-invariant-code-motion");
    // No CUDA graph holds a call to the host or a collective operation. Outside one, XLA would wait
    // for the gate as it does for a condition.
    let is_alone = step.replicas() == 1 && step.partitions() == 1 && !step.calls_host();
    let is_gated = is_alone && client.platform() == Platform::Cuda;
    if is_gated {
        // XLA counts the whole `if` as one operation, and by default makes no graph of so few.
        client = client.with_xla_option("xla_gpu_graph_min_graph_size", 2);
    }
    client.compile(&wrap(step, inputs, outputs, is_gated)?)
}

/// The step that a loop was made around.
pub(crate) fn step_inside(looped: &Program) -> Result<Program> {
    let head = format!("func.func private {STEP}");
    let parts = looped.text().zip(looped.main()).and_then(|(text, main)| {
        let (before, rest) = text.split_at(main.head.start);
        Some((before, rest.split_once(&head)?.1))
    });
    let (before, after) = parts.ok_or_else(|| Error::Program("the loop has no step".into()))?;
    Program::from_text(&format!("{before}func.func public @main{after}"))
}

fn wrap(step: &Program, inputs: usize, outputs: usize, is_gated: bool) -> Result<Program> {
    let (Some(text), Some(main), Some(signature)) = (step.text(), step.main(), step.signature())
    else {
        return Err(Error::Program("a step must be StableHLO text in its usual form, not bytecode or the generic form; in JAX, save `exported.mlir_module()`".into()));
    };
    let devices = step.replicas().saturating_mul(step.partitions());
    check_limit("devices of a stream", devices as u64, MOST_DEVICES)?;
    let mut roles = Roles::new(signature, main, inputs, outputs).map_err(Error::Program)?;
    roles.partitioner = step.partitioner()?;

    let mut table = step.flags().clone();
    let outputs = &roles.outputs[..outputs];
    let feeds = StreamSignature {
        inputs: vec![&roles.inputs[..]; step.replicas()].concat(),
        outputs: vec![outputs; step.replicas()].concat(),
    };
    let flags = feeds.add_to(&mut table, is_gated)?;
    let new_main = roles.write_main(flags, is_gated);
    let before = &text[..main.head.start];
    let after = &text[main.head.end..];
    let looped = format!("{before}{new_main}func.func private {STEP}{after}");

    let results = roles.state.iter().map(|parameter| parameter.spec.clone()).collect();
    let signature = Signature::new([roles.state, roles.constants].concat(), results);
    Program::from_text(&looped)?
        .with_replicas(step.replicas())
        .with_interface(Some(signature), table)
}

/// The step's arguments and results, by the part that they play. Its results end with the next state.
struct Roles {
    inputs: Vec<Parameter>,
    state: Vec<Parameter>,
    constants: Vec<Parameter>,
    /// If the step has checks, their status is the last of these, though it follows the state.
    outputs: Vec<Typespec>,
    has_status: bool,
    /// The attribute that divides each tensor of the state and of the constants, as it is written.
    shardings: Vec<Option<String>>,
    partitioner: Option<Partitioner>,
}

impl Roles {
    fn new(
        step: &Signature,
        main: &MainFunction,
        inputs: usize,
        outputs: usize,
    ) -> Result<Self, String> {
        let Some((outputs, next_state)) = step.results.split_at_checked(outputs) else {
            let count = step.results.len();
            return Err(format!("the step has {count} results, too few for {outputs} outputs"));
        };
        if step.parameters.len() < inputs.saturating_add(next_state.len()) {
            return Err(format!(
                "the step {step} has too few arguments for its inputs ({inputs}) and its state ({} results after the first {}); check those counts, and mind that {KEEP_UNUSED}",
                next_state.len(),
                outputs.len()
            ));
        }

        let mut parameters = step.parameters.clone();
        for (parameter, &is_used) in parameters.iter_mut().zip(&main.used_arguments) {
            parameter.donatable = false;
            parameter.delivery = if is_used { Delivery::Operand } else { Delivery::Unused };
        }
        let constants = parameters.split_off(inputs + next_state.len());
        let mut state = parameters.split_off(inputs);
        for (position, (parameter, next)) in state.iter_mut().zip(next_state).enumerate() {
            if !parameter.spec.accepts(next) {
                return Err(format!(
                    "{} is state of {}, but the step returns {next} in its place; check the counts of inputs and outputs, and mind that {KEEP_UNUSED}",
                    parameter.describe("argument", inputs + position),
                    parameter.spec
                ));
            }
            parameter.donatable = true;
            parameter.delivery = Delivery::Operand;
        }

        let (of_arguments, of_results) = main.shardings.split_at(step.parameters.len());
        let mut shardings = of_arguments[inputs..].to_vec();
        for (sharding, of_next) in shardings.iter_mut().zip(&of_results[outputs.len()..]) {
            *sharding = sharding.take().or(of_next.clone());
        }
        let outputs = [outputs, main.status.as_slice()].concat();
        let has_status = main.status.is_some();
        Ok(Self {
            inputs: parameters,
            state,
            constants,
            outputs,
            has_status,
            shardings,
            partitioner: None,
        })
    }

    fn write_main(&self, flags: LoopFlags, is_gated: bool) -> String {
        let mut writer = Writer::on_one_line();
        let state: Vec<_> = self.state.iter().map(|it| writer.new_value(&it.spec)).collect();
        let constants: Vec<_> = used(&self.constants).map(|spec| writer.new_value(spec)).collect();
        self.begin_main(&mut writer, &state, &constants);
        let write_loop = if is_gated { Self::write_gated_loop } else { Self::write_asking_loop };
        let last = write_loop(self, &mut writer, flags, state, &constants);
        writer.end_function(&last[..self.state.len()]);
        writer.into_text()
    }

    /// Gives the loop's results, which begin with the last state.
    fn write_asking_loop(
        &self,
        writer: &mut Writer,
        flags: LoopFlags,
        mut carried: Vec<Value>,
        constants: &[Value],
    ) -> Values {
        carried.push(writer.new_token());
        let types = || carried.iter().map(Value::kind);
        let the_loop = writer.begin("stablehlo.while", &carried, types());
        let mut token = writer.region_arguments(types()).remove(self.state.len());
        let go_on =
            self.fetch(writer, flags.go_on, "go on?", &[Typespec::scalar::<bool>()], &mut token);
        writer.region_results(&go_on);

        writer.next_region();
        let mut state = writer.region_arguments(types());
        let mut token = state.remove(self.state.len());
        let fed: Vec<_> = used(&self.inputs).cloned().collect();
        let mut inputs = Values::new();
        if !fed.is_empty() {
            inputs = self.fetch(writer, flags.input, "input", &fed, &mut token);
        }
        let results = self.call_step(writer, &inputs, &state, constants);
        let mut next = self.hand_over(writer, flags, &results, &mut token);
        next.push(token);
        writer.region_results(&next);
        writer.end(the_loop, "")
    }

    /// Gives the loop's results, which begin with the last state.
    fn write_gated_loop(
        &self,
        writer: &mut Writer,
        flags: LoopFlags,
        mut carried: Vec<Value>,
        constants: &[Value],
    ) -> Values {
        let yes = "value = dense<true> : tensor<i1>";
        carried.push(writer.new_token());
        carried.push(writer.simple("stablehlo.constant", &[], yes, &Typespec::scalar::<bool>()));
        let types = || carried.iter().map(Value::kind);
        let the_loop = writer.begin("stablehlo.while", &carried, types());
        let went_on = writer.region_arguments(types()).remove(self.state.len() + 1);
        writer.region_results(&[went_on]);

        writer.next_region();
        let mut state = writer.region_arguments(types());
        let mut token = state.remove(self.state.len());
        state.truncate(self.state.len());
        let gate = Gate::new(&self.inputs);
        let fetched =
            self.fetch(writer, flags.go_on, "go on? and input", &gate.results(), &mut token);
        let go_on = gate.write_answer(writer, &fetched);

        let branch =
            writer.begin("stablehlo.if", std::slice::from_ref(&go_on), self.result_types());
        let inputs = gate.write_inputs(writer, &fetched);
        let results = self.call_step(writer, &inputs, &state, constants);
        writer.region_results(&results);
        writer.next_region();
        let mut idle: Vec<_> = self.outputs.iter().map(|spec| writer.zeros(spec)).collect();
        idle.extend(state);
        writer.region_results(&idle);
        let results = writer.end(branch, "");

        let mut next = self.hand_over(writer, flags, &results, &mut token);
        next.extend([token, go_on]);
        writer.region_results(&next);
        writer.end(the_loop, "")
    }

    /// The state leaves as it came, divided in the same way and in the same memory.
    fn begin_main(&self, writer: &mut Writer, state: &[Value], constants: &[Value]) {
        let (of_state, of_constants) = self.shardings.split_at(state.len());
        let mut arguments = Vec::new();
        let mut results = Vec::new();
        for (position, (value, sharding)) in state.iter().zip(of_state).enumerate() {
            let alias = format!("tf.aliasing_output = {position} : i32");
            let attributes = list([&alias].into_iter().chain(sharding));
            arguments.push(format!("{}{}", value.declaration(), dictionary(&attributes)));
            results.push(format!("{}{}", value.kind(), dictionary(&list(sharding))));
        }
        let all = self.constants.iter().zip(of_constants);
        let of_used = all.filter(|(parameter, _)| parameter.delivery != Delivery::Unused);
        for (value, (_, sharding)) in constants.iter().zip(of_used) {
            arguments.push(format!("{}{}", value.declaration(), dictionary(&list(sharding))));
        }
        writer.begin_function("public @main", arguments, results, "");
    }

    fn transfer(&self, writer: &mut Writer, transfer: Transfer<'_>, token: &mut Value) -> Values {
        match &self.partitioner {
            Some(partitioner) => writer.transfer_whole(transfer, token, partitioner),
            None => writer.transfer(transfer, token),
        }
    }

    fn fetch(
        &self,
        writer: &mut Writer,
        flag: u16,
        label: &str,
        results: &[Typespec],
        token: &mut Value,
    ) -> Values {
        self.transfer(writer, Transfer { flag, label, operands: &[], results, in_place: 0 }, token)
    }

    /// `inputs` and `constants` are those that the step uses.
    fn call_step(
        &self,
        writer: &mut Writer,
        inputs: &[Value],
        state: &[Value],
        constants: &[Value],
    ) -> Values {
        let mut operands = with_zeros_for_unused(writer, &self.inputs, inputs);
        operands.extend_from_slice(state);
        operands.extend(with_zeros_for_unused(writer, &self.constants, constants));

        let statuses = usize::from(self.has_status);
        let first_after_outputs = self.outputs.len() - statuses;
        let mut types: Vec<_> = self.result_types().collect();
        types[first_after_outputs..].rotate_left(statuses);
        let mut results = writer.call(STEP, &operands, types);
        results[first_after_outputs..].rotate_right(statuses);
        results
    }

    fn result_types(&self) -> impl Iterator<Item = Type> {
        self.outputs.iter().chain(self.state.iter().map(|it| &it.spec)).map(Type::from)
    }

    /// Gives the outputs among a step's results to the host, and returns the next state.
    fn hand_over(
        &self,
        writer: &mut Writer,
        flags: LoopFlags,
        results: &[Value],
        token: &mut Value,
    ) -> Vec<Value> {
        let (outputs, next_state) = results.split_at(self.outputs.len());
        if !outputs.is_empty() {
            let transfer = Transfer {
                flag: flags.output,
                label: "output",
                operands: outputs,
                results: &[],
                in_place: 0,
            };
            self.transfer(writer, transfer, token);
        }
        next_state.into()
    }
}

fn used(parameters: &[Parameter]) -> impl Iterator<Item = &Typespec> {
    parameters.iter().filter(|it| it.delivery != Delivery::Unused).map(|it| &it.spec)
}

/// One value for each parameter. `values` has those of the used ones.
fn with_zeros_for_unused(
    writer: &mut Writer,
    parameters: &[Parameter],
    values: &[Value],
) -> Vec<Value> {
    let mut values = values.iter().cloned();
    let value_of = |parameter: &Parameter| match parameter.delivery {
        Delivery::Unused => writer.zeros(&parameter.spec),
        _ => values.next().expect("each used parameter has a value"),
    };
    parameters.iter().map(value_of).collect()
}
