//! The shapes that a serving was compiled for, and which of them a call belongs to.
//!
//! Buckets that differ in their rows alone make a *family*. A call's family follows from its own
//! shape, so the other calls never change how far it is padded.

use exla_core::internal::{Describe, check_count, check_range, invalid};
use exla_core::{Dims, Error, Parameter, Result, Tensor, Typespec};

/// What one compiled program takes from calls and gives to them.
#[derive(Clone, PartialEq)]
pub(crate) struct Bucket {
    pub rows: usize,
    pub inputs: Vec<Typespec>,
    pub outputs: Vec<Typespec>,
}

pub(crate) struct Shapes {
    /// Those of the first bucket, for their names.
    pub parameters: Vec<Parameter>,
    pub buckets: Vec<Bucket>,
    /// The numbers of each family's buckets, by their rows. The family with the smallest rows is first.
    pub families: Vec<Vec<usize>>,
    pub padded_axis: Option<usize>,
    /// The pairs of inputs that have one size on that axis in every bucket.
    equally_long: Vec<(usize, usize)>,
}

impl Bucket {
    pub fn new(inputs: &[Parameter], outputs: &[Typespec]) -> Result<Self> {
        let inputs: Vec<_> = inputs.iter().map(|input| input.spec.clone()).collect();
        let Some(first) = inputs.first() else { invalid!("a served function needs an input") };
        let rows = first.dims().first().copied().unwrap_or_default();
        if rows == 0 {
            invalid!("input 0 is {first}, but its first axis must be a batch of at least one row");
        }
        for (noun, specs) in [("input", &inputs[..]), ("output", outputs)] {
            if let Some(index) = specs.iter().position(|spec| spec.dims().first() != Some(&rows)) {
                invalid!(
                    "{noun} {index} is {}, but its first axis must be the batch of {rows}, as in input 0",
                    specs[index]
                );
            }
        }
        Ok(Self { rows, inputs, outputs: outputs.into() })
    }

    fn describe(&self) -> String {
        format!("{:?} -> {:?}", self.inputs, self.outputs)
    }
}

impl Shapes {
    /// There must be a bucket.
    pub fn new(
        parameters: Vec<Parameter>,
        buckets: Vec<Bucket>,
        padded_axis: Option<usize>,
    ) -> Result<Self> {
        let first = &buckets[0];
        let has_axis = |axis| first.inputs.iter().any(|input| axis < input.rank());
        match padded_axis {
            Some(0) => invalid!("axis 0 is the batch, which is always padded; name a later axis"),
            Some(axis) if !has_axis(axis) => {
                invalid!("none of the inputs {:?} has an axis {axis} to pad", first.inputs)
            }
            _ => {}
        }

        let mut families: Vec<Vec<usize>> = Vec::new();
        for (number, bucket) in buckets.iter().enumerate() {
            check_alike(first, bucket)?;
            let is_kin = |family: &&mut Vec<usize>| {
                have_equal_rows(&buckets[family[0]].inputs, &bucket.inputs)
            };
            match families.iter_mut().find(is_kin) {
                None => families.push(vec![number]),
                Some(family) => {
                    family.iter().try_for_each(|&other| check_kin(&buckets[other], bucket))?;
                    family.push(number);
                }
            }
        }
        for family in &mut families {
            family.sort_by_key(|&number| buckets[number].rows);
        }
        families
            .sort_by_key(|family| buckets[family[0]].inputs.iter().map(row_bytes).sum::<usize>());
        let equally_long = padded_axis.map(|axis| equally_long(&buckets, axis)).unwrap_or_default();
        Ok(Self { parameters, buckets, families, padded_axis, equally_long })
    }

    pub fn most_rows(&self) -> usize {
        self.buckets.iter().map(|bucket| bucket.rows).max().unwrap_or_default()
    }

    /// The family's bucket with the fewest rows.
    pub fn smallest(&self, family: usize) -> &Bucket {
        &self.buckets[self.families[family][0]]
    }

    /// Checks a call's inputs, and gives its family.
    pub fn family_of(&self, inputs: &[Tensor]) -> Result<usize> {
        check_count("inputs", self.parameters.len(), inputs.len())?;
        for (index, (parameter, input)) in self.parameters.iter().zip(inputs).enumerate() {
            let found = input.spec();
            let expected = &parameter.spec;
            let what = || parameter.describe("input", index);
            if (found.element(), found.rank()) != (expected.element(), expected.rank()) {
                invalid!(
                    "{} is {found}, but must be like {expected}, with any number of rows",
                    what()
                );
            }
            let rows = inputs[0].spec().dims()[0];
            if found.dims()[0] != rows {
                invalid!(
                    "{} is {found}, but must have as many rows as input 0, which has {rows}",
                    what()
                );
            }
            if parameter.range.is_some() {
                check_range(parameter, &input.clone().into(), &what)?;
            }
        }
        self.check_lengths(inputs)?;
        let takes_them = |&family: &usize| {
            let mut pairs = self.smallest(family).inputs.iter().zip(inputs);
            pairs.all(|(room, input)| self.fits(input.spec(), room))
        };
        (0..self.families.len()).find(takes_them).ok_or_else(|| self.misfit(inputs))
    }

    /// Padding would hide that a mask is shorter or longer than its tokens.
    fn check_lengths(&self, inputs: &[Tensor]) -> Result<()> {
        let Some(axis) = self.padded_axis else { return Ok(()) };
        for &(earlier, later) in &self.equally_long {
            let [expected, found] = [earlier, later].map(|index| inputs[index].spec());
            if expected.dims()[axis] != found.dims()[axis] {
                invalid!(
                    "{} is {found}, but on axis {axis} it must be as long as {}, which is {expected}",
                    self.parameters[later].describe("input", later),
                    self.parameters[earlier].describe("input", earlier)
                );
            }
        }
        Ok(())
    }

    fn fits(&self, found: &Typespec, room: &Typespec) -> bool {
        (1..room.rank()).all(|axis| match self.padded_axis {
            Some(padded) if padded == axis => found.dims()[axis] <= room.dims()[axis],
            _ => found.dims()[axis] == room.dims()[axis],
        })
    }

    #[cold]
    fn misfit(&self, inputs: &[Tensor]) -> Error {
        let found: Vec<_> = inputs.iter().map(Tensor::spec).collect();
        let offer = |family| format!("{:?}", self.smallest(family).inputs);
        let offered: Vec<_> = (0..self.families.len()).map(offer).collect();
        let shorter = match self.padded_axis {
            Some(axis) => format!(", and axis {axis} may be shorter"),
            None => String::new(),
        };
        Error::Invalid(format!(
            "the inputs {found:?} have a shape that fits no bucket; they must be like {}, with any number of rows{shorter}",
            offered.join(" or ")
        ))
    }
}

/// The same type and shape, with another first axis.
pub(crate) fn with_rows(spec: &Typespec, rows: usize) -> Typespec {
    let mut dims = Dims::from(spec.dims());
    dims[0] = rows;
    let resized = Typespec::new(spec.element(), dims);
    if !spec.has_names() {
        return resized;
    }
    let names = (0..spec.rank()).map(|axis| spec.name(axis).unwrap_or_default());
    // It fails only for a size past the limits, which whoever makes the tensor reports.
    resized.clone().named(names).unwrap_or(resized)
}

pub(crate) fn row_bytes(spec: &Typespec) -> usize {
    spec.dims()[1..].iter().product::<usize>() * spec.element().size()
}

/// Pairs each input that has the axis with the first one of the same sizes there.
fn equally_long(buckets: &[Bucket], axis: usize) -> Vec<(usize, usize)> {
    let sizes = |input: usize| buckets.iter().map(move |one| one.inputs[input].dims().get(axis));
    let pair = |later| {
        let earlier = (0..later).find(|&earlier| sizes(earlier).eq(sizes(later)))?;
        Some((earlier, later))
    };
    let inputs = &buckets[0].inputs;
    (0..inputs.len()).filter(|&input| axis < inputs[input].rank()).filter_map(pair).collect()
}

fn have_equal_rows(ours: &[Typespec], theirs: &[Typespec]) -> bool {
    ours.iter().zip(theirs).all(|(ours, theirs)| ours.dims()[1..] == theirs.dims()[1..])
}

fn check_alike(first: &Bucket, other: &Bucket) -> Result<()> {
    let kinds = |specs: &[Typespec]| -> Vec<_> {
        specs.iter().map(|spec| (spec.element(), spec.rank())).collect()
    };
    if kinds(&first.inputs) != kinds(&other.inputs)
        || kinds(&first.outputs) != kinds(&other.outputs)
    {
        invalid!(
            "the buckets are not one function: they may differ in their sizes only, but one is {} and another {}",
            first.describe(),
            other.describe()
        );
    }
    Ok(())
}

/// For two buckets of one family.
fn check_kin(ours: &Bucket, theirs: &Bucket) -> Result<()> {
    if ours.rows == theirs.rows {
        invalid!("two buckets take the same inputs, {:?}", ours.inputs);
    }
    if !have_equal_rows(&ours.outputs, &theirs.outputs) {
        invalid!(
            "only the first axis of an output may grow with the batch, but one bucket is {} and another {}",
            ours.describe(),
            theirs.describe()
        );
    }
    Ok(())
}
