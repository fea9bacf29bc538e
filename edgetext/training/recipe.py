"""Recipes: TOML files that say what to train, on what, and for how long."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from edgetext.data.formats.text import read_text
from edgetext.data.synth.scenes import Kind, Renderer
from edgetext.models.spec import BoxRule, Spec
from edgetext.runtimes.errors import ModelError
from edgetext.runtimes.manifest import Fraction, Nms, Record, Resize, Side, Task

_FOLDER = Path(__file__).parents[1] / "recipes"
Positive = Annotated[float, msgspec.Meta(gt=0)]
Count = Annotated[int, msgspec.Meta(ge=1)]


class Source(Record, frozen=True):
    """One set of the mix: a labelled folder, or synthetic scenes."""

    path: str = ""
    synth: Literal["words", "digits"] | None = None
    weight: Positive = 1
    terms: str = ""
    """The name and the terms of the labelled set, or of the backgrounds."""
    holdout: Annotated[float, msgspec.Meta(ge=0, lt=1)] = 0
    """The share of images kept out of training, for validation."""
    scale: tuple[Positive, Positive] = (0.6, 1.6)
    """Zoom, relative to the size at which a Detector would see the image."""
    backgrounds: str = ""
    fonts: str = ""
    symbols: tuple[str, ...] = ()
    """Icon fonts. Their pictograms are drawn among the synthetic words, as things that are no text."""
    blank: Fraction = 0
    """The share of synthetic scenes left without text, beyond the usual few."""
    shapes: Fraction = 0
    """The share of synthetic scenes whose ground is overlaid with panels, discs and bars."""
    overlay: Fraction = 0
    """The share of this labelled set's crops that get signs from the first synthetic words, where there is room."""
    digit_size: tuple[Positive, Positive] = Renderer.digit_size
    grow: tuple[float, float] = (0, 0)
    """Rendered boxes, and those split from lines, grow across and down by these shares of their height."""
    touching: bool = False
    """The boxes of a rendered number share one height and reach towards each other, as SVHN's do."""
    mix: dict[Kind, Positive] | None = None
    """How often each kind of scene of words is rendered."""
    lines: bool = False
    """The labels are printed lines with transcripts, and are split into words."""


class Phase(Record, frozen=True):
    """A stretch of training. The learning rate follows one schedule across all phases."""

    crops: Annotated[tuple[tuple[Side, Side], ...], msgspec.Meta(min_length=1)]
    """Widths and heights, taken in turn."""
    steps: Annotated[int, msgspec.Meta(ge=0)] = 0
    epochs: Annotated[float, msgspec.Meta(ge=0)] = 0
    """In place of `steps`: passes over the labelled images."""
    batch: Count = 16
    freeze: Annotated[int, msgspec.Meta(ge=0)] = 0
    """Leading backbone blocks left as they are. They hold few weights and cost much time on a CPU."""
    weights: tuple[Positive, ...] = ()
    """This phase's mix, if it differs from the sources' own."""
    coverage: Annotated[float, msgspec.Meta(ge=0)] | None = None
    """Likewise, in place of that under [train]."""


class Augment(Record, frozen=True):
    rotation: Annotated[float, msgspec.Meta(ge=0, le=45)] = 6
    """Degrees."""
    aspect: Annotated[float, msgspec.Meta(ge=1)] = 1.25
    colour: Fraction = 1
    """Strength of the changes in colour, sharpness and noise."""
    lowest_resolution: Annotated[float, msgspec.Meta(gt=0, le=1)] = 0.5
    """Blurred crops keep this share of their resolution, or more."""
    mirror: Fraction = 0
    """The share of photos seen mirrored. Not for models that read characters."""
    shadows: Fraction = 0
    """The share of crops with a hard-edged shadow or reflection across them."""
    tilted: Fraction = 0
    sideways: Fraction = 0
    upside_down: Fraction = 0
    """The shares of crops turned by up to 45 degrees, by 45 to 135, and by half a turn more."""
    close_ups: Fraction = 0
    """The share of crops from photos that one label fills."""


class Training(Record, frozen=True):
    loss: Literal["aligned", "ssd"] = "aligned"
    coverage: Annotated[float, msgspec.Meta(ge=0)] = 0
    """Extra cost of leaving part of a label outside its box. It makes boxes err on the large side."""
    optimizer: Literal["adamw", "muon"] = "adamw"
    learning_rate: Positive = 2e-3
    weight_decay: Annotated[float, msgspec.Meta(ge=0)] = 0.04
    schedule: Literal["linear", "constant"] = "linear"
    pretrained: bool = True
    seed: Annotated[int, msgspec.Meta(ge=0)] = 0
    validate_every: Count = 500
    repeats: Annotated[int, msgspec.Meta(ge=1, le=4)] = 1
    """The steps that each batch serves. For a GPU that would otherwise wait for the loaders."""


class Validation(Record, frozen=True):
    """What is scored besides each set's held-out pictures."""

    turned: bool = False
    """The first set's, each turned by a random angle."""
    zooms: tuple[Annotated[float, msgspec.Meta(ge=0.1, lt=1)], ...] = ()
    """The first set's, with margins that make their text this much smaller."""
    pages: Annotated[int, msgspec.Meta(ge=0)] = 0
    close_ups: Annotated[int, msgspec.Meta(ge=0)] = 0
    """This many rendered pictures of each of these kinds."""


class Recipe(Record, frozen=True):
    model: Spec
    phases: Annotated[tuple[Phase, ...], msgspec.Meta(min_length=1)]
    data: tuple[Source, ...] = ()
    resize: Resize = Resize()
    nms: Nms = Nms()
    looks: tuple[Annotated[int, msgspec.Meta(ge=8, le=256)], ...] = ()
    """As in the manifest."""
    augment: Augment = Augment()
    train: Training = Training()
    validation: Validation = Validation()
    one_class: bool = False
    """Every label counts as the model's one class, whatever the data calls it."""
    task: Task = "words"
    """Whether a box is a word, or one character that its class names."""
    from_weights: bool = False
    """The model, its input size, its NMS and its task are those of the weights that training starts from."""
    terms: str = ""
    """Terms for the weights to carry, besides those of the data and of the weights that training starts from."""

    def __post_init__(self) -> None:
        model = self.model
        has_boxes = len(model.boxes) >= 3 and all(level and min(map(min, level)) > 0 for level in model.boxes)
        if not has_boxes and not self.from_weights:
            raise ValueError("[model] needs `boxes` with positive sizes for three levels or more")
        if model.fusion == "top-down" and self.resize.fixed and any(side % 32 for side in self.resize.size):
            raise ValueError("top-down fusion needs a `size` in multiples of 32")
        if model.fusion == "top-down" and any(
            side % 32 for phase in self.phases for crop in phase.crops for side in crop
        ):
            raise ValueError("top-down fusion needs `crops` in multiples of 32")
        if model.detail and (model.backbone, model.fusion) != ("mobilenetv2", "top-down"):
            raise ValueError("`detail` needs MobileNetV2 and top-down fusion")
        if model.rows and len(model.rows) != len(model.boxes):
            raise ValueError("`rows` needs one number for each level of `boxes`")
        if model.mask and (model.fusion, self.train.loss) != ("top-down", "aligned"):
            raise ValueError("`mask` needs top-down fusion and the aligned loss")
        if (model.angles or model.scout) and (model.fusion, self.train.loss) != ("top-down", "aligned"):
            raise ValueError("`angles` and `scout` need top-down fusion and the aligned loss")
        if any(bool(source.path) == bool(source.synth) for source in self.data):
            raise ValueError("each [[data]] needs either `path` or `synth`")
        if self.task != "characters" and any(source.synth == "digits" for source in self.data):
            raise ValueError('synth = "digits" needs task = "characters"')
        if any(source.overlay for source in self.data) and not any(source.synth == "words" for source in self.data):
            raise ValueError('`overlay` needs a [[data]] with synth = "words"')
        if any(bool(phase.steps) == bool(phase.epochs) for phase in self.phases):
            raise ValueError("each [[phases]] needs either `steps` or `epochs`")
        if any(phase.weights and len(phase.weights) != len(self.data) for phase in self.phases):
            raise ValueError("a phase's `weights` needs one number for each [[data]]")


def recipe_names() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("*.toml"))


def load_recipe(name: str) -> Recipe:
    """A built-in recipe by name, or a TOML file."""
    try:
        content = _read(name)
        if rule := content.pop("box_rule", None):
            width, height = msgspec.convert(content.get("resize", {}), Resize).size
            content["model"] = content.get("model", {}) | {
                "boxes": msgspec.convert(rule, BoxRule).boxes((width * height) ** 0.5)
            }
        return msgspec.convert(content, Recipe)
    except (tomllib.TOMLDecodeError, msgspec.ValidationError, RecursionError) as error:
        raise ModelError(f"Recipe {name}: {error}. docs/training.md lists the keys.") from None


def _read(name: str, folder: Path = Path()) -> dict[str, Any]:
    """With its `base` beneath it: tables merge key by key, and any other value replaces the base's."""
    path = _FOLDER / f"{name}.toml" if name in recipe_names() else folder / name
    if not path.is_file():
        raise ModelError(f"There is no recipe {name}. Give a TOML file, or one of: {', '.join(recipe_names())}.")
    content = tomllib.loads(read_text(path))
    merged = _read(str(content.pop("base")), path.parent) if "base" in content else {}
    for key, value in content.items():
        merged[key] = merged[key] | value if isinstance(value, dict) and isinstance(merged.get(key), dict) else value
    return merged
