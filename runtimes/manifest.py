"""The manifest: all that a Detector needs besides the graph. It lives in the model file's metadata."""

from typing import Annotated, Any, Literal

import msgspec

from edgetext.runtimes.errors import ModelError
from edgetext.runtimes.outputs import Output

FORMAT_VERSION = 3
METADATA_KEY = "edgetext"
MAX_SIDE = 4096
LOWEST_FLOOR = 0.001

Fraction = Annotated[float, msgspec.Meta(ge=0, le=1)]
Side = Annotated[int, msgspec.Meta(ge=32, le=MAX_SIDE)]
Task = Literal["words", "characters"]
"""What one box holds. Characters are read by their class, unless the model has one class for them all."""
Precision = Literal["fp32", "fp16", "int8"]
Target = Literal["cpu", "trt", "portable"]
NmsMethod = Literal["plain", "soft-linear", "soft-gaussian", "contextual", "contextual-thesis", "contextual-soft"]


class Record(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Settings read from a file: typed, immutable, and strict about misspelt keys."""


class Resize(Record, frozen=True):
    """How an image becomes the network's input."""

    rule: Literal["long-side", "height", "fit", "stretch"] = "long-side"
    """`long-side` and `height` scale that side to `side`. `fit` and `stretch` give every image the fixed `size`."""
    side: Side = 512
    size: tuple[Side, Side] = (512, 512)
    """Width and height."""
    stride: Annotated[int, msgspec.Meta(ge=1, le=128)] = 32

    @property
    def fixed(self) -> bool:
        return self.rule in ("fit", "stretch")


class Nms(Record, frozen=True):
    """The post-step. The defaults are those of the thesis (5.2)."""

    method: NmsMethod = "contextual"
    min_score: Fraction = 0.4
    floor: Annotated[float, msgspec.Meta(ge=LOWEST_FLOOR, le=1)] = 0.05
    """Candidates under this raw score take no part."""
    iou: Fraction = 0.25
    distance: Fraction = 0.2
    alpha: Fraction = 0.4
    beta: Fraction = 0.3
    sigma: Annotated[float, msgspec.Meta(gt=0)] = 0.5
    lone: Fraction = 0.8
    """The share of its own score that a box without support gets as context."""
    sure: Fraction = 1
    """A neighbour lends no more than this score, so context lifts no box beyond it."""
    columns: bool = False
    """Boxes above and below are neighbours too."""


class Outcome(Record, frozen=True):
    """A detection that torch's outputs give, either as they are or when moved within the tolerance."""

    box: tuple[float, float, float, float]
    """In pixels of the network's input, before it is turned."""
    score: float
    low: float
    high: float
    """The range of its score."""
    labels: tuple[int, ...]
    """Its class, and any that ties with it."""
    certain: bool = False
    """No tie or threshold is near enough to excuse its absence."""
    angle: float = 0
    flip: float | None = None


class Expected(Record, frozen=True):
    min_score: float
    outcomes: list[Outcome]
    most: int
    """The largest number of detections at once."""
    maps: dict[str, list[float]] = {}
    """torch's per-image outputs, flattened."""


class Probe(Record, frozen=True):
    """A synthetic PNG, and torch's detections on it."""

    image: bytes
    expected: Expected


class Manifest(Record, frozen=True):
    classes: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)] = ("text",)
    resize: Resize = Resize()
    nms: Nms = Nms()
    looks: tuple[Annotated[int, msgspec.Meta(ge=8, le=256)], ...] = ()
    """Heights in pixels at which the characters of a first look are seen again, for a vote."""
    terms: str = ""
    """The terms that the weights carry from their training data."""
    task: Task = "words"
    outputs: tuple[Output, ...] = ("boxes", "scores")
    """The graph's outputs, without those that the plugin's node adds."""
    precision: Precision = "fp32"
    target: Target = "cpu"
    plugin: bool = False
    """The graph ends in the TensorRT plugin's node."""
    weights: str = ""
    """SHA-256 of the checkpoint that the model was exported from."""
    probe: Probe | None = None
    reports: dict[str, Any] = {}
    """What was measured when the model was made: validation, parity, precision."""
    version: int = FORMAT_VERSION

    @property
    def portable(self) -> bool:
        return self.target == "portable"


class _Versioned(msgspec.Struct):
    version: int


def parse_manifest(text: str | bytes, source: object) -> Manifest:
    try:
        version = msgspec.json.decode(text, type=_Versioned).version
        if version > FORMAT_VERSION:
            raise ModelError(
                f"{source} has format version {version}, and this edgetext reads up to {FORMAT_VERSION}. "
                "Upgrade edgetext."
            )
        manifest = msgspec.json.decode(text, type=Manifest)
    except msgspec.DecodeError as error:
        raise ModelError(f"{source} has a damaged manifest ({error}). Copy or export it again.") from None
    if version == 1:
        manifest = _from_version_1(manifest)
    # Format 2 lacks `lone`, `sure` and `columns`. Their defaults are the rule that it ran by.
    return msgspec.structs.replace(manifest, version=FORMAT_VERSION)


def are_characters(classes: tuple[str, ...]) -> bool:
    return all(len(name) == 1 for name in classes)


def implied_task(classes: tuple[str, ...]) -> Task:
    """For where no task is stated: a file of format 1, or detections that were made by hand."""
    return "characters" if are_characters(classes) or classes == ("digit",) else "words"


def _from_version_1(manifest: Manifest) -> Manifest:
    """Format 1 stated neither the task nor the outputs."""
    labelled = len(manifest.classes) > 1 or manifest.portable
    outputs = ("boxes", "scores", "labels") if labelled else ("boxes", "scores")
    return msgspec.structs.replace(manifest, task=implied_task(manifest.classes), outputs=outputs)
