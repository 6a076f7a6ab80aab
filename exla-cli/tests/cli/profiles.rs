//! `--profile`.

use crate::harness::{assert_has, exla};

#[test]
fn a_run_and_a_stream_print_a_table_and_write_a_trace() {
    for (line, printed, steps) in [
        ("run hooked.mlir --input ten.npy --input ten.npy", "20.0\n20.0\n", 1),
        ("stream hooked.mlir", "1.0\n3.0\n", 2),
    ] {
        let ended = exla(line).arg("--profile=p.json").stdin("1\n2\n").finish();
        assert_eq!((ended.code, &*ended.stdout), (Some(0), printed), "{}", ended.stderr);
        assert_has(&ended.stderr, &["share  kind", "%  add", "share  source line"]);
        let trace: serde_json::Value = serde_json::from_str(&ended.folder.text("p.json")).unwrap();
        let events = trace["traceEvents"].as_array().unwrap();
        assert_eq!(events.iter().filter(|event| event["name"] == "add").count(), steps);
    }
}

cases! {
    an_input_is_not_written_over: exla("run hooked.mlir --input ten.npy --profile ten.npy").fails(&["--profile", "--input"]);
    a_missing_folder_is_found_first: exla("stream hooked.mlir --profile no/p.json").stdin("1\n").fails(&["no/p.json"]);
}
