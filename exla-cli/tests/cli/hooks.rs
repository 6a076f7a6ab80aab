//! `--hooks`.

use std::fs::File;

use crate::fixtures::{DOUBLED, hooked};
use crate::harness::{Folder, exla};

const RUN: &str = "run hooked.mlir --input ten.npy --input ten.npy";
const FIRST: &str = r#"{"name": "sum", "values": [1.0, 1.0]}"#;
const SECOND: &str = r#"{"name": "sum", "values": [2.0, 3.0]}"#;

#[test]
fn a_stream_logs_each_call_up_to_a_bad_line() {
    let call = exla("stream hooked.mlir --hooks h.jsonl").stdin("1\n2\nx\n");
    let folder = call.fails_after("1.0\n3.0\n", &["line 3"]);
    assert_eq!(folder.text("h.jsonl"), format!("{FIRST}\n{SECOND}\n"));
}

#[test]
fn any_name_comes_out_as_json() {
    for (literal, name) in [
        (r#"a \"b\" \\ c"#, r#"a "b" \ c"#),
        (r"\22\5C\0A", "\"\\\n"),
        (r"perte \C3\A9 損失", "perte é 損失"),
    ] {
        let call = exla(RUN).arg("--hooks=h.jsonl").file("hooked.mlir", hooked(literal));
        let line: serde_json::Value =
            serde_json::from_str(&call.prints("20.0\n20.0\n").text("h.jsonl")).unwrap();
        assert_eq!(line, serde_json::json!({ "name": name, "values": [10.0, 20.0] }));
    }
}

#[test]
fn a_pipe_gets_each_call_before_more_input_is_given() {
    let mut running = exla("stream hooked.mlir --hooks /dev/stdout").interactive();
    running.step("1", &[FIRST, "1.0"]);
    running.step("2", &[SECOND, "3.0"]);
}

#[test]
fn redirected_standard_output_keeps_both_hooks_and_results() {
    let folder = Folder::new();
    let all = File::create(folder.path("all")).unwrap();
    folder.exla("stream hooked.mlir --hooks /dev/stdout").stdin("1\n").stdout(all).prints("");
    assert_eq!(folder.text("all"), format!("{FIRST}\n1.0\n"));
}

cases! {
    hooks_are_optional: exla(RUN).prints("20.0\n20.0\n");
    a_program_without_hooks_gives_an_empty_log:
        assert_eq!(exla("run double.mlir --input x.npy --hooks h").file("h", "old").prints(DOUBLED).text("h"), "");
    a_log_on_a_full_disk_fails_the_run: exla(RUN).arg("--hooks=/dev/full").arg("--output=y.npz").fails(&["/dev/full", "No space left"]);
    a_log_in_a_missing_folder_fails_before_any_step:
        exla("stream hooked.mlir --hooks no/h.jsonl").stdin("1\n").fails(&["no/h.jsonl"]);
}
