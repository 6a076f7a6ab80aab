//! Tensors as JSON: numbers, booleans and nested arrays.
//!
//! A complex number is `[re, im]`. The floats that JSON lacks are the strings `"NaN"`, `"Infinity"`
//! and `"-Infinity"`.
//!
//! ```
//! # use exla_core::{Typespec, internal::json};
//! let text = json::with_quoted_floats(b"[0.5, NaN]");
//! let tensor = json::read(&text, &Typespec::of::<f32>([2]))?;
//! let mut written = Vec::new();
//! json::write(&mut written, tensor.view())?;
//! assert_eq!(written, br#"[0.5, "NaN"]"#);
//! # Ok::<(), exla_core::Error>(())
//! ```

mod read;
mod write;

pub use read::{read, with_quoted_floats};
pub use write::{check_writable, write};
