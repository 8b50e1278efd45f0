"""Runs the Python in the guide and the README, in a folder with the files that it names."""

import re
import shutil

import numpy as np
import pytest

from models import CASES, DENSE, EXPORTS, ROOT

BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", ["docs/python.md", "docs/generation.md", "README.md"])
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.onnx").write_bytes(DENSE)
    shutil.copytree(CASES / "half/half_norm_works_only_fused", tmp_path / "half")
    shutil.copytree(EXPORTS / "chat", tmp_path / "smollm2")

    text = (ROOT / page).read_text(encoding="utf-8")
    # `cargo xtask install` profiles the model on the Hub, which takes a download.
    text = re.sub(r'"hf:[^"]*"', '"model.onnx"', text)
    blocks = list(BLOCK.finditer(text))
    assert blocks
    names = {"__name__": "example", "x": np.ones((1, 3), np.float32)}
    for block in blocks:
        # The empty lines make a traceback point into the page.
        code = "\n" * text.count("\n", 0, block.start(1)) + block[1]
        exec(compile(code, ROOT / page, "exec"), names)
