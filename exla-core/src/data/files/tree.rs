//! Loads containers from tensor files, by the paths of their leaves.

use std::collections::BTreeSet;

use super::TensorFile;
use crate::data::container::{Flat, LeafPath, Segment, Source};
use crate::data::{
    Container, ElementType, Error, InFile, Result, Scalar, Storage, Tensor, Typespec,
};

impl TensorFile {
    /// Loads a container whose leaf `layers[2].bias` has the key `layers.2.bias`. The keys decide
    /// how long lists are and what maps and options hold. Spare keys are ignored.
    ///
    /// # Errors
    /// If a key is missing, or `C` has kept fields, which need [`load_like`](Self::load_like).
    pub fn load<C: Container<Tensor>>(&mut self) -> Result<C> {
        self.load_under("")
    }

    /// Like [`load`](Self::load), for keys that begin with `prefix` and a dot.
    pub fn load_under<C: Container<Tensor>>(&mut self, prefix: &str) -> Result<C> {
        let mut source = Keys { file: self, key: prefix.into() };
        C::rebuild(&mut source).map_err(|error| error.in_file(self.path()))
    }

    /// Loads a container with the structure, kept fields and typespecs of `template`.
    pub fn load_like<T: Container<Typespec>>(&mut self, template: &T) -> Result<T::With<Tensor>> {
        let flat = Flat::of(template);
        let leaves = flat.leaves.iter().zip(template.leaf_paths());
        let tensors = leaves.map(|(spec, path)| self.read_leaf(&path, spec));
        flat.structure.rebuild(tensors.collect::<Result<Vec<_>>>()?)
    }

    pub(crate) fn read_leaf(&mut self, path: &LeafPath, spec: &Typespec) -> Result<Tensor> {
        let key = path.file_key();
        let what = format!("the leaf {path}");
        let tensor = if spec.element() == ElementType::F32 && self.is_mean_of_adam(&key) {
            let tensor = widened(self.read(&key)?)?;
            spec.expect(tensor.spec(), || what).map_err(|error| error.in_file(self.path()))?;
            tensor
        } else {
            self.read_checked(&key, Some((spec, &what)))?
        };
        Storage::of(&tensor).clone().into_tensor(spec.clone())
    }

    /// Whether the key lies under `mean` or `square`, with the other and `steps` beside them. Such
    /// a state is kept in `f32`, and a checkpoint may have it in the parameters' narrower type.
    fn is_mean_of_adam(&self, key: &str) -> bool {
        let has = |wanted: String| {
            let below = format!("{wanted}.");
            self.keys_from(wanted.clone()).next() == Some(&wanted)
                || self.keys_from(below.clone()).next().is_some_and(|key| key.starts_with(&below))
        };
        let mut start = 0;
        key.split('.').any(|part| {
            let parent = &key[..start];
            start += part.len() + 1;
            matches!(part, "mean" | "square")
                && ["steps", "mean", "square"].iter().all(|field| has(format!("{parent}{field}")))
        })
    }
}

/// A narrow float as `f32`, which is exact.
fn widened(tensor: Tensor) -> Result<Tensor> {
    let element = tensor.spec().element();
    if element.widened() == element {
        return Ok(tensor);
    }
    Tensor::filled(tensor.spec().with_element(ElementType::F32), |bytes| {
        for (wide, narrow) in bytes.as_chunks_mut().0.iter_mut().zip(tensor.scalars()) {
            let Scalar::Float(value) = narrow else { unreachable!("the type is a float") };
            *wide = (value as f32).to_ne_bytes();
        }
        Ok(())
    })
}

struct Keys<'a> {
    file: &'a mut TensorFile,
    /// Of the node that is being read.
    key: String,
}

impl Keys<'_> {
    fn prefix(&self) -> String {
        if self.key.is_empty() { String::new() } else { format!("{}.", self.key) }
    }

    /// What follows this node's key in the keys below it.
    fn below(&self) -> impl Iterator<Item = &str> {
        let prefix = self.prefix();
        self.file.keys_from(prefix.clone()).map_while(move |key| key.strip_prefix(&prefix))
    }

    fn children(&self) -> BTreeSet<&str> {
        self.below().map(|rest| rest.split('.').next().unwrap_or(rest)).collect()
    }
}

impl Source<Tensor> for Keys<'_> {
    fn leaf(&mut self) -> Result<Tensor> {
        let tensor = self.file.read(if self.key.is_empty() { "arr_0" } else { &self.key })?;
        if self.file.is_mean_of_adam(&self.key) { widened(tensor) } else { Ok(tensor) }
    }

    fn length(&mut self) -> Result<usize> {
        // With a gap in the numbers, one of these is missing, and that is reported.
        Ok(self.children().iter().filter(|child| child.parse::<usize>().is_ok()).count())
    }

    fn is_some(&mut self) -> Result<bool> {
        Ok(self.file.keys_from(self.key.clone()).next() == Some(&self.key)
            || self.below().next().is_some())
    }

    fn keys(&mut self, of_leaves: bool) -> Result<Vec<String>> {
        let keys = if of_leaves { self.below().collect() } else { self.children() };
        Ok(keys.into_iter().map(String::from).collect())
    }

    fn kept<K>(&mut self) -> Result<K> {
        let reason =
            "a file holds tensors only; give this field in a template to `load_like`".into();
        Err(Error::Container { path: self.key.clone(), reason })
    }

    fn child<T>(
        &mut self,
        segment: Segment<'_>,
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let inner = self.prefix() + &segment.text();
        let outer = std::mem::replace(&mut self.key, inner);
        let child = read(self);
        self.key = outer;
        child
    }
}
