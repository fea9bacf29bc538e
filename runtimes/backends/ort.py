"""onnxruntime on the CPU."""

import threading
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from msgspec.structs import replace

from edgetext.runtimes.backends.base import Backend, Mark, Raw, no_mark
from edgetext.runtimes.detections import Detections
from edgetext.runtimes.errors import ModelError, RuntimeUnavailableError
from edgetext.runtimes.geometry import Pixels
from edgetext.runtimes.images import Frame
from edgetext.runtimes.manifest import Nms, Resize
from edgetext.runtimes.model import INPUT, Model

_FATAL_ONLY = 4
_CALM_RUNS = 4
"""Lone runs in a row before all threads are used again. A busy stream has moments with one image in the network."""


def import_ort() -> Any:
    try:
        import onnxruntime
    except ImportError as error:
        raise RuntimeUnavailableError(
            f"onnxruntime does not load ({error}). Install the runtime's `cpu` or `gpu` extra."
        ) from error
    return onnxruntime


def session_options(threads: int) -> Any:
    options = import_ort().SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = _FATAL_ONLY  # Faults arrive as exceptions, and need not be printed as well.
    # Idle workers would otherwise spin between calls, on cores that the app wants.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return options


def cpu_session(content: bytes, threads: int, name: str = "The model", *, fuse_integers: bool = True) -> Any:
    options = session_options(threads)
    options.add_session_config_entry("session.disable_quant_qdq", str(int(not fuse_integers)))
    try:
        return import_ort().InferenceSession(
            content, options, providers=["CPUExecutionProvider"], enable_fallback=False
        )
    except Exception as error:  # onnxruntime's errors share no narrower base.
        raise ModelError(
            f"{name} does not load ({' '.join(str(error).split())[:200]}). Copy or export it again."
        ) from error


class OrtBackend(Backend):
    """A lone image gets all the threads. Images that arrive together get one each, which wastes far less."""

    name = "ort"

    def __init__(self, model: Model, threads: int) -> None:
        self.manifest = model.manifest
        # TensorRT's INT8 weights use all eight bits, which would saturate the integer kernels of a CPU without VNNI.
        fuse = model.manifest.target != "trt"
        self._session = cache(partial(cpu_session, model.content, name=model.name, fuse_integers=fuse))
        self._session(threads)
        self.concurrency = self.decoders = threads
        self._running: set[int] = set()
        self._calm = _CALM_RUNS
        self.description = f"onnxruntime {import_ort().__version__} on the CPU, {threads} thread{'s' * (threads > 1)}"

    def run(self, batch: Pixels) -> Raw:
        return Raw(*self._infer({INPUT: batch}))

    def _infer(self, inputs: dict[str, Pixels]) -> Any:
        self._running.add(threading.get_ident())
        try:
            self._calm = 0 if len(self._running) > 1 else self._calm + 1
            return self._session(self.concurrency if self._calm >= _CALM_RUNS else 1).run(None, inputs)
        finally:
            self._running.discard(threading.get_ident())


class PortableBackend(OrtBackend):
    """A model that resizes and suppresses by itself."""

    def run(self, batch: Pixels) -> Raw:
        raise ModelError("A portable model gives final boxes alone. Export it with --target cpu to see its candidates.")

    def detect(self, frames: Sequence[Frame], resize: Resize, nms: Nms, mark: Mark = no_mark) -> list[Detections]:
        built_in = self.manifest.nms
        if resize != self.manifest.resize or nms != replace(built_in, min_score=max(built_in.min_score, nms.min_score)):
            raise ModelError(
                f"A portable model has its size, its NMS and its min_score of {built_in.min_score} built in. "
                "Export it with other settings, or with --target cpu."
            )
        results = []
        for frame in frames:
            boxes, scores, labels = self._infer({"image": np.ascontiguousarray(frame.pixels[:, :, ::-1])})
            boxes *= (frame.width / frame.pixels.shape[1], frame.height / frame.pixels.shape[0]) * 2
            results.append(Detections(boxes, scores, labels, self.manifest.classes)[scores >= nms.min_score])
        mark("network")
        return results
