//! `--prompts`: many prompts together give what each gives alone.

use super::tiny::{Tiny, answer};
use crate::harness::Invocation;

fn generate(tiny: &Tiny, file: impl AsRef<[u8]>, options: &str) -> Invocation {
    let name = "my prompts.jsonl";
    tiny.exla(&format!("generate {options}")).arg("--prompts").arg(name).file(name, file)
}

fn as_lines(texts: impl IntoIterator<Item = String>) -> String {
    texts.into_iter().map(|text| format!("{}\n", serde_json::Value::from(text))).collect()
}

#[test]
fn each_line_is_what_its_prompt_gives_alone() {
    let tiny = Tiny::new();
    // Some answers end early, so their slots come free at different times.
    tiny.write("generation_config.json", &serde_json::json!({"eos_token_id": [0, 1, 2, 3, 4, 5]}));
    let prompt = |length: usize| {
        Vec::from_iter((0..length).map(|at| (at * length % 47).to_string())).join(" ")
    };
    let prompts = [3, 75, 1, 9].map(prompt);
    let options = "--tokens=12 --top-p=0.9 --seed=4";
    let alone = prompts.each_ref().map(|prompt| answer(tiny.generate(prompt, options)));
    let counts = alone.each_ref().map(|(_, count)| *count);
    assert!(counts.iter().any(|&count| count != counts[0]), "{counts:?}");
    let expected = (as_lines(alone.map(|(text, _)| text)), counts.iter().sum());
    for slots in [2, 16] {
        let together =
            generate(&tiny, as_lines(prompts.clone()), &format!("{options} --slots={slots}"));
        assert_eq!(answer(together), expected);
    }
}

#[test]
fn files_as_people_save_them() {
    let tiny = Tiny::new();
    let clean = answer(generate(&tiny, "\"3 14\"\n\"15\"\n", ""));
    assert_eq!(clean.0.lines().count(), 2);
    assert_eq!(answer(generate(&tiny, "\u{feff}\"3\\n14\" \r\n\r\n  \"15\"", "")), clean);
    assert_eq!(answer(generate(&tiny, "\"3\"\n\"4\"", "--tokens=0")).0, "\"\"\n\"\"\n");
    assert_eq!(answer(generate(&tiny, "\n", "")), (String::new(), 0));
}

#[test]
fn a_bad_line_is_refused_before_anything_is_printed() {
    let tiny = Tiny::new();
    let too_long = format!("\"{}\"", "7 ".repeat(90));
    let cases = [
        ("3 14", "one JSON string"),
        ("{\"prompt\": \"3\"}", "one JSON string"),
        ("\"\"", "empty"),
        (&too_long, "overrun"),
    ];
    for (line, reason) in cases {
        generate(&tiny, format!("\"3\"\n\n{line}\n"), "").fails(&[
            "line 3 of",
            "my prompts.jsonl",
            reason,
        ]);
    }
    generate(&tiny, b"\xff\xfe\"\x003\x00\"\x00", "").fails(&["my prompts.jsonl", "UTF-8"]);
    generate(&tiny, "\"3\"", "--slots=0").exits_with_usage(&["--slots"]);
    generate(&tiny, "\"3\"", "--prompt=3").exits_with_usage(&["--prompt"]);
}
