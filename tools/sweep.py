"""Runs what ONNX Runtime's optimisers, quantisers and f16 converter make of models, against ONNX Runtime.

Each file becomes a case named MODEL-RECIPE. It is deleted once it has passed, and otherwise stays in OUT_DIR.
"""

import argparse
import contextlib
import io
import logging
import os
import shutil
import subprocess
import warnings
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

import onnx

import cases
from sweeping import judging, speech, stages
from sweeping.judging import Reference
from sweeping.recipes import RECIPES
from zoo.reference import F32_SHARE

# Its operators have a layout that suits only the processor that the file was saved on.
REFUSED_DOMAIN = "com.microsoft.nchwc"
EXPECTED_FAILURES = "expected_failures.txt"


class Grade(Enum):
    PASSED = "passed"
    PASSED_IN_STAGES = "passed in stages; as a whole, ONNX Runtime does not agree with its own nudged runs"
    REFUSED = f"refused as expected, for {REFUSED_DOMAIN}"
    NO_FILE = "left out, since ONNX Runtime's tools make no file"
    NO_RESULT = "left out, since ONNX Runtime does not run the file"
    FAILED = "FAILED"


@dataclass(frozen=True)
class Outcome:
    grade: Grade
    details: str = ""


def sweep(source: Path, recipe: str, folder: Path, runner: list[str]) -> Outcome:
    """Makes one file in `folder`, and runs its cases."""
    shutil.rmtree(folder, ignore_errors=True)
    whole = folder / folder.name
    whole.mkdir(parents=True)
    file = whole / "model.onnx"
    last_data_set = len(list(source.glob("test_data_set_*"))) - 1
    inputs = cases.read_arrays(source, last_data_set, "input")
    model = onnx.load(source / "model.onnx")
    inputs |= speech.pin_unstable_values(source.name, model, inputs)
    onnx.save(model, file)

    # The tools print their progress, and raise anything at all for a model that they cannot handle.
    failure = Grade.NO_FILE
    try:
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            for step in RECIPES[recipe]:
                step(file, inputs)
        failure = Grade.NO_RESULT
        model = onnx.load(file)
        reference = Reference(model, judging.in_declared_types(model, inputs))
    except Exception as error:
        shutil.rmtree(folder)
        return Outcome(failure, " ".join(repr(error).split())[:200])

    outcome = judge(whole, reference, runner)
    if outcome.grade != Grade.FAILED:
        shutil.rmtree(folder)
    return outcome


def judge(whole: Path, reference: Reference, runner: list[str]) -> Outcome:
    if any(node.domain == REFUSED_DOMAIN for node in reference.model.graph.node):
        reference.record(whole)
        refusal = f"{whole.name}: refused: it uses {REFUSED_DOMAIN}\n"
        return run(whole.parent, runner, Grade.REFUSED, refusal)
    if stages.quantisers(reference.model):
        return judge_quantised(whole, reference, runner)
    if judging.rounds_activations(reference.model):
        reference.measure_spreads(judging.NUDGES)
        reference.record(whole)
        return run(whole.parent, runner, Grade.PASSED)
    return judge_f32(whole, reference, runner)


def judge_quantised(whole: Path, reference: Reference, runner: list[str]) -> Outcome:
    """Runs the file as a whole and in stages."""
    reference.measure_spreads(judging.NUDGES)
    if reference.moved_past(judging.MAX_SHARE):
        reference.measure_spreads(judging.NUDGES, trials=judging.FURTHER_TRIALS)
    chaotic = reference.moved_past(judging.MAX_SHARE)
    reference.record(whole, chaotic=chaotic)
    record_stages(whole, reference)
    return run(whole.parent, runner, Grade.PASSED_IN_STAGES if chaotic else Grade.PASSED)


def judge_f32(whole: Path, reference: Reference, runner: list[str]) -> Outcome:
    """Only a file that fails is tested for being ill-conditioned, which takes several more runs."""
    reference.record(whole)
    outcome = run(whole.parent, runner, Grade.PASSED)
    if outcome.grade == Grade.PASSED:
        return outcome
    reference.measure_spreads(judging.LAST_BIT)
    if not reference.moved_past(F32_SHARE):
        return outcome
    reference.record(whole)
    record_stages(whole, reference)
    return run(whole.parent, runner, Grade.PASSED_IN_STAGES)


def record_stages(whole: Path, reference: Reference) -> None:
    cut = stages.cut(reference.model, reference.inputs)
    staged = Reference(cut.model, cut.inputs)
    if judging.rounds_activations(cut.model):
        staged.measure_spreads(judging.NUDGES, cut.exact_inputs)
    staged.record(whole.with_name(f"{whole.name}-stages"), cut.codes)


def run(folder: Path, runner: list[str], on_success: Grade, expected_failures: str = "") -> Outcome:
    (folder / EXPECTED_FAILURES).write_text(expected_failures, encoding="utf-8")
    command = [*runner, "--cases", str(folder), "--expected", str(folder / EXPECTED_FAILURES)]
    report = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    return Outcome(on_success) if report.returncode == 0 else Outcome(Grade.FAILED, report.stdout)


def silence_tools() -> None:
    logging.disable()
    warnings.simplefilter("ignore")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("runner", metavar="RUNNER", help="the program `conformance`")
    parser.add_argument("folder", type=Path, metavar="OUT_DIR")
    parser.add_argument("sources", type=Path, nargs="+", metavar="CASE", help="a model's folder in the zoo")
    parser.add_argument("--device", action="append", default=[], help="as for the runner")
    parser.add_argument("--recipe", action="append", choices=RECIPES, help="use only the recipes so named")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="how many files to take at once")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    runner = [arguments.runner, "--jobs", "1", "--no-table"]
    for device in arguments.device:
        runner += ["--device", device]
    recipes = arguments.recipe or list(RECIPES)

    fruitless = set(recipes)
    failures = []
    with ProcessPoolExecutor(arguments.jobs, initializer=silence_tools) as pool:
        jobs = {}
        for recipe in recipes:
            for source in arguments.sources:
                name = f"{source.name}-{recipe}"
                jobs[pool.submit(sweep, source, recipe, arguments.folder / name, runner)] = name, recipe
        for job in as_completed(jobs):
            name, recipe = jobs[job]
            outcome = job.result()
            print(f"{name}: {outcome.grade.value}. {outcome.details}", flush=True)
            if outcome.grade == Grade.FAILED:
                failures.append(name)
            if outcome.grade not in (Grade.NO_FILE, Grade.NO_RESULT):
                fruitless.discard(recipe)

    if failures:
        raise SystemExit(f"These failed, and are kept in {arguments.folder}: {', '.join(sorted(failures))}")
    # A recipe that suits no model at all is broken, and would otherwise pass unseen.
    if fruitless:
        raise SystemExit(f"These recipes gave no case: {', '.join(sorted(fruitless))}")


if __name__ == "__main__":
    main()
