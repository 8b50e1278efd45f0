"""What all results share: printing, a page in a notebook, pandas and files."""

import html
import shutil
from collections.abc import Callable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from . import _extras, _native
from ._errors import InvalidError
from ._options import FilePath

if TYPE_CHECKING:
    import pandas as pd
    from _typeshed import DataclassInstance

_Row = TypeVar("_Row", bound="DataclassInstance")
_WIDTH_WITHOUT_TERMINAL = 120
_WIDEST = 2**16 - 1


def text_width(width: int | None) -> int:
    """The width that was asked for, or else that of `COLUMNS` or of the terminal."""
    if width is None:
        width = shutil.get_terminal_size((_WIDTH_WITHOUT_TERMINAL, 0)).columns
    return min(width, _WIDEST)


def frame(page: str) -> str:
    """A whole page as a part of a notebook. The frame keeps its styles and scripts to itself."""
    style = "width: 100%; height: 720px; border: 0; resize: vertical"
    return f'<iframe title="Kernscope" style="{style}" srcdoc="{html.escape(page)}"></iframe>'


def data_frame(rows: list[dict[str, Any]], columns: list[str]) -> "pd.DataFrame":
    _extras.require("pandas", extra="pandas", purpose="to_pandas()")
    import pandas as pd

    return pd.DataFrame(rows, columns=columns)


def columns_of(row_type: type["DataclassInstance"]) -> list[str]:
    return [field.name for field in fields(row_type)]


def from_saved(row_type: type[_Row], saved: Mapping[str, Any]) -> _Row:
    """A dataclass from the fields of the same names in saved JSON, which may have more or fewer."""
    return row_type(**{name: saved[name] for name in columns_of(row_type) if name in saved})


def save(path: FilePath, formats: Mapping[str, Callable[[], str]]) -> None:
    """Writes the format of the first ending that the name has. A failure leaves an earlier file as it was."""
    name = Path(path).name.lower()
    for ending, contents in formats.items():
        if name.endswith(ending):
            _native.write_file(path, contents())
            return
    raise InvalidError(
        f"cannot tell in which format to save {path}: its name must end in {' or '.join(formats)}"
    )
