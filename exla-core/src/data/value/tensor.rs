//! An owned tensor on the host.

use std::fmt;

use crate::data::{
    Element, ElementType, Error, Result, Scalar, Storage, TensorView, Typespec, invalid,
};

/// An immutable tensor on the host, in row-major order. Clones share large data.
///
/// ```
/// # use exla_core::Tensor;
/// let matrix = Tensor::new([2, 2], &[1.0f32, 2.0, 3.0, 4.0])?;
/// assert_eq!(matrix.to_string(), "[[1.0, 2.0], [3.0, 4.0]]");
/// assert_eq!(Tensor::from(7).scalar::<i32>()?, 7);
/// # Ok::<(), exla_core::Error>(())
/// ```
#[derive(Clone)]
pub struct Tensor {
    spec: Typespec,
    storage: Storage,
}

impl Tensor {
    /// Copies `values` into a tensor of the given shape.
    ///
    /// # Errors
    /// If the shape has another number of elements.
    pub fn new<T: Element>(dims: impl AsRef<[usize]>, values: &[T]) -> Result<Self> {
        let spec = Typespec::of::<T>(dims);
        if spec.element_count() != values.len() {
            let what = format!("values for {spec}");
            let expected = spec.element_count();
            return Err(Error::Count { what, expected, found: values.len() });
        }
        Self::from_bytes(spec, bytemuck::cast_slice(values))
    }

    /// Copies raw little-endian elements. For a `pred`, any byte but 0 is true.
    ///
    /// # Errors
    /// If the typespec has another byte size.
    pub fn from_bytes(spec: Typespec, bytes: &[u8]) -> Result<Self> {
        spec.validate()?;
        Storage::copy_of(bytes)?.into_tensor(spec).map(Self::with_true_as_one)
    }

    /// A tensor of zeros.
    ///
    /// # Errors
    /// If it is too large for memory.
    pub fn zeros(spec: Typespec) -> Result<Self> {
        Self::filled(spec, |_| Ok(()))
    }

    /// Names the axes, as [`Typespec::named`] does.
    pub fn named(self, names: impl IntoIterator<Item: Into<String>>) -> Result<Self> {
        Ok(Self { spec: self.spec.named(names)?, ..self })
    }

    /// The same elements in another shape, without a copy.
    ///
    /// # Errors
    /// If the shape has another number of elements.
    pub fn reshape(self, dims: impl AsRef<[usize]>) -> Result<Self> {
        let spec = Typespec::new(self.spec.element(), dims);
        spec.validate()?;
        if spec.element_count() != self.spec.element_count() {
            invalid!("cannot reshape {} to {spec}", self.spec);
        }
        Ok(Self { spec, ..self })
    }

    /// The type and shape.
    #[inline]
    pub fn spec(&self) -> &Typespec {
        &self.spec
    }

    /// The raw elements.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        self.storage.bytes()
    }

    /// Borrows this tensor.
    #[inline]
    pub fn view(&self) -> TensorView<'_> {
        TensorView::new(&self.spec, self.bytes())
    }

    /// The elements. Fails unless `T` is their type.
    #[inline]
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        self.view().as_slice()
    }

    /// A copy of the elements. Fails unless `T` is their type.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        self.view().to_vec()
    }

    /// The only element. Fails unless there is exactly one, of type `T`.
    pub fn scalar<T: Element>(&self) -> Result<T> {
        self.view().scalar()
    }

    /// The elements, whatever their type.
    pub fn scalars(&self) -> impl ExactSizeIterator<Item = Scalar> {
        self.view().scalars()
    }

    /// Makes a tensor of zeros, and lets `fill` write its bytes in place.
    #[inline]
    pub fn filled(spec: Typespec, fill: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<Self> {
        spec.validate()?;
        let mut storage = Storage::zeroed(spec.byte_size())?;
        fill(storage.bytes_mut().expect("new storage is not shared"))?;
        Ok(Self { spec, storage }.with_true_as_one())
    }

    /// XLA's compiled code assumes that a `pred` byte is 0 or 1.
    #[inline]
    fn with_true_as_one(mut self) -> Self {
        if self.spec.element() == ElementType::Pred {
            let bytes = self.storage.bytes_mut().expect("new storage is not shared");
            bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        }
        self
    }
}

impl<T: Element> From<T> for Tensor {
    #[inline]
    fn from(value: T) -> Self {
        let storage =
            Storage::copy_of(bytemuck::bytes_of(&value)).expect("a scalar is held inline");
        Self { spec: Typespec::scalar::<T>(), storage }
    }
}

/// A vector. Like `Vec`, it panics if memory runs out; [`Tensor::new`] returns an error.
impl<T: Element> From<&[T]> for Tensor {
    fn from(values: &[T]) -> Self {
        Self::new([values.len()], values).expect("memory for a copy of a slice")
    }
}

impl<T: Element> From<Vec<T>> for Tensor {
    fn from(values: Vec<T>) -> Self {
        values.as_slice().into()
    }
}

impl<T: Element, const N: usize> From<[T; N]> for Tensor {
    fn from(values: [T; N]) -> Self {
        values.as_slice().into()
    }
}

/// Tensors are equal when their typespecs and their bytes are, so a NaN equals itself.
impl PartialEq for Tensor {
    fn eq(&self, other: &Self) -> bool {
        self.spec == other.spec && self.bytes() == other.bytes()
    }
}

impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.view().fmt(f)
    }
}

impl Storage {
    /// A tensor's bytes, to be shared.
    #[inline]
    pub fn of(tensor: &Tensor) -> &Self {
        &tensor.storage
    }

    /// Makes a tensor of the bytes, without a copy.
    #[inline]
    pub fn into_tensor(self, spec: Typespec) -> Result<Tensor> {
        let expected = spec.byte_size();
        let found = self.bytes().len();
        if expected != found {
            return Err(Error::Count { what: format!("bytes for {spec}"), expected, found });
        }
        Ok(Tensor { spec, storage: self })
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.view().fmt(f)
    }
}
