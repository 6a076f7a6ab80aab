//! Matches the keys of tensor files to a group of a program's parameters.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::TensorFile;
use super::read::listing;
use crate::data::interface::{Describe, Parameter};
use crate::data::{Error, Result, Tensor, Typespec, invalid};

/// A file's position among the files, and a key in it.
type KeyInFile = (usize, String);

/// Reads one tensor for each of a program's parameters, such as its weights, from these files.
///
/// A key matches the name that JAX recorded, with or without its first part: `h.0.bias` fits
/// `w['h.0.bias']` and `w['h'][0]['bias']`. The keys `arr_0`, `arr_1`, ... of one file after another
/// fill the other parameters in order. Spare named keys are ignored.
pub fn load_for(paths: &[impl AsRef<Path>], parameters: &[Parameter]) -> Result<Vec<Tensor>> {
    load_group(paths, parameters, "parameter")
}

/// As [`load_for`], for parameters that errors call `noun`.
pub fn load_group(
    paths: &[impl AsRef<Path>],
    parameters: &[Parameter],
    noun: &str,
) -> Result<Vec<Tensor>> {
    let mut files = paths.iter().map(TensorFile::open).collect::<Result<Vec<_>>>()?;
    let mut places = match_names(&files, parameters, noun)?;
    let unmatched: Vec<usize> =
        (0..places.len()).filter(|&index| places[index].is_none()).collect();
    fill_positions(&files, &mut places, noun)?;
    if places.contains(&None) {
        return Err(missing(&mut files, parameters, &places, &unmatched, noun));
    }
    let mut tensors = Vec::new();
    for (index, (file, key)) in places.into_iter().flatten().enumerate() {
        let parameter = &parameters[index];
        let what = parameter.describe(noun, index);
        tensors.push(files[file].read_checked(&key, Some((&parameter.spec, &what)))?);
    }
    Ok(tensors)
}

/// `unmatched` are the parameters that no name fits, and positions leave the last of them empty.
fn missing(
    files: &mut [TensorFile],
    parameters: &[Parameter],
    places: &[Option<KeyInFile>],
    unmatched: &[usize],
    noun: &str,
) -> Error {
    let positional: Vec<&KeyInFile> = unmatched.iter().flat_map(|&index| &places[index]).collect();
    let lacking = unmatched.len() - positional.len();
    let has_named_keys = files.iter().flat_map(TensorFile::keys).any(|key| position(key).is_none());
    // Beside named keys, a position may be meant for any of them, so the last is not to blame.
    let suspects = match has_named_keys {
        true => may_lack(files, parameters, &positional, unmatched),
        false => unmatched[positional.len()..].into(),
    };
    let describe = |&index: &usize| {
        format!("{} of {}", parameters[index].describe(noun, index), parameters[index].spec)
    };
    let mut wanted = listing(suspects.iter().map(describe));
    if lacking < suspects.len() {
        wanted = format!("{lacking} of these: {wanted}");
    }
    let specs: HashSet<_> = suspects.iter().map(|&index| &parameters[index].spec).collect();
    let offered = offer(files, &specs);
    let hint = match has_named_keys && parameters.iter().all(|parameter| parameter.name.is_none()) {
        true => {
            "; the program records no names, so use the keys arr_0, arr_1, ..., or in JAX save `exported.mlir_module()` or `lowered.as_text(debug_info=True)`"
        }
        false => "",
    };
    Error::Invalid(format!("there is no tensor for {wanted}; {offered}{hint}"))
}

/// Those of `unmatched` that stay empty in some way of giving each positional tensor, in order, to
/// a parameter of its type and shape.
fn may_lack(
    files: &mut [TensorFile],
    parameters: &[Parameter],
    positional: &[&KeyInFile],
    unmatched: &[usize],
) -> Vec<usize> {
    let mut fits = |tensor: usize, at: usize| {
        let (file, key) = positional[tensor];
        files[*file].holds(key, &parameters[unmatched[at]].spec)
    };
    // How many tensors find a place among the parameters before each one, and among those after it.
    let count = unmatched.len();
    let mut before = vec![0; count + 1];
    let mut after = vec![0; count + 1];
    for at in 0..count {
        let next = before[at];
        before[at + 1] = next + usize::from(next < positional.len() && fits(next, at));
    }
    for at in (0..count).rev() {
        let left = positional.len() - after[at + 1];
        after[at] = after[at + 1] + usize::from(left > 0 && fits(left - 1, at));
    }
    let is_spare = |at: &usize| before[*at] + after[at + 1] >= positional.len();
    let spare: Vec<_> = (0..count).filter(is_spare).map(|at| unmatched[at]).collect();
    if spare.is_empty() { unmatched.into() } else { spare }
}

/// The named keys that have one of these typespecs, or if there are none, all the keys.
fn offer(files: &mut [TensorFile], specs: &HashSet<&Typespec>) -> String {
    /// With more than this, the wrong file was given, and no single key is the answer.
    const FEW_SPECS: usize = 8;
    if files.is_empty() {
        return "no file was given".into();
    }
    let mut fitting = Vec::new();
    for file in files.iter_mut().filter(|_| specs.len() <= FEW_SPECS) {
        let named: Vec<_> =
            file.keys().filter(|key| position(key).is_none()).map(String::from).collect();
        fitting
            .extend(named.into_iter().filter(|key| specs.iter().any(|spec| file.holds(key, spec))));
    }
    if fitting.is_empty() {
        let keys = listing(files.iter().flat_map(TensorFile::keys));
        return format!("the keys in {} are {keys}", file_names(files));
    }
    format!(
        "the keys in {} that could fit are {}; if the weight is tied to one, save that under both names",
        file_names(files),
        listing(fitting)
    )
}

fn match_names(
    files: &[TensorFile],
    parameters: &[Parameter],
    noun: &str,
) -> Result<Vec<Option<KeyInFile>>> {
    let mut whole = HashMap::<_, Vec<usize>>::new();
    let mut short = HashMap::<_, Vec<usize>>::new();
    for (index, parameter) in parameters.iter().enumerate() {
        let parts = parts(parameter.name.as_deref().unwrap_or_default());
        if parts.len() > 1 {
            short.entry(parts[1..].to_vec()).or_default().push(index);
        }
        whole.entry(parts).or_default().push(index);
    }
    let mut places: Vec<Option<KeyInFile>> = vec![None; parameters.len()];
    let describe = |&index: &usize| parameters[index].describe(noun, index);
    for (number, file) in files.iter().enumerate() {
        for key in file.keys().filter(|key| position(key).is_none()) {
            let parts = parts(key);
            let path = file.path().display();
            if parts.is_empty() {
                continue;
            }
            let fitting = whole.get(&parts).or(short.get(&parts));
            match fitting.map(Vec::as_slice) {
                None => {}
                Some([index]) => {
                    if let Some((other_file, other)) = places[*index].replace((number, key.into()))
                    {
                        let other_path = files[other_file].path().display();
                        invalid!(
                            "{} is ambiguous: both {other:?} in {other_path} and {key:?} in {path} fit it",
                            describe(index)
                        );
                    }
                }
                Some(several) => invalid!(
                    "{path}: the key {key:?} is ambiguous: it fits {}",
                    listing(several.iter().map(describe))
                ),
            }
        }
    }
    Ok(places)
}

fn fill_positions(
    files: &[TensorFile],
    places: &mut [Option<KeyInFile>],
    noun: &str,
) -> Result<()> {
    let total = places.len();
    let mut open = places.iter_mut().enumerate().filter(|(_, place)| place.is_none());
    let mut offset = 0;
    for (number, file) in files.iter().enumerate() {
        let mut keys: Vec<(usize, &str)> =
            file.keys().filter_map(|key| Some((position(key)?, key))).collect();
        keys.sort_unstable();
        for (rank, &(position, key)) in keys.iter().enumerate() {
            let Some((index, place)) = open.next() else {
                invalid!(
                    "{}: {key} is one tensor too many: the program has {total} for its {noun}s; JAX drops unused arguments unless `jit` has `keep_unused=True`",
                    file.path().display()
                );
            };
            // Numbers may skip only the positions that names or earlier files have filled.
            if position != rank && position != index && offset + position != index {
                invalid!(
                    "{}: it has {key}, but no arr_{rank} for {noun} {index}",
                    file.path().display()
                );
            }
            *place = Some((number, key.into()));
        }
        offset += keys.len();
    }
    Ok(())
}

fn position(key: &str) -> Option<usize> {
    key.strip_prefix("arr_")?.parse().ok()
}

fn parts(name: &str) -> Vec<&str> {
    name.split(['[', ']', '\'', '"', '.', '/']).filter(|part| !part.is_empty()).collect()
}

fn file_names(files: &[TensorFile]) -> String {
    listing(files.iter().map(|file| file.path().display().to_string()))
}
