//! Loads a model, with a bar for each download.

use std::sync::Mutex;

use anyhow::Result;
use exla::nn::WeightFormat;
use exla_models::{Download, HostModel, LoadOptions, TextModel};
use indicatif::{ProgressBar, ProgressStyle};

use crate::args::{Backend, DecoderOptions};
use crate::load::client_with_devices;
use crate::profile::Profiling;

pub fn options(weights: Option<WeightFormat>) -> LoadOptions {
    let bar = Mutex::new(None);
    let options = LoadOptions::new().on_download(move |download| {
        show(&mut bar.lock().expect("drawing does not panic"), download);
    });
    weights.into_iter().fold(options, LoadOptions::weights)
}

pub fn text_model(
    backend: &Backend,
    model: &str,
    decoder: &DecoderOptions,
    slots: usize,
    profiling: &Profiling<'_>,
) -> Result<TextModel> {
    let options = options(decoder.weights).slots(slots);
    let options = decoder.cache_tokens.into_iter().fold(options, LoadOptions::cache_tokens);
    let options = decoder.adapter.iter().fold(options, LoadOptions::adapter);
    // Loading the plugin takes as long as reading a small model.
    let (model, client) = std::thread::scope(|scope| {
        let client = scope.spawn(|| client_with_devices(backend, 1));
        (HostModel::read(model, &options), client.join().expect("starting a client does not panic"))
    });
    Ok(model?.start(&profiling.client(client?))?)
}

fn show(bar: &mut Option<ProgressBar>, download: Download<'_>) {
    const TEMPLATE: &str = "{msg} {wide_bar} {bytes} of {total_bytes}, {eta} left";
    let shown = bar.get_or_insert_with(|| {
        let style = ProgressStyle::with_template(TEMPLATE).expect("a valid template");
        let bar = download.size.map_or_else(ProgressBar::no_length, ProgressBar::new);
        bar.with_style(style).with_message(download.file.to_owned())
    });
    shown.set_position(download.bytes);
    if download.has_ended {
        shown.finish_and_clear();
        *bar = None;
    }
}
