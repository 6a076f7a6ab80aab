//! The options, and the files in a model's folder.

use std::collections::BTreeMap;

use serde_json::json;

use super::assert_refused;
use super::tiny::{self, PROMPT, Tiny};
use crate::common::Outcome;
use crate::examples::printed;

#[test]
fn the_loop_and_a_prompt_make_the_same_tokens() -> Outcome {
    let tiny = Tiny::new()?;
    let output = tiny.run(PROMPT, &["--tokens=30"]);
    let log = String::from_utf8(output.stderr.clone())?;
    let last_line = log.lines().last().unwrap();
    let speed = last_line.strip_prefix("30 tokens, ").unwrap();
    assert!(speed.strip_suffix(" tokens per second").unwrap().parse::<f64>()? > 0.0);

    let text = printed(output);
    let tokens: Vec<_> = text.split_whitespace().collect();
    let longer_prompt = format!("{PROMPT} {}", tokens[..20].join(" "));
    let rest = printed(tiny.run(&longer_prompt, &["--tokens=10", "--threads=1"]));
    assert_eq!(rest.trim(), tokens[20..].join(" "));
    Ok(())
}

#[test]
fn a_prompt_may_be_longer_than_the_largest_power_of_two_in_the_context() -> Outcome {
    let tiny = Tiny::new()?;
    let text = printed(tiny.run(PROMPT, &["--tokens=80"]));
    let tokens: Vec<_> = text.split_whitespace().collect();
    let long_prompt = format!("{PROMPT} {}", tokens[..70].join(" "));
    assert_eq!(printed(tiny.run(&long_prompt, &["--tokens=10"])).trim(), tokens[70..].join(" "));
    Ok(())
}

#[test]
fn sampling_follows_its_seed_and_narrows_down_to_the_likeliest_token() -> Outcome {
    let tiny = Tiny::new()?;
    let greedy = tiny.text(&[]);
    let [first, again, other] =
        ["--seed=1", "--seed=1", "--seed=2"].map(|seed| tiny.text(&["--top-p=0.99", seed]));
    assert!(first == again && first != other && first != greedy, "{first} {other} {greedy}");
    for narrowest in ["--top-p=0", "--top-k=1"] {
        assert_eq!(tiny.text(&[narrowest, "--temperature=5"]), greedy);
    }
    Ok(())
}

#[test]
fn a_text_ends_with_any_of_its_end_tokens() -> Outcome {
    let tiny = Tiny::new()?;
    let whole = tiny.text(&[]);
    let third = whole.split_whitespace().nth(2).unwrap();
    tiny.write("generation_config.json", &json!({"eos_token_id": [99, third.parse::<u32>()?]}))?;
    let short = tiny.text(&[]);
    assert!(whole.starts_with(&short) && short.ends_with(third) && short.len() <= 9, "{short}");
    Ok(())
}

#[test]
fn a_chat_takes_the_models_template_and_keeps_the_message_as_text() -> Outcome {
    let tiny = Tiny::new()?;
    assert_refused(tiny.run(PROMPT, &["--chat"]), &["no chat template"]);

    let template = "{{ bos_token }} {% for message in messages %}{{ message.content.strip() }}\
        {% endfor %}{% if add_generation_prompt %} 9{% endif %}";
    let config = json!({"chat_template": template, "bos_token": {"content": "3"}});
    tiny.write("tokenizer_config.json", &config)?;
    assert_eq!(printed(tiny.run("14 15", &["--chat"])), tiny.text(&[]));
    // Braces and the sign are unknown tokens, which count as 0.
    let as_text = printed(tiny.run("3 0 2 0 2 0 9", &[]));
    assert_eq!(printed(tiny.run("{{ 2 + 2 }}", &["--chat"])), as_text);

    let endless = "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}";
    std::fs::write(tiny.folder.join("chat_template.jinja"), endless)?;
    assert_refused(tiny.run(PROMPT, &["--chat"]), &["chat template fails"]);
    Ok(())
}

#[test]
fn files_in_parts_or_from_another_editor_give_the_same_text() -> Outcome {
    let tiny = Tiny::new()?;
    let expected = tiny.text(&[]);
    std::fs::remove_file(tiny.folder.join("model.safetensors"))?;
    let mut places = BTreeMap::new();
    for (key, tensor) in tiny::weights()? {
        let part = format!("{key}.safetensors");
        exla::files::save(tiny.folder.join(&part), BTreeMap::from([(key.clone(), tensor)]))?;
        places.insert(key, part);
    }
    tiny.write("model.safetensors.index.json", &json!({"weight_map": places}))?;
    for name in ["config.json", "tokenizer.json", "model.safetensors.index.json"] {
        let path = tiny.folder.join(name);
        let text = std::fs::read_to_string(&path)?.replace('\n', "\r\n");
        std::fs::write(path, format!("\u{feff}{text}"))?;
    }
    assert_eq!(tiny.text(&[]), expected);
    Ok(())
}

#[test]
fn a_config_that_would_give_wrong_tokens_is_refused() -> Outcome {
    let tiny = Tiny::new()?;
    for (key, value, cause) in [
        ("model_type", json!("mamba"), "\"mamba\" is not supported"),
        ("model_type", json!(null), "no model_type"),
        ("hidden_act", json!("gelu"), "hidden_act \"gelu\""),
        ("rope_scaling", json!({"type": "yarn", "factor": 2}), "\"yarn\" is not supported"),
        ("rope_scaling", json!({"rope_type": "llama3", "factor": 2}), "low_freq_factor"),
        ("rope_theta", json!(0), "must be above 0"),
        ("use_sliding_window", json!(true), "use_sliding_window"),
        ("quantization_config", json!({"bits": 4}), "quantized"),
        ("num_key_value_heads", json!(3), "3 key heads"),
        ("num_key_value_heads", json!(0), "0 key heads"),
        ("num_hidden_layers", json!(0), "more layers"),
        ("num_hidden_layers", json!(u32::MAX), "model.layers.1"),
        ("intermediate_size", json!(41), "gate_proj is f32[40,32]"),
        ("vocab_size", json!(10), "the token 15"),
        ("hidden_size", json!("32"), "config.json"),
    ] {
        let mut config = tiny::config();
        config[key] = value;
        tiny.write("config.json", &config)?;
        assert_refused(tiny.run(PROMPT, &[]), &[cause]);
    }
    Ok(())
}

#[test]
fn bad_options_are_refused() -> Outcome {
    let tiny = Tiny::new()?;
    for (prompt, option, cause) in [
        ("", "--tokens=1", "empty"),
        (" ", "--tokens=1", "no tokens"),
        (PROMPT, "--tokens=97", "context of 100"),
        (PROMPT, "--top-p=1.5", "from 0 to 1"),
        (PROMPT, "--temperature=NaN", "0 or more"),
        (PROMPT, "--threads=0", "thread"),
    ] {
        assert_refused(tiny.run(prompt, &[option]), &[cause]);
    }
    Ok(())
}
