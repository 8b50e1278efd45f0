"""Installs the packed package in a new Vite project outside the checkout. `cargo xtask install` runs this."""

import json
import re
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx.parser
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download

import chromium
import serve
from minilm_reference import REPOSITORY, REVISION

ROOT = Path(__file__).parents[2]
CHAT = ROOT / "target/fixtures/exports/chat"
NPM = shutil.which("npm")
MODEL_FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "onnx/model.onnx"]
SENTENCE = "hello world"
TOKENS = [101, 7592, 2088, 102]
NEGATE = '<ir_version: 10, opset_import: ["": 21]> g (float[2] x) => (float[2] y) { y = Neg(x) }'


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outside") / "project"
    shutil.copytree(Path(__file__).with_name("project"), folder)
    packed = subprocess.check_output([NPM, "pack", "--silent", ROOT / "target/web"], cwd=folder, text=True)
    install = [NPM, "install", "--ignore-scripts", "--no-audit", "--no-fund", f"./{packed.strip()}"]
    subprocess.run(install, cwd=folder, check=True)

    for name in MODEL_FILES:
        copy = folder / "public/models/minilm" / name
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(hf_hub_download(REPOSITORY, name, revision=REVISION), copy)
    shutil.copytree(CHAT, folder / "public/models/chat")
    onnx.save(onnx.parser.parse_model(NEGATE), folder / "public/negate.onnx")
    return folder


@contextmanager
def built(project):
    subprocess.run(["node", "node_modules/vite/bin/vite.js", "build"], cwd=project, check=True)
    with serve.serving(serve.handler_for({"": project / "dist"})) as address:
        yield address


@contextmanager
def in_development(project):
    command = ["node", "node_modules/vite/bin/vite.js", "--host", "127.0.0.1"]
    with subprocess.Popen(command, cwd=project, stdout=subprocess.PIPE, text=True) as server:
        try:
            line = next(line for line in server.stdout if "127.0.0.1" in line)
            without_colours = re.sub(r"\x1b\[\d+m", "", line)
            yield re.search(r"http://\S+", without_colours).group()
        finally:
            server.terminate()


def expected_embedding(project):
    session = onnxruntime.InferenceSession(project / "public/models/minilm/onnx/model.onnx")
    ids = np.array([TOKENS])
    feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    mean = session.run(None, feeds)[0][0].mean(axis=0)
    return mean / np.linalg.norm(mean)


def test_the_packages_declarations_compile(project):
    options = ["--noEmit", "--strict", "--target", "es2022", "--module", "preserve"]
    subprocess.run(
        ["node", "node_modules/typescript/bin/tsc", *options, "worker.ts"], cwd=project, check=True
    )


@pytest.mark.parametrize("served", [built, in_development])
def test_transformers_js_a_worker_and_a_language_model_run_on_the_package(project, served):
    with served(project) as address, chromium.headless(webgpu=True) as browser:
        page = browser.new_page()
        page.goto(address, timeout=120_000)
        assert page.evaluate("negateInWorker()") == [4, -2]
        embedding = page.evaluate("embed", SENTENCE)
        answer = page.evaluate("answer", "Hi")
    assert answer == json.loads((CHAT / "answers.json").read_text(encoding="utf-8"))["chat"]["text"]
    np.testing.assert_allclose(embedding, expected_embedding(project), atol=1e-5)
