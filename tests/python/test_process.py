"""Ctrl-C, forks and exits, each in an interpreter of its own."""

import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

PRELUDE = """
import os, signal, threading, time
import numpy as np
import kernscope
from models import DENSE

# A shell starts a background job with Ctrl-C ignored, and Python then installs no handler.
signal.signal(signal.SIGINT, signal.default_int_handler)

X = np.float32([[1, 2, 3]])
ZEROS = np.zeros((512, 512), np.float32)

def when_busy(device, action):
    '''Acts from another thread, which can only happen if the work has let go of the GIL.'''
    idle = device.memory().peak_bytes
    def watch():
        while device.memory().peak_bytes <= idle:
            time.sleep(0.01)
        action()
    threading.Thread(target=watch).start()

def press_ctrl_c():
    os.kill(os.getpid(), signal.SIGINT)
"""


def output_of(program):
    """The program must end well and in silence. The limit is only there to end a hang."""
    code = PRELUDE + textwrap.dedent(program)
    done = subprocess.run(
        [sys.executable, "-W", "ignore::DeprecationWarning", "-c", code],
        cwd=Path(__file__).parent,
        capture_output=True,
        text=True,
        timeout=300,
    )
    errors = [line for line in done.stderr.splitlines() if not line.startswith("note: ")]
    assert (done.returncode, errors) == (0, [])
    return done.stdout.splitlines()


@pytest.mark.parametrize("name", ["cpu", "gpu"])
def test_ctrl_c_stops_work_that_would_not_end_and_leaves_the_model_usable(name):
    program = f"""
        model = kernscope.Model(DENSE, device="{name}")
        when_busy(model.device, press_ctrl_c)
        try:
            kernscope.bench(model, {{"x": X}}, seconds=1e6)
        except KeyboardInterrupt:
            print(model.run({{"x": X}})["y"])
    """
    assert output_of(program) == ["[[4. 0.]]"]


def test_ctrl_c_stops_a_generation_and_leaves_the_model_usable():
    program = """
        from models import EXPORTS
        model = kernscope.LanguageModel(EXPORTS / "chat", device="cpu")
        when_busy(model.device, press_ctrl_c)
        try:
            kernscope.bench(model, prompt="Hi", seconds=1e6)
        except KeyboardInterrupt:
            print(len(list(model.generate("Hi"))))
    """
    assert output_of(program) == ["12"]


def test_ctrl_c_stops_one_long_kernel():
    program = """
        device = kernscope.Device("cpu")
        # Integers so large that they wrap are multiplied one at a time, which would take hours.
        large = device.tensor(np.full((4096, 4096), 2**30, np.int32))
        when_busy(device, press_ctrl_c)
        try:
            large @ large
        except KeyboardInterrupt:
            print(device.memory().tensors)
    """
    assert output_of(program) == ["1"]


def test_ctrl_c_stops_a_download_that_has_stalled(tmp_path):
    program = f"""
        import socket
        server = socket.create_server(("127.0.0.1", 0))
        os.environ.update(
            HF_ENDPOINT=f"http://127.0.0.1:{{server.getsockname()[1]}}",
            HF_HOME={str(tmp_path)!r},
            HF_HUB_ETAG_TIMEOUT="100000",
            HF_HUB_OFFLINE="0",
            NO_PROXY="127.0.0.1",
        )
        connections = []
        threading.Thread(target=lambda: (connections.append(server.accept()), press_ctrl_c())).start()
        try:
            kernscope.Model("hf:owner/repo", device="cpu")
        except KeyboardInterrupt:
            print("stopped")
    """
    assert output_of(program) == ["stopped"]


def test_a_forked_child_keeps_the_cpu_and_is_told_that_the_gpu_is_gone():
    program = """
        on_gpu = kernscope.Model(DENSE, device="gpu")
        on_cpu = kernscope.Model(DENSE, device="cpu")
        rows = np.repeat(X, 10000, axis=0)
        kept = on_gpu.run_on_device({"x": rows})["y"]
        on_cpu.run({"x": rows})
        if os.fork() == 0:
            print(on_cpu.run({"x": rows})["y"][-1])
            for attempt in [kept.numpy, lambda: on_gpu.run({"x": X}), lambda: kernscope.Device("gpu")]:
                try:
                    attempt()
                except kernscope.DeviceError as error:
                    print("spawn" in str(error))
            del kept, on_gpu
        else:
            _, status = os.wait()
            print(status, kept.numpy()[-1])
    """
    assert output_of(program) == [
        "[4. 0.]",
        "True",
        "True",
        "True",
        "0 [4. 0.]",
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="it hides Vulkan's drivers")
def test_a_forked_child_keeps_the_default_device_on_a_machine_with_no_adapter(monkeypatch):
    monkeypatch.setenv("VK_DRIVER_FILES", "none.json")
    program = """
        kernscope.Model(DENSE)
        if os.fork() == 0:
            print(kernscope.Model(DENSE).device.name)
        else:
            os.wait()
    """
    assert output_of(program) == ["cpu"]


def test_a_child_that_was_forked_before_any_use_has_the_gpu():
    program = """
        import multiprocessing
        def run(_):
            return kernscope.Model(DENSE, device="gpu").run({"x": X})["y"]
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(pool.map(run, [0])[0])
    """
    assert output_of(program) == ["[[4. 0.]]"]


@pytest.mark.parametrize("name", ["cpu", "gpu"])
def test_the_interpreter_exits_cleanly_in_the_middle_of_work(name):
    program = f"""
        model = kernscope.Model(DENSE, device="{name}")
        is_busy = threading.Event()
        when_busy(model.device, is_busy.set)
        threading.Thread(target=lambda: kernscope.bench(model, {{"x": X}}, seconds=1e6), daemon=True).start()
        is_busy.wait()
        square = model.device.tensor(ZEROS)
        never_read = square @ square
        never_closed = model.device.profile().__enter__()
        print("done")
    """
    assert output_of(program) == ["done"]
