"""The one training loop."""

import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import cv2
import torch
from msgspec.structs import replace
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

from edgetext.models.backbones import MobileNetV2
from edgetext.models.checkpoint import load_checkpoint
from edgetext.models.imagenet import load_imagenet, prune_into
from edgetext.models.ssd import SSD
from edgetext.runtimes.errors import ModelError
from edgetext.training.batches import Batch, Batches
from edgetext.training.hardware import Place, take_place
from edgetext.training.losses import aligned_loss, ssd_loss
from edgetext.training.optimizers import learning_rate
from edgetext.training.recipe import Recipe, Training
from edgetext.training.run import Entry, Run
from edgetext.training.state import State

Report = Callable[[int, int, float, Entry | None], None]
"""Told the step, the number of steps, the loss, and the history's new entry if there is one."""
_SAVE_SECONDS = 60
_PRUNING_CROPS = 96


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


def train(recipe: Recipe, options: Options, report: Report = lambda *_: None) -> Run:
    run = Run(options.out, recipe, resume=options.resume)
    with take_place(options.device) as place:
        batches = Batches(recipe, options.root, place.rank, place.processes)
        state = _start(run, options, batches, place)
        workers = options.workers if options.workers is not None else 10 * (place.device.type == "cuda")
        if workers:
            batches.preload()
        cv2.setNumThreads(1)
        steps = len(batches)
        loader = DataLoader(
            batches, None, sampler=range(state.step, steps), num_workers=workers, pin_memory=place.device.type == "cuda"
        )
        phase, network, saved = None, None, time.monotonic()
        recent: dict[str, list[float]] = defaultdict(list)
        for batch in loader:
            if network is None or phase is not batches.phase(state.step):
                phase, network = batches.phase(state.step), None
                network = _prepare(state.model, phase.freeze, place)
                settings = recipe.train if phase.coverage is None else replace(recipe.train, coverage=phase.coverage)
            on_device = Batch(*(x.to(place.device, non_blocking=True) for x in batch))
            losses = _step(state, network, on_device, settings, steps)
            if place.rank:
                continue
            for name, value in losses.items():
                recent[name].append(value)
            entry = None
            if state.step % recipe.train.validate_every == 0 or state.step == steps:
                entry = run.record(state, {name: sum(v) / len(v) for name, v in recent.items()}, batches.validation)
                recent.clear()
            elif time.monotonic() - saved > _SAVE_SECONDS:
                run.save(state)
                saved = time.monotonic()
            report(state.step, steps, sum(losses.values()), entry)
    return run


def _start(run: Run, options: Options, batches: Batches, place: Place) -> State:
    recipe = run.recipe
    torch.manual_seed(recipe.train.seed)
    model = SSD(recipe.model)
    if run.resumed:
        pass
    elif options.weights:
        _transfer(load_checkpoint(options.weights).model, model, batches)
    elif recipe.train.pretrained:
        load_imagenet(model, batches.first_crops(_PRUNING_CROPS))
    state = State(model.to(place.device, memory_format=torch.channels_last), recipe.train)  # type: ignore[call-overload]
    if run.resumed:
        state.restore(run.resumed)
    return state


def _transfer(source: SSD, model: SSD, batches: Batches) -> None:
    """Copies each layer that fits, and prunes a wider MobileNetV2 into a narrower one.

    A head for other classes keeps its box and score outputs, which come first.
    """
    ours, theirs = model.state_dict(), source.state_dict()
    backbone = [name for name in ours if name.startswith("backbone.")]
    if backbone != [name for name in theirs if name.startswith("backbone.")]:
        raise ModelError("The backbone of --weights is not the recipe's. Use the recipe that made those weights.")
    for name, value in ours.items():
        if name in theirs and ".predict." in name and source.spec.classes != model.spec.classes:
            level = int(name.split(".")[1])
            rows = 5 * len(model.spec.boxes[level])
            if (
                len(source.spec.boxes[level]) == len(model.spec.boxes[level])
                and theirs[name].shape[1:] == value.shape[1:]
            ):
                value[:rows] = theirs[name][:rows]
        elif name in theirs and theirs[name].shape == value.shape:
            value.copy_(theirs[name])
    if any(theirs[name].shape != ours[name].shape for name in backbone):
        assert isinstance(model.backbone, MobileNetV2) and isinstance(source.backbone, MobileNetV2)
        prune_into(model.backbone, source.backbone, model.normalise(batches.first_crops(_PRUNING_CROPS)))


def _prepare(model: SSD, freeze: int, place: Place) -> nn.Module:
    model.train().requires_grad_(True)
    model.backbone.blocks[:freeze].eval().requires_grad_(False)
    return DistributedDataParallel(model) if place.processes > 1 else model


def _step(state: State, network: nn.Module, batch: Batch, settings: Training, steps: int) -> dict[str, float]:
    device = batch.images.device.type
    with torch.autocast(device, torch.bfloat16, enabled=device == "cuda"):
        predicted = network(batch.images)
    parts: dict[str, Tensor] = (
        ssd_loss(predicted, batch) if settings.loss == "ssd" else aligned_loss(predicted, batch, settings.coverage)
    )
    losses = torch.stack(list(parts.values()))
    losses.sum().backward()  # type: ignore[no-untyped-call]
    if not nn.utils.clip_grad_norm_(state.model.parameters(), 10, foreach=True).isfinite():
        raise ModelError(f"Training diverged at step {state.step}. Lower the recipe's learning_rate.")
    for group in state.optimizer.param_groups:
        group["lr"] = learning_rate(settings, state.step, steps)
    state.optimizer.step()
    state.optimizer.zero_grad()
    state.advance()
    return dict(zip(parts, losses.tolist(), strict=True))
