//! What a program's text says of itself, against what the plugin makes of it.

use std::sync::{Arc, Mutex};

use exla::prelude::*;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::common::programs::*;
use crate::common::{Outcome, assert_error, each_cpu_plugin, each_plugin};

fn counter(length: usize) -> String {
    format!(
        "func.func @main() -> tensor<{length}xi32> {{
           %x = stablehlo.iota dim = 0 : tensor<{length}xi32>
           return %x : tensor<{length}xi32>
         }}"
    )
}

fn printed(client: &Client, text: &str, arguments: impl Arguments) -> Outcome<String> {
    Ok(client.compile(&Program::from_text(text)?)?.run(arguments)?[0].to_host()?.to_string())
}

#[test]
fn an_inner_module_is_not_taken_for_the_program() {
    let inner =
        format!("module @inner attributes {{mhlo.num_replicas = 3 : i32}} {{ {} }}", counter(5000));
    let outer = "module @outer attributes {mhlo.num_replicas = 1 : i32}";
    each_plugin(|client| {
        for members in [format!("{inner} {}", counter(3)), format!("{} {inner}", counter(3))] {
            assert_eq!(printed(client, &format!("{outer} {{ {members} }}"), ())?, "[0, 1, 2]");
        }
        Ok(())
    });
}

#[test]
fn results_are_checked_against_the_plugins_own_answer() {
    // MLIR reads an escape in this name, and so finds a `@main` where we find only the inner one.
    let hidden = counter(3).replace("@main", r#"@"m\61in""#);
    let text = format!("module {{ module {{ {} }} {hidden} }}", counter(5000));
    each_plugin(|client| {
        assert_error(
            printed(client, &text, ()),
            &["result 0 of the compiled program", "s32[5000]", "s32[3]"],
        );
        Ok(())
    });
}

#[test]
fn a_guard_looks_at_what_a_name_stands_for() {
    let with_aliases =
        |list| format!("module attributes {{mhlo.input_output_alias = [{list}]}} {{ {ADD} }}");
    let alias = "{alias = {kind = \"may_alias\", parameter_index = array<i64>, parameter_number = 0 : i64}, output_index = array<i64>}";
    assert_error(Program::from_text(&with_aliases(alias)), &["mhlo.input_output_alias"]);
    let function = ADD.replace("@main", "private @shape_assertion");
    let call = ADD.replace(
        "stablehlo.add %a, %b :",
        "call @shape_assertion(%a, %b) : (tensor<i32>, tensor<i32>) ->",
    );
    each_plugin(|client| {
        for text in [with_aliases(""), format!("module @exla_hook {{ {function} {call} }}")] {
            assert_eq!(printed(client, &text, (1, 2))?, "3");
        }
        Ok(())
    });
}

#[test]
fn likely_mistakes_are_errors_and_not_crashes() {
    let with = |operation: &str| ADD.replace("stablehlo.add %a, %b : tensor<i32>", operation);
    let calling = |name: &str| {
        with(&format!("func.call @{name}(%a, %b) : (tensor<i32>, tensor<i32>) -> tensor<i32>"))
    };
    let named = |name: &str, text: String| text.replacen("@main", &format!("private @{name}"), 1);
    let swap = r#""stablehlo.collective_permute"(%a) {source_target_pairs = dense<[[0, 1], [1, 0]]> : tensor<2x2xi64>}
        : (tensor<i32>) -> tensor<i32>"#;
    let mistakes = [
        (calling("main"), "`@main` calls itself"),
        (calling("f") + &named("f", calling("g")) + &named("g", calling("f")), "`@f` calls itself"),
        (
            calling("f") + "func.func private @f(tensor<i32>, tensor<i32>) -> tensor<i32>",
            "`@f` is called, but has no body",
        ),
        (
            with("stablehlo.iota dim = 0 : tensor<3x4000000000000000000xi32>"),
            "line 2: too many bytes in a tensor",
        ),
        (with(swap), "needs 2 replicas, but the program runs on 1"),
    ];
    each_cpu_plugin(|client| {
        for (text, reason) in &mistakes {
            assert_error(printed(client, text, (1, 2)), &[reason]);
        }
        let swapping = client.compile(&Program::from_text(&with(swap))?.with_replicas(2))?;
        assert_eq!(int(&swapping.run_each([(1, 0), (2, 0)])?[0][0]), 2);
        Ok(())
    });
}

#[test]
fn a_hook_sees_rows_whatever_layout_it_asks_for() {
    let text = r#"func.func @main(%x: tensor<2x3xi32>) -> tensor<2x3xi32> {
      %y = stablehlo.custom_call @exla_hook(%x) {has_side_effect = true, mhlo.backend_config = {name = "echo"},
        operand_layouts = [dense<[0, 1]> : tensor<2xindex>], result_layouts = [dense<[0, 1]> : tensor<2xindex>]}
        : (tensor<2x3xi32>) -> tensor<2x3xi32>
      return %y : tensor<2x3xi32>
    }"#;
    let x = Tensor::new([2, 3], &[1, 2, 3, 4, 5, 6]).unwrap();
    each_plugin(|client| {
        let echo = |seen: TensorView| {
            assert_eq!(seen.to_tensor()?, x);
            Ok(x.clone())
        };
        let layout = "dense<[0, 1]> : tensor<2xindex>";
        let aliased = format!("#columns = {layout}\n{}", text.replace(layout, "#columns"));
        for text in [text, &aliased] {
            let executable = client.compile(&Program::from_text(text)?)?;
            assert_eq!(executable.with_host_call("echo", echo).run(&x)?[0].to_host()?, x);
        }
        Ok(())
    });
}

#[test]
fn a_step_with_an_unanswered_host_call_does_not_open() {
    let text = r#"func.func @main(%x: tensor<i32>, %total: tensor<i32>) -> (tensor<i32>, tensor<i32>) {
      %y = stablehlo.custom_call @exla_hook(%x) {has_side_effect = true, mhlo.backend_config = {name = "ask"}}
        : (tensor<i32>) -> tensor<i32>
      return %y, %total : tensor<i32>, tensor<i32>
    }"#;
    each_plugin(|client| {
        let step = Step::compile(client, &Program::from_text(text)?, 1, 1)?;
        for options in
            [StreamOptions::new(), StreamOptions::new().with_hook("ask", |_: TensorView| ())]
        {
            assert_error(
                step.with_options(options).open(0, ()),
                &["\"ask\" has no callback to answer it"],
            );
        }
        let mut stream = step
            .with_options(StreamOptions::new().with_host_call("ask", |_: TensorView| Ok(7)))
            .open(0, ())?;
        stream.send(1)?;
        assert_eq!(stream.recv()?, [7.into()]);
        Ok(())
    });
}

#[test]
fn a_donation_that_is_of_no_use_gets_one_warning() {
    struct Warnings(Arc<Mutex<Vec<String>>>);
    impl<S: tracing::Subscriber> Layer<S> for Warnings {
        fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
            if *event.metadata().level() == tracing::Level::WARN {
                self.0.lock().unwrap().push(format!("{event:?}"));
            }
        }
    }
    each_plugin(|client| {
        let warnings = Arc::<Mutex<Vec<String>>>::default();
        let _listening = tracing::subscriber::set_default(
            tracing_subscriber::registry().with(Warnings(warnings.clone())),
        );
        client.jit(|x: Expr| x + 1).call(Donate(1))?;
        assert_eq!(warnings.lock().unwrap().len(), 0);
        let converting = client.jit(|x: Expr| x.convert::<f32>());
        (0..3).try_for_each(|x| converting.call(Donate(x)).map(drop))?;
        let warnings = warnings.lock().unwrap();
        assert!(
            matches!(&warnings[..], [only] if only.contains("no result can reuse")),
            "{warnings:?}"
        );
        Ok(())
    });
}
