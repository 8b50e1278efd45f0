//! Models that are found through a folder or a link.

use crate::models;
use crate::sandbox::{Outcome, Sandbox};

const RESULT: &str = "y: f32[1]\n[-7.0]\n";

fn write_model(sandbox: &Sandbox, folder: &str, name: &str) {
    sandbox.write(
        &format!("{folder}/{name}"),
        models::with_external_data("weights", 0),
    );
    sandbox.write(&format!("{folder}/weights"), 7.0_f32.to_le_bytes());
}

#[test]
fn a_folder_stands_for_its_usual_or_its_only_model() {
    let sandbox = Sandbox::new();
    write_model(&sandbox, "export/onnx", "model.onnx");
    sandbox.write("export/onnx/model_fp16.onnx", models::dense());
    write_model(&sandbox, "single", "voice.onnx");
    sandbox.write("single/._voice.onnx", "macOS");
    for (folder, notice) in [
        ("export", ""),
        (
            "single",
            "note: using voice.onnx, the only model in the folder\n",
        ),
    ] {
        let outcome = sandbox
            .run(&format!("run {folder} --device cpu"))
            .succeeded();
        assert_eq!(outcome.stdout, RESULT);
        assert_eq!(outcome.stderr, notice);
    }

    sandbox.write("pair/encoder.onnx", models::dense());
    sandbox.write("pair/decoder.onnx", models::dense());
    sandbox.run("run pair").assert_error(
        "pair: it is a folder without a model.onnx; name one of its 2 models: decoder.onnx, encoder.onnx",
    );
    sandbox.write("torch/model.safetensors", "");
    sandbox
        .run("run torch")
        .assert_error("torch: it is a folder without a model.onnx; its safetensors files");
}

#[test]
#[cfg(unix)]
fn data_is_found_beside_the_target_of_a_link() {
    let sandbox = Sandbox::new();
    write_model(&sandbox, "v2", "model.onnx");
    sandbox.link("links/current.onnx", "../v2/model.onnx");
    let outcome = sandbox.run("run links/current.onnx --device cpu");
    assert_eq!(outcome.succeeded().stdout, RESULT);
}

/// A file that came through Xet is a link to its repository's blob, which is a link to the cache's own.
#[test]
#[cfg(unix)]
fn the_shared_blobs_of_the_hubs_cache_are_read_and_nothing_else_is() {
    let sandbox = Sandbox::new();
    let commit = "a".repeat(40);
    let repository = "cache/models--acme--split";
    let snapshot = format!("{repository}/snapshots/{commit}");
    let model = models::with_external_data("weights", 0);
    let weights = 7.0_f32.to_le_bytes();
    let shared_model = format!("blobs/1f/{}", "1f".repeat(32));
    let shared_weights = format!("blobs/e0/{}", "e0".repeat(32));
    sandbox.write(&format!("{repository}/refs/main"), &commit);
    sandbox.write(&format!("cache/{shared_model}"), &model);
    sandbox.write(&format!("cache/{shared_weights}"), weights);
    sandbox.write(&format!("{repository}/blobs/own-model"), &model);
    sandbox.write(&format!("{repository}/blobs/own-weights"), weights);
    sandbox.link(
        &format!("{repository}/blobs/xet-model"),
        &format!("../../{shared_model}"),
    );
    sandbox.link(
        &format!("{repository}/blobs/xet-weights"),
        &format!("../../{shared_weights}"),
    );
    let run = |model: &str| {
        let mut command = sandbox.command(&format!("run {model} --device cpu"));
        command
            .env("HF_HUB_CACHE", "cache")
            .env("HF_HUB_OFFLINE", "1");
        Outcome::of(&mut command)
    };
    let add_model = |folder: &str, model_blob: &str, weights: &str| {
        sandbox.link(
            &format!("{snapshot}/{folder}/model.onnx"),
            &format!("../../../blobs/{model_blob}"),
        );
        sandbox.link(
            &format!("{snapshot}/{folder}/weights"),
            &format!("../../../{weights}"),
        );
    };

    for (folder, model_blob, weights) in [
        ("small", "own-model", "blobs/xet-weights"),
        ("large", "xet-model", "blobs/xet-weights"),
        ("mixed", "xet-model", "blobs/own-weights"),
    ] {
        add_model(folder, model_blob, weights);
        let path = format!("{snapshot}/{folder}/model.onnx");
        let link = format!("{folder}.onnx");
        sandbox.link(&link, &path);
        for model in [path, link, format!("hf:acme/split/{folder}/model.onnx")] {
            assert_eq!(run(&model).succeeded().stdout, RESULT, "{model}");
        }
    }

    sandbox.link("cache/blobs/ab", "../../private");
    sandbox.write("private/file", weights);
    let elsewhere = [
        "token",
        "blobs/file",
        "blobs/zz/file",
        "blobs/ab/file",
        "models--a--b/blobs/file",
    ];
    for (index, file) in elsewhere.into_iter().enumerate() {
        sandbox.write(&format!("cache/{file}"), weights);
        add_model(&index.to_string(), "xet-model", &format!("../{file}"));
        let refused = run(&format!("{snapshot}/{index}"));
        assert!(
            refused.stderr.contains("outside the model's folder"),
            "{file}: {refused:?}"
        );
    }
    sandbox.write("cache/stranger/model.onnx", &model);
    sandbox.link("cache/stranger/weights", &format!("../{shared_weights}"));
    assert!(
        run("cache/stranger")
            .stderr
            .contains("outside the model's folder")
    );
}
