"""ONNX's `Backend` interface, for `BackendTest` and tools that take a backend. It needs the package onnx.

The module itself can be passed as the backend, as in `onnx.backend.test.BackendTest(kernscope.backend)`.
"""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend.base import Backend, BackendRep, namedtupledict

from ._device import adapters
from ._errors import InvalidError, UnsupportedError
from ._model import Model

# The interface has only these two kinds of device, so `CUDA` stands for a GPU of any make.
_DEVICES = {"CPU": "cpu", "CUDA": "gpu", "GPU": "gpu"}


class KernscopeRep(BackendRep):
    """A model that is ready to run."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._outputs_type = namedtupledict("Outputs", [port.name for port in model.outputs])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:  # noqa: ANN401
        """`inputs` are a dict by name, a list in order, or one array. Outputs go by position or name."""
        outputs = self.model.run(self._by_name(inputs))
        return self._outputs_type(*(outputs[port.name] for port in self.model.outputs))

    def _by_name(self, inputs: object) -> Mapping[str, Any]:
        if isinstance(inputs, Mapping):
            return inputs
        values = inputs if isinstance(inputs, list | tuple) else [inputs]
        names = [port.name for port in self.model.inputs]
        if len(values) != len(names):
            raise InvalidError(f"the model takes {len(names)} inputs, {names}, but was given {len(values)}")
        return dict(zip(names, values, strict=True))


class KernscopeBackend(Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        name = _DEVICES.get(device.removesuffix(":0"))
        return name == "cpu" or (name == "gpu" and _has_gpu())

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:  # noqa: ANN401
        """Whether Kernscope has the model's operators, and the types of its inputs and outputs."""
        try:
            cls.prepare(model, device, **kwargs)
        except UnsupportedError:
            return False
        return True

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> KernscopeRep:  # noqa: ANN401
        """Of `kwargs`, it reads only `precision` and `keep_f32`. The test runner passes its own too."""
        name = _DEVICES.get(device.removesuffix(":0"))
        if name is None:
            raise UnsupportedError(f"the device is one of {', '.join(_DEVICES)}, not {device!r}")
        precision = kwargs.get("precision")
        return KernscopeRep(
            Model(model, device=name, precision=precision, keep_f32=kwargs.get("keep_f32", ()))
        )

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,  # noqa: ANN401
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,  # noqa: ANN401
    ) -> tuple[Any, ...]:
        """Runs one node, in ONNX's newest opset unless `opset_version` names another."""
        names = [name for name in node.input if name]
        if not isinstance(inputs, Mapping):
            if len(inputs) != len(names):
                raise InvalidError(
                    f"the node takes {len(names)} inputs, {names}, but was given {len(inputs)}"
                )
            inputs = dict(zip(names, inputs, strict=True))
        graph = onnx.helper.make_graph(
            [node],
            node.op_type,
            [_port_for(name, value) for name, value in inputs.items()],
            [onnx.ValueInfoProto(name=name) for name in node.output if name],
        )
        versions = {node.domain: 1, "": kwargs.get("opset_version", onnx.defs.onnx_opset_version())}
        opsets = [onnx.helper.make_opsetid(domain, version) for domain, version in versions.items()]
        return cls.prepare(onnx.helper.make_model(graph, opset_imports=opsets), device, **kwargs).run(inputs)


@functools.cache
def _has_gpu() -> bool:
    """The test runner asks once for each of its thousands of cases."""
    return bool(adapters())


def _port_for(name: str, value: object) -> onnx.ValueInfoProto:
    """A list of arrays is a sequence. The port leaves the type and the shape to its value."""
    if isinstance(value, list) and all(isinstance(item, np.ndarray) for item in value):
        return onnx.helper.make_tensor_sequence_value_info(name, onnx.TensorProto.UNDEFINED, None)
    return onnx.ValueInfoProto(name=name)


is_compatible = KernscopeBackend.is_compatible
prepare = KernscopeBackend.prepare
run_model = KernscopeBackend.run_model
run_node = KernscopeBackend.run_node
supports_device = KernscopeBackend.supports_device
