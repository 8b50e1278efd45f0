"""Models of the zoo that no kernel was tuned on, to show whether the gains carry over."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import onnx

import cases
import oracle
from benchmarking.workloads import Task

TITLES = {"vit_b16": "ViT-B/16", "whisper_tiny": "Whisper-tiny", "piper": "Piper"}


@dataclass(frozen=True)
class Untuned(Task):
    folder: Path
    name: str

    @property
    def case(self) -> Path:
        return self.folder / self.name

    @property
    def model(self) -> Path:
        return self.case / "model.onnx"

    @property
    def inputs(self) -> Path:
        return self.case / "inputs.npz"

    @property
    def expected(self) -> Path:
        return self.case / "expected.npz"

    def named_sizes(self) -> dict[str, int]:
        feed = self.feed()
        sizes = {}
        for port in onnx.load(self.model, load_external_data=False).graph.input:
            for axis, size in zip(port.type.tensor_type.shape.dim, feed[port.name].shape, strict=True):
                if axis.dim_param:
                    sizes[axis.dim_param] = size
        return sizes

    def prepare(self, piper: Path | None) -> None:
        # Only the processes that export spend the seconds that these imports take.
        from zoo import exported, published

        if self.expected.exists():
            return
        shutil.rmtree(self.case, ignore_errors=True)
        self.case.mkdir()
        if self.name == "piper":
            published.piper(self.case, piper)
        else:
            export = exported.vit if self.name == "vit_b16" else exported.whisper
            seeded = True
            export(self.case, seeded)
        oracle.save(self.inputs, cases.read_arrays(self.case, 0, "input"))
        oracle.save(self.expected, cases.read_arrays(self.case, 0, "output"))


def all_in(folder: Path) -> list[Untuned]:
    return [Untuned(folder, name) for name in TITLES]
