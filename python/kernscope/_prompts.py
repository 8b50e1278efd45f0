"""What a language model is asked, and how it is to answer."""

import operator
from collections.abc import Mapping, Sequence
from typing import TypeAlias, TypedDict

from ._errors import InvalidError
from ._options import Options

Message: TypeAlias = Mapping[str, str]
Prompt: TypeAlias = str | Sequence[Message]
_NativePrompt: TypeAlias = str | list[tuple[str, str]]

_LARGEST_COUNT = 2**64 - 1


class SamplingOptions(TypedDict, total=False):
    """Changes to the defaults of a model's `generation_config.json`. Each is also a flag of the command."""

    max_tokens: int | None
    """Stops after this many new tokens."""
    greedy: bool
    """Always picks the likeliest token, even if the model's default is to sample."""
    temperature: float | None
    """Samples, with the logits divided by this. Zero is greedy."""
    top_k: int | None
    """Samples among this many of the likeliest tokens. Zero is all."""
    top_p: float | None
    """Samples among the fewest tokens that together have this probability."""
    repetition_penalty: float | None
    """Above 1, makes the tokens that are already in the text less likely."""
    seed: int | None
    """Makes sampling repeatable."""


class GenerationOptions(SamplingOptions, total=False):
    """What a generation from a prompt takes."""

    system: str | None
    """Opens the chat with this system message."""
    raw: bool
    """Continues the prompt as it is, without the model's chat template."""


class PromptOptions(Options, GenerationOptions, total=False):
    """What a task takes that can work on a real generation."""

    variant: str | None
    """Takes the files with this ending, such as `"q4f16"` for `model_q4f16.onnx`."""


class GenerationRequest:
    """Some prompts with their options. The extension reads these attributes."""

    def __init__(self, prompts: Sequence[Prompt], options: GenerationOptions) -> None:
        self.raw = bool(options.get("raw"))
        self.prompts = [_native_prompt(prompt, options.get("system")) for prompt in prompts]
        if self.raw and not all(isinstance(prompt, str) for prompt in self.prompts):
            raise InvalidError("raw takes a text, and no system message or other messages")
        self.greedy = bool(options.get("greedy"))
        self.max_tokens = _count(options.get("max_tokens"), "max_tokens", least=1)
        self.temperature = options.get("temperature")
        self.top_k = _count(options.get("top_k"), "top_k")
        self.top_p = options.get("top_p")
        self.repetition_penalty = options.get("repetition_penalty")
        self.seed = _count(options.get("seed"), "seed")
        if self.greedy and (self.temperature, self.top_k, self.top_p) != (None, None, None):
            raise InvalidError("greedy cannot be used with temperature, top_k or top_p")


def _native_prompt(prompt: Prompt, system: str | None) -> _NativePrompt:
    if isinstance(prompt, str):
        if system is None:
            return prompt
        turns = [("user", prompt)]
    elif isinstance(prompt, Sequence):
        turns = [_turn(message) for message in prompt]
    else:
        raise TypeError(f"a prompt is a text or a list of messages, not {type(prompt).__name__}")
    return turns if system is None else [("system", system), *turns]


def _turn(message: object) -> tuple[str, str]:
    if isinstance(message, Mapping) and message.keys() == {"role", "content"}:
        role = message["role"]
        content = message["content"]
        if isinstance(role, str) and isinstance(content, str):
            return role, content
    raise TypeError(f'a message is {{"role": text, "content": text}}, not {message!r}')


def _count(value: int | None, name: str, least: int = 0) -> int | None:
    if value is None:
        return None
    count = operator.index(value)
    if not least <= count <= _LARGEST_COUNT:
        raise InvalidError(f"{name} is {count}, but it must be at least {least} and fit 64 bits")
    return count
