//! Random graphs, evaluated by the plugin and by naive loops. They are few here; `cargo xtask fuzz`
//! sets `EXLA_FUZZ_SECONDS` and a new seed. `EXLA_FUZZ_GRAPH` runs the one graph of that number.

mod arithmetic;
mod blocks;
mod edges;
mod graph;
mod loops;
mod mapped;
mod shapes;
mod sliding;

use std::io::Write;
use std::time::Instant;

use exla::Lowered;
use exla::prelude::*;

use self::graph::Graph;
use crate::cases::close;
use crate::common::programs::{seed, setting};
use crate::common::{Outcome, each_plugin};
use crate::reference::values;

/// Graphs share a program, because starting a compile takes much of the time.
const GRAPHS_IN_A_PROGRAM: u64 = 4;
const QUICK_PROGRAMS: u64 = 35;

#[derive(Clone, Copy, Debug)]
enum Way {
    Call,
    /// The results are written over the arguments.
    Donating,
    /// The arguments are a stream's accumulator.
    Step,
    /// The arguments are one row of a `vmap`, or shared by its rows.
    Mapped,
    /// They are the accumulator of one of a pool's streams.
    Pooled,
    /// The text is compiled as another framework's would be. Every graph also goes this way.
    Exported,
}

const WAYS: [Way; 5] = [Way::Call, Way::Donating, Way::Step, Way::Mapped, Way::Pooled];

#[test]
fn random_graphs_match_naive_evaluation() {
    if let Ok(number) = std::env::var("EXLA_FUZZ_GRAPH") {
        let graph = Graph::random(number.parse().unwrap());
        println!("{graph}");
        return each_plugin(|client| {
            WAYS.into_iter()
                .chain([Way::Exported])
                .try_for_each(|way| compare(client, &[&graph], way))
        });
    }
    let start = Instant::now();
    let seconds = setting("EXLA_FUZZ_SECONDS", 0);
    let mut program = 0;
    while program < QUICK_PROGRAMS || start.elapsed().as_secs() < seconds {
        let first = seed() * 10_000_000 + program * GRAPHS_IN_A_PROGRAM;
        let way = WAYS[program as usize % WAYS.len()];
        if seconds > 0 {
            // Past the test harness, so that it is there after a crash.
            write!(
                std::io::stderr(),
                "\rgraphs from {first} on, {} so far",
                program * GRAPHS_IN_A_PROGRAM
            )
            .unwrap();
        }
        let graphs: Vec<_> = (first..first + GRAPHS_IN_A_PROGRAM).map(Graph::random).collect();
        let graphs = Vec::from_iter(&graphs);
        each_plugin(|client| {
            [way, Way::Exported].into_iter().try_for_each(|way| compare(client, &graphs, way))
        });
        program += 1;
    }
}

fn compare(client: &Client, graphs: &[&Graph], way: Way) -> Outcome {
    let inputs: Vec<Vec<Tensor>> = graphs.iter().map(|graph| graph.inputs.clone()).collect();
    let trace = |inputs: Vec<Vec<Expr>>| -> Vec<Vec<Expr>> {
        graphs.iter().zip(inputs).map(|(graph, inputs)| graph.trace(&inputs)).collect()
    };
    let pick = |all: &[Vec<Expr>], which: fn(&Graph) -> Vec<usize>| -> Vec<Vec<Expr>> {
        let of_graph = |(graph, values): (&&Graph, &Vec<Expr>)| {
            which(graph).iter().map(|&at| values[at]).collect()
        };
        graphs.iter().zip(all).map(of_graph).collect()
    };
    let function = client.jit(|inputs| pick(&trace(inputs), Graph::results));
    let step = |state| {
        let all = trace(state);
        (pick(&all, Graph::results), pick(&all, Graph::next_inputs))
    };
    let results = match way {
        Way::Mapped => mapped::as_a_row(client, graphs, |inputs| step(inputs).0)?,
        Way::Pooled => {
            let (results, next) = mapped::in_a_pool(client, graphs, step)?;
            check(graphs, Graph::next_inputs, &next, way);
            results
        }
        Way::Call => function.call(&inputs)?.to_host()?,
        Way::Exported => as_exported(client, graphs, &function.lower(&inputs)?)?,
        Way::Donating => function.call(Donate(client.upload(&inputs)?))?.to_host()?,
        Way::Step => {
            let mut stream = client.stream(|(), state| step(state), (), &inputs)?;
            stream.send(())?;
            let results = stream.recv()?;
            check(graphs, Graph::next_inputs, &stream.done()?.to_host()?, way);
            results
        }
    };
    check(graphs, Graph::results, &results, way);
    Ok(())
}

/// Without the marks of exla's own texts, and without the types that a comparison may leave out.
fn as_exported(client: &Client, graphs: &[&Graph], lowered: &Lowered) -> Outcome<Vec<Vec<Tensor>>> {
    let text = format!("{lowered:#}").replace("module @exla ", "module @other ");
    let text = text.replace(", compare_type = #stablehlo<comparison_type SIGNED>", "");
    let all_inputs: Vec<_> = graphs.iter().flat_map(|graph| &graph.inputs).collect();
    let used: Vec<_> = lowered.used_inputs().iter().map(|input| all_inputs[input.index]).collect();

    let mut results =
        client.compile(&Program::from_text(&text)?)?.run(used)?.to_host()?.into_iter();
    Ok(graphs.iter().map(|graph| results.by_ref().take(graph.results().len()).collect()).collect())
}

fn check(graphs: &[&Graph], which: fn(&Graph) -> Vec<usize>, all: &[Vec<Tensor>], way: Way) {
    for (graph, found) in graphs.iter().zip(all) {
        for (at, found) in which(graph).into_iter().zip(found) {
            let expected = graph.value(at);
            let mut pairs = values(found).into_iter().zip(values(expected));
            let signs_agree =
                pairs.all(|(a, b)| a != 0.0 || a.is_sign_negative() == b.is_sign_negative());
            assert!(
                close(found, expected) && (signs_agree || graph.has_loose_zeros),
                "\n{graph}{way:?}: v{at} is {found:?}, not {expected:?}"
            );
        }
    }
}
