import threading
import tracemalloc

import ml_dtypes
import numpy as np
import onnx
import pytest

import kernscope
from models import CASES, DENSE, MINILM, parse

X = np.array([[1, 2, 3], [4, 5, -6]], np.float32)
Y = [[4, 0], [0, 11]]


def identity(onnx_type):
    return parse(f"identity ({onnx_type}[] x) => ({onnx_type}[] y) {{ y = Identity(x) }}")


def test_minilm_agrees_with_onnx_runtime(device):
    case = np.load(MINILM / "case_1.npz")
    model = kernscope.Model(MINILM, device=device)
    outputs = model.run({port.name: case[port.name] for port in model.inputs})
    np.testing.assert_allclose(outputs["last_hidden_state"], case["last_hidden_state"], atol=1e-4)


def test_a_model_comes_from_a_file_a_folder_bytes_or_a_proto(tmp_path):
    file = tmp_path / "model.onnx"
    file.write_bytes(DENSE)
    for source in [file, str(file), tmp_path, DENSE, bytearray(DENSE), onnx.load(file)]:
        assert kernscope.Model(source, device="cpu").run({"x": X})["y"].tolist() == Y
    assert kernscope.Model(tmp_path, device="cpu").path == file


def test_ports_and_metadata_are_those_of_the_file():
    proto = onnx.load_from_string(DENSE)
    proto.producer_name = "writer"
    proto.model_version = 7
    onnx.helper.set_model_props(proto, {"labels": "cat\ndog"})
    model = kernscope.Model(proto, device="cpu")
    assert model.inputs == (kernscope.Port("x", np.dtype("float32"), ("batch", 3), False, False),)
    assert model.metadata == kernscope.Metadata("writer", "", "dense", "", "", "", 7, {"labels": "cat\ndog"})


@pytest.mark.parametrize(
    "array",
    [
        np.asfortranarray(X),
        np.repeat(X, 2, axis=1)[:, ::2],
        X[::-1, ::-1].copy()[::-1, ::-1],
        X.astype(">f4"),
        np.frombuffer(b"\0" + X.tobytes(), np.float32, offset=1).reshape(2, 3),
        X.astype(np.float64),
        X.astype(np.int64).tolist(),
        memoryview(X),
    ],
    ids=["fortran", "strided", "reversed", "big-endian", "unaligned", "float64", "list", "memoryview"],
)
def test_any_layout_gives_the_same_result(device, array):
    assert kernscope.Model(DENSE, device=device).run({"x": array})["y"].tolist() == Y


@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)])
def test_every_type_comes_back_as_it_went(device, shape):
    names = [
        "float16",
        "float32",
        "float64",
        "int8",
        "int16",
        "int32",
        "int64",
        "uint8",
        "uint16",
        "uint32",
        "uint64",
    ]
    narrow_names = ["float8_e4m3fn", "float8_e5m2", "float8_e8m0fnu", "float4_e2m1fn", "int4", "uint2"]
    for dtype in [*names, "bool", ml_dtypes.bfloat16, *(getattr(ml_dtypes, name) for name in narrow_names)]:
        array = np.broadcast_to(np.array(3, dtype), shape)
        np.testing.assert_array_equal(device.tensor(array).numpy(), array, strict=True)


def test_arrays_and_the_library_never_change_each_other(device):
    model = kernscope.Model(identity("float"), device=device)
    x = np.ones(4, np.float32)
    on_device = model.run_on_device({"x": x})["y"]
    on_host = model.run({"x": x})["y"]
    x[:] = 2
    on_device.numpy()[:] = 3
    assert on_host.tolist() == on_device.numpy().tolist() == [1] * 4

    constant = kernscope.Model(
        parse("c () => (float[2] y) <float[2] w = {1, 2}> { y = Identity(w) }"), device=device
    )
    constant.run({})["y"][:] = 0
    assert constant.run({})["y"].tolist() == [1, 2]


def test_a_shape_that_is_changed_in_place_gets_a_plan_of_its_own(device):
    model = kernscope.Model(
        parse("r (float[6] x, int64[2] s) => (float[] y) { y = Reshape(x, s) }"), device=device
    )
    inputs = {"x": X.ravel(), "s": np.array([2, 3])}
    assert model.run(inputs)["y"].shape == (2, 3)
    inputs["s"][:] = [3, 2]
    assert model.run(inputs)["y"].shape == (3, 2)


def test_numpy_copies_neither_a_dense_input_nor_an_output(device):
    model = kernscope.Model(identity("float"), device=device)
    x = np.ones(1 << 20, np.float32)
    tracemalloc.start()
    y = model.run({"x": x})["y"]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < x.nbytes / 10
    assert y.flags.writeable and y.flags.aligned


def test_sequences_and_optionals_are_lists_and_none(device):
    graph = """
        g (seq(float[]) items, optional(float[]) extra) => (seq(float[]) same, bool has) {
            same = Identity(items)
            has = OptionalHasElement(extra)
        }"""
    model = kernscope.Model(parse(graph), device=device)
    outputs = model.run({"items": [X, device.tensor(X[0])], "extra": None})
    assert [item.shape for item in outputs["same"]] == [(2, 3), (3,)]
    assert not outputs["has"]
    assert model.run({"items": [], "extra": X}) == {"same": [], "has": True}


def test_tensors_stay_on_the_device_between_runs(device):
    double = kernscope.Model(parse("d (float[] x) => (float[] y) { y = Add(x, x) }"), device=device)
    state = device.tensor(X)
    with device.profile() as profile:
        for _ in range(3):
            state = double.run_on_device({"x": state})["y"]
    assert not {"upload", "download"} & {span["activity"] for span in profile.to_dict()["spans"]}
    np.testing.assert_array_equal(state, 8 * X)


def test_kept_tensors_are_outputs_that_can_be_asked_for_alone():
    model = kernscope.Model(DENSE, device="cpu", keep="product")
    assert list(model.run({"x": X})) == ["y", "product"]
    assert list(model.run({"x": X}, outputs=["product"])) == ["product"]


def test_threads_share_a_model(device):
    model = kernscope.Model(DENSE, device=device)
    results = {}

    def run(factor):
        results[factor] = [model.run({"x": X * factor})["y"].tolist() for _ in range(20)]

    threads = [threading.Thread(target=run, args=[factor]) for factor in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {factor: [np.multiply(Y, factor).tolist()] * 20 for factor in range(4)}


@pytest.mark.parametrize(
    ("inputs", "error", "message"),
    [
        (
            {"x": X.T},
            kernscope.InvalidError,
            r"input 'x' is f32\[3, 2\], but the model takes f32\[batch, 3\]",
        ),
        ({"x": X.astype(np.uint8)}, ValueError, "input 'x' is u8"),
        ({"x": X.astype(np.float64) * 1e300}, ValueError, "does not fit the f32"),
        ({"x": X.astype(np.complex64)}, kernscope.UnsupportedError, "input 'x': .* complex64"),
        ({"x": [[1], [2, 3]]}, kernscope.InvalidError, "input 'x'"),
        ({"x": None}, kernscope.InvalidError, "'x'"),
        ({"z": X}, kernscope.InvalidError, "'z'"),
        (X, TypeError, "a dict by name"),
    ],
)
def test_a_wrong_input_is_named(inputs, error, message):
    with pytest.raises(error, match=message):
        kernscope.Model(DENSE, device="cpu").run(inputs)


def test_each_failure_has_its_class(gpu):
    with pytest.raises(OSError, match=r"missing\.onnx") as missing:
        kernscope.Model(CASES / "missing.onnx", device="cpu")
    assert missing.type is kernscope.FileError
    with pytest.raises(kernscope.InvalidError, match="ONNX"):
        kernscope.Model(b"not a model", device="cpu")
    with pytest.raises(kernscope.UnsupportedError, match="Unheard"):
        kernscope.Model(parse("g (float x) => (float y) { y = com.example.Unheard(x) }"), device="cpu")
    with pytest.raises(kernscope.NoDeviceError):
        kernscope.Device("no such adapter")
    with pytest.raises(kernscope.InvalidError, match="another device"):
        kernscope.Model(DENSE, device="cpu").run({"x": gpu.tensor(X)})
