"""Reducing a model's precision, and holding the result to the accuracy budget."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from onnx import ModelProto

from edgetext.calib.equalise import equalise
from edgetext.calib.fp16 import overflowing, to_fp16
from edgetext.calib.graph import Graph
from edgetext.calib.images import gather
from edgetext.calib.int8 import quantisable, to_int8
from edgetext.calib.judge import Judge, Subject, Verdict
from edgetext.calib.layers import find_layers
from edgetext.calib.options import Calibration, Progress
from edgetext.calib.ranges import choose_ranges, measure_channels
from edgetext.metrics.headline import headline_name
from edgetext.runtimes.errors import BudgetError
from edgetext.runtimes.geometry import Pixels
from edgetext.runtimes.images import to_input
from edgetext.runtimes.manifest import Precision

Build = Callable[[set[str]], ModelProto]
"""Makes the model with these layers in the lower precision."""
Agrees = Callable[[ModelProto], bool]


def _unchecked(model: ModelProto) -> bool:
    return True


def reduce_precision(
    subject: Subject,
    precision: Precision,
    data: Path | None,
    options: Calibration,
    progress: Progress,
    agrees: Agrees = _unchecked,
) -> tuple[ModelProto, dict[str, Any]]:
    """The reduced graph, and the report for its manifest. INT8 also keeps layers in float until `agrees` holds."""
    model, manifest = subject.graph, subject.manifest
    images = gather(data, manifest, precision, subject.history)
    judge = Judge(subject, images, progress)

    def batches(stage: str) -> Iterator[Pixels]:
        for done, load in enumerate(images.calibration, 1):
            yield to_input(load(), manifest.resize)
            progress(done, len(images.calibration), stage)

    channels = measure_channels(model, batches("measuring ranges"), subject.threads)
    if precision == "fp16":
        every, unsafe = [layer.name for layer in find_layers(Graph(model))], overflowing(model, channels)
        layers = [name for name in every if name not in unsafe]
        kept, verdict = _search(
            lambda chosen: to_fp16(model, set(every) - chosen, simulate=True),
            layers,
            judge,
            precision,
            options.max_drop,
        )
        kept = unsafe + kept
        reduced = to_fp16(model, kept)
    else:
        equalised, channels = equalise(model, channels)
        ranges = choose_ranges(equalised, batches("filling histograms"), channels, options.method, subject.threads)
        layers = quantisable(model, manifest.target)

        def build(chosen: set[str]) -> ModelProto:
            return to_int8(equalised, manifest.target, ranges, channels, chosen)

        kept, verdict = _search(build, layers, judge, precision, options.max_drop, agrees)
        reduced = build(set(layers) - set(kept))
    models: dict[str, ModelProto] = {"fp32": model, precision: reduced}
    latencies, scores = judge.latencies(models), dict(zip(models, (judge.baseline, verdict.score), strict=True))
    return reduced, {
        "metric": headline_name(manifest.task),
        "against": "labels" if images.labels else "the FP32 model's detections",
        "images": {"source": images.source, "calibration": len(images.calibration), "measured": len(images.held_out)},
        "boxes": sum(int((~sample.ignore).sum()) for sample in judge.labels),
        "method": options.method if precision == "int8" else "minmax",
        "max_drop": options.max_drop,
        "drop": round(verdict.drop, 2) + 0.0,  # Never "-0".
        "kept_in_float": kept,
        "models": {
            name: {"graph_bytes": proto.ByteSize(), "score": round(scores[name], 2), "cpu_ms": latencies[name]}
            for name, proto in models.items()
        },
    }


def _search(
    build: Build, layers: list[str], judge: Judge, precision: str, max_drop: float, agrees: Agrees = _unchecked
) -> tuple[list[str], Verdict]:
    """The fewest layers that must stay in float: the most harmful are added until the budget holds, then pruned."""

    def without(kept: list[str]) -> tuple[bool, Verdict]:
        """Whether the model with these layers in float will do, and what it loses."""
        model = build(set(layers) - set(kept))
        verdict = judge.verdict(model, precision)
        return verdict.drop <= max_drop and agrees(model), verdict

    holds, verdict = without([])
    if holds:
        return [], verdict
    harm = {}
    for name in layers:
        harm[name] = judge.disturbance(build({name}), precision)
        judge.progress(len(harm), len(layers), "ranking layers")
    # With more than half of the layers in float, the result would not be what was asked for.
    ranked, kept, least = sorted(layers, key=lambda name: -harm[name])[: len(layers) // 2], list[str](), verdict.drop
    while not holds:
        if kept == ranked:
            if verdict.drop <= max_drop:  # Only `agrees` fails, and the caller's gate will say how.
                return kept, verdict
            raise BudgetError(
                f"{precision.upper()} cannot keep within {max_drop:g} points of FP32: with up to {len(ranked)} of "
                f"{len(layers)} layers in float, the smallest drop was {least:.2f}. No model was written. "
                "Raise --max-drop, give more images with --data, or choose a higher precision."
            )
        kept = ranked[: max(1, 2 * len(kept))]
        holds, verdict = without(kept)
        least = min(least, verdict.drop)
    for name in kept[::-1] if len(kept) > 1 else []:
        fewer = [other for other in kept if other != name]
        holds, trial = without(fewer)
        if holds:
            kept, verdict = fewer, trial
    return kept, verdict
