"""Writes all-MiniLM-L6-v2 and its reference outputs to a folder, for the tests to read.

model.onnx   the model
vocab.txt    its tokens, one a line (left out with --model)
case_N.npz   the three inputs of a padded batch, and last_hidden_state from ONNX Runtime
nodes.txt    the nodes that a profile must account for, one a line
"""

import argparse
import shutil
from pathlib import Path

import onnx
from huggingface_hub import hf_hub_download

import oracle
from minilm import Shape, padded_batch, parse_shapes

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"

# The sizes are odd, to reach the edges of tiles, and small, because a software driver does a few GFLOP/s.
SHAPES = [Shape(1, 1), Shape(1, 7), Shape(3, 13), Shape(2, 33), Shape(5, 4)]

# No rewrite can fold these away or turn them into views, so each must appear in some kernel.
PROFILED_OPERATORS = {"MatMul", "Softmax", "Erf"}


def download(name: str, folder: Path) -> None:
    cached = hf_hub_download(REPOSITORY, name, revision=REVISION)
    shutil.copyfile(cached, folder / Path(name).name)


def place_model(local: Path | None, folder: Path) -> Path:
    model = folder / "model.onnx"
    if local is None:
        download("onnx/model.onnx", folder)
        download("vocab.txt", folder)
    elif local.resolve() != model.resolve():
        shutil.copyfile(local, model)
    return model


def write_cases(model: Path, shapes: list[Shape], folder: Path) -> None:
    # The tests read every case in the folder, so none may be left from another model.
    for stale in folder.glob("case_*.npz"):
        stale.unlink()
    for index, shape in enumerate(shapes):
        inputs = padded_batch(shape)
        oracle.save(folder / f"case_{index}.npz", inputs | oracle.expected_outputs(model, inputs))


def write_nodes(model: Path, folder: Path) -> None:
    names = [node.name for node in onnx.load(model).graph.node if node.op_type in PROFILED_OPERATORS]
    (folder / "nodes.txt").write_text("".join(f"{name}\n" for name in names), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="OUT_DIR")
    parser.add_argument("--model", type=Path, metavar="FILE", help="use this file and download nothing")
    parser.add_argument("--shapes", type=parse_shapes, default=[], help="more cases, such as 1x128,32x128")
    arguments = parser.parse_args()
    if arguments.model and not arguments.model.is_file():
        parser.error(f"there is no file {arguments.model}")

    arguments.folder.mkdir(parents=True, exist_ok=True)
    model = place_model(arguments.model, arguments.folder)
    write_cases(model, SHAPES + arguments.shapes, arguments.folder)
    write_nodes(model, arguments.folder)


if __name__ == "__main__":
    main()
