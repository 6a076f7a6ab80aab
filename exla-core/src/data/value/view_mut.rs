//! A borrowed tensor on the host that may be written.

use std::fmt;

use crate::data::{Element, Result, TensorView, Typespec};

/// A result that a kernel writes, in the running program's memory.
pub struct TensorViewMut<'a> {
    spec: &'a Typespec,
    bytes: &'a mut [u8],
}

impl<'a> TensorViewMut<'a> {
    pub(crate) fn new(spec: &'a Typespec, bytes: &'a mut [u8]) -> Self {
        Self { spec, bytes }
    }

    /// The type and shape.
    pub fn spec(&self) -> &'a Typespec {
        self.spec
    }

    /// The elements, in row-major order. Fails unless `T` is their type.
    pub fn as_mut_slice<T: Element>(&mut self) -> Result<&mut [T]> {
        let length = self.view().as_slice::<T>()?.len();
        if length == 0 {
            return Ok(&mut []);
        }
        // SAFETY: the bytes were just read as that many of `T`, which has no padding to write.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.bytes.as_mut_ptr().cast(), length) })
    }

    fn view(&self) -> TensorView<'_> {
        TensorView::new(self.spec, self.bytes)
    }
}

/// The raw elements. What is written must be elements of the same type.
pub fn raw_bytes<'a>(view: &'a mut TensorViewMut<'_>) -> &'a mut [u8] {
    view.bytes
}

impl fmt::Debug for TensorViewMut<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.view().fmt(f)
    }
}
