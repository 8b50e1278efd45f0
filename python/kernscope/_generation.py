"""Language models, and their streams of tokens."""

import json
import operator
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, Self, Unpack, cast

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._device import Device
from ._options import FilePath, Loading, Patterns, Precision, as_tuple, check_names
from ._prompts import GenerationOptions, GenerationRequest, Prompt, SamplingOptions
from ._shared_devices import shared_device


@dataclass(frozen=True)
class Token:
    """A new token, and what it adds to the text."""

    sequence: int
    """The index of its prompt in a batch."""
    id: int
    text: str
    """Whole characters. It is empty for a stop token or a special one, and inside a character."""
    end: Literal["stop_token", "max_tokens", "context"] | None
    """Why its sequence ends with it, if it does."""


@dataclass(frozen=True)
class GenerationSpeed:
    """How fast a generation has gone so far. A figure is `None` until there are tokens to measure it by."""

    prompt_tokens: int
    new_tokens: int
    first_token_ms: float | None
    """The time from the call to the first token. A model's first call also plans, compiles and uploads."""
    prefill_tokens_per_second: float | None
    decoding_tokens_per_second: float | None


class Generation(Iterator[Token]):
    """The new tokens, as they come. The model works only while they are read. An error ends the stream."""

    def __init__(self, handle: _native.GenerationHandle, sequences: int) -> None:
        self._handle = handle
        self._pieces: list[list[str]] = [[] for _ in range(sequences)]

    def __next__(self) -> Token:
        fields = self._handle.next_token()
        if fields is None:
            raise StopIteration
        token = Token(*fields)
        self._pieces[token.sequence].append(token.text)
        return token

    def texts(self) -> list[str]:
        """Generates the rest, and returns the whole new text for each prompt."""
        for _ in self:
            pass
        return ["".join(pieces) for pieces in self._pieces]

    def text(self) -> str:
        """Generates the rest, and returns the whole new text for the first prompt."""
        return self.texts()[0]

    @property
    def speed(self) -> GenerationSpeed:
        return GenerationSpeed(**json.loads(self._handle.speed()))


class LanguageModel:
    """A language model on a device, with its tokenizer, its chat template and its authors' defaults.

    `source` is an export's folder or one of its ONNX files, or `"hf:OWNER/REPO[@REVISION][/PATH]"`.
    `variant` picks the files with an ending such as `"q4f16"`. The other options are those of `Model`.
    """

    def __init__(
        self,
        source: FilePath,
        *,
        variant: str | None = None,
        device: Device | str | None = None,
        precision: Precision | None = None,
        keep_f32: Patterns = (),
        follow_links: bool = False,
    ) -> None:
        found = _native.ExportHandle(source, variant)
        loading = Loading(precision, as_tuple(keep_f32), (), follow_links)
        self._load(found, device if isinstance(device, Device) else shared_device(device), loading)
        self._is_device_chosen = device is not None

    @classmethod
    def _of(cls, source: _native.ExportHandle, device: Device, loading: Loading) -> Self:
        model = cls.__new__(cls)
        model._load(source, device, loading)
        model._is_device_chosen = True
        return model

    def _load(self, source: _native.ExportHandle, device: Device, loading: Loading) -> None:
        self._source = source
        self._device = device
        self._loading = loading
        self._handle = _native.TextModelHandle(device._handle, source, loading)

    @property
    def device(self) -> Device:
        return self._device

    def generate(self, prompt: Prompt, **options: Unpack[GenerationOptions]) -> Generation:
        """Starts the answer to a text, or to messages such as `{"role": "user", "content": "Hello"}`.

        A text is a user's message if the model has a chat template, and otherwise is continued.
        """
        return self.generate_batch([prompt], **options)

    def generate_batch(self, prompts: Iterable[Prompt], **options: Unpack[GenerationOptions]) -> Generation:
        """Starts the answers to several prompts, which are decoded together."""
        if isinstance(prompts, str):
            raise TypeError("generate_batch takes a list of prompts, and generate takes one")
        check_names(options, GenerationOptions.__optional_keys__)
        request = GenerationRequest(list(prompts), options)
        return Generation(self._handle.generate(request), len(request.prompts))

    def generate_from_features(
        self,
        features: ArrayLike,
        *,
        language: str | None = None,
        translate: bool = False,
        **options: Unpack[SamplingOptions],
    ) -> Generation:
        """Starts the text for an encoder's features, such as Whisper's `[1, mel bins, frames]`.

        `language` is a code such as `"fr"`, and by default Whisper detects it. `translate` gives English.
        """
        check_names(options, SamplingOptions.__optional_keys__)
        request = GenerationRequest([], cast(GenerationOptions, options))
        handle = self._handle.generate_from_features(np.asarray(features), request, language, translate)
        return Generation(handle, 1)

    def encode(self, prompt: Prompt, *, system: str | None = None, raw: bool = False) -> list[int]:
        """The tokens that the model is given for a prompt."""
        return self._handle.encode(GenerationRequest([prompt], {"system": system, "raw": raw}))[0]

    def decode(self, tokens: Iterable[int]) -> str:
        """The text of tokens, without the special ones."""
        return self._handle.decode([operator.index(token) for token in tokens])

    def __repr__(self) -> str:
        return f"<kernscope.LanguageModel {self._source.name!r} on {self._device.name}>"
