import inspect

import numpy as np
import pytest

import kernscope
from models import DENSE, LOGARITHM

X = np.arange(1, 7, dtype=np.float32).reshape(2, 3)


def next_line():
    return f"{__file__}:{inspect.currentframe().f_back.f_lineno + 1}"


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (2 - x) * x / 4 + 1 / x,
        lambda x: abs(-x) ** 2,
        lambda x: x @ x.transpose(),
        lambda x: X.T @ (X + x),
        lambda x: np.float32(3) * x,
        lambda x: x.sum() + x.mean(0) * x.max(1, keepdims=True) - x.min((0, -1)),
        lambda x: x.reshape(3, -1)[::-2, 1],
        lambda x: x[..., 1:][-1],
        lambda x: x[5:].reshape(np.array([3, 0])).transpose(),
        lambda x: x * float(x.max()) + int(x.argmax()),
        lambda x: x.argmax(1) + x.argmax(),
        lambda x: x.astype(np.int32) * 3,
    ],
)
def test_tensors_compute_as_arrays_do(device, function):
    result = function(device.tensor(X))
    assert isinstance(result, kernscope.Tensor)
    np.testing.assert_allclose(result.numpy(), function(X), rtol=1e-6, strict=True)


def test_integers_are_never_truncated_in_silence(device):
    whole = device.tensor([1, 2])
    for mistake in [lambda: whole / 2, lambda: whole * 0.5]:
        with pytest.raises(kernscope.InvalidError):
            mistake()


def test_what_a_tensor_cannot_do_is_refused():
    x = kernscope.shared_device("cpu").tensor(X)
    with pytest.raises(TypeError, match="not list"):
        _ = x * [1, 2, 3]
    with pytest.raises(TypeError, match="numpy"):
        _ = x != 0


def test_a_profile_names_the_python_line_of_each_kernel(device):
    model = kernscope.Model(DENSE, device=device)
    x = device.tensor(X)
    with device.profile() as profile:
        with device.scope("network"):
            model_line = next_line()
            y = model.run_on_device({"x": x})["y"]
        eager_line = next_line()
        z = y.softmax()
    assert [(kernel.name, kernel.layer, kernel.caller) for kernel in profile.kernels] == [
        ("MatMul+Relu", "network", model_line),
        ("Softmax", "", eager_line),
    ]
    assert profile.new_tensors == 2
    assert profile.kernels[1].bytes_added == z.numpy().nbytes
    assert "test_device.py" in profile.to_text(width=200)


def test_profiles_nest_and_survive_an_error(device):
    x = device.tensor(X)
    with device.profile() as outer:
        x.exp()
        with device.time() as times:
            x.log()
        with pytest.raises(ZeroDivisionError), device.profile() as failed, device.scope("lost"):
            x.sqrt()
            raise ZeroDivisionError
    assert [kernel.name for kernel in outer.kernels] == ["Exp", "Log", "Sqrt"]
    assert 0 < times.wall_ms <= outer.wall_ms
    with pytest.raises(kernscope.InvalidError, match="no results"):
        failed.to_text()


def test_memory_follows_the_life_of_a_tensor():
    device = kernscope.Device("cpu")
    x = device.tensor(X)
    assert (device.memory().tensors, device.memory().bytes_in_use) == (1, X.nbytes)
    del x
    assert (device.memory().tensors, device.memory().bytes_in_use) == (0, 0)


def test_debug_mode_logs_each_kernel_and_names_the_line_of_a_nan(device):
    x = device.tensor([1.0, -1.0])
    lines = []
    with device.debug(log=lines.append):
        line = next_line()
        x.log()
    x.log().numpy()
    assert len(lines) == 2
    assert lines[0].startswith("Log")
    assert lines[1].startswith("warning: Found NaN") and lines[1].endswith(line)


def test_debug_mode_can_raise(device, capsys):
    model = kernscope.Model(LOGARITHM, device=device)
    with pytest.raises(kernscope.NotFiniteError, match="logged"), device.debug("raise"):
        model.run({"x": [1.0]})
    assert "Log" in capsys.readouterr().err
    assert np.isnan(model.run({"x": [1.0]})["y"])


def test_the_first_adapter_is_the_gpu(gpu):
    assert kernscope.adapters()[0].name == gpu.name
    assert kernscope.Device("gpu", portable=True).name == f"{gpu.name}, portable"


def test_models_with_no_device_share_the_gpu_unless_it_is_a_software_driver(gpu):
    is_software = kernscope.adapters()[0].kind == "software"
    expected = kernscope.shared_device("cpu") if is_software else gpu
    assert kernscope.Model(DENSE).device is expected
    assert kernscope.shared_device() is expected
