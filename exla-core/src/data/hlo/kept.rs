//! Messages of which we know a few fields, and keep all the others, which prost would drop.

use std::ops::{Deref, DerefMut};

use bytes::{Buf, BufMut};
use prost::encoding::{self, DecodeContext, WireType};
use prost::{DecodeError, Message};

/// The fields that we know of a message.
pub trait Known: Message + Default {
    /// Their numbers.
    const TAGS: &[u32];
}

/// A message that is encoded as it was read, but for the changes to its known fields.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Kept<T> {
    known: T,
    unknown: Vec<u8>,
}

/// Declares the known fields of a message, as `name: Type as (prost's kind) = NUMBER`.
macro_rules! known_fields {
    ($(#[$about:meta])* $name:ident { $($(#[$doc:meta])* $field:ident: $type:ty as ($($kind:tt)*) = $tag:tt,)* }) => {
        $(#[$about])*
        #[derive(Clone, PartialEq, prost::Message)]
        pub struct $name {
            $($(#[$doc])* #[prost($($kind)*, tag = $tag)] pub $field: $type,)*
        }

        impl super::kept::Known for $name {
            const TAGS: &[u32] = &[$($tag),*];
        }
    };
}
pub(super) use known_fields;

impl<T> From<T> for Kept<T> {
    fn from(known: T) -> Self {
        Self { known, unknown: Vec::new() }
    }
}

impl<T> Deref for Kept<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.known
    }
}

impl<T> DerefMut for Kept<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.known
    }
}

impl<T: Known> Message for Kept<T> {
    fn encode_raw(&self, output: &mut impl BufMut) {
        self.known.encode_raw(output);
        output.put_slice(&self.unknown);
    }

    fn merge_field(
        &mut self,
        tag: u32,
        kind: WireType,
        input: &mut impl Buf,
        context: DecodeContext,
    ) -> Result<(), DecodeError> {
        if T::TAGS.contains(&tag) {
            return self.known.merge_field(tag, kind, input, context);
        }
        // A module is decoded from one block of memory, so the first chunk has the whole field.
        let mut after = input.chunk();
        encoding::skip_field(kind, tag, &mut after, context)?;
        let length = input.chunk().len() - after.len();
        encoding::encode_key(tag, kind, &mut self.unknown);
        self.unknown.put(input.take(length));
        Ok(())
    }

    fn encoded_len(&self) -> usize {
        self.known.encoded_len() + self.unknown.len()
    }

    fn clear(&mut self) {
        *self = Self::default();
    }
}
