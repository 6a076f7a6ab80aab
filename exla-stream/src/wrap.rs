//! Wraps a step's StableHLO in the resident loop. Traced and exported steps both come through here.
//!
//! ```text
//! main(state... {donated}, constants...) -> state...
//!   while (token, state...)
//!     cond: infeed -> go on?
//!     body: infeed -> input; call step; outfeed(output)
//! ```
//!
//! With "go on?" in the condition, a step and its hooks have ended before the loop waits.

use exla_core::program::{Delivery, Parameter, Signature, Site, StreamSite};
use exla_core::{Error, Program, Result, Typespec};
use exla_hooks::protocol::{NEW_TOKEN, TOKEN, Transfer, list, types_and_token, zeros};

const KEEP_UNUSED: &str = "JAX drops unused arguments unless `jit` has `keep_unused=True`";

/// The loop around a step that takes `inputs` inputs first and gives `outputs` outputs first.
#[doc(hidden)]
pub fn wrap_step(step: &Program, inputs: usize, outputs: usize) -> Result<Program> {
    let refuse = |reason: String| Err(Error::Program(reason));
    let (Some(text), Some(main), Some(signature)) = (step.text(), step.main(), step.signature())
    else {
        return refuse("a step must be StableHLO text in its usual form, not bytecode or the generic form; in JAX, save `exported.mlir_module()`".into());
    };
    if step.replicas() != 1 || step.partitions() != 1 {
        return refuse(
            "a stream runs on one device, but this step has several replicas or partitions".into(),
        );
    }
    let Some((outputs, state)) = signature.results.split_at_checked(outputs) else {
        return refuse(format!(
            "the step has {} results, too few for {outputs} outputs",
            signature.results.len()
        ));
    };
    if signature.parameters.len() < inputs.saturating_add(state.len()) {
        return refuse(format!(
            "the step {signature} has too few arguments for its inputs ({inputs}) and its state ({} results after the first {}); check those counts, and mind that {KEEP_UNUSED}",
            state.len(),
            outputs.len()
        ));
    }

    let mut parameters = signature.parameters.clone();
    for (index, (parameter, &used)) in parameters.iter_mut().zip(&main.used).enumerate() {
        let next = index.checked_sub(inputs).and_then(|position| state.get(position));
        if let Some(next) = next.filter(|next| !parameter.spec.accepts(next)) {
            return refuse(format!(
                "{} is state of {}, but the step returns {next} in its place; check the counts of inputs and outputs, and mind that {KEEP_UNUSED}",
                parameter.describe("argument", index),
                parameter.spec
            ));
        }
        parameter.donatable = next.is_some();
        parameter.delivery =
            if used || next.is_some() { Delivery::Operand } else { Delivery::Unused };
    }

    let mut flags = step.flags().clone();
    let mut flag = |site| flags.add(Site::Stream(site));
    let sites = [
        StreamSite::GoOn,
        StreamSite::Input(parameters[..inputs].into()),
        StreamSite::Output(outputs.into()),
    ];
    let [go_on, input, output] = sites.map(&mut flag);
    let layout = Layout {
        parameters: &parameters,
        inputs,
        outputs,
        state,
        flags: [go_on?, input?, output?],
    };
    // On one line, so that the plugin's errors still give the lines of the user's file.
    let (before, after) = (&text[..main.head.start], &text[main.head.end..]);
    let looped = format!("{before}{} func.func private @exla_step{after}", layout.main());

    let kept = parameters[inputs..].to_vec();
    let results = kept[..state.len()].iter().map(|parameter| parameter.spec.clone()).collect();
    Program::from_text(&looped)?.with_interface(Some(Signature::new(kept, results)), flags)
}

struct Layout<'a> {
    parameters: &'a [Parameter],
    inputs: usize,
    outputs: &'a [Typespec],
    state: &'a [Typespec],
    flags: [u16; 3],
}

impl Layout<'_> {
    fn main(&self) -> String {
        let positions = 0..self.state.len();
        let arguments = self
            .parameters
            .iter()
            .enumerate()
            .skip(self.inputs)
            .filter(|(_, parameter)| is_used(parameter));
        let arguments = list(arguments.map(|(index, parameter)| {
            let alias = parameter
                .donatable
                .then(|| format!(" {{tf.aliasing_output = {} : i32}}", index - self.inputs));
            format!("%a{index}: {}{}", parameter.spec.mlir(), alias.unwrap_or_default())
        }));
        let first = list(
            positions
                .clone()
                .map(|position| format!("%a{}", self.inputs + position))
                .chain(["%start".into()]),
        );
        let block = list(
            positions
                .clone()
                .map(|at| format!("%s{at}: {}", self.state[at].mlir()))
                .chain([format!("%token: {TOKEN}")]),
        );
        let (carried, results) =
            (types_and_token(self.state), list(self.state.iter().map(Typespec::mlir)));
        let last = list(positions.map(|position| format!("%last#{position}")));
        let pred = Typespec::scalar::<bool>();
        let go_on = Transfer {
            flag: self.flags[0],
            label: "go on?",
            operands: &[],
            token: "%token",
            results: &[&pred],
        };
        format!(
            "func.func public @main({arguments}) -> ({results}) {{ %start = {NEW_TOKEN} \
             %last:{count} = \"stablehlo.while\"({first}) \
             ({{ ^cond({block}): %go:2 = {go_on} stablehlo.return %go#0 : tensor<i1> }}, {{ ^body({block}): {body} }}) \
             : ({carried}) -> ({carried}) \"func.return\"({last}) : ({results}) -> () }}",
            count = self.state.len() + 1,
            body = self.body(),
        )
    }

    fn body(&self) -> String {
        let mut operations = Vec::new();
        let mut token = String::from("%token");
        let fed: Vec<_> = self.parameters[..self.inputs]
            .iter()
            .filter(|input| is_used(input))
            .map(|input| &input.spec)
            .collect();
        if !fed.is_empty() {
            let infeed = Transfer {
                flag: self.flags[1],
                label: "input",
                operands: &[],
                token: &token,
                results: &fed,
            };
            operations.push(format!("%in:{} = {infeed}", fed.len() + 1));
            token = format!("%in#{}", fed.len());
        }

        let mut next_fed = 0..;
        let operands = list(self.parameters.iter().enumerate().map(|(index, parameter)| {
            if !is_used(parameter) {
                operations.push(format!("%unused{index} = {}", zeros(&parameter.spec)));
                format!("%unused{index}")
            } else if index < self.inputs {
                format!("%in#{}", next_fed.next().unwrap_or_default())
            } else if parameter.donatable {
                format!("%s{}", index - self.inputs)
            } else {
                format!("%a{index}")
            }
        }));
        let results: Vec<_> = (0..self.outputs.len() + self.state.len())
            .map(|index| format!("%step#{index}"))
            .collect();
        operations.push(format!(
            "{}func.call @exla_step({operands}) : ({}) -> ({})",
            if results.is_empty() { String::new() } else { format!("%step:{} = ", results.len()) },
            list(self.parameters.iter().map(|parameter| parameter.spec.mlir())),
            list(self.outputs.iter().chain(self.state).map(Typespec::mlir)),
        ));

        if !self.outputs.is_empty() {
            let operands: Vec<_> = results.iter().map(String::as_str).zip(self.outputs).collect();
            let outfeed = Transfer {
                flag: self.flags[2],
                label: "output",
                operands: &operands,
                token: &token,
                results: &[],
            };
            operations.push(format!("%out = {outfeed}"));
            token = "%out".into();
        }
        let next = list(results[self.outputs.len()..].iter().chain([&token]));
        operations.push(format!("stablehlo.return {next} : {}", types_and_token(self.state)));
        operations.join(" ")
    }
}

fn is_used(parameter: &Parameter) -> bool {
    parameter.delivery != Delivery::Unused
}
