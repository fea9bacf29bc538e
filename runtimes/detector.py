"""The Detector: what an app embeds."""

import dataclasses
import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any, Literal, get_args, overload

import numpy as np
from msgspec.structs import replace
from PIL import Image

from edgetext.runtimes.detections import Detections
from edgetext.runtimes.errors import EdgetextError, ImageError, ModelError
from edgetext.runtimes.images import MAX_PIXELS, Color, Frame, ImageLike, check_size, is_on_gpu, open_image, read_frame
from edgetext.runtimes.manifest import LOWEST_FLOOR, MAX_SIDE, Nms, NmsMethod
from edgetext.runtimes.model import Model
from edgetext.runtimes.opening import open_pipeline, read_model_for
from edgetext.runtimes.parity import Report, check_probe, passed
from edgetext.runtimes.pipelines.base import Look, Mark, Pipeline, no_mark
from edgetext.runtimes.prefetch import in_order, read_ahead
from edgetext.runtimes.reader.model import ReaderSource, find_reader
from edgetext.runtimes.reader.opening import open_recogniser
from edgetext.runtimes.reader.reader import Reader
from edgetext.runtimes.registry import is_gpu_runtime, runtimes_for
from edgetext.runtimes.views import View, choose_view

Source = str | os.PathLike[str] | Model | Pipeline
_STREAM_BATCH = 8
"""A stream holds several groups of frames at once, so they are smaller than those of `batch`."""


class Detector:
    """Finds text in images. One Detector may be shared among threads, and pickled.

    Args:
        model: A shipped model's name, an exported model, or a list of models that vote.
        runtime: A name from `registry.RUNTIMES`, such as ort, cuda or trt, or auto for the fastest that works.
        threads: CPU threads, which share one image or take one each. The default is the cores, up to four.
        min_score: The threshold. The default is the model's own.
        reader: Read the words too, with small, tiny, a hub id, or a PP-OCR recogniser's folder or ONNX file.
        nms: The NMS method. The default is the model's own.
        color: The channel order of arrays. A call may override it.
        device: The GPU's index.
        sizes: Sides at which the image is seen, with a vote among the results. One side fixes the scale.
        tile: Look for small text at full resolution, in overlapping tiles.
        check: Compare the runtime with the model's probe on opening.
        max_pixels: A larger image is refused before it is decoded.
    """

    def __init__(
        self,
        model: Source | list[Source],
        runtime: str = "auto",
        threads: int | None = None,
        min_score: float | None = None,
        *,
        reader: ReaderSource | None = None,
        nms: str | None = None,
        color: Color = "bgr",
        device: int = 0,
        sizes: Sequence[int] = (),
        tile: bool = False,
        check: bool = True,
        max_pixels: int = MAX_PIXELS,
    ) -> None:
        if not 1 <= max_pixels <= MAX_PIXELS:
            raise EdgetextError(f"max_pixels is {max_pixels}. Give a number from 1 to {MAX_PIXELS:,}.")
        if threads is not None and not 1 <= threads <= 1024:
            raise EdgetextError(f"threads is {threads}. Give a number from 1 to 1024.")
        if not all(32 <= size <= MAX_SIDE for size in sizes):
            raise EdgetextError(f"sizes is {tuple(sizes)}. Give sides from 32 to {MAX_SIDE}.")
        sources = model if isinstance(model, list) else [model]
        models = [entry if isinstance(entry, Model | Pipeline) else read_model_for(entry, runtime) for entry in sources]
        if len({(entry.manifest.task, entry.manifest.classes) for entry in models}) != 1:
            raise ModelError("Models that vote must have the same classes. Give one or more models of one task.")
        if sizes and any(entry.manifest.resize.fixed for entry in models):
            raise ModelError(
                "A model of fixed size cannot run at other sizes. Export it without --size, or give several."
            )
        if reader is not None and models[0].manifest.task != "words":
            raise ModelError("A reader takes words, and this model finds characters. Drop the reader, or use `words`.")
        reader = None if reader is None else find_reader(reader)
        self._again = partial(
            Detector,
            list[Source](models),
            runtime,
            threads,
            min_score,
            reader=reader,
            nms=nms,
            color=color,
            device=device,
            sizes=sizes,
            tile=tile,
            check=check,
            max_pixels=max_pixels,
        )
        self.classes = models[0].manifest.classes
        self.nms = choose_nms(models[0].manifest.nms, nms, min_score)
        self.color, self.tile, self.max_pixels = _checked(color), tile, max_pixels
        self._pipelines: list[Pipeline] = []
        for entry in models:
            if isinstance(entry, Model):
                # The other models of its format follow what `auto` chose for the first.
                follows = self._pipelines and self._pipelines[0].runtime in runtimes_for(entry.format)
                chosen = self._pipelines[0].runtime if follows else runtime
                entry = open_pipeline(entry, chosen, threads, device, check=check)
            self._pipelines.append(entry)
        runtime = self._pipelines[0].runtime
        self.manifest = self._pipelines[0].manifest  # On the CPU, `auto` may have taken another precision.
        self.runtime, runner = runtime, self._pipelines[0].runner
        self.description = runner.description
        """The library, version and device really in use."""
        self.concurrency = runner.concurrency
        """The calls that are best made at the same time, each from a thread of its own."""
        self.decoders = runner.threads
        """The threads that are best spent on decoding images ahead of a stream."""
        self._name = models[0].name if isinstance(models[0], Model) else "The model"
        self._choose_view = partial(choose_view, sizes=sizes, tile=tile, min_score=self.min_score)
        self._view: View | None = self._choose_view(self._pipelines)
        self.reader: Reader | None = None
        """It says where it runs, in its own `runtime` and `description`."""
        if reader:
            gpu = device if is_gpu_runtime(runtime) else None
            self.reader = Reader(open_recogniser(reader, threads, gpu, check=check), self._pipelines[0].on_host)

    @property
    def min_score(self) -> float:
        return self.nms.min_score

    def __call__(self, image: ImageLike, *, color: Color | None = None, mark: Mark = no_mark) -> Detections:
        frame = self.read(image, color)
        mark("decode")
        return self._detect([frame], mark)[0]

    def batch(self, images: Iterable[ImageLike], *, color: Color | None = None) -> list[Detections]:
        """Images of any sizes and number."""
        images = _several(images)
        if not isinstance(images, list | tuple | np.ndarray):
            return list(self.stream(images, color=color))
        size = self._pipeline().max_batch
        # A GPU frame follows the work on this thread's stream, so it is this thread that takes it over.
        taken = [self.read(image, color) if is_on_gpu(image) else image for image in images]
        groups = [taken[start : start + size] for start in range(0, len(taken), size)]
        workers = 1 if len(groups) < 2 else self.concurrency
        results = in_order(groups, lambda group: self._detect([self.read(image, color) for image in group]), workers)
        return [found for group in results for found in group]

    @overload
    def stream(
        self, frames: Iterable[ImageLike], *, color: Color | None = None, return_errors: Literal[False] = False
    ) -> Iterator[Detections]: ...

    @overload
    def stream(
        self, frames: Iterable[ImageLike], *, color: Color | None = None, return_errors: Literal[True]
    ) -> Iterator[Detections | ImageError]: ...

    def stream(
        self, frames: Iterable[ImageLike], *, color: Color | None = None, return_errors: bool = False
    ) -> Iterator[Detections | ImageError]:
        """Results in order, while the next frames are read and decoded on other threads.

        With `return_errors`, an unreadable frame gives its ImageError in place of a result, and the rest go on.
        """
        frames = _several(frames)

        def load(image: ImageLike | ImageError) -> Frame | ImageError:
            try:
                return image if isinstance(image, ImageError) else self.read(image, color)
            except ImageError as error:
                return error

        def take(image: ImageLike | ImageError) -> ImageLike | ImageError:
            """A GPU frame follows the work on the stream of the thread that takes it over."""
            return load(image) if is_on_gpu(image) else image

        def detect(group: list[Future[Frame | ImageError]]) -> list[Detections | ImageError]:
            loaded = [future.result() for future in group]
            results = iter(self._detect([entry for entry in loaded if isinstance(entry, Frame)]))
            return [entry if isinstance(entry, ImageError) else next(results) for entry in loaded]

        size = min(self._pipeline().max_batch, _STREAM_BATCH)
        # Those of a list were made on this thread, and those of an iterator are made on the thread that reads ahead.
        source = list(map(take, frames)) if isinstance(frames, list | tuple) else frames
        groups = read_ahead(
            map(take, (_snapshot(image, self.max_pixels) for image in source)), load, size, self.decoders
        )
        for results in in_order(groups, detect, self.concurrency):
            for result in results:
                if isinstance(result, ImageError) and not return_errors:
                    raise result
                yield result

    def compare(self, image: ImageLike, methods: Sequence[Nms]) -> list[Detections]:
        """The image's detections under each of several NMS settings. On a CPU, they share the network's passes."""
        frame, view = self.read(image), self._open_view()
        if len(methods) > 1:
            view = self._choose_view([pipeline.remembering() for pipeline in self._pipelines])
        return [self._with_text(frame, view.detect([frame], nms, no_mark)[0]) for nms in methods]

    def look(self, image: ImageLike, nms: Nms | None = None) -> Look:
        """One pass of the first model at its own size, with every output of the network."""
        return self._pipeline().look([self.read(image)], self.manifest.resize, nms or self.nms)[0]

    def check_probe(self) -> Report:
        """The first model's results on its probe, beside those that torch gave."""
        return check_probe(self._pipeline())

    def verify(self) -> str:
        """The verdict on that: a sentence if it passes, and a ParityError if not."""
        return passed(self.check_probe(), self._name, self._pipeline())

    def read(self, image: ImageLike, color: Color | None = None, *, upright: bool = True) -> Frame:
        """Decodes an image as a call would. Any call takes the result in the image's place."""
        color = _checked(color) if color else self.color
        if not is_on_gpu(image):
            return read_frame(image, color, self._open_view().decode_for, upright=upright, max_pixels=self.max_pixels)
        if self.tile:
            raise ImageError("Tiles are cut on the host, and the frame is on a GPU. Drop tile, or copy it to the host.")
        frame = self._pipeline().adopt(image, color)
        check_size(frame.width, frame.height, max_pixels=self.max_pixels)
        return frame

    def close(self) -> None:
        """Frees the runtime's memory. Results already returned stay valid."""
        for pipeline in self._pipelines:
            pipeline.close()
        if self.reader:
            self.reader.close()
        self._pipelines, self._view, self.reader = [], None, None

    def __enter__(self) -> "Detector":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        """The model travels inside, so the other side needs no file."""
        return _Unpickled, (self._again,)

    def _open_view(self) -> View:
        if self._view is None:
            raise EdgetextError("This Detector is closed. Make a new one.")
        return self._view

    def _pipeline(self) -> Pipeline:
        self._open_view()
        return self._pipelines[0]

    def _detect(self, frames: list[Frame], mark: Mark = no_mark) -> list[Detections]:
        results = self._open_view().detect(frames, self.nms, mark)
        if reader := self.reader:
            results = [reader(frame, found) for frame, found in zip(frames, results, strict=True)]
            mark("read")
        return results

    def _with_text(self, frame: Frame, found: Detections) -> Detections:
        """Those under this Detector's threshold stay unread, so that the rest are just what a call gives."""
        if not self.reader:
            return found
        faint = found[found.scores < self.min_score]
        unread = dataclasses.replace(faint, texts=[""] * len(faint), text_scores=np.zeros_like(faint.scores))
        return Detections.join([self.reader(frame, found[found.scores >= self.min_score]), unread])


class _Unpickled(Detector):
    """Opens on first use. An error while a pool's worker unpickles its task would leave the pool waiting for ever."""

    def __init__(self, again: partial[Detector]) -> None:
        self._again, self._opening = again, threading.Lock()

    def __getattr__(self, name: str) -> Any:
        """Python calls this only for an attribute that is not set."""
        if not name.startswith("__"):
            with self._opening:
                if "_view" not in vars(self):
                    vars(self).update(vars(self._again()))
            self._open_view()  # One that was closed before any use has no other attributes.
        return object.__getattribute__(self, name)

    def close(self) -> None:
        if "_view" in vars(self):
            super().close()
        self._pipelines, self._view, self.reader = [], None, None


def choose_nms(own: Nms, method: str | None, min_score: float | None) -> Nms:
    """A model's settings, with the user's choices over them."""
    if method not in (None, *get_args(NmsMethod)):
        raise EdgetextError(f"There is no NMS method {method!r}. Choose one of {', '.join(get_args(NmsMethod))}.")
    if min_score is not None and not 0 <= min_score <= 1:
        raise EdgetextError(f"min_score is {min_score}. Give a number from 0 to 1.")
    chosen = replace(own, method=method or own.method)
    if min_score is None:
        return chosen
    # Candidates under the floor take no part, so a threshold below it would add nothing.
    return replace(chosen, min_score=float(min_score), floor=max(LOWEST_FLOOR, min(own.floor, float(min_score))))


def _checked(color: Color) -> Color:
    if color not in get_args(Color):
        raise EdgetextError(f"color is {color!r}. Give 'bgr' or 'rgb'.")
    return color


def _several(images: Iterable[ImageLike]) -> Iterable[ImageLike]:
    """One tensor of GPU frames becomes a list, so that they are taken over on the caller's thread, and stream."""
    one_array = isinstance(images, np.ndarray) and (images.ndim < 3 or (images.ndim == 3 and images.shape[2] <= 4))
    if one_array or isinstance(images, str | bytes) or not isinstance(images, Iterable):
        raise ImageError("batch and stream take several images. Put this one in a list, or call the detector on it.")
    return list(images) if is_on_gpu(images) else images


def _snapshot(image: Any, max_pixels: int) -> Any:
    """Cameras and decoders refill one buffer, and a stream reads ahead of the frame that it is working on."""
    if isinstance(image, Image.Image):
        # Reading it again gives the error, in its place in the stream.
        with suppress(ImageError), open_image(image, max_pixels):
            return image.copy()
        return image
    if not isinstance(image, np.ndarray) and not is_on_gpu(image):
        return image
    copy = getattr(image, "clone", None) or getattr(image, "copy", None)
    return copy() if copy else ImageError(f"A {type(image).__name__} cannot be copied. Wrap it with torch.from_dlpack.")
