"""Fetches or exports real models, and saves each as a case with ONNX Runtime's outputs.

A case that is already in the folder is kept. To run them: conformance --cases OUT_DIR --jobs 1 --verbose
"""

import argparse
import logging
import os
import shutil
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from zoo import exported, published, small, smollm

F32 = "onnx/model.onnx"
INT8 = "onnx/model_quantized.onnx"

PUBLISHED: dict[str, Callable[[Path], None]] = {
    "minilm_f32": partial(published.minilm, file=F32),
    "minilm_int8": partial(published.minilm, file=INT8, share=published.INT8_SHARE),
    "piper": published.piper,
    "kokoro_f32": partial(published.kokoro, file=F32),
    "kokoro_f32_vocoder": partial(published.kokoro_vocoder, file=F32),
    "kokoro_int8": partial(published.kokoro_in_stages, file=INT8),
}
EXPORTED = {
    "resnet_50": exported.resnet,
    "vit_b16": exported.vit,
    "bert_base": exported.bert,
    "whisper_tiny": exported.whisper,
    "smollm2_f32": smollm.f32,
    "smollm2_q4": smollm.four_bit,
}


def prepare(case: Path, make: Callable[[Path], None]) -> None:
    """Works in a folder that the runner does not look into, so that an interruption leaves no half case."""
    print(f"Preparing {case.name}.", flush=True)
    unfinished = case.parent / ".unfinished" / case.name
    shutil.rmtree(unfinished, ignore_errors=True)
    unfinished.mkdir(parents=True)
    make(unfinished)
    unfinished.rename(case)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="OUT_DIR")
    parser.add_argument("filter", nargs="?", default="", metavar="FILTER", help="a part of the models' names")
    parser.add_argument(
        "--seeded", action="store_true", help="download nothing: only export, and with seeded weights"
    )
    # An export keeps a few cores busy, and takes gigabytes of memory.
    jobs = max(1, (os.cpu_count() or 1) // 4)
    parser.add_argument("--jobs", type=int, default=jobs, help="how many models to prepare at once")
    arguments = parser.parse_args()

    # Importing the quantiser makes every library log its progress.
    logging.getLogger().setLevel(logging.WARNING)

    models = {} if arguments.seeded else dict(PUBLISHED)
    models |= {name: partial(export, seeded=arguments.seeded) for name, export in EXPORTED.items()}
    models |= small.MODELS
    chosen = [name for name in models if arguments.filter in name]
    missing = [name for name in chosen if not (arguments.folder / name).exists()]
    with ProcessPoolExecutor(arguments.jobs) as pool:
        for job in [pool.submit(prepare, arguments.folder / name, models[name]) for name in missing]:
            job.result()


if __name__ == "__main__":
    main()
