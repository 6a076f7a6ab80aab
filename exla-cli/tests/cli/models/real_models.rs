//! The README's commands, on models from the hub. `cargo xtask models` compares many more with Python.

use super::tiny::answer;
use crate::harness::{exla, skipped};

fn may_download() -> bool {
    let is_offline = std::env::var_os("EXLA_OFFLINE").is_some();
    if is_offline {
        skipped("real models", "they are downloaded, and EXLA_OFFLINE is set");
    }
    !is_offline
}

#[test]
fn smollm2_continues_a_prompt() {
    if may_download() {
        let generate = exla(
            "generate --model HuggingFaceTB/SmolLM2-135M-Instruct --weights bf16 --tokens 16 --prompt",
        );
        let expected =
            " Paris. Paris is the largest city in France and the capital of the French department";
        assert_eq!(answer(generate.arg("The capital of France is")), (expected.into(), 16));
    }
}

#[test]
fn minilm_embeds_each_line_up_to_a_bad_one() {
    if !may_download() {
        return;
    }
    let command = "embed --model sentence-transformers/all-MiniLM-L6-v2";
    let long = "word ".repeat(300);
    let input = format!(
        "\u{feff}A cat sleeps.\r\n\nA cat sleeps.\nA kitten naps.\nTaxes are due.\n{long}\nmore"
    );
    let ended = exla(command).stdin(&input).finish();
    let refusal = "error: line 6: the text has 302 tokens, and the model takes at most 256; --truncate cuts it\n";
    assert_eq!((ended.code, &*ended.stderr), (Some(1), refusal));
    let vectors: Vec<Vec<f32>> =
        ended.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let likeness =
        |other: usize| vectors[0].iter().zip(&vectors[other]).map(|(a, b)| a * b).sum::<f32>();
    assert_eq!((vectors.len(), vectors[0].len()), (5, 384));
    assert!((likeness(2) - 1.0).abs() < 1e-5 && likeness(3) > 0.5 && likeness(4) < 0.2);

    let cut = ended.folder.exla(command).arg("--truncate").stdin(&input).finish();
    assert_eq!(cut.success().lines().count(), 7);
    ended.folder.exla(command).stdin(b"\xff\xfeA\0").fails(&["line 1", "not UTF-8"]);
    ended.folder.exla(command).stdin("A cat.\rA dog.\r").fails(&["line 1", "carriage return"]);
}
