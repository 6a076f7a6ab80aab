//! Chat templates, and `exla chat`.

use serde_json::json;

use super::tiny::{self, PROMPT, Tiny, answer};

const TEMPLATE: &str = "{{ bos_token }} {% for message in messages %}{{ message.content.strip() }} {% endfor %}\
    {% if add_generation_prompt %}9{% endif %}";

fn chatty() -> Tiny {
    let tiny = Tiny::new();
    tiny.write("tokenizer_config.json", &json!({"chat_template": TEMPLATE}));
    tiny.write("special_tokens_map.json", &json!({"bos_token": {"content": "<s>"}}));
    let mut tokenizer = tiny::tokenizer();
    let vocabulary = tokenizer["model"]["vocab"].as_object_mut().unwrap();
    vocabulary.remove("3");
    vocabulary.insert("<s>".into(), 3.into());
    tiny.write("tokenizer.json", &tokenizer);
    tiny
}

fn continued(tiny: &Tiny, prompt: &str, options: &str) -> String {
    answer(tiny.generate(prompt, options)).0
}

#[test]
fn a_chat_takes_the_models_template_and_keeps_the_message_as_text() {
    Tiny::new().generate(PROMPT, "--chat").fails(&["no chat template"]);
    let tiny = chatty();
    assert_eq!(continued(&tiny, "14 15", "--chat"), continued(&tiny, "<s> 14 15 9", ""));
    // Braces, signs and letters are unknown tokens, which count as 0.
    assert_eq!(
        continued(&tiny, "{{ 2 + 2 }} <s>", "--chat"),
        continued(&tiny, "<s> 0 2 0 2 0 0 0 0 9", "")
    );

    let endless = "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}";
    std::fs::write(tiny.path("chat_template.jinja"), endless).unwrap();
    tiny.generate(PROMPT, "--chat").fails(&["chat template fails"]);
}

#[test]
fn a_turn_ends_with_the_token_that_only_the_tokenizer_names() {
    let tiny = chatty();
    let whole = continued(&tiny, "14", "--chat");
    let words = Vec::from_iter(whole.split_whitespace());
    let end = words.iter().rfind(|word| word.len() == 2 && **word != "14").unwrap();
    tiny.write("tokenizer_config.json", &json!({"chat_template": TEMPLATE, "eos_token": end}));
    let before = words.split(|word| word == end).next().unwrap();
    assert_eq!(continued(&tiny, "14", "--chat").trim(), before.join(" "));
}

#[test]
fn a_conversation_remembers_its_turns_until_it_is_cleared() {
    let tiny = chatty();
    let ended = tiny
        .exla("chat --tokens=5 --system=7")
        .stdin("\u{feff}14\r\n\n15\n/clear\n14\n/exit\n16\n")
        .finish();
    let [first, second, third] = Vec::from_iter(ended.success().lines())[..] else {
        panic!("{}", ended.stdout)
    };
    assert_eq!(first, continued(&tiny, "<s> 7 14 9", "--tokens=5"));
    assert_eq!(second, continued(&tiny, &format!("<s> 7 14 {first} 15 9"), "--tokens=5"));
    assert_eq!(third, first);
}

#[test]
fn a_chat_samples_as_the_model_asks_unless_the_user_does() {
    let tiny = chatty();
    let chat =
        |options: &str| tiny.exla(&format!("chat --tokens=9 --seed=0 {options}")).stdin("14\n");
    let generated =
        |options: &str| continued(&tiny, "14", &format!("--chat --tokens=9 {options}")) + "\n";
    tiny.write(
        "generation_config.json",
        &json!({"do_sample": true, "temperature": 9, "top_k": 20}),
    );
    assert_ne!(generated(""), generated("--temperature=9 --top-k=20"));
    chat("").prints(&generated("--temperature=9 --top-k=20"));
    chat("--temperature=0").prints(&generated(""));
    tiny.write("generation_config.json", &json!({"num_beams": 4}));
    chat("").fails(&["num_beams 4"]);
}

#[test]
fn ctrl_c_stops_the_answer_and_not_the_program() {
    let tiny = chatty();
    let mut config = tiny::config();
    config["max_position_embeddings"] = 1_000_000.into();
    tiny.write("config.json", &config);
    let output = std::fs::File::create(tiny.0.path("output")).unwrap();
    let mut chat = tiny.exla("chat").stdout(output).interactive();
    for turn in 1..=2 {
        let before = tiny.0.read("output").len();
        chat.send(b"14\n/clear\n");
        chat.wait_until(|| tiny.0.read("output").len() > before);
        chat.signal(libc::SIGINT);
        chat.wait_until(|| tiny.0.text("output").matches('\n').count() == turn);
    }
    chat.close_input();
    chat.finish().success();
}
