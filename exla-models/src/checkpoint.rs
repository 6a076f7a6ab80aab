//! A model's config, and its tensors, which are read one at a time, checked and converted.

use std::fmt;

use exla::files::{StoredTensor, TensorFile};
use exla::nn::{LayerNorm, Linear, RmsNorm, WeightFormat};
use exla::{Arena, ElementType, Tensor, Typespec};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::{fail, require};
use crate::files::{ModelFiles, is_frozen, read_json};
use crate::gguf::GgufWeights;
use crate::lora::{Adapting, SavedAdapter};
use crate::{Error, LoadOptions, Result};

/// A model's config.json and weights, under the names that transformers gives them. A GGUF file is
/// presented in the same way.
///
/// Each method takes the shape that the config implies, and refuses a tensor that has another.
pub struct Checkpoint {
    /// As the user gave it.
    pub(crate) name: String,
    pub(crate) adapting: Option<Adapting>,
    config: Value,
    /// Where the config came from, for errors.
    origin: String,
    tensors: Tensors,
    format: Option<WeightFormat>,
    /// Whether the weights' files never change, so that they can be mapped.
    is_frozen: bool,
    arena: Arena,
}

enum Tensors {
    Safetensors(TensorFile),
    Gguf(GgufWeights),
    Random(SmallRng),
}

impl Checkpoint {
    /// Finds a model as [`TextModel::load`](crate::TextModel::load) does. No weights are read yet.
    pub fn open(model: &str, options: &LoadOptions) -> Result<Self> {
        Self::of(&ModelFiles::find(model, options)?, options, |_| Ok(()))
    }

    /// Seeded random weights in the shape of a config, without biases.
    pub fn random(config: Value, options: &LoadOptions) -> Self {
        let tensors = Tensors::Random(SmallRng::seed_from_u64(0));
        Self {
            name: String::new(),
            adapting: None,
            config,
            origin: "the config".into(),
            tensors,
            format: options.weights,
            is_frozen: false,
            arena: Arena::new(),
        }
    }

    /// `accept` sees the config before the weights are downloaded.
    pub(crate) fn of(
        files: &ModelFiles,
        options: &LoadOptions,
        accept: impl FnOnce(&Value) -> Result<()>,
    ) -> Result<Self> {
        let (config, origin) = match files {
            ModelFiles::Gguf(file) => (file.config()?, file.path.clone()),
            ModelFiles::Folder(folder) => {
                let path = folder.get("config.json")?;
                (Value::Object(read_json(&path)?), path)
            }
        };
        require!(
            config["quantization_config"].is_null(),
            Model,
            "the checkpoint is quantized in another program's format; take the original with int8 or int4 weights, or a GGUF file"
        );
        accept(&config)?;
        let adapter = options.adapter.as_deref().map(|name| SavedAdapter::open(name, options));
        let adapting = adapter.transpose()?.map(Adapting::Saved);
        let name = match files {
            ModelFiles::Gguf(file) => file.path.display().to_string(),
            ModelFiles::Folder(folder) => folder.model.clone(),
        };
        let (tensors, is_frozen) = match files {
            ModelFiles::Gguf(file) => {
                (Tensors::Gguf(file.weights(&config)?), is_frozen(&file.path))
            }
            ModelFiles::Folder(folder) => {
                let path = folder.weights()?;
                (Tensors::Safetensors(TensorFile::open(&path)?), is_frozen(&path))
            }
        };
        let origin = origin.display().to_string();
        let format = options.weights;
        Ok(Self { name, adapting, config, origin, tensors, format, is_frozen, arena: Arena::new() })
    }

    /// The config, as any type that can be read from JSON.
    pub fn config<T: DeserializeOwned>(&self) -> Result<T> {
        self.parse(&self.config)
    }

    /// Reads a part of the config, or one that has been completed.
    pub(crate) fn parse<T: DeserializeOwned>(&self, config: &Value) -> Result<T> {
        serde_path_to_error::deserialize(config)
            .map_err(|error| Error::unusable(&self.origin, error))
    }

    /// Whether any tensor's name begins with this.
    pub fn has(&self, prefix: &str) -> bool {
        match &self.tensors {
            Tensors::Safetensors(file) => file.keys().any(|key| key.starts_with(prefix)),
            Tensors::Gguf(file) => file.tensors.keys().any(|key| key.starts_with(prefix)),
            Tensors::Random(_) => false,
        }
    }

    /// The first of these that some tensor's name begins with, or else the last.
    pub fn prefix<'a>(&self, choices: &[&'a str]) -> &'a str {
        choices.iter().find(|prefix| self.has(prefix)).or(choices.last()).unwrap_or(&"")
    }

    /// Any tensor of floats, in `f32`.
    pub fn floats(&mut self, key: &str, dims: &[usize]) -> Result<Tensor> {
        let tensor = self.read(key, dims, |_| false)?;
        let count = dims.iter().product();
        let as_layer = Linear::new(tensor.reshape([1, count])?).stored_as(WeightFormat::F32);
        Ok(as_layer.map_err(|error| Error::unusable(key, error))?.weight.reshape(dims)?)
    }

    /// `name.weight`
    pub fn rms_norm(&mut self, name: &str, width: usize) -> Result<RmsNorm<Tensor>> {
        Ok(RmsNorm::new(self.floats(&format!("{name}.weight"), &[width])?))
    }

    /// `name.weight` and `name.bias`, or `gamma` and `beta`, as the first BERTs call them.
    pub fn layer_norm(&mut self, name: &str, width: usize) -> Result<LayerNorm<Tensor>> {
        let [weight, bias] =
            if self.has(&format!("{name}.gamma")) { ["gamma", "beta"] } else { ["weight", "bias"] };
        let weight = self.floats(&format!("{name}.{weight}"), &[width])?;
        Ok(LayerNorm::new(weight, self.floats(&format!("{name}.{bias}"), &[width])?))
    }

    /// `name.weight` of `[outputs, inputs]`, with `name.bias` and its adapter if there are any.
    pub fn linear(&mut self, name: &str, dims: [usize; 2]) -> Result<Linear<Tensor>> {
        let layer = self.layer(name, dims, self.format_for(dims[1], self.format))?;
        self.with_adapter(name, dims, layer)
    }

    /// Like [`linear`](Self::linear), for an embedding or a head, which keep at least 8 bits.
    pub fn embedding(&mut self, name: &str, dims: [usize; 2]) -> Result<Linear<Tensor>> {
        let format =
            self.format.map(|it| if it == WeightFormat::Int4 { WeightFormat::Int8 } else { it });
        self.layer(name, dims, self.format_for(dims[1], format))
    }

    /// Like [`linear`](Self::linear), for a weight that transformers saves as `[inputs, outputs]`.
    pub fn transposed_linear(
        &mut self,
        name: &str,
        [outputs, inputs]: [usize; 2],
    ) -> Result<Linear<Tensor>> {
        if !matches!(self.tensors, Tensors::Safetensors(_)) {
            return self.linear(name, [outputs, inputs]);
        }
        let stored = self.read(&format!("{name}.weight"), &[inputs, outputs], |_| false)?;
        let layer =
            Linear::from_transposed(&stored).map_err(|error| Error::unusable(name, error))?;
        let layer = self.converted(name, layer, self.format_for(inputs, self.format))?;
        let layer = self.with_bias(name, layer)?;
        self.with_adapter(name, [outputs, inputs], layer)
    }

    /// The embedding, and the head unless the embedding serves as that. As in transformers, a head
    /// that is stored counts even if the config ties it.
    pub fn embedding_and_head(
        &mut self,
        [embedding, head]: [&str; 2],
        dims: [usize; 2],
        are_tied: bool,
    ) -> Result<(Linear<Tensor>, Option<Linear<Tensor>>)> {
        let [has_embedding, has_head] =
            [embedding, head].map(|name| self.has(&format!("{name}.weight")));
        if are_tied && !(has_embedding && has_head) {
            return Ok((self.embedding(if has_head { head } else { embedding }, dims)?, None));
        }
        let embedding = self.embedding(embedding, dims)?;
        let head = self.embedding(head, dims)?;
        let own_head = (head != embedding).then_some(head);
        Ok((embedding, own_head))
    }

    /// Calls `read` with `name.0` and 0, `name.1` and 1, and so on.
    pub fn layers<L>(
        &mut self,
        name: &str,
        count: usize,
        read: impl Fn(&mut Self, &str, usize) -> Result<L>,
    ) -> Result<Vec<L>> {
        require!(
            !self.has(&format!("{name}.{count}.")),
            Model,
            "the weights have more layers than the {count} of {}",
            self.origin
        );
        (0..count).map(|number| read(self, &format!("{name}.{number}"), number)).collect()
    }

    /// llama.cpp would use every tensor of a GGUF file, so one that is left over changes the model.
    pub(crate) fn finish(&self) -> Result<()> {
        if let Some(Adapting::Saved(adapter)) = &self.adapting {
            adapter.finish()?;
        }
        if let Tensors::Gguf(file) = &self.tensors
            && let Some(key) = file.unread.first()
        {
            return Err(Error::unusable(
                &self.origin,
                format_args!("its architecture has no place for {key}"),
            ));
        }
        Ok(())
    }

    fn format_for(&self, inputs: usize, wanted: Option<WeightFormat>) -> Option<WeightFormat> {
        let has_whole_blocks = inputs.is_multiple_of(exla::nn::BlockFormat::Q8_0.weights());
        wanted.map(|format| match format {
            WeightFormat::Int8 if has_whole_blocks => WeightFormat::Q8_0,
            WeightFormat::Int4 | WeightFormat::Q8_0 if !has_whole_blocks => WeightFormat::Int8,
            other => other,
        })
    }

    fn layer(
        &mut self,
        name: &str,
        dims: [usize; 2],
        format: Option<WeightFormat>,
    ) -> Result<Linear<Tensor>> {
        let stays = |stored: &Typespec| match format {
            None => true,
            Some(WeightFormat::F32) => stored.element() == ElementType::F32,
            Some(WeightFormat::Bf16) => stored.element() == ElementType::Bf16,
            Some(_) => false,
        };
        let mut is_final = false;
        let weight = self.read(&format!("{name}.weight"), &dims, |stored| {
            is_final = stays(stored);
            is_final
        })?;
        let layer = if is_final {
            Linear::new(weight)
        } else {
            self.converted(name, Linear::new(weight), format)?
        };
        self.with_bias(name, layer)
    }

    fn converted(
        &mut self,
        name: &str,
        mut layer: Linear<Tensor>,
        format: Option<WeightFormat>,
    ) -> Result<Linear<Tensor>> {
        if let Some(format) = format {
            layer = layer.stored_as(format).map_err(|error| Error::unusable(name, error))?;
        }
        Ok(self.arena.pack(layer)?)
    }

    fn with_adapter(
        &mut self,
        name: &str,
        dims: [usize; 2],
        layer: Linear<Tensor>,
    ) -> Result<Linear<Tensor>> {
        match &mut self.adapting {
            Some(adapting) => adapting.attach(name, dims, layer),
            None => Ok(layer),
        }
    }

    fn with_bias(&mut self, name: &str, layer: Linear<Tensor>) -> Result<Linear<Tensor>> {
        let key = format!("{name}.bias");
        if !self.has(&key) {
            return Ok(layer);
        }
        let outputs = layer.weight.spec().dims()[0];
        Ok(layer.with_bias(self.floats(&key, &[outputs])?))
    }

    /// `is_kept` says of a stored tensor whether it is used as it is. It is then mapped, or read straight to
    /// where it stays, unless it has to be restored first.
    fn read(
        &mut self,
        key: &str,
        dims: &[usize],
        is_kept: impl FnOnce(&Typespec) -> bool,
    ) -> Result<Tensor> {
        let (stored, gguf) = match &mut self.tensors {
            Tensors::Random(random) => return random_tensor(random, dims),
            Tensors::Safetensors(file) => (file.locate(key)?, None),
            Tensors::Gguf(file) => {
                file.unread.remove(key);
                let stored = file.tensors.get(key).cloned();
                let lacking =
                    || Error::unusable(&self.origin, format_args!("it has no tensor for {key}"));
                (stored.ok_or_else(lacking)?, Some(&*file).filter(|file| file.was_changed(key)))
            }
        };
        check(key, &stored, dims)?;
        if let Some(file) = gguf {
            return file.restore(key, stored.read(None)?);
        }
        if !is_kept(stored.spec()) {
            return Ok(stored.read(None)?);
        }
        // SAFETY: nobody writes to a frozen file.
        let mapped = if self.is_frozen { unsafe { stored.map() }? } else { None };
        Ok(mapped.map_or_else(|| stored.read(Some(&mut self.arena)), Ok)?)
    }
}

fn check(key: &str, stored: &StoredTensor, dims: &[usize]) -> Result<()> {
    let spec = stored.spec();
    let found = match (spec.element(), spec.dims()) {
        (ElementType::F32 | ElementType::Bf16 | ElementType::F16, found) => found.to_vec(),
        (ElementType::U8, &[rows, blocks, bytes]) => {
            let weights =
                exla::nn::BlockFormat::with_bytes(bytes).map_or(0, |format| format.weights());
            vec![rows, blocks * weights]
        }
        _ => fail!(
            Model,
            "{key} is {spec}, but weights must be f32, bf16 or f16, or a matrix in blocks"
        ),
    };
    require!(found == dims, Model, "{key} is {spec}, but the config makes it {dims:?}");
    Ok(())
}

/// A vector is near 1, and a matrix keeps the size of what it is applied to.
fn random_tensor(random: &mut SmallRng, dims: &[usize]) -> Result<Tensor> {
    let range = match *dims {
        [_, inputs] => -(3.0 / inputs as f32).sqrt()..(3.0 / inputs as f32).sqrt(),
        _ => 0.5..1.5,
    };
    Ok(Tensor::filled(Typespec::of::<f32>(dims), |bytes| {
        for number in bytes.as_chunks_mut().0 {
            *number = random.random_range(range.clone()).to_le_bytes();
        }
        Ok(())
    })?)
}

impl fmt::Debug for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Checkpoint").field(&self.origin).finish()
    }
}
