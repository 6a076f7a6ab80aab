//! The standard library's types as containers.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::hash::Hash;
use std::str::FromStr;

use super::{Flat, Flatten, Leaf, Nested, Rebuild, Segment, Source, malformed};
use crate::data::Result;

impl<C: Nested + ?Sized> Nested for &C {
    type With<U: Leaf> = C::With<U>;
}

impl<L, C: Flatten<L> + ?Sized> Flatten<L> for &C {
    #[inline]
    fn flatten(&self, out: &mut Flat<L>) {
        C::flatten(self, out);
    }
}

impl<C: Nested> Nested for Box<C> {
    type With<U: Leaf> = C::With<U>;
}

impl<L, C: Flatten<L>> Flatten<L> for Box<C> {
    fn flatten(&self, out: &mut Flat<L>) {
        C::flatten(self, out);
    }
}

macro_rules! tuples {
    ($(($($item:ident $index:tt)*))*) => {$(
        impl<$($item: Nested),*> Nested for ($($item,)*) {
            type With<U: Leaf> = ($($item::With<U>,)*);
        }

        impl<L, $($item: Flatten<L>),*> Flatten<L> for ($($item,)*) {
            #[inline]
            fn flatten(&self, _out: &mut Flat<L>) {
                $(_out.child(Segment::Index($index), &self.$index);)*
            }
        }

        impl<L, $($item: Rebuild<L>),*> Rebuild<L> for ($($item,)*) {
            #[inline]
            fn rebuild(_source: &mut impl Source<L>) -> Result<Self> {
                Ok(($(_source.child(Segment::Index($index), $item::rebuild)?,)*))
            }
        }
    )*};
}

tuples! {
    ()
    (A 0)
    (A 0 B 1)
    (A 0 B 1 C 2)
    (A 0 B 1 C 2 D 3)
    (A 0 B 1 C 2 D 3 E 4)
    (A 0 B 1 C 2 D 3 E 4 F 5)
    (A 0 B 1 C 2 D 3 E 4 F 5 G 6)
    (A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7)
}

fn flatten_items<L, C: Flatten<L>>(items: &[C], out: &mut Flat<L>) {
    out.leaves.reserve(items.len());
    for (index, item) in items.iter().enumerate() {
        out.child(Segment::Index(index), item);
    }
}

fn rebuild_items<L, C: Rebuild<L>>(length: usize, source: &mut impl Source<L>) -> Result<Vec<C>> {
    (0..length).map(|index| source.child(Segment::Index(index), C::rebuild)).collect()
}

impl<C: Nested, const N: usize> Nested for [C; N] {
    type With<U: Leaf> = [C::With<U>; N];
}

impl<L, C: Flatten<L>, const N: usize> Flatten<L> for [C; N] {
    fn flatten(&self, out: &mut Flat<L>) {
        flatten_items(self, out);
    }
}

impl<L, C: Rebuild<L>, const N: usize> Rebuild<L> for [C; N] {
    fn rebuild(source: &mut impl Source<L>) -> Result<Self> {
        Ok(rebuild_items(N, source)?.try_into().ok().expect("there are N items"))
    }
}

impl<C: Nested> Nested for [C] {
    type With<U: Leaf> = Vec<C::With<U>>;
}

impl<L, C: Flatten<L>> Flatten<L> for [C] {
    fn flatten(&self, out: &mut Flat<L>) {
        out.length(self.len());
        flatten_items(self, out);
    }
}

impl<C: Nested> Nested for Vec<C> {
    type With<U: Leaf> = Vec<C::With<U>>;
}

impl<L, C: Flatten<L>> Flatten<L> for Vec<C> {
    fn flatten(&self, out: &mut Flat<L>) {
        self.as_slice().flatten(out);
    }
}

impl<L, C: Rebuild<L>> Rebuild<L> for Vec<C> {
    fn rebuild(source: &mut impl Source<L>) -> Result<Self> {
        rebuild_items(source.length()?, source)
    }
}

impl<C: Nested> Nested for Option<C> {
    type With<U: Leaf> = Option<C::With<U>>;
}

impl<L, C: Flatten<L>> Flatten<L> for Option<C> {
    fn flatten(&self, out: &mut Flat<L>) {
        out.is_some(self.is_some());
        if let Some(value) = self {
            value.flatten(out);
        }
    }
}

impl<L, C: Rebuild<L>> Rebuild<L> for Option<C> {
    fn rebuild(source: &mut impl Source<L>) -> Result<Self> {
        if source.is_some()? { C::rebuild(source).map(Some) } else { Ok(None) }
    }
}

macro_rules! maps {
    ($($map:ident: $($bound:ident)*;)*) => {$(
        impl<K: Display + FromStr $(+ $bound)*, C: Nested> Nested for $map<K, C> {
            type With<U: Leaf> = $map<K, C::With<U>>;
        }

        impl<L, K: Display + FromStr $(+ $bound)*, C: Flatten<L>> Flatten<L> for $map<K, C> {
            fn flatten(&self, out: &mut Flat<L>) {
                let mut entries: Vec<_> = self.iter().map(|(key, value)| (key.to_string(), value)).collect();
                entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
                out.keys(entries.iter().map(|(key, _)| key.clone()).collect());
                for (key, value) in entries {
                    out.child(Segment::Key(key.into()), value);
                }
            }
        }

        impl<L, K: Display + FromStr $(+ $bound)*, C: Rebuild<L>> Rebuild<L> for $map<K, C> {
            fn rebuild(source: &mut impl Source<L>) -> Result<Self> {
                let keys = source.keys(C::IS_LEAF)?;
                let entry = |text: &String| {
                    let key = text.parse().map_err(|_| malformed(format!("{text:?} is no key of this map")))?;
                    Ok((key, source.child(Segment::Key(text.into()), C::rebuild)?))
                };
                keys.iter().map(entry).collect()
            }
        }
    )*};
}

maps! {
    BTreeMap: Ord;
    HashMap: Eq Hash;
}
