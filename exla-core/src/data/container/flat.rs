//! A container taken apart: its leaves, and what its type alone does not say about its structure.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{Flatten, LeafPath, Rebuild, Segment, Source, malformed};
use crate::data::Result;

/// The leaves and the structure of a container.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Flat<L> {
    /// The leaves, in order.
    pub leaves: SmallVec<[L; 2]>,
    /// What is needed to put them together again.
    pub structure: Structure,
    /// Only errors and files need paths, so most flattening records none.
    #[serde(skip)]
    paths: Option<Box<Paths>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Paths {
    current: LeafPath,
    of_leaves: Vec<LeafPath>,
}

/// List lengths, map keys, options and kept fields, in the order of flattening. Tuples, arrays
/// and structs leave no trace, because their types describe them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Structure(Vec<Part>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Part {
    Length(usize),
    Present(bool),
    Keys(Vec<String>),
    /// An `Option` that leaves no trace while it is empty.
    Added,
    /// A dump cannot hold a Rust value, so it loads as `None`.
    Kept(#[serde(skip)] Option<KeptField>),
}

#[derive(Clone)]
struct KeptField {
    value: Arc<dyn Any + Send + Sync>,
    equals: fn(&dyn Any, &dyn Any) -> bool,
}

impl<L> Flat<L> {
    /// Flattens a container.
    #[inline]
    pub fn of(container: &(impl Flatten<L> + ?Sized)) -> Self {
        let mut flat = Self::default();
        container.flatten(&mut flat);
        flat
    }

    /// Pairs leaves with a structure.
    #[inline]
    pub fn new(leaves: impl IntoIterator<Item = L>, structure: Structure) -> Self {
        Self { leaves: leaves.into_iter().collect(), structure, paths: None }
    }

    /// The path of each leaf of a container.
    pub fn paths_of(container: &(impl Flatten<L> + ?Sized)) -> Vec<LeafPath> {
        let mut flat = Self { paths: Some(Box::default()), ..Self::default() };
        container.flatten(&mut flat);
        flat.paths.map(|paths| paths.of_leaves).unwrap_or_default()
    }

    /// The same structure with other leaves.
    pub fn map<U>(&self, f: impl FnMut(&L) -> U) -> Flat<U> {
        Flat::new(self.leaves.iter().map(f), self.structure.clone())
    }

    /// Puts the container together again.
    pub fn rebuild<C: Rebuild<L>>(self) -> Result<C> {
        self.structure.rebuild(self.leaves)
    }

    /// Adds the next member of a tuple, which is flat already.
    pub fn append(&mut self, other: Self) {
        self.leaves.extend(other.leaves);
        self.structure.0.extend(other.structure.0);
    }

    /// Adds a leaf.
    #[inline]
    pub fn leaf(&mut self, leaf: L) {
        self.leaves.push(leaf);
        if let Some(paths) = &mut self.paths {
            paths.of_leaves.push(paths.current.clone());
        }
    }

    /// Adds a child that lies one step further down.
    #[inline]
    pub fn child(&mut self, segment: Segment<'_>, child: &(impl Flatten<L> + ?Sized)) {
        if let Some(paths) = &mut self.paths {
            paths.current.0.push(segment.into_owned());
        }
        child.flatten(self);
        if let Some(paths) = &mut self.paths {
            paths.current.0.pop();
        }
    }

    /// Records the length of a list.
    pub fn length(&mut self, length: usize) {
        self.structure.0.push(Part::Length(length));
    }

    /// Records whether an `Option` holds a value.
    pub fn is_some(&mut self, present: bool) {
        self.structure.0.push(Part::Present(present));
    }

    /// Adds a field that a struct has gained since dumps were made of it. It leaves no trace while it is
    /// empty, so it must follow a field that leaves one, and that is not added too.
    pub fn added(&mut self, segment: Segment<'_>, field: &Option<impl Flatten<L>>) {
        if let Some(value) = field {
            self.structure.0.push(Part::Added);
            self.child(segment, value);
        }
    }

    /// Records the keys of a map.
    pub fn keys(&mut self, keys: Vec<String>) {
        self.structure.0.push(Part::Keys(keys));
    }

    /// Records a field that is no tensor.
    pub fn kept<K: Clone + PartialEq + Send + Sync + 'static>(&mut self, value: &K) {
        let equals = |a: &dyn Any, b: &dyn Any| a.downcast_ref::<K>() == b.downcast_ref::<K>();
        self.structure
            .0
            .push(Part::Kept(Some(KeptField { value: Arc::new(value.clone()), equals })));
    }
}

impl<L> Default for Flat<L> {
    #[inline]
    fn default() -> Self {
        Self { leaves: SmallVec::new(), structure: Structure::default(), paths: None }
    }
}

impl Structure {
    /// Builds a container of this structure. A `Vec` whose length is not recorded takes all the
    /// leaves that remain.
    ///
    /// # Errors
    /// If `C` has another structure, or another number of leaves.
    #[inline]
    pub fn rebuild<L, C: Rebuild<L>>(
        &self,
        leaves: impl IntoIterator<Item = L, IntoIter: ExactSizeIterator>,
    ) -> Result<C> {
        let mut source = Parts { parts: self.0.iter(), leaves: leaves.into_iter() };
        let container = C::rebuild(&mut source)?;
        match source.leaves.len() {
            0 => Ok(container),
            spare => Err(malformed(format!("it has no place for {spare} of the tensors"))),
        }
    }
}

struct Parts<'a, I> {
    parts: std::slice::Iter<'a, Part>,
    leaves: I,
}

impl<L, I: ExactSizeIterator<Item = L>> Source<L> for Parts<'_, I> {
    #[inline]
    fn leaf(&mut self) -> Result<L> {
        self.leaves.next().ok_or_else(|| malformed("no tensor is left for this leaf"))
    }

    fn length(&mut self) -> Result<usize> {
        match self.parts.next() {
            Some(Part::Length(length)) => Ok(*length),
            None => Ok(self.leaves.len()),
            Some(_) => Err(malformed("the value has no list here")),
        }
    }

    fn is_some(&mut self) -> Result<bool> {
        match self.parts.next() {
            Some(Part::Present(present)) => Ok(*present),
            _ => Err(malformed("the value has no option here")),
        }
    }

    fn has_added(&mut self) -> Result<bool> {
        let is_here = self.parts.as_slice().first() == Some(&Part::Added);
        Ok(is_here && self.parts.next().is_some())
    }

    fn keys(&mut self, _of_leaves: bool) -> Result<Vec<String>> {
        match self.parts.next() {
            Some(Part::Keys(keys)) => Ok(keys.clone()),
            _ => Err(malformed("the value has no map here")),
        }
    }

    fn kept<K: Clone + 'static>(&mut self) -> Result<K> {
        let value = match self.parts.next() {
            Some(Part::Kept(Some(kept))) => kept.value.downcast_ref().cloned(),
            Some(Part::Kept(None)) => {
                return Err(malformed("a dump holds no kept fields; take a `Vec` of tensors"));
            }
            _ => None,
        };
        value.ok_or_else(|| malformed("the value has no kept field of this type here"))
    }
}

impl PartialEq for KeptField {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.value, &other.value) || (self.equals)(&*self.value, &*other.value)
    }
}

impl fmt::Debug for KeptField {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}
