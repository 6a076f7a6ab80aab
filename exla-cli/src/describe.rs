//! The texts of `inspect`, `devices`, `plugin list` and `cache info`.

use std::path::Path;

use anyhow::Result;
use exla::{
    Client, Delivery, DiskCache, Parameter, Pinned, Program, Signature, StreamSignature, Typespec,
};

use crate::args::Backend;
use crate::load::{self, ProgramFile, ProgramOrDump};

pub fn program(backend: &Backend, path: &Path) -> Result<String> {
    let source = ProgramFile::read(path)?;
    Ok(lines(match &source.content {
        ProgramOrDump::Dump(_, dump) => {
            let target = &dump.target;
            let model: Vec<_> = target.hardware.split("; ").take(2).collect();
            let mut about = vec![
                format!("format: dump, version {}", dump.version),
                format!(
                    "compiled for: {}, plugin {}, device {}",
                    target.platform, target.plugin, dump.device
                ),
                format!("hardware: {}", model.join(", ")),
            ];
            about.extend(
                target.libraries.iter().map(|(name, version)| format!("{name}: {version}")),
            );
            about.extend(target.tf32.then(|| "f32 products: TF32".into()));
            [about, interface(&dump.program, &dump.signature, &dump.hooks)].concat()
        }
        ProgramOrDump::Program(program) => {
            let format = format!(
                "format: {}",
                if program.text().is_some() { "StableHLO text" } else { "MLIR bytecode" }
            );
            let interface = match program.signature() {
                Some(signature) => interface(program, signature, &program.hook_names()),
                None => {
                    let compiled = source.executable(&load::client_for(backend, &source)?)?;
                    interface(program, compiled.signature(), compiled.hook_names())
                }
            };
            [vec![format], interface].concat()
        }
    }))
}

fn interface(program: &Program, signature: &Signature, hooks: &[String]) -> Vec<String> {
    let mut text = vec![
        format!("replicas: {}", program.replicas()),
        format!("partitions: {}", program.partitions()),
    ];
    if let Some(StreamSignature { inputs, outputs, .. }) = StreamSignature::of(program) {
        let (state, constants) = signature.parameters.split_at(signature.results.len());
        text.extend(section("stream inputs", inputs.iter().map(parameter)));
        text.extend(section("stream outputs", outputs.iter().map(Typespec::to_string)));
        text.extend(section("state", state.iter().map(parameter)));
        text.extend(section("constants", constants.iter().map(parameter)));
    } else {
        text.extend(section("arguments", signature.parameters.iter().map(parameter)));
        text.extend(section("results", signature.results.iter().map(Typespec::to_string)));
    }
    text.extend(section("hooks", hooks.iter().map(|name| format!("{name:?}"))));
    text
}

fn parameter(parameter: &Parameter) -> String {
    let mut parts = vec![parameter.spec.to_string()];
    if let Some(name) = &parameter.name {
        parts.push(name.replace('\n', "\\n"));
    }
    if parameter.donatable {
        parts.push("(donatable)".into());
    }
    if let Some(range) = &parameter.range {
        parts.push(format!("(from {} to {})", range.start, range.end - 1));
    }
    match parameter.delivery {
        Delivery::Lazy => parts.push("(lazy)".into()),
        Delivery::Unused => parts.push("(unused)".into()),
        _ => {}
    }
    parts.join("  ")
}

pub fn devices(client: &Client) -> String {
    let plugin = client.plugin();
    let (major, minor) = plugin.api_version();
    let answer = |able| if able { "yes" } else { "no" };
    let about = vec![
        format!("exla: {}", env!("CARGO_PKG_VERSION")),
        format!("plugin: {}", plugin.path().display()),
        format!("PJRT API: {major}.{minor}"),
        format!(
            "platform: {} ({})",
            client.platform(),
            client.platform_version().replace('\n', ", ")
        ),
        format!("streams and hooks (FFI): {}", answer(plugin.has_ffi())),
        format!("native code in dumps: {}", answer(plugin.can_serialize())),
    ];
    let devices =
        client.devices().into_iter().map(|device| match device.memory_usage().bytes_limit {
            Some(limit) => format!("{}  {}", device.kind(), indicatif::HumanBytes(limit as u64)),
            None => device.kind().into(),
        });
    lines([about, section("devices", devices)].concat())
}

pub fn plugins() -> String {
    let place = |plugin: Pinned| {
        plugin.installed().map_or("not installed".into(), |path| path.display().to_string())
    };
    lines(
        Pinned::ALL.iter().map(|&plugin| format!("{}: {}", plugin.name(), place(plugin))).collect(),
    )
}

pub fn cache(cache: &DiskCache) -> Result<String> {
    let usage = cache.usage()?;
    let folder = cache.folder().display();
    let limit = cache.limit();
    Ok(format!(
        "folder: {folder}\nentries: {}\nbytes: {}\nlimit: {limit}\n",
        usage.entries, usage.bytes
    ))
}

fn section(title: &str, items: impl ExactSizeIterator<Item = String>) -> Vec<String> {
    let head = format!("{title}: {}", items.len());
    [head]
        .into_iter()
        .chain(items.enumerate().map(|(position, item)| format!("  {position}  {item}")))
        .collect()
}

fn lines(lines: Vec<String>) -> String {
    lines.join("\n") + "\n"
}
