"""`InferenceSession`."""

import os
import shutil
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from numpy.typing import DTypeLike

from .._errors import FileError, KernscopeError, UnsupportedError
from .._model import Model, Port
from .._options import FilePath
from . import _providers
from ._binding import IOBinding
from ._description import ModelMetadata, NodeArg
from ._exceptions import Fail, InvalidArgument, InvalidProtobuf, translated
from ._feed import FeedRules
from ._options import RunOptions, SessionOptions
from ._profiling import Trace
from ._providers import ProviderOptions, Providers, Settings
from ._values import HOST, OrtValue

UserData = TypeVar("UserData")


class InferenceSession:
    """A model on Kernscope's device. Any number of threads can run it."""

    def __init__(
        self,
        path_or_bytes: FilePath | bytes,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[ProviderOptions] | None = None,
        **tuning: object,
    ) -> None:
        if not isinstance(path_or_bytes, str | os.PathLike | bytes):
            raise TypeError(f"a model is a path or bytes, not {type(path_or_bytes).__name__}")
        # These two are private in ONNX Runtime too, but programs such as optimum read them.
        self._model_path = None if isinstance(path_or_bytes, bytes) else os.fspath(path_or_bytes)
        self._model_bytes = path_or_bytes if isinstance(path_or_bytes, bytes) else None
        self._source = path_or_bytes
        self._sess_options = sess_options or SessionOptions()
        self._named_sizes = dict(self._sess_options._named_sizes)
        self._providers = _providers.choose(providers, provider_options)
        self._load(_providers.settings_of(self._providers))
        self._trace = (
            Trace(self._sess_options.profile_file_prefix) if self._sess_options.enable_profiling else None
        )
        if self._sess_options.optimized_model_filepath:
            _save_copy(self._model, Path(self._sess_options.optimized_model_filepath))

    @property
    def kernscope_model(self) -> Model:
        """The model itself, for `kernscope.profile` and the other tasks."""
        return self._model

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """The named outputs as arrays, or all of them if none is named."""
        if isinstance(output_names, str):
            raise TypeError(f"output_names is a list, as in [{output_names!r}]")
        names = list(output_names or self._output_names)
        outputs = self._run(input_feed, run_options, lambda inputs: self._model.run(inputs, names))
        return [outputs[name] for name in names]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], UserData, str], object],
        user_data: UserData,
        run_options: RunOptions | None = None,
    ) -> None:
        """Runs on another thread, and calls back with the outputs, or with none and a message."""
        feed = dict(input_feed)

        def run_and_call_back() -> None:
            try:
                outputs = self.run(output_names, feed, run_options)
            except (KernscopeError, TypeError) as error:
                callback([], user_data, str(error))
            else:
                callback(outputs, user_data, "")

        threading.Thread(target=run_and_call_back).start()

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return [OrtValue(output) for output in self.run(output_names, input_dict_ort_values, run_options)]

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        names = list(iobinding._destinations)
        if not names:
            raise RuntimeError("no output is bound")

        def run(inputs: Mapping[str, Any]) -> dict[str, Any]:
            if iobinding._is_all_on_host():
                return self._model.run(inputs, names)
            return self._model.run_on_device(inputs)

        iobinding._receive(self._run(iobinding._inputs, run_options, run))

    def create_ortvalue_from_shape_and_type(
        self, shape: Sequence[int], element_type: DTypeLike | int, device_type: str = HOST, device_id: int = 0
    ) -> OrtValue:
        zeros = OrtValue.ortvalue_from_shape_and_type(shape, element_type)
        return (
            zeros if device_type == HOST else OrtValue(self._model.device.tensor(zeros.numpy()), device_type)
        )

    def get_inputs(self) -> list[NodeArg]:
        return self._describe(self._model.inputs)

    def get_outputs(self) -> list[NodeArg]:
        return self._describe(self._model.outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        # Their defaults make them optional to a run, which is not ONNX's type `optional`.
        return self._describe([replace(port, is_optional=False) for port in self._model.overridable_inputs])

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata._of(self._model.metadata)

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        return list(self._providers)

    def get_provider_options(self) -> dict[str, dict[str, Any]]:
        return {name: dict(options) for name, options in self._providers.items()}

    def set_providers(
        self, providers: Providers | None = None, provider_options: Sequence[ProviderOptions] | None = None
    ) -> None:
        chosen = _providers.choose(providers, provider_options)
        settings = _providers.settings_of(chosen)
        if settings != self._settings:
            self._load(settings)
        self._providers = chosen

    def end_profiling(self) -> str:
        """Writes the profile, and returns the name of its file. That is empty if profiling is off."""
        trace, self._trace = self._trace, None
        return trace.save() if trace else ""

    def get_profiling_start_time_ns(self) -> int:
        return self._trace.start_ns if self._trace else 0

    def enable_fallback(self) -> None:
        """Does nothing. A step that the GPU cannot take always runs on the host."""

    def disable_fallback(self) -> None:
        """Does nothing. A device that fails is always an error."""

    def _load(self, settings: Settings) -> None:
        with translated(InvalidProtobuf):
            self._model = Model(
                self._source,
                device=settings.device,
                precision=settings.precision,
                keep_f32=settings.keep_f32,
                follow_links=settings.follow_links,
            )
        self._settings = settings
        self._output_names = [port.name for port in self._model.outputs]
        self._feed_rules = FeedRules(self._model, self._named_sizes)

    def _run(
        self,
        feed: Mapping[str, Any],
        options: RunOptions | None,
        run: Callable[[Mapping[str, Any]], dict[str, Any]],
    ) -> dict[str, Any]:
        if options is not None and options.terminate:
            raise Fail("the run was not started, since its options say to terminate")
        recording = self._trace.record_run(self._model.device) if self._trace else nullcontext()
        with translated(InvalidArgument), recording:
            return run(self._feed_rules.apply(feed))

    def _describe(self, ports: Sequence[Port]) -> list[NodeArg]:
        described = []
        for arg in map(NodeArg._of, ports):
            shape = [
                self._named_sizes.get(axis, axis) if isinstance(axis, str) else axis for axis in arg.shape
            ]
            described.append(replace(arg, shape=shape))
        return described


def _save_copy(model: Model, target: Path) -> None:
    """Leaves a file that gives the same results as the model, for a program that loads it later."""
    if target.suffix == ".ort":
        raise UnsupportedError(
            f"optimized_model_filepath is {str(target)!r}, but Kernscope writes only ONNX files"
        )
    if model.path is None:
        target.write_bytes(model.contents or b"")
        return
    if target.exists() and target.samefile(model.path):
        return
    unchecked = target.with_name(f"{target.name}.{os.getpid()}.unchecked")
    shutil.copyfile(model.path, unchecked)
    try:
        Model(unchecked, device="cpu", follow_links=True)
        unchecked.replace(target)
    except FileError:
        raise UnsupportedError(
            "the model has external data, so optimized_model_filepath must be in the same folder as the model"
        ) from None
    finally:
        unchecked.unlink(missing_ok=True)
