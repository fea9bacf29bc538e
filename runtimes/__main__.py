"""`python -m edgetext.runtimes`: the commands that a device has without the toolchain."""

import json
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from edgetext.runtimes import bench
from edgetext.runtimes.console import as_command, say
from edgetext.runtimes.detector import Detector
from edgetext.runtimes.doctor import diagnose
from edgetext.runtimes.errors import ImageError
from edgetext.runtimes.image_files import count_pages
from edgetext.runtimes.images import Frame, read_pages
from edgetext.runtimes.opening import open_to_verify, read_model_for, usable_runtimes
from edgetext.runtimes.parity import check_probe, passed
from edgetext.runtimes.records import to_record
from edgetext.runtimes.registry import RUNTIMES


def run_detect(arguments: Namespace) -> None:
    unreadable = False
    with Detector(arguments.model, arguments.runtime, **_settings(arguments)) as detector:
        for path in arguments.images:
            try:
                for frame, place in _pages(detector, path):
                    print(json.dumps(to_record(path, frame, place, detector(frame))), flush=True)
            except ImageError as error:
                say(f"error: {error}")
                unreadable = True
    if unreadable:
        sys.exit(1)


def _settings(arguments: Namespace) -> dict[str, Any]:
    return {"threads": arguments.threads, "device": arguments.device, "reader": arguments.reader}


def _pages(detector: Detector, path: Path) -> Iterator[tuple[Frame, dict[str, int]]]:
    if count_pages(path) == 1:
        yield detector.read(path), {}
        return
    for number, pixels in enumerate(read_pages(path), 1):
        yield Frame.of(pixels), {"page": number}


def run_verify(arguments: Namespace) -> None:
    model = read_model_for(arguments.model, arguments.runtime)
    with closing(open_to_verify(model, arguments.runtime, arguments.threads, arguments.device)) as pipeline:
        print(passed(check_probe(pipeline), model.name, pipeline))


def run_bench(arguments: Namespace) -> None:
    options, rows = _settings(arguments), []
    models = [read_model_for(name, "ort" if arguments.all else arguments.runtime) for name in arguments.models]
    image = bench.probe_frame(models[0], (1280, 720))
    for model in models:
        runtimes = usable_runtimes(arguments.device, model) if arguments.all else []
        if arguments.all and not runtimes:
            say(f"No runtime here runs {model.name}. `doctor` says what each one lacks.")
        for runtime in runtimes if arguments.all else [arguments.runtime]:
            with Detector(model, runtime, **options) as detector:
                row = bench.measure(detector, [image], 200) | bench.about(model)
                rows.append(row | bench.cold_start(model, image, runtime=detector.runtime, **options))
    print(json.dumps(rows, indent=1) if arguments.json else bench.describe(rows))


def run_doctor(arguments: Namespace) -> None:
    print(diagnose(read_model_for(arguments.model, "auto") if arguments.model else None, arguments.device))


def build_parser() -> ArgumentParser:
    parser = ArgumentParser("python -m edgetext.runtimes", allow_abbrev=False)
    subparsers = parser.add_subparsers(dest="command", required=True)
    commands = {}
    for name, run, purpose in (
        ("detect", run_detect, "find text in pictures, and print a line of JSON for each"),
        ("verify", run_verify, "compare a runtime with torch's detections on the model's probe"),
        ("bench", run_bench, "time models on a 1280x720 frame"),
        ("doctor", run_doctor, "show which runtimes work here"),
    ):
        command = commands[name] = subparsers.add_parser(name, help=purpose, allow_abbrev=False)
        command.set_defaults(run=run)
        command.add_argument("--device", type=int, default=0)
        if name != "doctor":
            command.add_argument("--runtime", choices=("auto", *RUNTIMES), default="auto")
            command.add_argument("--threads", type=int)
        if name in ("detect", "bench"):
            command.add_argument("--reader", help="read the words too: small, tiny, a hub id, a folder or a file")
    commands["detect"].add_argument("images", nargs="+", type=Path)
    commands["detect"].add_argument("--model", default="words", help="a shipped model or a file (default: words)")
    commands["verify"].add_argument("model")
    commands["bench"].add_argument("models", nargs="+")
    commands["bench"].add_argument("--all", action="store_true", help="on every runtime that works here")
    commands["bench"].add_argument("--json", action="store_true")
    commands["doctor"].add_argument("model", nargs="?")
    return parser


def main() -> None:
    with as_command():
        arguments = build_parser().parse_args()
        arguments.run(arguments)


if __name__ == "__main__":
    main()
