"""The one training loop."""

import logging
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

from edgetext.models.backbones import MobileNetV2
from edgetext.models.checkpoint import Checkpoint, load_checkpoint
from edgetext.models.imagenet import load_imagenet, prune_into
from edgetext.models.ssd import SSD
from edgetext.runtimes.errors import ModelError
from edgetext.training.batches import Batch, Batches
from edgetext.training.hardware import Place, has_bfloat16, take_place
from edgetext.training.losses import Loss, aligned_loss, ssd_loss
from edgetext.training.optimizers import learning_rate
from edgetext.training.recipe import Phase, Recipe, Training
from edgetext.training.run import Entry, Run
from edgetext.training.state import State
from edgetext.training.validation import validation_sets

Report = Callable[[int, int, float, Entry | None], None]
"""Told the step, the number of steps, the loss, and the history's new entry if there is one."""
_SAVE_SECONDS = 60
_PRUNING_CROPS = 96
_GPU_WORKERS = 10
_BOX_AND_SCORE = 5
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Options:
    out: Path
    root: Path = Path()
    """The folder that the recipe's paths start from."""
    weights: Path | None = None
    resume: bool = False
    device: str = "auto"
    workers: int | None = None
    """Loader processes. None: none on a CPU, whose cores are better spent on the network, and ten for a GPU."""
    threads: int | None = None
    """torch's CPU threads. None: its own choice."""


def train(recipe: Recipe, options: Options, report: Report = lambda *_: None) -> Run:
    run = Run(options.out, recipe, resume=options.resume)
    if options.threads:
        torch.set_num_threads(options.threads)
    cv2.setNumThreads(1)
    with take_place(options.device) as place:
        batches = Batches(recipe, options.root, place.rank, place.processes)
        start = run.resumed or (load_checkpoint(options.weights) if options.weights else None)
        state = _start(run, start, batches, place)
        steps = len(batches)
        run.pictures = batches.pictures(start.manifest.reports.get("pictures", {}).get("trained", []) if start else [])
        validation = {} if place.rank else validation_sets(batches.sources, recipe.validation)
        if not place.rank:
            log.info("Training on %s in %s", place.device, "bfloat16" if has_bfloat16(place.device) else "FP32")
        phase, network, saved = None, None, time.monotonic()
        recent: dict[str, list[float]] = defaultdict(list)
        for batch in _served(batches, range(state.step, steps), options.workers, place):
            if network is None or phase is not batches.phase(state.step):
                phase, network = batches.phase(state.step), None
                network = _prepare(state.model, phase.freeze, place)
                loss = _choose_loss(recipe.train, phase)
            rate = learning_rate(recipe.train, state.step, steps)
            losses = _step(state, network, batch, loss, rate, place)
            if place.rank:
                continue
            for name, value in losses.items():
                recent[name].append(value)
            entry = None
            if state.step % recipe.train.validate_every == 0 or state.step == steps:
                entry = run.record(state, {name: sum(v) / len(v) for name, v in recent.items()}, validation)
                recent.clear()
            elif time.monotonic() - saved > _SAVE_SECONDS:
                run.save(state)
                saved = time.monotonic()
                if not sys.stderr.isatty():  # A terminal shows a progress bar.
                    log.info("step %d/%d: loss %.3f", state.step, steps, sum(losses.values()))
            report(state.step, steps, sum(losses.values()), entry)
    return run


def _served(batches: Batches, steps: range, workers: int | None, place: Place) -> Iterator[Batch]:
    """Each step's batch, on the device. One that a later step repeats stays there until then."""
    last_use = {batches.origin(step): step for step in steps}
    loaded, kept = iter(_loader(batches, list(last_use), workers, place)), {}
    for step in steps:
        origin = batches.origin(step)
        if origin not in kept:
            kept[origin] = next(loaded).to(place.device)
        yield kept.pop(origin) if last_use[origin] == step else kept[origin]


def _loader(batches: Batches, steps: list[int], workers: int | None, place: Place) -> DataLoader[Batch]:
    on_gpu, forked = place.device.type == "cuda", sys.platform == "linux"
    if workers is None:
        workers = _GPU_WORKERS if on_gpu else 0
    if workers:
        batches.share_among(workers, forked=forked)
    context = "fork" if workers and forked else None
    return DataLoader(
        batches, None, sampler=steps, num_workers=workers, pin_memory=on_gpu, multiprocessing_context=context
    )


def _choose_loss(settings: Training, phase: Phase) -> Loss:
    if settings.loss == "ssd":
        return ssd_loss
    return partial(aligned_loss, coverage=settings.coverage if phase.coverage is None else phase.coverage)


def _start(run: Run, start: Checkpoint | None, batches: Batches, place: Place) -> State:
    recipe = run.recipe
    torch.manual_seed(recipe.train.seed)
    model = SSD(recipe.model)
    if run.resumed:
        pass
    elif start:
        _transfer(start.model, model, batches)
    elif recipe.train.pretrained:
        load_imagenet(model, batches.first_crops(_PRUNING_CROPS))
    state = State(model.to(place.device, memory_format=torch.channels_last), recipe.train)  # type: ignore[call-overload]
    if run.resumed:
        state.restore(run.resumed)
    return state


def _transfer(source: SSD, model: SSD, batches: Batches) -> None:
    """Copies each layer that fits, and prunes a wider MobileNetV2 into a narrower one.

    A head keeps the outputs that it shares with the source's: those of its first default boxes, and for other classes
    the box and the score.
    """
    ours, theirs = model.state_dict(), source.state_dict()
    backbone = [name for name in ours if name.startswith("backbone.")]
    if backbone != [name for name in theirs if name.startswith("backbone.")]:
        raise ModelError("The backbone of --weights is not the recipe's. Use the recipe that made those weights.")
    values = model.values if source.spec.classes == model.spec.classes else _BOX_AND_SCORE
    for name, value in ours.items():
        if name not in theirs:
            continue
        if name.startswith("heads.") and name.split(".")[2] in ("predict", "turn"):
            level = int(name.split(".")[1])
            boxes, known = len(model.spec.boxes[level]), len(source.spec.boxes[level])
            if known <= boxes and theirs[name].shape[1:] == value.shape[1:]:
                value.unflatten(0, (-1, boxes))[:values, :known] = theirs[name].unflatten(0, (-1, known))[:values]
        elif theirs[name].shape == value.shape:
            value.copy_(theirs[name])
    if any(theirs[name].shape != ours[name].shape for name in backbone):
        assert isinstance(model.backbone, MobileNetV2) and isinstance(source.backbone, MobileNetV2)
        prune_into(model.backbone, source.backbone, model.normalise(batches.first_crops(_PRUNING_CROPS)))


def _prepare(model: SSD, freeze: int, place: Place) -> nn.Module:
    model.train().requires_grad_(True)
    model.backbone.blocks[:freeze].eval().requires_grad_(False)
    return DistributedDataParallel(model) if place.processes > 1 else model


def _step(state: State, network: nn.Module, batch: Batch, loss: Loss, rate: float, place: Place) -> dict[str, float]:
    with torch.autocast(place.device.type, torch.bfloat16, enabled=has_bfloat16(place.device)):
        predicted = network(batch.images)
    parts = loss(predicted, batch)
    losses = torch.stack(list(parts.values()))
    losses.sum().backward()  # type: ignore[no-untyped-call]
    if not nn.utils.clip_grad_norm_(state.model.parameters(), 10, foreach=True).isfinite():
        raise ModelError(f"Training diverged at step {state.step}. Lower the recipe's learning_rate.")
    for group in state.optimizer.param_groups:
        group["lr"] = rate
    state.optimizer.step()
    state.optimizer.zero_grad()
    state.advance()
    return dict(zip(parts, losses.tolist(), strict=True))
