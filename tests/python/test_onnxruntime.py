"""`kernscope.onnxruntime`. Tests that take `ort` must also hold for ONNX Runtime itself."""

import json
import queue

import numpy as np
import onnx
import onnxruntime
import pytest

import kernscope
import kernscope.onnxruntime as drop_in
from models import DENSE, MINILM, parse

X = np.float32([[1, 2, 3]])
Y = [[4, 0]]

VARIED = parse("""
    varied (float[n, 2] x, float[2] bias, int64 rate, optional(float[2]) extra, seq(float[2]) items)
        => (float[n, 2] sum, int64[1] rates, bool has_extra, seq(float[2]) longer) <float[2] bias = {1, 2}> {
        sum = Add(x, bias)
        one = Constant<value = int64[1] {1}>()
        rates = Reshape(rate, one)
        has_extra = OptionalHasElement(extra)
        longer = SequenceInsert(items, bias)
    }""")
FEED = {"x": np.float32([[1, 1]]), "rate": np.array(8000), "items": [np.float32([0, 0])]}
STEP = parse("""
    step (float[2] state) => (float[2] next, float[2] negated) {
        next = Add(state, state)
        negated = Neg(state)
    }""")


@pytest.fixture(params=[drop_in, onnxruntime], ids=["kernscope", "real"])
def ort(request):
    return request.param


def exceptions(ort):
    return ort.capi.onnxruntime_pybind11_state


def session_of(ort, model, options=None):
    return ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def save_with_external_data(path):
    model = onnx.load_from_string(DENSE)
    weight = model.graph.initializer[0]
    weight.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(weight), weight.name))
    onnx.save(model, path, save_as_external_data=True, location="weights", size_threshold=0)


@pytest.mark.parametrize("model", [VARIED, MINILM / "model.onnx"], ids=["varied", "minilm"])
def test_a_session_describes_its_model_as_the_real_one_does(model):
    def description(session):
        groups = session.get_inputs(), session.get_outputs(), session.get_overridable_initializers()
        metadata = session.get_modelmeta()
        ports = [[(arg.name, arg.type, arg.shape) for arg in group] for group in groups]
        return (
            ports,
            metadata.producer_name,
            metadata.graph_name,
            session.get_providers(),
            session.get_provider_options(),
        )

    assert description(session_of(drop_in, model)) == description(session_of(onnxruntime, model))


def test_metadata(ort):
    model = onnx.load_from_string(DENSE)
    model.model_version = 7
    model.doc_string = "A layer."
    onnx.helper.set_model_props(model, {"characters": "a\nß"})
    metadata = session_of(ort, model.SerializeToString()).get_modelmeta()
    assert (metadata.version, metadata.description) == (7, "A layer.")
    assert metadata.custom_metadata_map == {"characters": "a\nß"}


def test_outputs_come_in_the_order_that_is_asked_for(ort):
    session = session_of(ort, VARIED)
    for every in None, []:
        total, rates, has_extra, longer = session.run(every, FEED)
        assert (total.tolist(), rates.tolist(), bool(has_extra)) == ([[2, 3]], [8000], False)
        assert [item.tolist() for item in longer] == [[0, 0], [1, 2]]
    assert [x.tolist() for x in session.run(["rates", "sum", "rates"], FEED)] == [[8000], [[2, 3]], [8000]]


@pytest.mark.parametrize(
    ("change", "output", "expected"),
    [
        ({"x": [[3, 4]]}, "sum", [[4, 6]]),
        ({"x": np.float32([[1, 2], [3, 4]]).T}, "sum", [[2, 5], [3, 6]]),
        ({"x": np.zeros((0, 2), np.float32)}, "sum", []),
        ({"bias": np.float32([5, 5])}, "sum", [[6, 6]]),
        ({"rate": np.array([16000])}, "rates", [16000]),
        ({"extra": None}, "has_extra", False),
        ({"extra": np.float32([0, 0])}, "has_extra", True),
    ],
)
def test_the_forms_of_an_input(ort, change, output, expected):
    assert session_of(ort, VARIED).run([output], FEED | change)[0].tolist() == expected


@pytest.mark.parametrize(
    "change", [{"x": np.ones((1, 2))}, {"x": np.float32([1, 2])}, {"x": np.float32([[1, 2, 3]])}, {"y": X}]
)
def test_a_wrong_input_is_an_invalid_argument(ort, change):
    with pytest.raises(exceptions(ort).InvalidArgument):
        session_of(ort, VARIED).run(None, FEED | change)


def test_other_errors_have_the_same_types(ort, tmp_path):
    session = session_of(ort, DENSE)
    with pytest.raises(ValueError, match="'x'"):
        session.run(None, {})
    with pytest.raises(exceptions(ort).InvalidArgument, match="nothing"):
        session.run(["nothing"], {"x": X})
    with pytest.raises(TypeError):
        session.run("y", {"x": X})
    with pytest.raises(exceptions(ort).NoSuchFile, match="absent"):
        session_of(ort, tmp_path / "absent.onnx")
    with pytest.raises(exceptions(ort).InvalidProtobuf):
        session_of(ort, b"not a model")
    with pytest.raises(AttributeError):
        ort.SessionOptions().intra_op_threads = 1
    options = ort.RunOptions()
    options.terminate = True
    with pytest.raises(exceptions(ort).Fail, match="terminate"):
        session.run(None, {"x": X}, options)


def test_the_options_and_their_defaults_are_the_real_ones():
    for kind in "SessionOptions", "RunOptions":
        real = getattr(onnxruntime, kind)()
        ours = getattr(drop_in, kind)()
        for name in dir(real):
            if not name.startswith("_") and not callable(value := getattr(real, name)):
                assert getattr(ours, name) == getattr(value, "value", value)
    for kind in "GraphOptimizationLevel", "ExecutionMode", "ExecutionOrder":
        real = {name: member.value for name, member in getattr(onnxruntime, kind).__members__.items()}
        assert getattr(drop_in, kind).__members__ == real
    assert drop_in.__version__ == onnxruntime.__version__


def test_tuning_changes_nothing(ort):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("session.set_denormal_as_zero", "0")
    assert options.get_session_config_entry("session.intra_op.allow_spinning") == "0"
    assert session_of(ort, DENSE, options).run(None, {"x": X})[0].tolist() == Y


@pytest.mark.parametrize(
    "change",
    [
        lambda options: options.add_session_config_entry("optimization.enable_gelu_approximation", "1"),
        lambda options: options.add_initializer("w", drop_in.OrtValue.ortvalue_from_numpy(X)),
        lambda options: options.add_external_initializers(["w"], [drop_in.OrtValue.ortvalue_from_numpy(X)]),
        lambda options: options.register_custom_ops_library("ops.so"),
        lambda _: drop_in.RunOptions().add_active_adapter(None),
        lambda _: drop_in.set_seed(1),
    ],
)
def test_what_would_change_the_results_is_refused(change):
    with pytest.raises(kernscope.UnsupportedError):
        change(drop_in.SessionOptions())


def test_a_fixed_dimension_is_reported_and_held_to(ort):
    options = ort.SessionOptions()
    options.add_free_dimension_override_by_name("batch", 2)
    session = session_of(ort, DENSE, options)
    assert session.get_inputs()[0].shape == [2, 3]
    with pytest.raises(exceptions(ort).InvalidArgument):
        session.run(None, {"x": X})


def test_the_optimised_file_gives_the_same_results(ort, tmp_path):
    save_with_external_data(tmp_path / "model.onnx")
    for source in DENSE, tmp_path / "model.onnx":
        options = ort.SessionOptions()
        options.optimized_model_filepath = str(tmp_path / "optimised.onnx")
        session_of(ort, source, options)
        assert session_of(ort, tmp_path / "optimised.onnx").run(None, {"x": X})[0].tolist() == Y


def test_a_copy_that_would_lack_its_weights_is_refused(tmp_path):
    save_with_external_data(tmp_path / "model.onnx")
    (tmp_path / "elsewhere").mkdir()
    options = drop_in.SessionOptions()
    options.optimized_model_filepath = tmp_path / "elsewhere/optimised.onnx"
    with pytest.raises(kernscope.UnsupportedError, match="same folder"):
        drop_in.InferenceSession(tmp_path / "model.onnx", options)
    assert list((tmp_path / "elsewhere").iterdir()) == []


def test_a_model_loads_and_compares_through_the_links_of_the_hubs_cache(ort, tmp_path):
    for folder in "blobs", "snapshots/main":
        (tmp_path / folder).mkdir(parents=True)
    save_with_external_data(tmp_path / "blobs/model.onnx")
    for name, blob in ("model.onnx", "a1"), ("weights", "b2"):
        (tmp_path / "blobs" / name).rename(tmp_path / "blobs" / blob)
        (tmp_path / "snapshots/main" / name).symlink_to(f"../../blobs/{blob}")
    model = tmp_path / "snapshots/main/model.onnx"
    assert session_of(ort, model).run(None, {"x": X})[0].tolist() == Y
    assert kernscope.compare(model, {"x": X}, against="onnxruntime", device="cpu")


def test_a_profile_is_a_list_of_events(ort, tmp_path):
    options = ort.SessionOptions()
    options.enable_profiling = True
    options.profile_file_prefix = str(tmp_path / "profile")
    session = session_of(ort, STEP, options)
    for _ in range(2):
        session.run(None, {"state": np.float32([1, 2])})
    events = json.loads((tmp_path / session.end_profiling()).read_text())
    names = [event["name"] for event in events]
    assert names.count("model_run") == names.count("negated_kernel_time") == 2
    assert session_of(ort, STEP).end_profiling() == ""


def test_an_asynchronous_run_calls_back(ort):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 2
    session = session_of(ort, DENSE, options)
    results = queue.Queue()
    session.run_async(["y"], {"x": X}, lambda *result: results.put(result), "mine")
    outputs, user_data, error = results.get(timeout=300)
    assert (outputs[0].tolist(), user_data, error) == (Y, "mine", "")
    session.run_async(["y"], {"x": X.T}, lambda *result: results.put(result), "mine")
    outputs, _, error = results.get(timeout=300)
    assert (outputs, bool(error)) == ([], True)


def test_a_provider_that_is_lacking_is_passed_over(ort):
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        session = ort.InferenceSession(DENSE, providers=[("CUDAExecutionProvider", {"device_id": 0})])
    assert session.get_providers() == ["CPUExecutionProvider"]


def test_kernscopes_provider_chooses_the_device():
    session = drop_in.InferenceSession(DENSE, providers=[("KernscopeExecutionProvider", {"device": "gpu"})])
    assert session.kernscope_model.device.is_gpu
    session.set_providers(["KernscopeExecutionProvider"], [{"device": "cpu"}])
    assert not session.kernscope_model.device.is_gpu
    assert session.run(None, {"x": X})[0].tolist() == Y
    with pytest.raises(ValueError, match="no option 'devise'"):
        session.set_providers([("KernscopeExecutionProvider", {"devise": "cpu"})])
    with pytest.raises(ValueError, match="provider_options"):
        session.set_providers(["CPUExecutionProvider"], [{}, {}])


def test_a_value_on_the_host_shares_its_array(ort):
    x = X.copy()
    value = ort.OrtValue.ortvalue_from_numpy(x)
    assert (value.shape(), value.data_type(), value.element_type()) == ([1, 3], "tensor(float)", 1)
    assert (value.device_name(), value.data_ptr(), value.tensor_size_in_bytes()) == ("cpu", x.ctypes.data, 12)
    value.update_inplace(2 * X)
    assert x.tolist() == np.from_dlpack(value).tolist() == [[2, 4, 6]]
    session = session_of(ort, DENSE)
    assert session.run(None, {"x": value})[0].tolist() == [[8, 0]]
    assert session.run_with_ort_values(["y"], {"x": value})[0].numpy().tolist() == [[8, 0]]


def test_a_binding_reads_and_writes_memory_by_its_address(ort):
    session = session_of(ort, STEP)
    state = np.float32([1, 2])
    result = np.empty(2, np.float32)
    binding = session.io_binding()
    binding.bind_input("state", "cpu", 0, np.float32, state.shape, state.ctypes.data)
    binding.bind_output("negated")
    binding.bind_output("next", "cpu", 0, onnx.TensorProto.FLOAT, result.shape, result.ctypes.data)
    session.run_with_iobinding(binding)
    first = binding.copy_outputs_to_cpu()
    state[:] = result
    session.run_with_iobinding(binding)
    assert result.tolist() == [4, 8]
    assert [x.tolist() for x in first] == [[-1, -2], [2, 4]]
    assert [value.numpy().tolist() for value in binding.get_outputs()] == [[-2, -4], [4, 8]]
    with pytest.raises(RuntimeError, match="nothing"):
        binding.bind_cpu_input("nothing", state)
    binding.clear_binding_outputs()
    with pytest.raises(RuntimeError, match="output"):
        session.run_with_iobinding(binding)


def test_an_output_that_does_not_fit_its_buffer_is_not_written():
    session = drop_in.InferenceSession(DENSE)
    memory = np.zeros(4, np.float32)
    binding = session.io_binding()
    binding.bind_cpu_input("x", X)
    binding.bind_output("y", "cpu", 0, np.float32, [1, 1], memory.ctypes.data)
    with pytest.raises(ValueError, match=r"output 'y': float32\[1, 2\] does not fit"):
        session.run_with_iobinding(binding)
    assert not memory.any()
    with pytest.raises(kernscope.UnsupportedError, match="address on 'cuda'"):
        binding.bind_input("x", "cuda", 0, np.float32, X.shape, X.ctypes.data)


def test_bound_values_stay_on_the_device(device):
    session = drop_in.InferenceSession(STEP, providers=[("KernscopeExecutionProvider", {"device": device})])
    negated = session.create_ortvalue_from_shape_and_type([2], np.float32, "webgpu")
    binding = session.io_binding()
    binding.bind_output("next", "cuda")
    binding.bind_ortvalue_output("negated", negated)
    state = drop_in.OrtValue.ortvalue_from_numpy(np.float32([1, 2]), "cuda", 0)
    for _ in range(3):
        binding.bind_ortvalue_input("state", state)
        session.run_with_iobinding(binding)
        state = binding.get_outputs()[0]
    assert (state.device_name(), state.numpy().tolist(), negated.numpy().tolist()) == (
        "cuda",
        [8, 16],
        [-4, -8],
    )
    with pytest.raises(kernscope.UnsupportedError, match="no address"):
        state.data_ptr()
