"""What a session says of its model."""

from dataclasses import dataclass
from typing import Self

from .._model import Metadata, Port
from ._types import tensor_type


@dataclass(frozen=True)
class NodeArg:
    """An input or an output, as the file declares it."""

    name: str
    type: str
    shape: list[int | str | None]

    @classmethod
    def _of(cls, port: Port) -> Self:
        described = tensor_type(port.dtype)
        shape = list(port.shape or ())
        if port.is_sequence:
            described = f"seq({described})"
            shape = []
        if port.is_optional:
            described = f"optional({described})"
        return cls(port.name, described, shape)


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    graph_description: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]

    @classmethod
    def _of(cls, metadata: Metadata) -> Self:
        return cls(
            producer_name=metadata.producer_name,
            graph_name=metadata.graph_name,
            graph_description=metadata.graph_description,
            domain=metadata.domain,
            description=metadata.description,
            version=metadata.version,
            custom_metadata_map=dict(metadata.properties),
        )
