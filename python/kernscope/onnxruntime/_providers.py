"""Execution providers. Whichever a program names, Kernscope runs the model, on its own choice of device.

Most programs name the CPU's provider and have no setting for another, so that name cannot mean the CPU.
"""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, TypeAlias

from .._device import Device
from .._errors import InvalidError
from .._options import Patterns, Precision
from .._shared_devices import shared_device

KERNSCOPE = "KernscopeExecutionProvider"
CPU = "CPUExecutionProvider"

ProviderOptions: TypeAlias = Mapping[str, Any]
Providers: TypeAlias = Sequence[str | tuple[str, ProviderOptions]]


@dataclass(frozen=True)
class Settings:
    """The options of Kernscope's provider, which are those of `Model`."""

    device: Device | str | None = None
    precision: Precision | None = None
    keep_f32: Patterns = ()
    follow_links: bool = False


_defaults = Settings()


def set_defaults(settings: Settings) -> None:
    global _defaults
    _defaults = settings


def default_device() -> Device:
    device = _defaults.device
    return device if isinstance(device, Device) else shared_device(device)


def get_available_providers() -> list[str]:
    return [KERNSCOPE, CPU]


def get_all_providers() -> list[str]:
    return [KERNSCOPE, CPU]


def choose(
    providers: Providers | None, options: Sequence[ProviderOptions] | None
) -> dict[str, ProviderOptions]:
    """The available providers among those asked for, in order, with their options, and then the CPU's."""
    chosen: dict[str, ProviderOptions] = {}
    for name, its_options in _paired(providers or get_available_providers(), options):
        if name in get_available_providers():
            chosen.setdefault(name, its_options)
        else:
            warnings.warn(f"the provider {name!r} is not available; Kernscope runs the model", stacklevel=3)
    chosen.setdefault(CPU, {})
    return chosen


def settings_of(chosen: Mapping[str, ProviderOptions]) -> Settings:
    options = chosen.get(KERNSCOPE, {})
    known = [field.name for field in fields(Settings)]
    for name in options:
        if name not in known:
            raise InvalidError(f"{KERNSCOPE} has no option {name!r}; it has {', '.join(known)}")
    return replace(_defaults, **options)


def _paired(
    providers: Providers, options: Sequence[ProviderOptions] | None
) -> list[tuple[str, ProviderOptions]]:
    if isinstance(providers, str):
        raise InvalidError(f"providers are a list, as in [{providers!r}]")
    if options and (isinstance(options, Mapping) or len(options) != len(providers)):
        raise InvalidError("provider_options must be a list with a dict for each of the providers")
    pairs = []
    for position, provider in enumerate(providers):
        if isinstance(provider, str):
            pairs.append((provider, options[position] if options else {}))
        elif options:
            raise InvalidError("a provider's options go either beside its name or in provider_options")
        else:
            pairs.append(provider)
    return pairs
