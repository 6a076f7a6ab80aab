//! Fine-tunes an image classifier that was exported from PyTorch, such as a ResNet.
//!
//! `finetune PROGRAM.mlir WEIGHTS.safetensors DATA.npz TUNED.safetensors [EPOCHS]`, where the data has
//! `images`, as the program takes them, and `labels`. `python/examples/export_resnet.py` exports one.

use std::collections::BTreeMap;

use exla::files::{self, TensorFile};
use exla::optim::{AdamState, AdamW, Schedule, clip_by_global_norm};
use exla::prelude::*;
use exla::{Batches, Parameter};

type Weights<T> = BTreeMap<String, T>;
type State = (Weights<Expr>, AdamState<Weights<Expr>, Expr>);

fn main() -> Result<(), BoxError> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let [program, weights, data, tuned, rest @ ..] = &arguments[..] else {
        return Err("usage: finetune PROGRAM WEIGHTS DATA TUNED [EPOCHS]".into());
    };
    let program = Program::from_file(program)?;
    let parameters = &program.signature().ok_or("the program must be text")?.parameters;
    let (input, parameters) = parameters.split_first().ok_or("the program takes no images")?;
    let names: Vec<_> =
        parameters.iter().map(key_of).collect::<Option<_>>().ok_or("a weight has no key")?;
    // The export is in evaluation mode, so its batch norms keep the statistics that they have.
    let all = names.iter().cloned().zip(files::load_for(&[weights], parameters)?);
    let (frozen, trained): (Weights<_>, Weights<_>) =
        all.partition(|(name, _)| name.contains("running_"));

    let mut data = TensorFile::open(data)?;
    let (images, labels) = (data.read("images")?, data.read("labels")?);
    if images.spec().dims().first() != Some(&labels.spec().element_count()) {
        return Err("there must be one label for each image".into());
    }
    let size = input.spec.dims()[0];
    let batches = Batches::new(labels.spec().element_count(), size)?;
    let batches = batches.epochs(rest.first().map_or(Ok(3), |it| it.parse())?);
    let schedule = Schedule::new(1e-3).warmup(batches.steps() / 10).cosine(batches.steps(), 0.0);

    let learn = |[images, labels, shares]: [Expr; 3],
                 (trained, optimizer): State,
                 frozen: Weights<Expr>| {
        let (loss, gradients) = value_and_grad(&trained, |trained| {
            let weight = |name| *trained.get(name).unwrap_or_else(|| &frozen[name]);
            let logits = program.call((images, Vec::from_iter(names.iter().map(weight))))[0];
            check(
                labels.greater_equal(0) & labels.less(logits.dim(1)),
                "a label is no class of the model",
            );
            -(logits.log_softmax(1).take_along(1, labels.expand_dims(1)).squeeze(1) * shares)
                .sum(..)
        });
        let (gradients, _) = clip_by_global_norm(&gradients, 1.0);
        let rate = schedule.at(optimizer.steps);
        (loss, AdamW::new().matrices_only().update(rate, &trained, &gradients, &optimizer))
    };
    let of_labels = Typespec::new(labels.spec().element(), [size]);
    let input = [input.spec.clone(), of_labels, Typespec::of::<f32>([size])];
    let state = (trained.clone(), AdamW::init(&trained)?);
    let mut training = Client::cpu()?.step(learn, input, &state, &frozen)?.open(state, &frozen)?;
    for batch in batches {
        training.send([
            batch.padded_rows(&images)?,
            batch.padded_rows(&labels)?,
            batch.weights(),
        ])?;
        println!("step {}: loss {:.4}", batch.step, training.recv()?.scalar::<f32>()?);
    }
    let trained = training.done()?.0.to_host()?;
    Ok(files::save(tuned, Weights::from_iter(trained.into_iter().chain(frozen)))?)
}

/// The exporter calls a weight `checkpoint['KEY']`.
fn key_of(parameter: &Parameter) -> Option<String> {
    Some(parameter.name.as_ref()?.strip_prefix("checkpoint['")?.strip_suffix("']")?.into())
}
