//! The options, and the files in a model's folder.

use std::collections::BTreeMap;

use exla::Tensor;
use serde_json::json;

use super::tiny::{self, PROMPT, Tiny, answer};

#[test]
fn decoding_and_a_prompt_make_the_same_tokens() {
    let tiny = Tiny::new();
    let (text, count) = answer(tiny.generate(PROMPT, "--tokens=80"));
    let tokens: Vec<_> = text.split_whitespace().collect();
    assert_eq!([count, tokens.len()], [80; 2]);
    let longer_prompt = format!("{PROMPT} {}", tokens[..70].join(" "));
    let (rest, _) = answer(tiny.generate(&longer_prompt, "--tokens=10 --threads=1"));
    assert_eq!(rest.trim(), tokens[70..].join(" "));
}

#[test]
fn sampling_follows_its_seed_and_narrows_down_to_the_likeliest_token() {
    let tiny = Tiny::new();
    let greedy = tiny.text("");
    let [first, again, other] =
        [1, 1, 2].map(|seed| tiny.text(&format!("--top-p=0.99 --seed={seed}")));
    assert!(first == again && first != other && first != greedy, "{first} {other} {greedy}");
    for narrowest in ["--top-p=0", "--top-k=1", "--min-p=1"] {
        assert_eq!(tiny.text(&format!("{narrowest} --temperature=5")), greedy);
    }
    tiny.write("generation_config.json", &json!({"do_sample": true, "temperature": 9}));
    assert_eq!(tiny.text(""), greedy);
}

#[test]
fn a_text_ends_with_an_end_token_or_before_a_stop_string() {
    let tiny = Tiny::new();
    let whole = tiny.text("");
    // It begins inside one token, and ends inside another.
    let stop = &whole[7..12];
    let stopped = answer(tiny.generate(PROMPT, "--stop=never").arg("--stop").arg(stop)).0;
    let stopped_after = |more: &str| {
        answer(
            tiny.generate(PROMPT, "")
                .arg("--stop")
                .arg(format!("{}{more}", &whole[whole.len() - 2..])),
        )
    };
    assert_eq!(stopped, whole[..whole.find(stop).unwrap()]);
    assert_eq!(stopped_after("x").0, whole);

    let third = whole.split_whitespace().nth(2).unwrap();
    tiny.write(
        "generation_config.json",
        &json!({"eos_token_id": [99, third.parse::<u32>().unwrap()]}),
    );
    let short = tiny.text("");
    assert!(whole.starts_with(&short) && short.ends_with(third) && short.len() <= 9, "{short}");
}

#[test]
fn a_stored_head_counts_and_a_tied_model_may_have_nothing_else() {
    let tiny = Tiny::new();
    let untied = tiny.text("");
    let mut config = tiny::config();
    config["tie_word_embeddings"] = true.into();
    tiny.write("config.json", &config);
    assert_eq!(tiny.text(""), untied);

    let mut weights = tiny::weights();
    let head = weights.remove("lm_head.weight").unwrap();
    weights.insert("model.embed_tokens.weight".into(), head.clone());
    tiny.save("model.safetensors", &weights);
    let tied = tiny.text("");
    weights.remove("model.embed_tokens.weight");
    weights.insert("lm_head.weight".into(), head);
    tiny.save("model.safetensors", &weights);
    assert!(tiny.text("") == tied && tied != untied);
}

#[test]
fn weights_that_give_nan_are_an_error() {
    let tiny = Tiny::new();
    let mut weights = tiny::weights();
    weights.insert("model.norm.weight".into(), Tensor::from([f32::NAN; 32]));
    tiny.save("model.safetensors", &weights);
    tiny.generate(PROMPT, "").fails(&["NaN"]);
}

#[test]
fn bytes_become_characters_and_a_broken_one_is_marked() {
    let tiny = Tiny::new();
    let made: Vec<usize> =
        tiny.text("--tokens=40").split_whitespace().map(|it| it.parse().unwrap()).collect();
    // The prompt's tokens keep their names, and the others are bytes that may or may not fit together.
    let byte =
        |token: usize| if token.is_multiple_of(3) { 0xc3 + token / 3 } else { 0x80 + token } as u8;
    let is_in_prompt = |token: usize| PROMPT.split(' ').any(|it| it == token.to_string());
    let name = |token| {
        if is_in_prompt(token) { token.to_string() } else { format!("<0x{:02X}>", byte(token)) }
    };
    let mut tokenizer = tiny::tokenizer();
    tokenizer["model"]["vocab"] =
        json!(BTreeMap::from_iter((0..tiny::VOCABULARY).map(|it| (name(it), it))));
    tokenizer["decoder"] = json!({"type": "ByteFallback"});
    tiny.write("tokenizer.json", &tokenizer);
    let bytes = made
        .into_iter()
        .flat_map(|it| if is_in_prompt(it) { name(it).into_bytes() } else { vec![byte(it)] });
    let expected = String::from_utf8_lossy(&Vec::from_iter(bytes)).into_owned();
    assert!(expected.contains('\u{fffd}'));
    assert_eq!(tiny.text("--tokens=40"), expected);
}

#[test]
fn files_in_parts_or_from_another_editor_give_the_same_text() {
    let tiny = Tiny::new();
    let expected = tiny.text("");
    std::fs::remove_file(tiny.path("model.safetensors")).unwrap();
    let mut places = BTreeMap::new();
    for (key, tensor) in tiny::weights() {
        let part = format!("{key}.safetensors");
        tiny.save(&part, &BTreeMap::from([(key.clone(), tensor)]));
        places.insert(key, part);
    }
    tiny.write("model.safetensors.index.json", &json!({"weight_map": places}));
    for name in ["config.json", "tokenizer.json", "model.safetensors.index.json"] {
        let text = std::fs::read_to_string(tiny.path(name)).unwrap().replace('\n', "\r\n");
        std::fs::write(tiny.path(name), format!("\u{feff}{text}")).unwrap();
    }
    assert_eq!(tiny.text(""), expected);
}

#[test]
fn a_config_that_would_give_wrong_tokens_is_refused() {
    let tiny = Tiny::new();
    for (key, value, cause) in [
        ("model_type", json!("mamba"), "\"mamba\" is not supported"),
        ("model_type", json!("bert"), "is an encoder"),
        ("model_type", json!(null), "no model_type"),
        ("hidden_act", json!("gelu"), "hidden_act \"gelu\""),
        ("rope_scaling", json!({"type": "longrope", "factor": 2}), "\"longrope\" is not supported"),
        ("rope_scaling", json!({"type": "yarn", "factor": 2, "mscale": 2}), "`mscale`"),
        ("rope_scaling", json!({"rope_type": "llama3", "factor": 2}), "low_freq_factor"),
        ("rope_theta", json!(0), "must be above 0"),
        ("partial_rotary_factor", json!(0.5), "partial_rotary_factor 0.5"),
        ("quantization_config", json!({"bits": 4}), "quantized"),
        ("num_key_value_heads", json!(3), "3 key heads"),
        ("num_key_value_heads", json!(0), "0 key heads"),
        ("num_hidden_layers", json!(0), "more layers"),
        ("num_hidden_layers", json!(u32::MAX), "model.layers.1"),
        ("intermediate_size", json!(41), "gate_proj.weight is f32[40,32]"),
        ("hidden_size", json!("32"), "config.json: hidden_size"),
    ] {
        let mut config = tiny::config();
        config[key] = value;
        tiny.write("config.json", &config);
        tiny.generate(PROMPT, "").fails(&[cause]);
    }
}

#[test]
fn bad_options_are_refused() {
    let tiny = Tiny::new();
    let mut tokenizer = tiny::tokenizer();
    tokenizer["model"]["vocab"]["far"] = 50.into();
    tiny.write("tokenizer.json", &tokenizer);
    for (prompt, option, cause) in [
        ("", "", "empty"),
        (" ", "", "no tokens"),
        ("far", "", "the token 50"),
        (&"1 ".repeat(40_000), "", "80000 bytes"),
        (PROMPT, "--tokens=97", "4 tokens and 97 more overrun the model's context of 100"),
        (PROMPT, "--cache-tokens=16", "KV cache's size of 16"),
        (PROMPT, "--top-p=1.5", "from 0 to 1"),
        (PROMPT, "--temperature=NaN", "0 or more"),
        (PROMPT, "--stop=", "stop string"),
    ] {
        tiny.generate(prompt, option).fails(&[cause]);
    }
    tiny.exla("embed").fails(&["\"llama\" is not supported as an encoder"]);
    tiny.0.exla("generate --prompt=1 --model ./absent").fails(&["there is no folder ./absent"]);
    tiny.0.exla("generate --prompt=1 --model absent.gguf").fails(&["there is no file absent.gguf"]);
}
