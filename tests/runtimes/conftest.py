"""The files that the command writes, in ONNX's reference evaluator and in ONNX Runtime."""

import os
import subprocess

import pytest


@pytest.fixture
def kernscope(tmp_path):
    """Runs the command on the CPU in the test's folder, and checks its exit status."""

    def run(arguments, status=0):
        words = [os.environ["KERNSCOPE"], *arguments.split(), "--device", "cpu"]
        result = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert result.returncode == status, result.stdout + result.stderr
        return result

    return run
