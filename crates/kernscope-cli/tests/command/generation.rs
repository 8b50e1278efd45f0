//! `generate` and `--prompt`, on the tiny exports of `tools/tiny_exports.py`.

use std::fs;
use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::mock_hub::Hub;
use crate::models::exports;
use crate::sandbox::{Outcome, Sandbox};

/// A sandbox with a copy of an export, and its answers by their names.
fn with_export(name: &str) -> (Sandbox, Value) {
    let sandbox = Sandbox::new();
    for folder in [name.to_owned(), format!("{name}/onnx")] {
        for entry in fs::read_dir(exports().join(&folder)).into_iter().flatten() {
            let file = entry.unwrap();
            if let Ok(contents) = fs::read(file.path()) {
                sandbox.write(
                    &format!("{folder}/{}", file.file_name().display()),
                    contents,
                );
            }
        }
    }
    let answers = sandbox.read_json(&format!("{name}/answers.json"));
    (sandbox, answers)
}

fn on_cpu(sandbox: &Sandbox, arguments: &str) -> Outcome {
    sandbox.run(&format!("{arguments} --device cpu"))
}

#[test]
fn the_new_text_alone_goes_to_stdout_and_its_speed_to_stderr() {
    let (sandbox, answers) = with_export("chat");
    for (arguments, answer) in [
        ("chat Hi --device gpu", "chat"),
        ("chat Hi --raw --device cpu", "raw"),
        ("chat Hi --system Brief --device cpu", "system"),
        ("chat Hi --variant rounded --device cpu", "rounded"),
        ("chat/onnx/model_rounded.onnx Hi --device cpu", "rounded"),
    ] {
        let outcome = sandbox.run(&format!("generate {arguments}")).succeeded();
        assert_eq!(outcome.stdout, answers[answer]["text"], "{arguments}");
        let speed = outcome.stderr.lines().last().unwrap();
        assert!(speed.starts_with("time to first token "), "{outcome:?}");
        assert!(speed.contains("decoding 12 tokens at "), "{outcome:?}");
    }
}

#[test]
fn an_encoder_decoder_gets_its_forced_tokens() {
    let (sandbox, answers) = with_export("translator");
    // Of these 14 tokens, the first and the last are forced, and special.
    let outcome = on_cpu(&sandbox, "generate translator Hi --max-tokens 14").succeeded();
    assert_eq!(outcome.stdout, answers["text"]["text"]);
}

#[test]
fn the_models_defaults_hold_unless_a_flag_changes_them() {
    let (sandbox, answers) = with_export("chat");
    let text = |flags: &str| {
        on_cpu(&sandbox, &format!("generate chat Hi {flags}"))
            .succeeded()
            .stdout
    };
    let greedy = answers["chat"]["text"].as_str().unwrap();
    assert_ne!(text("--temperature 2 --seed 1"), greedy);

    let sampling = json!({"do_sample": true, "temperature": 2.0, "max_new_tokens": 12});
    sandbox.write("chat/generation_config.json", format!("\u{feff}{sampling}"));
    assert_eq!(
        text("--seed 1"),
        text("--seed 1 --temperature 2 --top-k 50")
    );
    assert_ne!(text("--seed 1"), text("--seed 2"));
    assert_eq!(text("--greedy"), greedy);
    assert_eq!(text("--top-k 1"), greedy);

    let second = &answers["chat"]["tokens"][1];
    let stopping = json!({"eos_token_id": [257, second], "num_beams": 4});
    sandbox.write("chat/generation_config.json", stopping.to_string());
    let outcome = on_cpu(&sandbox, "generate chat Hi").succeeded();
    assert_eq!(outcome.stdout, greedy[..1]);
    assert!(
        outcome.stderr.contains("not applied: num_beams = 4"),
        "{outcome:?}"
    );
}

#[test]
fn a_config_as_python_writes_it_gives_the_stop_token_that_the_other_lacks() {
    let (sandbox, answers) = with_export("chat");
    let second = &answers["chat"]["tokens"][1];
    let config = format!(r#"{{"time_step_limit": [0.0, Infinity], "eos_token_id": {second}}}"#);
    sandbox.write("chat/config.json", config);
    let outcome = on_cpu(&sandbox, "generate chat Hi").succeeded();
    assert_eq!(
        outcome.stdout,
        answers["chat"]["text"].as_str().unwrap()[..1]
    );
}

#[test]
fn a_prompt_comes_from_stdin_and_a_closed_pipe_ends_the_text_quietly() {
    let (sandbox, answers) = with_export("chat");
    for is_closed in [false, true] {
        let mut command = sandbox.command("generate chat - --device cpu");
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        child.stdout.take_if(|_| is_closed);
        child.stdin.take().unwrap().write_all(b"Hi").unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success(), "{output:?}");
        if is_closed {
            assert_eq!(output.stderr, b"");
        } else {
            assert_eq!(
                answers["chat"]["text"],
                str::from_utf8(&output.stdout).unwrap()
            );
        }
    }
}

#[test]
fn what_cannot_be_generated_is_refused_with_its_cause() {
    let (sandbox, _) = with_export("chat");
    let refusal = |arguments: &str, cause: &str| {
        let outcome = on_cpu(&sandbox, arguments);
        assert_eq!(
            (outcome.status, &*outcome.stdout),
            (Some(2), ""),
            "{outcome:?}"
        );
        assert!(outcome.stderr.contains(cause), "{outcome:?}");
    };
    refusal(&format!("generate chat {}", "a".repeat(70)), "context");
    refusal(
        "generate chat Hi --variant q4",
        "its variants are fp32, nan, rounded",
    );
    refusal("generate chat Hi --top-p 2", "top");
    refusal("generate chat Hi --greedy --top-k 2", "cannot be used with");
    refusal("profile chat --variant nan", "--prompt");
    refusal(
        "compare chat --prompt Hi --top-p 0.9",
        "a comparison is greedy",
    );
    refusal(
        "check chat --prompt Hi --dim batch=2",
        "cannot be used with",
    );
    refusal(
        "bench chat --prompt Hi --json chat/tokenizer.json",
        "would overwrite",
    );
    refusal(
        "compare chat --prompt Hi --variant nan --json chat/onnx/model.onnx",
        "would overwrite",
    );
    sandbox.write("chat/generation_config.json", "{");
    refusal("generate chat Hi", "generation_config.json: EOF");
    fs::remove_file(sandbox.path("chat/tokenizer.json")).unwrap();
    refusal("generate chat Hi", "no tokenizer.json");
}

#[test]
fn only_one_variant_is_downloaded_and_it_then_needs_no_network() {
    let (_, answers) = with_export("chat");
    let hub = Hub::start(&[]);
    let arguments = "generate hf:acme/chat Hi --variant rounded --device cpu";
    let outcome = Outcome::of(&mut hub.command_with(arguments)).succeeded();
    assert_eq!(outcome.stdout, answers["rounded"]["text"]);
    let cached = hub.sandbox.files("home");
    let networks: Vec<_> = cached
        .keys()
        .filter(|name| name.ends_with(".onnx") && name.contains("/snapshots/"))
        .collect();
    assert!(
        matches!(networks[..], [only] if only.ends_with("onnx/model_rounded.onnx")),
        "{networks:?}"
    );

    let requests = hub.state().requests;
    Outcome::of(&mut hub.command_with(arguments)).succeeded();
    assert_eq!(hub.state().requests, requests + 1);
    hub.state().outages.push_back("503 Service Unavailable");
    let outcome = Outcome::of(&mut hub.command_with(arguments)).succeeded();
    assert_eq!(outcome.stdout, answers["rounded"]["text"]);
    assert!(
        outcome.stderr.contains("using the cached commit"),
        "{outcome:?}"
    );

    let compare = "compare hf:acme/chat --prompt Hi --variant rounded --device cpu";
    let outcome = Outcome::of(&mut hub.command_with(compare));
    assert!(
        outcome.stdout.contains("against onnx/model.onnx"),
        "{outcome:?}"
    );
}

#[test]
fn bench_and_profile_show_both_phases() {
    let (sandbox, _) = with_export("chat");
    let flags = "chat --prompt Hi --max-tokens 5 --seconds 0 --json out.json";
    for command in ["bench", "profile"] {
        let outcome = on_cpu(&sandbox, &format!("{command} {flags}")).succeeded();
        assert!(
            outcome.stdout.contains("prefill") && outcome.stdout.contains("decoding"),
            "{outcome:?}"
        );
        let saved = sandbox.read_json("out.json");
        let generation = &saved["generation"];
        assert_eq!(saved["version"], 1);
        assert_eq!(
            [&generation["prompt_tokens"], &generation["new_tokens"]],
            [5, 5]
        );
        // Three layers hold a key and a value of 16 floats for each token that was read.
        assert!(generation["cache_bytes"].as_u64().unwrap() >= 3 * 2 * 16 * 4 * 9);
    }
    let profile = sandbox.read_json("out.json");
    let weights = |phase: &Value| phase["memory"]["weight_bytes"].clone();
    assert_eq!(
        weights(&profile),
        weights(&profile["generation"]["prefill"])
    );
    let flops = |phase: &Value| {
        let kernels = phase["kernels"].as_array().unwrap();
        kernels
            .iter()
            .map(|kernel| kernel["flops"].as_u64().unwrap())
            .sum::<u64>()
    };
    assert!(0 < flops(&profile) && flops(&profile) < flops(&profile["generation"]["prefill"]));
    assert!(
        profile["generation"]["decoding_limit"]["tokens_per_second"]
            .as_f64()
            .unwrap()
            > 0.0
    );
}

#[test]
fn check_names_the_token_and_the_node_of_the_first_nan() {
    let (sandbox, answers) = with_export("chat");
    on_cpu(&sandbox, "check chat --prompt Hi").succeeded();
    // The letter n makes the NaN, and the template puts one token before a prompt.
    let in_answer = json!({"in_prompt": false, "index": 4, "id": answers["chat"]["tokens"][4], "expected": null});
    let in_prompt = json!({"in_prompt": true, "index": 9, "id": b'n', "expected": null});
    for (prompt, device, fault) in [("Hi", "gpu", in_answer), ("abcdefghnjkn", "cpu", in_prompt)] {
        let flags = format!("--variant nan --prompt {prompt} --device {device} --json out.json");
        let outcome = sandbox.run(&format!("check chat {flags}"));
        assert_eq!(outcome.status, Some(1), "{outcome:?}");
        assert!(
            outcome.stdout.starts_with("The first NaN appears"),
            "{outcome:?}"
        );
        let diagnosis = sandbox.read_json("out.json");
        assert_eq!(diagnosis["generation"]["fault"], fault);
        assert_eq!(diagnosis["findings"][0]["node"], "/layers.1/root");
    }
}

#[test]
fn check_reads_a_long_prompt_in_windows() {
    let (sandbox, _) = with_export("chat");
    sandbox.write("chat/config.json", "{}");
    let check = |prompt: String| {
        let flags = format!("--variant nan --prompt {prompt} --max-tokens 1 --json out.json");
        on_cpu(&sandbox, &format!("check chat {flags}"));
        sandbox.read_json("out.json")
    };
    for index in [256, 530] {
        let diagnosis = check(format!("{}naaa", "a".repeat(index - 1)));
        assert_eq!(diagnosis["generation"]["fault"]["index"], index);
        assert_eq!(diagnosis["findings"][0]["node"], "/layers.1/root");
    }

    // The last window has 3 of the 515 tokens, and the first has the only root of zero, that of the o.
    let clean = check(format!("o{}", "a".repeat(511)));
    assert_eq!(clean["findings"], json!([]));
    assert_eq!(clean["inputs"][0]["shape"], json!([1, 3]));
    let nodes = clean["nodes"].as_array().unwrap();
    let root = nodes
        .iter()
        .find(|node| node["nodes"][0] == "/layers.1/root");
    assert_eq!(root.unwrap()["min"], 0.0);
}

#[test]
fn compare_names_the_first_token_that_differs_and_its_layer() {
    let (sandbox, answers) = with_export("chat");
    let agreement = sandbox
        .run("compare chat --prompt Hi --against cpu --max-tokens 6")
        .succeeded();
    assert!(
        agreement.stdout.starts_with("All 6 new tokens"),
        "{agreement:?}"
    );

    let with_itself = on_cpu(&sandbox, "compare chat --prompt Hi --max-tokens 2").succeeded();
    assert!(
        with_itself.stderr.contains("compared with itself"),
        "{with_itself:?}"
    );

    let exact = &answers["chat"]["tokens"];
    let rounded = &answers["rounded"]["tokens"];
    let first = (0..12)
        .find(|&index| exact[index] != rounded[index])
        .unwrap();
    for (variant, index, id) in [
        ("rounded", first, &rounded[first]),
        ("nan", 5, &Value::Null),
    ] {
        let arguments = format!("compare chat --prompt Hi --variant {variant} --json out.json");
        let outcome = on_cpu(&sandbox, &arguments);
        assert_eq!(outcome.status, Some(1), "{outcome:?}");
        let diagnosis = sandbox.read_json("out.json");
        let fault = json!({"in_prompt": false, "index": index, "id": id, "expected": exact[index]});
        assert_eq!(diagnosis["generation"]["fault"], fault);
        let [finding] = &diagnosis["findings"].as_array().unwrap()[..] else {
            panic!("{outcome:?}");
        };
        assert_eq!(finding["layer"], "layers.1");
        assert!(finding["share"].as_f64().unwrap() > 0.99, "{outcome:?}");
    }
}
