"""The command's tasks as functions.

Each takes a `Model`, or anything that one can be loaded from. The inputs are a dict by name, a tuple in the
model's order, or a file as for `--inputs`. Those that are left out are made up. The model may also be a
`torch.nn.Module`, and the inputs are then an example of its arguments.

With a `prompt` in place of inputs, `bench`, `profile`, `check` and `compare` work on a real generation.
The model is then a `LanguageModel`, or anything that one can be loaded from.
"""

import json
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias, Unpack

from . import _native, _onnxruntime_reference, _presentation, _torch
from ._device import Device
from ._diagnosis import Diagnosis, Finding, Reproducer
from ._diff import Diff
from ._errors import InvalidError
from ._generation import Generation, LanguageModel
from ._model import Model, ModelLike, Port, Source
from ._options import (
    Array,
    FilePath,
    InputOptions,
    InputRequest,
    Loading,
    Options,
    Patterns,
    TaskInputs,
    as_tuple,
    check_names,
)
from ._prompts import GenerationRequest, Prompt, PromptOptions
from ._repair import Repair
from ._report import Report
from ._shared_devices import default_device, shared_device
from ._summaries import Benchmark, Inspection

Subject: TypeAlias = Model | LanguageModel | ModelLike | _torch.TorchModule
Against: TypeAlias = FilePath | Mapping[str, Any] | _torch.TorchModule
_NativeReference: TypeAlias = FilePath | list[tuple[str, Any]]

_DEVICE_SETTINGS = ("portable", "disable", "tune", "strict")


def inspect(model: Subject, inputs: TaskInputs = None, **options: Unpack[Options]) -> Inspection:
    """Lists a model's inputs, outputs and operators, and the nodes that are unsupported or leave the GPU."""
    subject, inputs = _exported(model, inputs, options)
    source, device, loading = _resolve(subject, options, keep_software=True)
    request = InputRequest(inputs, options)
    text, input_ports, output_ports, saved = _native.inspect(source.handle, device._handle, loading, request)
    details = json.loads(saved)
    return Inspection(
        inputs=tuple(Port(*fields) for fields in input_ports),
        outputs=tuple(Port(*fields) for fields in output_ports),
        nodes=[tuple(node) for node in details["nodes"]],
        unsupported=[tuple(node) for node in details["unsupported"]],
        host_steps=details["host_steps"],
        waits=details["waits"],
        why_not_run=details["why_not_run"],
        text=text,
    )


def generate(model: LanguageModel | FilePath, prompt: Prompt, **options: Unpack[PromptOptions]) -> Generation:
    """Loads a language model, and starts its answer to a prompt. For several, keep a `LanguageModel`."""
    loaded, request = _prepare_generation(model, None, prompt, options)
    return Generation(loaded._handle.generate(request), 1)


def bench(
    model: Subject,
    inputs: TaskInputs = None,
    *,
    prompt: Prompt | None = None,
    seconds: float = 1.0,
    **options: Unpack[PromptOptions],
) -> Benchmark:
    """Times a model, from inputs on the host to outputs on the host.

    It warms up for `seconds`, and measures for as long again.
    """
    if prompt is not None:
        loaded, request = _prepare_generation(model, inputs, prompt, options)
        return Benchmark(*loaded._handle.bench(request, seconds))
    model, inputs = _prepare(model, inputs, options)
    return Benchmark(*_native.bench(model._handle, InputRequest(inputs, options), seconds))


def profile(
    model: Subject,
    inputs: TaskInputs = None,
    *,
    prompt: Prompt | None = None,
    seconds: float = 1.0,
    what_if: bool = False,
    **options: Unpack[PromptOptions],
) -> Report:
    """Shows where the time of a warm run goes, by kernel, operator and layer, and what to change.

    With `what_if`, it also measures the time and the error of the changes that it can try.
    """
    if prompt is not None:
        if what_if:
            raise InvalidError("what_if cannot be used with a prompt")
        loaded, request = _prepare_generation(model, inputs, prompt, options, measures_memory=True)
        return Report(loaded._handle.profile(request, seconds))
    model, inputs = _prepare(model, inputs, options, measures_memory=True)
    return Report(_native.profile(model._handle, InputRequest(inputs, options), seconds, what_if))


def diff(before: Report | FilePath, after: Report | FilePath) -> Diff:
    """Compares two profiles, or their saved JSON, and tells change from noise."""
    earlier = before if isinstance(before, Report) else Report.load(before)
    later = after if isinstance(after, Report) else Report.load(after)
    return Diff(_native.DiffHandle(earlier._handle, later._handle))


def check(
    model: Subject,
    inputs: TaskInputs = None,
    *,
    prompt: Prompt | None = None,
    quick: bool = False,
    ignore: Patterns = (),
    **options: Unpack[PromptOptions],
) -> Diagnosis:
    """Names the nodes that make a NaN or an infinity.

    With `quick`, it goes node by node only if a step of the fused plan is not finite. `ignore` leaves out the
    findings in nodes, operators or layers.
    """
    if prompt is not None:
        loaded, request = _prepare_generation(model, inputs, prompt, options)
        return Diagnosis(loaded._handle.check(request, as_tuple(ignore), quick))
    model, inputs = _prepare(model, inputs, options)
    return Diagnosis(_native.check(model._handle, InputRequest(inputs, options), as_tuple(ignore), quick))


def compare(
    model: Subject,
    inputs: TaskInputs = None,
    *,
    prompt: Prompt | None = None,
    against: Against | None = None,
    ignore: Patterns = (),
    reference_name: str | None = None,
    **options: Unpack[PromptOptions],
) -> Diagnosis:
    """Names the nodes whose results differ from a reference by more than rounding.

    `against` is `"cpu"` by default, `"f32"`, `"onnxruntime"`, the `torch.nn.Module` that the model was
    exported from, or another runtime's tensors under their names in the model, as a dict or a file.
    `reference_name` is what the diagnosis calls it.

    With a `prompt` it names the first token that differs, and the layers that cause that. `against` is then
    `"f32"` by default, `"cpu"`, or another export.
    """
    if prompt is not None:
        if not isinstance(against, str | os.PathLike | None):
            raise TypeError(f'with a prompt, against is "f32", "cpu" or a path, not {type(against).__name__}')
        loaded, generation = _prepare_generation(model, inputs, prompt, options, keep_software=True)
        return Diagnosis(
            loaded._handle.compare(generation, against or "f32", reference_name, as_tuple(ignore))
        )
    model, inputs = _prepare(model, inputs, options, keep_software=True)
    reference, name, request = _reference("cpu" if against is None else against, model, inputs, options)
    return Diagnosis(
        _native.compare(model._handle, request, reference, reference_name or name, as_tuple(ignore))
    )


def reduce(
    model: Subject,
    inputs: TaskInputs = None,
    *,
    to: FilePath,
    against: Against | None = None,
    ignore: Patterns = (),
    **options: Unpack[Options],
) -> Reproducer:
    """Shrinks a model and its inputs to the least that shows its first finding, and saves that.

    `to` is a new or empty folder. Without `against`, the finding is the first of a comparison with the CPU,
    or else of a check.
    """
    model, inputs = _prepare(model, inputs, options, keep_software=True)
    if against is None:
        reference = None
        request = InputRequest(inputs, options)
    else:
        reference, _, request = _reference(against, model, inputs, options)
    note, nodes, finding = _native.reduce(model._handle, request, reference, as_tuple(ignore), to)
    return Reproducer(Path(to), nodes, _presentation.from_saved(Finding, json.loads(finding)), note)


def repair(
    model: Subject,
    inputs: TaskInputs = None,
    *,
    to: FilePath | None = None,
    tolerance: float | None = None,
    **options: Unpack[Options],
) -> Repair:
    """Makes a model in mixed precision that is right in any runtime, and saves it if there is a path `to`.

    It takes a broken `f16` model, or an `f32` one with `precision="f16"`. `tolerance` is the greatest error
    of an output, relative to its row.
    """
    model, inputs = _prepare(model, inputs, options)
    repaired = Repair(_native.repair(model._handle, InputRequest(inputs, options), tolerance, to))
    if to is not None:
        repaired.save(to)
    return repaired


def _prepare(
    model: Subject,
    inputs: TaskInputs,
    options: Options,
    *,
    keep_software: bool = False,
    measures_memory: bool = False,
) -> tuple[Model, TaskInputs]:
    """The model as the options ask for it. One that is already loaded in that way is used as it is."""
    subject, inputs = _exported(model, inputs, options)
    source, device, loading = _resolve(subject, options, keep_software=keep_software)
    if isinstance(model, Model) and device is model.device and loading == model._loading:
        return model, inputs
    if measures_memory:
        device = _unused(device, options)
    return Model._of(source, device, loading), inputs


def _prepare_generation(
    model: Subject,
    inputs: TaskInputs,
    prompt: Prompt,
    options: PromptOptions,
    *,
    keep_software: bool = False,
    measures_memory: bool = False,
) -> tuple[LanguageModel, GenerationRequest]:
    """Like `_prepare`, for a language model with a prompt."""
    check_names(options, PromptOptions.__optional_keys__ - InputOptions.__optional_keys__)
    if inputs is not None:
        raise TypeError("give either inputs or a prompt")
    request = GenerationRequest([prompt], options)
    if isinstance(model, LanguageModel):
        if options.get("variant") is not None:
            raise InvalidError("the variant is chosen when a model is loaded, so give it to LanguageModel()")
        source = model._source
        device = _device(options, model.device if model._is_device_chosen else None, keep_software)
        loading = _loading(options, model._loading)
        if device is model.device and loading == model._loading:
            return model, request
    elif isinstance(model, str | os.PathLike):
        source = _native.ExportHandle(model, options.get("variant"))
        device = _device(options, None, keep_software)
        loading = _loading(options, Loading())
    else:
        raise TypeError(f"a prompt needs a LanguageModel, a path or an address, not {type(model).__name__}")
    if measures_memory:
        device = _unused(device, options)
    return LanguageModel._of(source, device, loading), request


def _unused(device: Device, options: Options) -> Device:
    """A device like this that holds nothing, since one counts the memory of all its models together."""
    needs_this_device = isinstance(options.get("device"), Device) or device._has_user_ops
    if needs_this_device or device.memory().bytes_in_use == 0:
        return device
    return device._open_again()


def _exported(
    model: Subject, inputs: TaskInputs, options: Options
) -> tuple[Model | ModelLike | Source, TaskInputs]:
    """A torch module as ONNX, and its example as arrays. Anything else is left as it is."""
    if isinstance(model, LanguageModel):
        raise TypeError("only bench, profile, check and compare take a LanguageModel, and with a prompt")
    if not _torch.is_module(model):
        return model, inputs
    from ._torch import calling, export

    # An export takes seconds, so a misspelt option is refused first.
    check_names(options, Options.__optional_keys__)
    return export.export(model, calling.Call.of_example(model, inputs))


def _reference(
    against: Against, model: Model, inputs: TaskInputs, options: Options
) -> tuple[_NativeReference, str, InputRequest]:
    """The reference as the extension takes it, its name, and the inputs that it stands for."""
    if isinstance(against, Mapping):
        return list(against.items()), "given arrays", InputRequest(inputs, options)
    if _torch.is_module(against):
        from ._torch import calling, reference

        call = calling.call_given_as(against, inputs)
        if call:
            inputs = call.arrays([port.name for port in model.inputs])
        arrays = _all_inputs(model, inputs, options)
        results = reference.results(against, call or calling.Call.of_inputs(against, arrays), model, arrays)
        return list(results.items()), f"{type(against).__name__} in PyTorch", InputRequest(arrays, {})
    if not isinstance(against, str | os.PathLike):
        raise TypeError(
            'against is "cpu", "f32", "onnxruntime", a torch module, or tensors as a dict by name or a file, '
            f"not {type(against).__name__}"
        )
    if against == "onnxruntime":
        arrays = _all_inputs(model, inputs, options)
        results, name = _onnxruntime_reference.results(model, arrays)
        return list(results.items()), name, InputRequest(arrays, {})
    return against, os.fspath(against), InputRequest(inputs, options)


def _all_inputs(model: Model, inputs: TaskInputs, options: Options) -> dict[str, Array]:
    """The given inputs and the made-up ones, so that the model and its reference get the same."""
    return dict(_native.make_inputs(model._handle, InputRequest(inputs, options)))


def _resolve(
    model: Model | ModelLike | Source, options: Options, *, keep_software: bool
) -> tuple[Source, Device, Loading]:
    """Where the model is, where it is to run and how. A `Model` supplies whatever the options leave out.

    `keep_software` is for tasks that examine a GPU's kernels, which the CPU backend cannot stand in for.
    """
    check_names(options, Options.__optional_keys__)
    if isinstance(model, Model):
        chosen = model.device if model._is_device_chosen else None
        return model._source, _device(options, chosen, keep_software), _loading(options, model._loading)
    source = model if isinstance(model, Source) else Source(model)
    return source, _device(options, None, keep_software), _loading(options, Loading())


def _loading(options: Options, earlier: Loading) -> Loading:
    return replace(
        earlier,
        precision=options.get("precision", earlier.precision),
        keep_f32=as_tuple(options.get("keep_f32", earlier.keep_f32)),
        follow_links=options.get("follow_links", earlier.follow_links),
    )


def _device(options: Options, earlier: Device | None, keep_software: bool) -> Device:
    choice = options.get("device")
    settings = [name for name in _DEVICE_SETTINGS if options.get(name)]
    if isinstance(choice, Device):
        if settings:
            raise InvalidError(f"{settings[0]} is set when a device is opened, so give it to Device()")
        return choice
    if choice is None and not settings:
        return earlier or default_device(keep_software=keep_software)
    if choice is None and earlier is not None:
        choice = earlier._choice
    return shared_device(
        choice,
        portable=options.get("portable", False),
        disable=options.get("disable", ()),
        tune=options.get("tune", False),
        strict=options.get("strict", False),
    )
