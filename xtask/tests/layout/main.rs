//! The rules for where code may lie, checked on the workspace's source.

mod source;

use source::{Source, modules_of};

/// The modules of exla-core. Each may use those before it, and those that share its line.
const CORE: &[&str] = &[
    // An error can hold tensors and containers, and all of those return errors.
    "data::error data::limits data::callback data::value data::sharding data::container data::queued",
    "data::platform",
    "data::check",
    "data::message",
    "data::interface",
    "data::json",
    "data::files",
    "data::hlo",
    "data::writer",
    "data::program",
    "data::repair",
    "pjrt::element",
    "pjrt::imports",
    "pjrt::exit",
    "pjrt::fork",
    "pjrt::cores",
    "pjrt::cuda",
    "pjrt::toolkit",
    "pjrt::environment",
    "pjrt::plugin",
    "pjrt::client",
    "pjrt::buffer",
    "pjrt::executable",
    "pjrt::ffi",
    "pjrt::launch",
    "runtime::sync",
    "runtime::install",
    "runtime::evictable",
    "runtime::processes",
    "runtime::device",
    "runtime::profile",
    "runtime::kernel",
    "runtime::executable",
    "runtime::store",
    "runtime::cache",
    "runtime::server",
    "runtime::client",
];
const LAYERS: [&str; 3] = ["data", "pjrt", "runtime"];

fn place(layer: &str, module: &str) -> Option<usize> {
    let name = format!("{layer}::{module}");
    CORE.iter().position(|line| line.split(' ').any(|listed| listed == name))
}

/// The place of what a path leads to. The few helpers that a layer's `mod.rs` defines come first in it.
fn place_of_target(path: &[String], all: &[Source]) -> Option<usize> {
    let [layer, name, ..] = path else { return None };
    let root = all.iter().find(|source| source.module == [layer.clone()])?;
    let reexport =
        root.paths().into_iter().find(|path| path.len() > 2 && path.last() == Some(name));
    let first_in_layer = CORE.iter().position(|line| line.starts_with(&format!("{layer}::")));
    place(layer, name).or_else(|| place(layer, &reexport?[1])).or(first_in_layer)
}

/// The paths in a file of exla-core that lead to a later module, or through the crate's root.
fn wrong_way(source: &Source, all: &[Source]) -> Vec<String> {
    let own_place = match &source.module[..] {
        [layer, module, ..] => place(layer, module),
        [layer] => CORE.iter().rposition(|line| line.starts_with(&format!("{layer}::"))),
        [] => None,
    };
    let own_place = own_place.unwrap_or_else(|| panic!("add {:?} to the list", source.module));
    let mut paths = source.paths();
    // `#[macro_export]` puts this macro at the root.
    paths.retain(|path| path != &["invalid"]);
    paths.retain(|path| place_of_target(path, all).is_none_or(|target| target > own_place));
    paths.iter().map(|path| path.join("::")).collect()
}

#[test]
fn every_import_in_core_runs_one_way() {
    let all = modules_of("exla-core");
    for source in all.iter().filter(|source| !source.module.is_empty() && !source.is_in("internal"))
    {
        assert!(
            LAYERS.iter().any(|layer| source.is_in(layer)),
            "{:?} is in no layer",
            source.module
        );
        assert_eq!(wrong_way(source, &all), [""; 0], "in {:?}", source.module);
    }
}

#[test]
fn an_import_the_wrong_way_is_found_however_it_is_written() {
    let all = modules_of("exla-core");
    let cases = [
        ("data::error", "use crate::runtime::device::Device;"),
        ("data::value::tensor", "use crate::{data::Error, pjrt::{self, Plugin}};"),
        ("data::files::read", "fn f() { format!(\"{}\", super::super::program::NO_FEEDS); }"),
        ("pjrt::plugin", "use super::RawClient;"),
        ("runtime::device", "fn f(_: crate::Client) {}"),
    ];
    for (module, text) in cases {
        assert_ne!(wrong_way(&Source::new(module, text), &all), [""; 0], "{text}");
    }
}

#[test]
fn only_the_pjrt_layer_names_the_bindings() {
    for source in modules_of("exla-core") {
        assert!(source.is_in("pjrt") || !source.names("pjrt_sys"), "{:?}", source.module);
    }
}

#[test]
fn tracing_needs_no_client() {
    for source in modules_of("exla-defn").iter().filter(|source| !source.is_in("jit")) {
        for name in ["Client", "Plugin", "Executable", "exla_stream"] {
            assert!(!source.names(name), "{:?} names {name}", source.module);
        }
    }
}

#[test]
fn nothing_is_hidden_but_the_internal_modules() {
    for name in ["exla-core", "exla-hooks", "exla-stream", "exla-defn", "exla-serve", "exla"] {
        for source in modules_of(name) {
            let others = source.text.replace("#[doc(hidden)]\npub mod internal;", "");
            assert!(!others.contains("doc(hidden)"), "{name} {:?}", source.module);
        }
    }
}

#[test]
fn every_traced_operation_has_an_example() {
    let mut operations = 0;
    // The methods of `Expr` in these only tell its type and shape, and a `Tracer` has one example.
    let is_exempt =
        |source: &Source| ["expr", "tracer", "jit", "trace"].iter().any(|it| source.is_in(it));
    for source in modules_of("exla-defn").iter().filter(|source| !is_exempt(source)) {
        // A blank line ends the item before.
        for item in source.text.split("\n\n") {
            let Some((docs, function)) = item.split_once("#[track_caller]") else { continue };
            if function.trim_start().starts_with("pub fn") && !function.contains("$name") {
                operations += 1;
                assert!(docs.contains("example!(") || docs.contains("```"), "{item}");
            }
        }
    }
    assert!(operations > 100, "only {operations} were found");
}

#[test]
fn every_traced_operation_is_compiled_for_cuda() {
    let checks = modules_of("cuda-check");
    let is_used = |name: &str| checks.iter().any(|source| source.names(name));
    let api = include_str!("../../../exla/api.txt");
    let operations = api.lines().filter_map(|line| {
        let (path, item) = line.split_once(": ")?;
        let (name, signature) = item.strip_prefix("pub fn ")?.split_once(['(', '<'])?;
        let is_traced = path == "exla::Expr" || path.starts_with("exla::ops");
        let gives_values = ["Expr", "Self", "-> C"].iter().any(|it| signature.contains(it));
        (is_traced && gives_values).then_some(name)
    });
    let (used, missing): (Vec<_>, Vec<_>) = operations.partition(|name| is_used(name));
    assert!(used.len() > 100, "only {} were found", used.len());
    assert_eq!(missing, [""; 0]);
}
