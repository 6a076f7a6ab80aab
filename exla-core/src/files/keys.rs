//! Matches the keys of tensor files to a group of a program's parameters.

use std::collections::HashMap;
use std::path::PathBuf;

use super::TensorFile;
use super::read::listing;
use crate::program::Parameter;
use crate::{Error, Result, Tensor, invalid};

/// A file's position among the files, and a key in it.
type Place = (usize, String);

/// Reads one tensor for each parameter of a group, which errors call `noun`.
///
/// A key matches the name that JAX recorded, with or without its first part: `h.0.bias` fits
/// `w['h.0.bias']` and `w['h'][0]['bias']`. The keys `arr_0`, `arr_1`, ... of one file after another
/// fill the other parameters in order. Spare named keys are ignored.
pub fn load_group(paths: &[PathBuf], parameters: &[Parameter], noun: &str) -> Result<Vec<Tensor>> {
    let mut files = paths.iter().map(TensorFile::open).collect::<Result<Vec<_>>>()?;
    let mut places = match_names(&files, parameters, noun)?;
    let unmatched: Vec<usize> =
        (0..places.len()).filter(|&index| places[index].is_none()).collect();
    fill_positions(&files, &mut places, noun)?;
    let lacking = places.iter().filter(|place| place.is_none()).count();
    if lacking > 0 {
        return Err(missing(&files, parameters, &unmatched, lacking, noun));
    }
    let read = |(index, ((file, key), parameter)): (usize, (Place, &Parameter))| {
        files[file].read_checked(&key, Some((&parameter.spec, &parameter.describe(noun, index))))
    };
    places.into_iter().flatten().zip(parameters).enumerate().map(read).collect()
}

/// `unmatched` are the parameters that no name fits, and positions leave `lacking` of them empty.
fn missing(
    files: &[TensorFile],
    parameters: &[Parameter],
    unmatched: &[usize],
    lacking: usize,
    noun: &str,
) -> Error {
    let list = |indices: &[usize]| {
        listing(indices.iter().map(|&index| {
            format!("{} of {}", parameters[index].describe(noun, index), parameters[index].spec)
        }))
    };
    let keys = || files.iter().flat_map(TensorFile::keys);
    let has_named_keys = keys().any(|key| position(key).is_none());
    // Beside named keys, a position may be meant for any of them, so the last is not to blame.
    let wanted = match has_named_keys && lacking < unmatched.len() {
        true => format!("{lacking} of these: {}", list(unmatched)),
        false => list(&unmatched[unmatched.len() - lacking..]),
    };
    let offered = match files {
        [] => "no file was given".into(),
        _ => format!("the keys in {} are {}", file_names(files), listing(keys())),
    };
    let hint = match has_named_keys && parameters.iter().all(|parameter| parameter.name.is_none()) {
        true => {
            "; the program records no names, so use the keys arr_0, arr_1, ..., or in JAX save `exported.mlir_module()` or `lowered.as_text(debug_info=True)`"
        }
        false => "",
    };
    Error::Invalid(format!("there is no tensor for {wanted}; {offered}{hint}"))
}

fn match_names(
    files: &[TensorFile],
    parameters: &[Parameter],
    noun: &str,
) -> Result<Vec<Option<Place>>> {
    let (mut whole, mut short) = (HashMap::<_, Vec<usize>>::new(), HashMap::<_, Vec<usize>>::new());
    for (index, parameter) in parameters.iter().enumerate() {
        let parts = parts(parameter.name.as_deref().unwrap_or_default());
        if parts.len() > 1 {
            short.entry(parts[1..].to_vec()).or_default().push(index);
        }
        whole.entry(parts).or_default().push(index);
    }
    let mut places: Vec<Option<Place>> = vec![None; parameters.len()];
    let describe = |&index: &usize| parameters[index].describe(noun, index);
    for (number, file) in files.iter().enumerate() {
        for key in file.keys().filter(|key| position(key).is_none()) {
            let parts = parts(key);
            let path = file.path().display();
            match whole
                .get(&parts)
                .or(short.get(&parts))
                .filter(|_| !parts.is_empty())
                .map(Vec::as_slice)
            {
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

fn fill_positions(files: &[TensorFile], places: &mut [Option<Place>], noun: &str) -> Result<()> {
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
