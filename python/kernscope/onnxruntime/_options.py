"""The options of sessions and runs. Those that only tune ONNX Runtime are kept, and have no effect."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum

from .._errors import UnsupportedError
from .._options import FilePath

# The entries that change ONNX Runtime's results or the format of its files, unless they have this value.
_NEUTRAL_VALUES = {
    "ep.context_enable": "0",
    "mlas.enable_gemm_fastmath_arm64_bfloat16": "0",
    "optimization.enable_cast_chain_elimination": "0",
    "optimization.enable_gelu_approximation": "0",
    "session.enable_quant_qdq_cleanup": "0",
    "session.load_model_format": "ONNX",
    "session.save_model_format": "ONNX",
    "session.set_denormal_as_zero": "0",
}


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass(slots=True, eq=False)
class SessionOptions:
    """As in ONNX Runtime, setting an attribute that does not exist is an error."""

    enable_profiling: bool = False
    """Records the kernels of each run, until `InferenceSession.end_profiling`."""
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: FilePath = ""
    """Gets a plain copy of the model, since Kernscope optimises only as it plans."""

    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    inter_op_num_threads: int = 0
    intra_op_num_threads: int = 0
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True

    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _named_sizes: dict[str, int] = field(default_factory=dict, init=False, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        if value != _NEUTRAL_VALUES.get(key, value):
            raise _refusal(f"the entry {key}={value}")
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Fixes a named dimension, so that inputs of another size are refused."""
        self._named_sizes[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        """Does nothing, since every plan is made for fixed sizes."""

    def add_initializer(self, name: str, value: object) -> None:
        raise _refusal(f"replacing the weight {name!r}")

    def add_external_initializers(self, names: Sequence[str], values: Sequence[object]) -> None:
        raise _refusal("replacing the model's external weights")

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[object], lengths: Sequence[int]
    ) -> None:
        raise _refusal("replacing the model's external weights")

    def register_custom_ops_library(self, path: FilePath) -> None:
        raise UnsupportedError(
            f"Kernscope cannot load the library {str(path)!r}; add the ops with Device.register"
        )


@dataclass(slots=True, eq=False)
class RunOptions:
    terminate: bool = False
    """Makes the runs that have yet to start fail."""

    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False

    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def add_active_adapter(self, adapter: object) -> None:
        raise _refusal("a LoRA adapter")


def _entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise RuntimeError(f"the options have no entry {key!r}")
    return entries[key]


def _refusal(what: str) -> UnsupportedError:
    return UnsupportedError(f"{what} would change the results, and Kernscope cannot honour it")
