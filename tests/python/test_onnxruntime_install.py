"""`install()`, each time in an interpreter of its own."""

import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

PRELUDE = """
import sys
import numpy as np
import kernscope, kernscope.onnxruntime
from models import DENSE

X = np.float32([[1, 2, 3]])
"""


def run(program, *arguments):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(program), *arguments]
    done = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize("earlier", ["nothing", "the real one"])
def test_imports_give_the_drop_in_and_a_comparison_still_gets_the_real_one(earlier):
    done = run(
        """
        if sys.argv[1] == "the real one":
            import onnxruntime
        kernscope.onnxruntime.install("cpu")
        kernscope.onnxruntime.install("cpu")
        import onnxruntime
        from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
        assert onnxruntime is kernscope.onnxruntime and issubclass(InvalidArgument, kernscope.InvalidError)
        session = onnxruntime.InferenceSession(DENSE, providers=["CPUExecutionProvider"])
        assert session.kernscope_model.device.name == "cpu"

        # The drop-in is out of order from here on, so only the real one can answer.
        onnxruntime.InferenceSession = None
        assert kernscope.compare(session.kernscope_model, {"x": X}, against="onnxruntime")
        assert sys.modules["onnxruntime"] is kernscope.onnxruntime
        """,
        earlier,
    )
    assert ("imported before install()" in done.stderr) == (earlier == "the real one")


def test_the_real_packages_tools_work_on_our_sessions(tmp_path):
    run(
        """
        kernscope.onnxruntime.install("cpu")
        import onnxruntime
        from onnxruntime.capi._pybind_state import quantize_matmul_4bits
        from onnxruntime.quantization import quantize_static

        class Samples:
            batches = iter([{"x": X}, {"x": -X}])
            def get_next(self):
                return next(self.batches, None)

        source, quantised = sys.argv[1:]
        open(source, "wb").write(DENSE)
        quantize_static(source, quantised, Samples())
        [y] = onnxruntime.InferenceSession(quantised).run(None, {"x": X})
        np.testing.assert_allclose(y, [[4, 0]], atol=0.1)
        """,
        tmp_path / "model.onnx",
        tmp_path / "quantised.onnx",
    )


def test_the_drop_in_needs_only_numpy():
    done = run(
        """
        sys.path[:] = [folder for folder in sys.path if "site-packages" not in folder]
        kernscope.onnxruntime.install("cpu")
        from onnxruntime import InferenceSession
        session = InferenceSession(DENSE)
        print(session.run(None, {"x": X})[0].tolist())
        try:
            kernscope.compare(session.kernscope_model, {"x": X}, against="onnxruntime")
        except ImportError as error:
            print(error)
        import onnxruntime
        assert onnxruntime is kernscope.onnxruntime
        """
    )
    output, error = done.stdout.splitlines()
    assert output == "[[4.0, 0.0]]"
    assert 'against="onnxruntime" needs the package onnxruntime' in error
