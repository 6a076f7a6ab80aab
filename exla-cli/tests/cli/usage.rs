//! Help, wrong usage, and the commands that only describe.

use crate::fixtures::identity;
use crate::harness::{Folder, PINNED, exla, full_disk};

#[test]
fn the_help_of_each_command_has_an_example() {
    let folder = Folder::new();
    let commands = "run,stream,compile,inspect,devices,plugin,plugin install,plugin list,cache,cache info,cache clear,completions,";
    let of_models = ["chat", "generate", "embed"].into_iter().filter(|_| cfg!(feature = "models"));
    for command in
        commands.split(',').chain(cfg!(feature = "serve").then_some("serve")).chain(of_models)
    {
        let help = folder.exla(command).arg("--help").finish();
        let (_, example) = help.success().split_once("\nExample").expect(command);
        assert!(example.contains(&format!("exla {command}")), "{command}: {example}");
    }
}

cases! {
    version_is_printed: exla("--version").prints(&format!("exla {}\n", env!("CARGO_PKG_VERSION")));
    no_command_is_misuse: exla("").exits_with_usage(&["Usage"]);
    a_misspelt_command_gets_a_suggestion: exla("strem sum.mlir").exits_with_usage(&["strem", "stream"]);
    an_unknown_option_is_misuse: exla("run double.mlir --fast").exits_with_usage(&["--fast"]);
    run_needs_a_program: exla("run").exits_with_usage(&["PROGRAM"]);
    compile_needs_an_output: exla("compile double.mlir").exits_with_usage(&["--output"]);
    counts_need_stream: exla("compile sum.mlir --output s.exla --inputs 2").exits_with_usage(&["--stream"]);
    a_count_must_be_a_number: exla("stream sum.mlir --inputs two").exits_with_usage(&["--inputs", "two"]);
    only_pinned_plugins_install: exla("plugin install tpu").exits_with_usage(&["tpu", "cpu, cuda"]);
    an_unknown_shell_is_misuse: exla("completions dos").exits_with_usage(&["dos", "bash"]);

    bash_completions_know_the_options: exla("completions bash").shows(&["complete", "--save-state"]);
    zsh_completions_know_the_options: exla("completions zsh").shows(&["#compdef exla", "--save-state"]);
    plugin_list_gives_the_path: exla("plugin list").shows(&[&format!("cpu: {}\n", PINNED.display()), "cuda: "]);
    devices_gives_versions_and_abilities:
        exla("devices").shows(&["PJRT API: 0.", "platform: cpu", "(FFI): yes", "devices: 4\n  0  cpu"]);
    a_description_on_a_full_disk_is_an_error:
        exla("plugin list").stdout(full_disk()).fails(&["standard output", "No space left"]);

    inspect_lists_arguments_results_and_hooks: exla("inspect hooked.mlir").shows(&[
        "format: StableHLO text\n",
        "arguments: 2\n  0  f32[]  x\n  1  f32[]  sum\nresults: 2\n",
        "hooks: 1\n  0  \"sum\"\n",
    ]);
    inspect_needs_no_plugin_for_text: exla("inspect p --plugin absent.so")
        .file("p", identity(&["2x3xbf16"]))
        .shows(&["0  bf16[2,3]"]);
}
