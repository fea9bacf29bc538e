"""What a Detector returns."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from edgetext.runtimes.chains import same_way_up
from edgetext.runtimes.crops import sides, straighten
from edgetext.runtimes.errors import ImageError
from edgetext.runtimes.geometry import Floats, Ints, Pixels, corners
from edgetext.runtimes.images import Color, ImageLike, read_image
from edgetext.runtimes.manifest import Task, are_characters, implied_task
from edgetext.runtimes.order import character_lines, word_lines

__all__ = ["Detections", "Line", "are_characters"]


@dataclass(frozen=True, eq=False)
class Detections:
    """Parallel arrays, best score first. Index it like an array: `found[found.scores > 0.8]`."""

    boxes: Floats
    """(N, 4): x1, y1, x2, y2, in pixels of the upright image. They are the quads' bounds, cut to the image."""
    scores: Floats
    labels: Ints
    """Indices into `classes`."""
    classes: tuple[str, ...] = ("text",)
    quads: Floats = field(default_factory=lambda: np.empty((0, 4, 2), np.float32))
    """(N, 4, 2): x and y, clockwise from the word's own top left. Left out, they are the boxes' corners."""
    flips: Floats | None = None
    """The probability that the text is upside down in its quad, from a model that gives one."""
    task: Task | None = None
    """Left out, it is the one that the classes imply."""
    texts: list[str] | None = None
    """What each word says, from a Detector with a reader."""
    text_scores: Floats | None = None
    """The mean probability of each word's characters."""

    def __post_init__(self) -> None:
        count = len(self.boxes)
        if (self.boxes.shape, self.scores.shape, self.labels.shape) != ((count, 4), (count,), (count,)):
            raise ValueError(
                f"Expected boxes (N, 4), scores (N,) and labels (N,), "
                f"not {self.boxes.shape}, {self.scores.shape} and {self.labels.shape}."
            )
        # OpenCV takes a quad only if its numbers lie in a row, and indexing may leave them in any order.
        object.__setattr__(self, "quads", np.ascontiguousarray(self.quads if len(self.quads) else corners(self.boxes)))
        if self.task is None:
            object.__setattr__(self, "task", implied_task(self.classes))
        if self.quads.shape != (count, 4, 2):
            raise ValueError(f"Expected quads ({count}, 4, 2), not {self.quads.shape}.")
        if self.texts is not None:
            object.__setattr__(self, "texts", list(self.texts))  # It is sliced and joined as an array.
        for name in ("flips", "texts", "text_scores"):
            if (column := getattr(self, name)) is not None and np.shape(column) != (count,):
                raise ValueError(f"Expected {name} ({count},), not {np.shape(column)}.")

    @classmethod
    def of(
        cls,
        boxes: Any = (),
        scores: Any = (),
        labels: Any = (),
        classes: tuple[str, ...] = ("text",),
        *,
        quads: Any = None,
        flips: Any = None,
        task: Task | None = None,
    ) -> "Detections":
        """From any sequences, which are copied. With no arguments, the empty result."""
        return cls(
            boxes=np.array(boxes, np.float32).reshape(-1, 4),
            scores=np.array(scores, np.float32),
            labels=np.array(labels, np.int32),
            classes=classes,
            quads=np.array(() if quads is None else quads, np.float32).reshape(-1, 4, 2),
            flips=None if flips is None else np.array(flips, np.float32),
            task=task,
        )

    @classmethod
    def join(cls, parts: "list[Detections]") -> "Detections":
        """An optional array is kept if every part has it."""
        tables = [part._arrays() for part in parts]
        columns: dict[str, list[Any]] = {name: [table.get(name) for table in tables] for name in tables[0]}
        joined: dict[str, Any] = {
            name: None if any(array is None for array in arrays) else np.concatenate(arrays)
            for name, arrays in columns.items()
        }
        return replace(parts[0], **joined)

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, index: Any) -> "Detections":
        index = [index] if isinstance(index, int | np.integer) else index
        return self._rows(self._arrays(), index)

    def slices(self, spans: list[slice]) -> "list[Detections]":
        """`[self[span] for span in spans]`, several times as fast, because slices of checked arrays need no check."""
        columns = {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray | list)}
        parts = [object.__new__(Detections) for _ in spans]
        for part, span in zip(parts, spans, strict=True):
            vars(part).update(vars(self), **{name: column[span] for name, column in columns.items()})
        return parts

    def _rows(self, arrays: dict[str, Any], index: Any) -> "Detections":
        return replace(self, **{name: array[index] for name, array in arrays.items()})

    def _arrays(self) -> dict[str, Any]:
        """The fields that have a row for each detection."""
        arrays = {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        return arrays if self.texts is None else arrays | {"texts": np.array(self.texts, object)}

    @property
    def names(self) -> list[str]:
        return [self.classes[label] for label in self.labels]

    @property
    def spelled(self) -> bool:
        """Whether each box's class is the character that it shows."""
        return self.task == "characters" and are_characters(self.classes)

    @property
    def heights(self) -> Floats:
        """From each word's top to its bottom, however it is turned."""
        return sides(self.quads)[1]

    @property
    def text(self) -> str | None:
        """All that the picture says, line by line. None without a reader, unless the classes are characters."""
        if self.texts is None and not self.spelled:
            return None
        return "\n".join(line.text or "" for line in self.lines())

    def moved(self, scale: float = 1, offset: tuple[float, float] = (0, 0)) -> "Detections":
        """In the pixels of another image: scaled, and then shifted."""
        shift = np.array(offset, np.float32)
        return replace(self, boxes=self.boxes * scale + np.tile(shift, 2), quads=self.quads * scale + shift)

    def crops(self, image: ImageLike, color: Color = "bgr") -> list[Pixels]:
        """Each word of the image that was detected in, straightened, as a BGR array. `color` describes an array."""
        pixels = read_image(image, color)
        height, width = pixels.shape[:2]
        if (self.boxes[:, 2:] > (width + 1, height + 1)).any():
            raise ImageError(f"The boxes reach beyond this {width}x{height} image. Give the one they were found in.")
        return [straighten(pixels, quad) for quad in self.quads]

    def to_list(self) -> list[dict[str, Any]]:
        """Plain values, ready for JSON."""
        boxes, quads = (array.astype(float).round(2).tolist() for array in (self.boxes, self.quads))
        entries = [
            {"box": box, "quad": quad, "score": round(score, 4), "label": name}
            for box, quad, score, name in zip(boxes, quads, self.scores.tolist(), self.names, strict=True)
        ]
        if self.texts is not None and self.text_scores is not None:
            for entry, text, score in zip(entries, self.texts, self.text_scores.tolist(), strict=True):
                entry |= {"text": text, "text_score": round(score, 4)}
        return entries

    def lines(self) -> "list[Line]":
        """The boxes grouped into lines, in reading order, however the page is turned."""
        if self.task == "characters":
            lines = character_lines(self.quads)
        elif self.texts is None:
            lines = word_lines(same_way_up(self.quads))
        else:
            lines = word_lines(self.quads, self.texts)
        arrays = self._arrays()
        return [Line(self._rows(arrays, line)) for line in lines]


@dataclass(frozen=True, eq=False)
class Line:
    parts: Detections
    """Its words or characters, in reading order."""

    @property
    def box(self) -> Floats:
        return np.concatenate([self.parts.boxes[:, :2].min(0), self.parts.boxes[:, 2:].max(0)])

    @property
    def text(self) -> str | None:
        """What the line says. None without a reader, unless the classes are characters."""
        if self.parts.texts is not None:
            return " ".join(self.parts.texts)
        return "".join(self.parts.names) if self.parts.spelled else None
