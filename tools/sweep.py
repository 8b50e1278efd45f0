"""Saves as cases what ONNX Runtime's optimisers, quantisers and f16 converter make of models.

A case is named MODEL-RECIPE. One that is already in the folder is kept. To run them:
conformance --cases OUT_DIR --expected OUT_DIR/expected_failures.txt
"""

import argparse
import contextlib
import io
import logging
import os
import shutil
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import onnx

import cases
from sweeping import judging, stages
from sweeping.recipes import RECIPES

# Its operators have a layout that suits only the processor that the file was saved on.
REFUSED_DOMAIN = "com.microsoft.nchwc"
# A case with a file of this name must be refused.
REFUSAL_MARK = "refused"


def make_cases(source: Path, recipe: str, case: Path) -> str:
    """Says what came of it. The runner does not look into the folder of unfinished cases."""
    whole = case.parent / ".unfinished" / case.name
    staged = whole.with_name(f"{case.name}-stages")
    for folder in whole, staged:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
    file = whole / "model.onnx"
    onnx.save(onnx.load(source / "model.onnx"), file)
    last_data_set = len(list(source.glob("test_data_set_*"))) - 1
    inputs = cases.read_arrays(source, last_data_set, "input")

    # The tools print their progress, and raise anything at all for a model that they cannot handle.
    failure = "ONNX Runtime's tools make no file"
    try:
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            for step in RECIPES[recipe]:
                step(file, inputs)
        failure = "ONNX Runtime does not run the file"
        model = onnx.load(file)
        inputs = judging.in_declared_types(model, inputs)
        judging.record(whole, model, inputs)
    except Exception as error:
        shutil.rmtree(whole)
        cause = " ".join(repr(error).split())
        return f"left out, since {failure}: {cause[:200]}"

    outcome = "made"
    if any(node.domain == REFUSED_DOMAIN for node in model.graph.node):
        (whole / REFUSAL_MARK).touch()
        outcome = "made, to be refused"
    elif stages.quantisers(model):
        cut = stages.cut(model, inputs)
        judging.record(staged, cut.model, cut.inputs, cut.codes)
        shutil.rmtree(case.with_name(staged.name), ignore_errors=True)
        staged.rename(case.with_name(staged.name))
        outcome = "made, whole and in stages"
    whole.rename(case)
    return outcome


def silence_tools() -> None:
    logging.disable()
    warnings.simplefilter("ignore")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="OUT_DIR")
    parser.add_argument("sources", type=Path, nargs="+", metavar="CASE", help="a model's folder in the zoo")
    parser.add_argument("--filter", default="", help="a part of the names of the cases to make")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="how many to make at once")
    arguments = parser.parse_args()

    wanted = [
        (source, recipe, arguments.folder / f"{source.name}-{recipe}")
        for source in arguments.sources
        for recipe in RECIPES
        if arguments.filter in f"{source.name}-{recipe}"
    ]
    if not wanted:
        parser.error(f"'{arguments.filter}' matches no case")
    with ProcessPoolExecutor(arguments.jobs, initializer=silence_tools) as pool:
        jobs = {
            case.name: pool.submit(make_cases, source, recipe, case)
            for source, recipe, case in wanted
            if not case.exists()
        }
        for name, job in jobs.items():
            print(f"{name}: {job.result()}", flush=True)

    marks = sorted(arguments.folder.glob(f"*/{REFUSAL_MARK}"))
    refusals = "".join(f"{mark.parent.name}: refused: it uses {REFUSED_DOMAIN}\n" for mark in marks)
    (arguments.folder / "expected_failures.txt").write_text(refusals, encoding="utf-8")

    # A recipe that suits no model at all is broken, and would otherwise pass unseen.
    fruitless = {recipe for _, recipe, _ in wanted} - {recipe for _, recipe, case in wanted if case.exists()}
    if fruitless and not arguments.filter:
        raise SystemExit(f"These recipes gave no case: {', '.join(sorted(fruitless))}")


if __name__ == "__main__":
    main()
