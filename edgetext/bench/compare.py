"""One row for each model, runtime and batch size."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edgetext.bench.everything import every_pairing
from edgetext.calib.images import rendered
from edgetext.calib.scenes import scenes_for
from edgetext.data.read import read_images
from edgetext.data.samples import Sample
from edgetext.data.synth.sample import sample_scene
from edgetext.data.tree import spread
from edgetext.export.default import model_for
from edgetext.metrics.evaluate import detect_samples, lowered
from edgetext.metrics.headline import headline, headline_name
from edgetext.metrics.reading import have_texts, reading_scores
from edgetext.runtimes import Detector
from edgetext.runtimes.bench import Row, about, cold_start, measure
from edgetext.runtimes.errors import ModelError, ParityError, RuntimeUnavailableError
from edgetext.runtimes.geometry import Pixels
from edgetext.runtimes.manifest import Precision
from edgetext.runtimes.model import Model

_IMAGES = 32
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    runtimes: Sequence[str]
    models: Sequence[Path] = ()
    task: str = "words"
    precisions: Sequence[Precision] = ()
    """Of the shipped model, when no `models` are named."""
    batches: Sequence[int] = (1,)
    data: Path | None = None
    size: tuple[int, int] = (1280, 720)
    runs: int = 200
    threads: int | None = None
    device: int = 0
    reader: str | None = None
    everything: bool = False
    """Every runtime that works, in place of `runtimes`, and every format and precision unless `models` are named."""


def compare(plan: Plan) -> Iterator[Row]:
    if plan.models and plan.precisions:
        raise ModelError("A model's precision is set when it is exported. Drop --precision, and repeat --model.")
    samples, labelled = read_images(plan.data) if plan.data else ([], False)
    photos = [sample.read() for sample in spread(samples, _IMAGES)]
    # All are found first, so that a missing GPU ends the run before any timing.
    for runtime, model in list(_pairings(plan)):
        try:
            yield from _rows(runtime, model, plan, photos, samples if labelled else [])
        except (ModelError, ParityError, RuntimeUnavailableError) as error:
            if not plan.everything:
                raise
            log.warning("Skipped %s in %s: %s", runtime, model.manifest.precision, error)


def _pairings(plan: Plan) -> Iterator[tuple[str, Model]]:
    if plan.everything:
        yield from every_pairing(plan.models, plan.task, plan.device)
        return
    choices: list[tuple[Path | None, Precision | None]] = [(path, None) for path in plan.models]
    choices += [(None, precision) for precision in plan.precisions]
    for runtime in plan.runtimes:
        for path, precision in choices or [(None, None)]:
            yield runtime, model_for(path, plan.task, runtime, precision, plan.device)


def _rows(runtime: str, model: Model, plan: Plan, photos: list[Pixels], labelled: list[Sample]) -> Iterator[Row]:
    images = photos or [sample_scene(scenes_for(model.manifest), plan.size, seed).image for seed in range(8)]
    with _open(model, runtime, plan) as detector:
        extra: dict[str, Any] = about(model)
        if runtime == "torch":
            extra |= {"precision": "fp32", "format": None, "model_mb": None}
        else:
            settings = {"threads": plan.threads, "device": plan.device, "reader": plan.reader}
            extra |= cold_start(model, images[0], runtime=detector.runtime, **settings)
        if labelled:
            extra |= _accuracy(detector, labelled)
        elif plan.everything:
            extra |= _rendered_accuracy(detector)
        for batch in plan.batches:
            yield measure(detector, images, plan.runs, batch) | extra


def _rendered_accuracy(detector: Detector) -> Row:
    """Where there are no labels. It shows what a format or precision costs, and not how good the weights are."""
    scenes = rendered(detector.manifest, fewer=2)
    assert scenes.labels
    results = [detector.compare(load(), [lowered(detector)])[0] for load in scenes.held_out]
    score = headline(scenes.labels, results, detector.min_score)
    return {"metric": f"{headline_name(detector.manifest.task)}, rendered", "accuracy": round(100 * score, 2)}


def _accuracy(detector: Detector, samples: list[Sample]) -> Row:
    (results,) = detect_samples(detector, samples).values()
    if detector.reader and have_texts(samples):
        metric, score = "words read", reading_scores(samples, results, detector.min_score)["hmean"]
    else:
        metric, score = headline_name(detector.manifest.task), headline(samples, results, detector.min_score)
    return {"metric": metric, "accuracy": round(100 * score, 2)}


def _open(model: Model, runtime: str, plan: Plan) -> Detector:
    if runtime != "torch":
        return Detector(model, runtime, plan.threads, device=plan.device, reader=plan.reader)
    import torch

    from edgetext.export.gate import source_checkpoint
    from edgetext.models.runner import torch_pipeline
    from edgetext.runtimes.hardware import default_threads

    checkpoint = source_checkpoint(model.manifest, None)
    if checkpoint is None:
        raise ModelError(f"{model.name} is not a shipped model, so torch has no weights for it. Drop --runtime torch.")
    torch.set_num_threads(plan.threads or default_threads())
    return Detector(torch_pipeline(checkpoint.model, model.manifest), threads=plan.threads, reader=plan.reader)
