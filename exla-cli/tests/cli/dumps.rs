//! `compile`, and running what it makes.

use crate::fixtures::{DOUBLED, cut};
use crate::harness::{Folder, NEWER, PINNED, exla};

/// Has `d.exla`, and neither its source nor a cache.
fn compiled(source: &str, options: &str) -> Folder {
    let folder = exla(&format!("compile {source} --output d.exla {options}")).prints("");
    std::fs::remove_file(folder.path(source)).unwrap();
    std::fs::remove_dir_all(folder.path("cache")).unwrap();
    folder
}

#[test]
fn a_dump_runs_without_compiling() {
    let folder = compiled("double.mlir", "");
    folder.exla("run d.exla --input x.npy").prints(DOUBLED);
    assert_eq!(folder.names("cache").len(), 0, "a compile would have been cached");
    folder.exla("inspect d.exla --plugin absent.so").shows(&["format: dump", "0  f32[2]  x"]);
    folder.exla("run d.exla --input ten.npy").fails(&["ten.npy", "argument 0 (x)"]);
    folder.exla("stream d.exla").fails(&["d.exla", "--stream"]);
}

#[test]
fn a_stream_dump_keeps_its_counts_and_hooks() {
    let folder = compiled("hooked.mlir", "--stream --inputs 2 --outputs 2");
    folder.exla("stream d.exla --hooks h").stdin("[1, 2]\n").prints("[3.0, 3.0]\n");
    assert_eq!(folder.text("h"), "{\"name\": \"sum\", \"values\": [1.0, 3.0]}\n");
    folder.exla("inspect d.exla").shows(&[
        "stream inputs: 2",
        "stream outputs: 2",
        "state: 0",
        "\"sum\"",
    ]);
    folder.exla("stream d.exla --inputs 1").fails(&["d.exla", "--inputs 2, not 1"]);
    folder.exla("run d.exla").fails(&["d.exla", "exla stream"]);
}

#[test]
fn a_damaged_dump_is_refused() {
    let folder = compiled("double.mlir", "");
    let dump = folder.read("d.exla");
    let mut flipped = dump.clone();
    flipped[dump.len() - 100] ^= 1;
    for damaged in [cut(&dump, 1), dump[..10].into(), flipped] {
        folder
            .exla("run bad --input x.npy")
            .file("bad", damaged)
            .fails(&["bad: ", "cut off or damaged"]);
    }
}

#[test]
fn a_dump_from_one_plugin_runs_on_the_other() {
    let Some(newer) = &*NEWER else { return };
    for (maker, user) in [(&*PINNED, newer), (newer, &*PINNED)] {
        let folder = Folder::new();
        for line in
            ["compile double.mlir --output d.exla", "compile hooked.mlir --stream --output s.exla"]
        {
            folder.exla(line).env("EXLA_PLUGIN", maker).prints("");
        }
        folder.exla("run d.exla --input x.npy").env("EXLA_PLUGIN", user).prints(DOUBLED);
        folder.exla("stream s.exla").env("EXLA_PLUGIN", user).stdin("1\n2\n").prints("1.0\n3.0\n");
    }
}

#[test]
fn a_dump_made_from_a_cache_hit_runs() {
    let folder = exla("run double.mlir --input x.npy").prints(DOUBLED);
    folder.exla("compile double.mlir --output d.exla").prints("");
    folder.exla("run d.exla --input x.npy").prints(DOUBLED);
}

#[test]
fn a_dump_is_compiled_again_in_place() {
    let folder = compiled("double.mlir", "").exla("compile d.exla --output d.exla").prints("");
    folder.exla("run d.exla --input x.npy").prints(DOUBLED);
}

#[cfg(feature = "store")]
#[test]
fn a_published_dump_runs_by_its_reference_until_it_changes() {
    let folder = Folder::new();
    let url = format!("file://{}", folder.path("shop/d.exla").display());
    let published = folder.exla("compile double.mlir --output").arg(&url).finish();
    let reference = published.success().trim_end();
    crate::harness::assert_has(reference, &["file://", "shop/d.exla#sha256="]);
    folder.exla("run --input x.npy").arg(reference).prints(DOUBLED);
    folder.exla("run --input x.npy").arg(&url).prints(DOUBLED);

    folder.exla("compile sum.mlir --output").arg(&url).shows(&["#sha256="]);
    folder.exla("run --input x.npy").arg(reference).fails(&["d.exla", "SHA-256"]);
    folder.exla("run").arg(url + ".absent").fails(&["there is no", "d.exla.absent"]);
}

#[cfg(feature = "store")]
#[test]
fn a_step_published_to_a_folder_streams_by_its_reference() {
    let folder = Folder::new();
    let url = format!("file://{}/", folder.path("mon dépôt").display());
    let published = folder.exla("compile sum.mlir --stream --output").arg(url).finish();
    folder.exla("stream").arg(published.success().trim_end()).stdin("1\n2\n").prints("1.0\n3.0\n");
    assert_eq!(folder.names("mon dépôt").len(), 1);
}

#[cfg(feature = "store")]
#[test]
fn a_bucket_carries_dumps_and_serves_as_a_cache() {
    let server = ["ENDPOINT", "BUCKET", "KEY_ID", "SECRET"]
        .map(|name| std::env::var(format!("EXLA_TEST_S3_{name}")));
    let [Ok(endpoint), Ok(bucket), Ok(key_id), Ok(secret)] = server else {
        return crate::harness::skipped("S3", "`cargo xtask test --s3` starts a server");
    };
    let (folder, prefix) = (Folder::new(), format!("s3://{bucket}/cli-{}", std::process::id()));
    let with_keys = |line: &str| {
        let call = ["AWS_ENDPOINT", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"]
            .iter()
            .fold(folder.exla(line), |call, name| call.env(name, &endpoint));
        call.env("AWS_ACCESS_KEY_ID", &key_id).env("AWS_SECRET_ACCESS_KEY", &secret)
    };
    let published = with_keys(&format!("compile double.mlir --output {prefix}/d.exla"))
        .env("EXLA_SHARED_CACHE", &prefix)
        .finish();
    with_keys("run --input x.npy").arg(published.success().trim_end()).prints(DOUBLED);
    with_keys(&format!("run --input x.npy {prefix}/d.exla")).prints(DOUBLED);

    let entry = folder.names("cache").pop_first().unwrap();
    with_keys(&format!("run --input x.npy {prefix}/cache/{entry}")).prints(DOUBLED);
}

cases! {
    a_failed_compile_keeps_the_old_dump: {
        let call = exla("compile sum.mlir --stream --outputs 3 --output d.exla").file("d.exla", "old");
        assert_eq!(call.fails(&["sum.mlir"]).text("d.exla"), "old")
    };
}
