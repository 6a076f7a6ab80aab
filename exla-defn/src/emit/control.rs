//! Writes loops and branches. One that holds effects carries the token as its last value.

use exla_core::{Result, Typespec};
use exla_hooks::protocol::zeros;

use super::attributes::{array, comparison};
use super::writer::{Frame, Name, Value, Writer};
use crate::axes::resized_along;
use crate::graph::{Node, Op};
use crate::plan::{Plan, Step};

const RETURN: &str = "stablehlo.return";

impl Writer<'_> {
    pub(super) fn while_loop<'g>(
        &mut self,
        frame: &mut Frame<'g>,
        node: &'g Node,
        step: &Step,
    ) -> Result<Vec<Name>> {
        let first = frame.values(node.operands()).into_vec();
        self.carry(frame, step, first, |writer, frame, region, values, token| {
            let inner = writer.body(
                frame.inner(node, region, values.iter().map(|value| value.0), token),
                &step.regions[region],
            )?;
            Ok((inner.values(&inner.graph.results).into_vec(), inner.token))
        })
    }

    pub(super) fn case<'g>(
        &mut self,
        frame: &mut Frame<'g>,
        node: &'g Node,
        step: &Step,
    ) -> Result<Vec<Name>> {
        let token = frame.token.filter(|_| step.has_effects);
        let results: Vec<_> = frame.graph.specs[node.outputs.clone()]
            .iter()
            .map(Some)
            .chain(token.map(|_| None))
            .collect();
        let names = self.operation(
            "stablehlo.case",
            &frame.values(node.operands()),
            "",
            &results,
            node.regions.len(),
            |writer, region| {
                let inner =
                    writer.body(frame.inner(node, region, [], token), &step.regions[region])?;
                writer.terminate(
                    RETURN,
                    &with_token(inner.values(&inner.graph.results).into_vec(), inner.token),
                );
                Ok(())
            },
        )?;
        Ok(take_token(frame, step, names.into_vec()))
    }

    /// A `while` that carries a counter, the carries, and each stack that something uses.
    pub(super) fn scan<'g>(
        &mut self,
        frame: &mut Frame<'g>,
        node: &'g Node,
        plan: &Plan,
        step: &Step,
    ) -> Result<Vec<Name>> {
        let Op::Scan { carries, length, reverse } = node.op else {
            unreachable!("called for scans only")
        };
        let (graph, body) = (frame.graph, &node.regions[0]);
        let (counter, pred) = (Typespec::scalar::<i64>(), Typespec::scalar::<bool>());
        let [zero, one, last] = [0, 1, length - 1].map(|number| {
            self.simple(
                "stablehlo.constant",
                &[],
                &format!("value = dense<{number}> : tensor<i64>"),
                &counter,
            )
        });
        let starts =
            |position, spec: &Typespec| [vec![position], vec![zero; spec.rank() - 1]].concat();
        let stacks: Vec<_> =
            node.outputs.clone().skip(carries).filter(|&id| plan.needs(id)).collect();
        let mut first = [&[zero], &frame.values(&node.operands()[..carries])[..]].concat();
        for &id in &stacks {
            let name = self.fresh();
            self.line(format_args!("{name} = {}", zeros(&graph.specs[id])));
            first.push((name, Some(&graph.specs[id])));
        }

        let mut names = self
            .carry(frame, step, first, |writer, frame, region, values, token| {
                let (round, carried) = (values[0], &values[1..=carries]);
                if region == 0 {
                    let direction = &comparison("LE", counter.element());
                    return Ok((
                        vec![writer.simple("stablehlo.compare", &[round, last], direction, &pred)],
                        token,
                    ));
                }
                let position = if reverse {
                    writer.simple("stablehlo.subtract", &[last, round], "", &counter)
                } else {
                    round
                };
                let mut parameters: Vec<_> = carried.iter().map(|value| value.0).collect();
                for (&input, &parameter) in
                    node.operands().iter().zip(&body.parameters).skip(carries)
                {
                    let entry = resized_along(&graph.specs[input], 0, 1);
                    let operands =
                        [frame.values(&[input]).into_vec(), starts(position, &entry)].concat();
                    let sliced = writer.simple(
                        "stablehlo.dynamic_slice",
                        &operands,
                        &format!("slice_sizes = {}", array(entry.dims())),
                        &entry,
                    );
                    parameters.push(
                        writer.simple("stablehlo.reshape", &[sliced], "", &body.specs[parameter]).0,
                    );
                }
                let inner =
                    writer.body(frame.inner(node, 0, parameters, token), &step.regions[0])?;
                let results = inner.values(&body.results);
                // In the order of the node's outputs: carries, outputs, and the carries from before.
                let entries = [&results[..], carried].concat();
                let mut next = [
                    &[writer.simple("stablehlo.add", &[round, one], "", &counter)],
                    &results[..carries],
                ]
                .concat();
                for (&id, &stack) in stacks.iter().zip(&values[1 + carries..]) {
                    let entry = resized_along(&graph.specs[id], 0, 1);
                    let update = writer.simple(
                        "stablehlo.reshape",
                        &[entries[id - node.outputs.start]],
                        "",
                        &entry,
                    );
                    let operands = [vec![stack, update], starts(position, &entry)].concat();
                    next.push(writer.simple(
                        "stablehlo.dynamic_update_slice",
                        &operands,
                        "",
                        &graph.specs[id],
                    ));
                }
                Ok((next, inner.token))
            })?
            .into_iter()
            .skip(1);
        let is_carried = |id: usize| id < node.outputs.start + carries || plan.needs(id);
        Ok(node
            .outputs
            .clone()
            .map(|id| is_carried(id).then(|| names.next()).flatten().unwrap_or_default())
            .collect())
    }

    /// Writes a `while`. `region` writes its condition (0) and its body (1), and gives their results.
    fn carry<'g: 'v, 'v>(
        &mut self,
        frame: &mut Frame<'g>,
        step: &Step,
        first: Vec<Value<'v>>,
        mut region: impl FnMut(
            &mut Self,
            &Frame<'g>,
            usize,
            &[Value<'v>],
            Option<Name>,
        ) -> Result<(Vec<Value<'v>>, Option<Name>)>,
    ) -> Result<Vec<Name>> {
        let count = first.len();
        let first = with_token(first, frame.token.filter(|_| step.has_effects));
        let types: Vec<_> = first.iter().map(|value| value.1).collect();
        let names =
            self.operation("stablehlo.while", &first, "", &types, 2, |writer, number| {
                let values: Vec<_> = writer
                    .block(types.iter().copied())
                    .into_iter()
                    .zip(types.iter().copied())
                    .collect();
                let (results, token) = region(
                    writer,
                    frame,
                    number,
                    &values[..count],
                    values.get(count).map(|token| token.0),
                )?;
                // The condition's effects end before the body begins, so its token need not go on.
                writer.terminate(RETURN, &with_token(results, token.filter(|_| number == 1)));
                Ok(())
            })?;
        Ok(take_token(frame, step, names.into_vec()))
    }
}

fn with_token(mut values: Vec<Value<'_>>, token: Option<Name>) -> Vec<Value<'_>> {
    values.extend(token.map(|token| (token, None)));
    values
}

fn take_token(frame: &mut Frame<'_>, step: &Step, mut names: Vec<Name>) -> Vec<Name> {
    if step.has_effects {
        frame.token = names.pop();
    }
    names
}
