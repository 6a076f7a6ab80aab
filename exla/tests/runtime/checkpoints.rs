//! Checkpoints in several files.

use std::collections::BTreeMap;

use exla::files::{TensorFile, checkpoint_parts, save};
use exla::prelude::*;

use crate::common::{Outcome, assert_error};

#[test]
fn the_parts_of_a_checkpoint_read_as_one_file() -> Outcome {
    let folder = tempfile::tempdir()?;
    for (name, key, value) in [("z.safetensors", "layers.0", 1), ("a b.safetensors", "layers.1", 2)]
    {
        save(folder.path().join(name), BTreeMap::from([(key.to_owned(), Tensor::from(value))]))?;
    }
    let index = folder.path().join("model.safetensors.index.json");
    let open = |second_part: &str| {
        let map = serde_json::json!({"layers.0": "z.safetensors", "layers.1": second_part});
        std::fs::write(
            &index,
            format!("\u{feff}{{\"metadata\": {{}},\r\n\"weight_map\": {map}}}"),
        )?;
        TensorFile::open(&index)?.load_under::<Vec<Tensor>>("layers")
    };
    assert_eq!(open("a b.safetensors")?, [1.into(), 2.into()]);
    assert_eq!(checkpoint_parts(&index)?, ["a b.safetensors", "z.safetensors"]);

    assert_error(open("gone.safetensors"), &["gone.safetensors"]);
    assert_error(open("z.safetensors"), &["z.safetensors", "no key \"layers.1\""]);
    for outside in ["../z.safetensors", "/z.safetensors", "model.safetensors.index.json"] {
        assert_error(open(outside), &[outside, "its own folder"]);
    }
    std::fs::write(&index, "{")?;
    assert_error(TensorFile::open(&index), &["index.json", "damaged"]);
    Ok(())
}

#[test]
fn a_save_removes_what_a_killed_one_left_and_spares_one_under_way() -> crate::common::Outcome {
    let folder = tempfile::tempdir()?;
    let under_way = exla_core::internal::AtomicFile::create(folder.path().join("other"))?;
    std::fs::write(folder.path().join(".exla-partial-killed"), "half")?;
    exla::files::save(folder.path().join("state.npz"), Tensor::from(1))?;
    under_way.finish()?;
    let mut names =
        Vec::from_iter(folder.path().read_dir()?.flatten().map(|entry| entry.file_name()));
    names.sort();
    assert_eq!(names, ["other", "state.npz"]);
    Ok(())
}
