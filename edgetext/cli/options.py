"""Options that several commands share."""

import re
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import BadParameter, Option

from edgetext.runtimes.registry import RUNTIMES

if TYPE_CHECKING:
    from edgetext.runtimes import Detector

    class Runtime(StrEnum):
        """A type checker cannot follow the table."""

        auto = "auto"

    BenchRuntime = Runtime
else:
    Runtime = StrEnum("Runtime", ["auto", *RUNTIMES])
    BenchRuntime = StrEnum("BenchRuntime", ["auto", *RUNTIMES, "torch"])

# Spelt out here, and compared with their sources by a test, so that --help needs no numpy.
Task = StrEnum("Task", ["words", "words-open", "digits"])
Precision = StrEnum("Precision", ["fp32", "fp16", "int8"])
NMS_METHODS = "plain, soft-linear, soft-gaussian, contextual, contextual-thesis, contextual-soft"

TaskOption = Annotated[Task, Option(help="Which shipped model to use when none is named.")]
RuntimeOption = Annotated[Runtime, Option(help="trt and cuda need a GPU. auto takes the first that runs the file.")]
Models = Annotated[
    list[Path] | None, Option("--model", help="A shipped model's name, or a file. Repeat it for models that vote.")
]
Threads = Annotated[int | None, Option(min=1, max=1024, help="CPU threads. [default: the cores, up to 4]")]
Device = Annotated[int, Option(min=0, help="The GPU's index.")]
MinScore = Annotated[float | None, Option(min=0, max=1, help="The threshold. [default: the model's own]")]
NmsOption = Annotated[str | None, Option(help=f"One of {NMS_METHODS}. [default: the model's own]")]
Sizes = Annotated[str | None, Option(metavar="N,N,...", help="Detect at these sides and vote, as in 384,512,704.")]
Tile = Annotated[bool, Option("--tile", help="Find small text in large images, in overlapping tiles.")]
READERS = "small, tiny, a hub id, or a PP-OCR recogniser's folder or ONNX file"
Reader = Annotated[str | None, Option(metavar="R", help=f"Read the words too, with {READERS}.")]
Json = Annotated[bool, Option("--json", help="Print JSON in place of the table.")]


def parse_size(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{2,4})[xX\N{MULTIPLICATION SIGN}](\d{2,4})", text.strip())
    if not match or not all(32 <= int(side) <= 4096 for side in match.groups()):
        raise BadParameter(
            f"{text!r} is not WIDTHxHEIGHT with sides from 32 to 4096, such as 512x384.", param_hint="--size"
        )
    return int(match[1]), int(match[2])


def open_detector(
    models: list[Path] | None,
    task: Task,
    runtime: Runtime,
    threads: int | None,
    device: int,
    *,
    min_score: float | None,
    nms: str | None,
    sizes: str | None,
    tile: bool,
    reader: str | None,
) -> "Detector":
    from edgetext.export.default import model_for
    from edgetext.runtimes import Detector

    if sizes is not None and not re.fullmatch(r"\d{1,9}(\s*,\s*\d{1,9}){0,15}", sizes.strip()):
        raise BadParameter(f"{sizes!r} is not a list of up to 16 sides, such as 384,512,704.", param_hint="--sizes")
    paths: list[Path | None] = [*models] if models else [None]
    return Detector(
        [model_for(path, task, runtime, device=device) for path in paths],
        runtime.value,
        threads,
        min_score,
        reader=reader,
        nms=nms,
        device=device,
        sizes=[int(side) for side in sizes.split(",")] if sizes else (),
        tile=tile,
    )
