"""From what the user asked for to the one recipe that is trained."""

from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from edgetext.data.formats.text import blame, read_text
from edgetext.data.read import read_dataset
from edgetext.data.samples import class_names
from edgetext.models.checkpoint import load_checkpoint
from edgetext.models.shipped import weights_path
from edgetext.models.spec import BoxSizes
from edgetext.runtimes.errors import DataError, ModelError
from edgetext.training.recipe import Recipe, Source, load_recipe
from edgetext.training.run import load_last

_HOLDOUT = 0.1


class Request(NamedTuple):
    recipe: str | None = None
    data: tuple[str, ...] = ()
    weights: str | None = None
    boxes: Path | None = None
    steps: int | None = None
    root: Path = Path()


def resolve(request: Request, resumed: Path | None = None) -> tuple[Recipe, Path | None]:
    """The recipe, and the checkpoint to start from. A resumed run keeps its own recipe unless one is asked for."""
    weights = weights_path(request.weights) if request.weights else None
    if resumed and not (request.recipe or request.data):
        recipe = msgspec.convert(load_last(resumed).manifest.reports["recipe"], Recipe)
    elif weights and not request.recipe:
        start, tuning = load_checkpoint(weights), load_recipe("fine-tune")
        recipe = replace(tuning, model=start.model.spec, resize=start.manifest.resize, nms=start.manifest.nms)
        recipe = replace(recipe, terms=start.manifest.terms)
    else:
        recipe = load_recipe(request.recipe or "words")
    if request.data:
        recipe = _with_data(recipe, [_source(entry) for entry in request.data], request.root)
    if request.boxes:
        with blame(str(request.boxes), "the boxes.json of `edgetext data stats --out`"):
            boxes = msgspec.json.decode(read_text(request.boxes), type=BoxSizes)
        if len(boxes) != len(recipe.model.boxes):
            raise ModelError(f"{request.boxes} has {len(boxes)} levels. Fit it again with this recipe's --recipe.")
        recipe = replace(recipe, model=replace(recipe.model, boxes=boxes))
    if request.steps:
        lengths = [phase.steps or phase.epochs for phase in recipe.phases]
        ends = [round(request.steps * sum(lengths[:count]) / sum(lengths)) for count in range(len(lengths) + 1)]
        spans = zip(recipe.phases, ends, ends[1:], strict=False)
        recipe = replace(recipe, phases=tuple(replace(p, steps=b - a, epochs=0) for p, a, b in spans if b > a))
    return recipe, weights


def _source(entry: str) -> Source:
    path, _, weight = entry.rpartition("=")
    if Path(entry).exists() or not path:
        path, weight = entry, "1"
    with blame(f"--data {entry}", "PATH, or PATH=WEIGHT with a weight above 0"):
        if not 0 < float(weight) < float("inf"):
            raise ValueError(f"the weight is {weight}")
    return Source(str(Path(path).resolve()), weight=float(weight), holdout=_HOLDOUT)


def _with_data(recipe: Recipe, sources: list[Source], root: Path) -> Recipe:
    """The user's sets take the place and the share of the recipe's, and bring their own classes."""
    names = tuple(sorted({name for source in sources for name in class_names(read_dataset(Path(source.path)))}))
    if not names:
        raise DataError(f"{sources[0].path} has no labelled boxes. Label some text, or check the export.")
    classes = recipe.model.classes
    if not recipe.one_class and not set(names) <= set(classes):
        classes = names
    # Synthetic text suits the recipe's own classes alone. It uses the recipe's fonts and photos where they are here.
    synthetic = [
        replace(
            source,
            symbols=tuple(font for font in source.symbols if (root / font).is_file()),
            **{key: "" for key in ("fonts", "backgrounds") if not (root / getattr(source, key)).is_dir()},
        )
        for source in recipe.data
        if source.synth and (classes == recipe.model.classes or len(classes) == len(recipe.model.classes) == 1)
    ]
    real = [source for source in recipe.data if source.path]
    share = (sum(source.weight for source in real) or 1) / sum(source.weight for source in sources)
    scale = real[0].scale if real else Source().scale
    return replace(
        recipe,
        model=replace(recipe.model, classes=classes),
        data=(*synthetic, *(replace(source, weight=source.weight * share, scale=scale) for source in sources)),
        # The user's classes may be characters or arrows, which a mirror would change.
        augment=recipe.augment if classes == recipe.model.classes else replace(recipe.augment, mirror=0),
        phases=tuple(replace(phase, weights=()) for phase in recipe.phases),
        terms=recipe.terms if not real else "The weights carry the terms of the data they were trained on.",
    )
