//! An element type and a shape, with optional axis names.

use std::fmt::{self, Write as _};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::{Element, ElementType, Error, Result, invalid, limits};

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
#[derive(PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "Stored", into = "Stored")]
pub struct Typespec {
    element: ElementType,
    dims: Dims,
    /// One per axis, empty where it has no name. `None` if no axis has one.
    names: Option<Arc<Vec<String>>>,
}

impl Typespec {
    /// A typespec whose element type is known only at run time.
    pub fn new(element: ElementType, dims: impl AsRef<[usize]>) -> Self {
        Self { element, dims: Dims::from_slice(dims.as_ref()), names: None }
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
    pub fn named(mut self, names: impl IntoIterator<Item: Into<String>>) -> Result<Self> {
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
        self.names = names.iter().any(|name| !name.is_empty()).then(|| Arc::new(names));
        Ok(self)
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
        &self.dims
    }

    /// The number of axes.
    #[inline]
    pub fn rank(&self) -> usize {
        self.dims.len()
    }

    /// The name of an axis, if it has one.
    pub fn name(&self, axis: usize) -> Option<&str> {
        Some(self.names.as_ref()?.get(axis)?.as_str()).filter(|name| !name.is_empty())
    }

    /// Whether any axis has a name.
    pub fn has_names(&self) -> bool {
        self.names.is_some()
    }

    /// The number of elements.
    #[inline]
    pub fn element_count(&self) -> usize {
        self.dims.iter().fold(1, |count, &size| count.saturating_mul(size))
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
        self.element == other.element
            && self.dims.iter().eq(other.dims.iter())
            && match (&self.names, &other.names) {
                (Some(ours), Some(theirs)) => {
                    ours.iter().zip(&**theirs).all(|(a, b)| a == b || a.is_empty() || b.is_empty())
                }
                _ => true,
            }
    }

    /// The type in StableHLO, such as `tensor<2x3xf32>`.
    pub fn mlir(&self) -> impl fmt::Display {
        fmt::from_fn(|f| {
            f.write_str("tensor<")?;
            self.dims.iter().try_for_each(|size| write!(f, "{size}x"))?;
            write!(f, "{}>", self.element.mlir())
        })
    }

    #[doc(hidden)]
    #[inline]
    pub fn expect(&self, found: &Self, what: impl FnOnce() -> String) -> Result<()> {
        if self.accepts(found) { Ok(()) } else { Err(Error::mismatch(what(), self, found)) }
    }

    /// Checks the limits. Empty axes count as one, because XLA multiplies the others regardless.
    #[doc(hidden)]
    pub fn validate(&self) -> Result<()> {
        limits::check("axes", self.rank() as u64, limits::RANK as u64)?;
        let bytes = (self.dims.iter())
            .fold(self.element.size(), |bytes, &size| bytes.saturating_mul(size.max(1)));
        limits::check("bytes in a tensor", bytes as u64, limits::TENSOR_BYTES)
    }
}

impl Clone for Typespec {
    // Several times faster than the derived form, which clones the sizes one by one.
    #[inline]
    fn clone(&self) -> Self {
        Self {
            element: self.element,
            dims: Dims::from_slice(&self.dims),
            names: self.names.clone(),
        }
    }
}

impl fmt::Display for Typespec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}[", self.element)?;
        for (axis, size) in self.dims.iter().enumerate() {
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
struct Stored {
    #[serde(rename = "type")]
    element: ElementType,
    dims: Dims,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    names: Option<Arc<Vec<String>>>,
}

impl From<Typespec> for Stored {
    fn from(Typespec { element, dims, names }: Typespec) -> Self {
        Self { element, dims, names }
    }
}

impl TryFrom<Stored> for Typespec {
    type Error = Error;

    fn try_from(stored: Stored) -> Result<Self> {
        let spec = Self::new(stored.element, stored.dims);
        match stored.names {
            Some(names) => spec.named(names.iter()),
            None => spec.validate().map(|()| spec),
        }
    }
}
