//! Loads containers from tensor files, by the paths of their leaves.

use std::collections::BTreeSet;

use super::TensorFile;
use crate::container::{Container, Flat, Segment, Source};
use crate::{Error, Result, Tensor, Typespec};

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
        let tensors = flat.leaves.iter().zip(template.leaf_paths()).map(|(spec, path)| {
            let tensor =
                self.read_checked(&path.file_key(), Some((spec, &format!("the leaf {path}"))))?;
            Tensor::from_storage(spec.clone(), tensor.storage().clone())
        });
        flat.structure.rebuild(tensors.collect::<Result<Vec<_>>>()?)
    }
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
        self.file.read(if self.key.is_empty() { "arr_0" } else { &self.key })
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
