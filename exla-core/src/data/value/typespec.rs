//! An element type and a shape, with optional axis names.

use std::fmt::{self, Write as _};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::data::{Element, ElementType, Error, Result, check_limit, invalid, limits};

/// The sizes of a tensor's axes.
pub type Dims = SmallVec<[usize; 4]>;

/// An element type and a shape, with optional axis names. It prints as `f32[batch=2,3]`.
///
/// ```
/// # use exla_core::Typespec;
/// let spec = Typespec::of::<f32>([2, 3]).named(["batch", ""])?;
/// assert_eq!(spec.to_string(), "f32[batch=2,3]");
/// # Ok::<(), exla_core::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "TypespecJson", into = "TypespecJson")]
pub struct Typespec {
    // Every call clones and compares these, so the usual ones are plain words.
    element: ElementType,
    rank: usize,
    /// The sizes and then zeros, or only zeros if there are more sizes than fit.
    inline: [usize; INLINE_RANK],
    /// `None` if the sizes fit and no axis has a name.
    rest: Option<Arc<Rest>>,
}

const INLINE_RANK: usize = 4;

#[derive(PartialEq, Eq, Hash)]
struct Rest {
    dims: Vec<usize>,
    /// One per axis, empty where it has no name. None at all if no axis has one.
    names: Vec<String>,
}

impl Typespec {
    /// A typespec whose element type is known only at run time.
    #[inline]
    pub fn new(element: ElementType, dims: impl AsRef<[usize]>) -> Self {
        let dims = dims.as_ref();
        let mut inline = [0; INLINE_RANK];
        let rest = match inline.get_mut(..dims.len()) {
            Some(sizes) => {
                sizes.copy_from_slice(dims);
                None
            }
            None => Some(Arc::new(Rest { dims: dims.into(), names: Vec::new() })),
        };
        Self { element, rank: dims.len(), inline, rest }
    }

    /// A typespec with elements of the Rust type `T`.
    pub fn of<T: Element>(dims: impl AsRef<[usize]>) -> Self {
        Self::new(T::TYPE, dims)
    }

    /// A single `T`, with no axes.
    pub fn scalar<T: Element>() -> Self {
        Self::of::<T>([])
    }

    /// Names the axes. An empty name leaves its axis unnamed.
    ///
    /// # Errors
    /// If there is not one name per axis, or a name comes twice.
    pub fn named(self, names: impl IntoIterator<Item: Into<String>>) -> Result<Self> {
        let names: Vec<String> = names.into_iter().map(Into::into).collect();
        self.validate()?;
        if names.len() != self.rank() {
            invalid!("{self} has {} axes, but {} names were given", self.rank(), names.len());
        }
        for (axis, name) in names.iter().enumerate() {
            if !name.is_empty() && names[..axis].contains(name) {
                invalid!("two axes of {self} are named {name:?}");
            }
        }
        if names.iter().all(String::is_empty) {
            return Ok(self.unnamed());
        }
        Ok(Self { rest: Some(Arc::new(Rest { dims: self.dims().into(), names })), ..self })
    }

    /// The same type and shape, with no axis names.
    pub fn unnamed(&self) -> Self {
        Self::new(self.element, self.dims())
    }

    /// The same shape and names, with another element type.
    pub fn with_element(&self, element: ElementType) -> Self {
        Self { element, ..self.clone() }
    }

    /// The element type.
    #[inline]
    pub fn element(&self) -> ElementType {
        self.element
    }

    /// The size of each axis.
    #[inline]
    pub fn dims(&self) -> &[usize] {
        match &self.rest {
            None => &self.inline[..self.rank],
            Some(rest) => &rest.dims,
        }
    }

    /// The number of axes.
    #[inline]
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The name of an axis, if it has one.
    pub fn name(&self, axis: usize) -> Option<&str> {
        let name = self.names().get(axis)?;
        if name.is_empty() { None } else { Some(name) }
    }

    /// Whether any axis has a name.
    pub fn has_names(&self) -> bool {
        !self.names().is_empty()
    }

    /// The number of elements.
    #[inline]
    pub fn element_count(&self) -> usize {
        self.dims().iter().fold(1, |count, &size| count.saturating_mul(size))
    }

    /// Bytes on the host.
    #[inline]
    pub fn byte_size(&self) -> usize {
        self.element_count().saturating_mul(self.element.size())
    }

    /// Whether `other` can stand where this is expected: the same type and shape, and no axis that
    /// both name differently.
    #[inline]
    pub fn accepts(&self, other: &Self) -> bool {
        let agree = |(a, b): (&String, &String)| a == b || a.is_empty() || b.is_empty();
        if (self.element, self.rank, self.inline) != (other.element, other.rank, other.inline) {
            return false;
        }
        if self.rest.is_none() {
            return true;
        }
        self.dims() == other.dims() && self.names().iter().zip(other.names()).all(agree)
    }

    fn names(&self) -> &[String] {
        self.rest.as_ref().map_or(&[], |rest| &rest.names)
    }

    /// The type in StableHLO, such as `tensor<2x3xf32>`.
    pub fn mlir(&self) -> impl fmt::Display {
        fmt::from_fn(|f| {
            f.write_str("tensor<")?;
            self.dims().iter().try_for_each(|size| write!(f, "{size}x"))?;
            write!(f, "{}>", self.element.mlir())
        })
    }

    /// Fails with [`Error::Mismatch`] unless this [accepts](Self::accepts) `found`, which `what` names.
    #[inline]
    pub fn expect(&self, found: &Self, what: impl FnOnce() -> String) -> Result<()> {
        if self.accepts(found) { Ok(()) } else { Err(Error::mismatch(what(), self, found)) }
    }

    /// Checks the [`limits`] on rank and size. Empty axes count as one, because XLA multiplies the others regardless.
    pub fn validate(&self) -> Result<()> {
        check_limit("axes", self.rank() as u64, limits::RANK as u64)?;
        let bytes = (self.dims().iter())
            .fold(self.element.size(), |bytes, &size| bytes.saturating_mul(size.max(1)));
        check_limit("bytes in a tensor", bytes as u64, limits::TENSOR_BYTES)
    }
}

impl fmt::Display for Typespec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}[", self.element)?;
        for (axis, size) in self.dims().iter().enumerate() {
            if axis > 0 {
                f.write_char(',')?;
            }
            if let Some(name) = self.name(axis) {
                write!(f, "{}=", name.escape_debug())?;
            }
            write!(f, "{size}")?;
        }
        f.write_char(']')
    }
}

impl fmt::Debug for Typespec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[derive(Serialize, Deserialize)]
struct TypespecJson {
    #[serde(rename = "type")]
    element: ElementType,
    dims: Dims,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    names: Vec<String>,
}

impl From<Typespec> for TypespecJson {
    fn from(spec: Typespec) -> Self {
        Self { element: spec.element, dims: spec.dims().into(), names: spec.names().into() }
    }
}

impl TryFrom<TypespecJson> for Typespec {
    type Error = Error;

    fn try_from(stored: TypespecJson) -> Result<Self> {
        let spec = Self::new(stored.element, stored.dims);
        if stored.names.is_empty() {
            spec.validate().map(|()| spec)
        } else {
            spec.named(stored.names)
        }
    }
}
