"""Published packages give the same results after `install()` as on ONNX Runtime itself."""

import functools
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import clients

ROOT = Path(__file__).parents[2]


def run_python(*arguments):
    path = os.pathsep.join([str(ROOT / "target/zoo-clients"), str(ROOT / "python")])
    environment = os.environ | {"PYTHONPATH": path}
    return subprocess.check_output([sys.executable, *arguments], env=environment)


@functools.cache
def result_of(client, device):
    return json.loads(run_python(clients.__file__, client, device).splitlines()[-1])


@pytest.mark.parametrize("client", ["piper", "rapidocr", "optimum_generation", "optimum_embedding"])
def test_a_client_runs_unchanged(client, device):
    real = result_of(client, "real")
    ours = result_of(client, device)
    assert (real["runtime"], ours["runtime"]) == ("onnxruntime", "kernscope")
    assert ours["text"] == real["text"]
    assert np.size(real["numbers"]) > 0
    np.testing.assert_allclose(ours["numbers"], real["numbers"], atol=1e-3)


def test_the_guides_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for file, name in zip(clients.voice_files(), ["voice.onnx", "voice.onnx.json"], strict=True):
        shutil.copyfile(file, name)
    guide = (ROOT / "docs/python.md").read_text(encoding="utf-8")
    [example] = re.findall(r"^```python piper\n(.*?)^```", guide, re.DOTALL | re.MULTILINE)
    assert int(run_python("-c", f"{example}print(sentence.audio_float_array.size)")) > 0
