"""The shipped models. FP32 ONNX, and FP16 for a GPU, come in the package. The others are exported once, and cached."""

import contextlib
import hashlib
from functools import partial
from pathlib import Path

from edgetext.models.shipped import weights_path
from edgetext.runtimes.errors import ModelError
from edgetext.runtimes.files import cache_dir
from edgetext.runtimes.hardware import require_gpu
from edgetext.runtimes.manifest import Precision, Target
from edgetext.runtimes.model import FILE_FORMATS, Model, read_gpu_model, read_model, write_model
from edgetext.runtimes.opening import means_gpu, read_model_for
from edgetext.runtimes.registry import RUNTIMES, is_gpu_runtime


def shipped_model(task: str, precision: Precision = "fp32", target: Target = "cpu", file_format: str = "onnx") -> Model:
    if precision == "fp32" and file_format == "onnx" and target != "portable":  # The targets differ in INT8 alone.
        return read_model(task)
    if (precision, target, file_format) == ("fp16", "trt", "onnx"):
        return read_gpu_model(task)
    key = hashlib.sha256(weights_path(task).read_bytes())
    # Any change to the code that makes a model makes a new one.
    for package in ("export", "calib", "models"):
        for source in sorted((Path(__file__).parents[1] / package).rglob("*.py")):
            key.update(source.read_bytes())
    suffix = FILE_FORMATS[file_format].suffix
    path = cache_dir() / "models" / f"{task}-{precision}-{target}-{key.hexdigest()[:16]}{suffix}"
    with contextlib.suppress(ModelError, OSError):
        return read_model(path)
    from edgetext.export.pipeline import Options, build

    model = build(Options(task, precision=precision, target=target, format=file_format))
    with contextlib.suppress(OSError):  # A cache that cannot be written costs time, and nothing else.
        write_model(path, model)
    return model


def model_for(path: Path | None, task: str, runtime: str, precision: Precision | None = None, device: int = 0) -> Model:
    """The model at `path`, or else the shipped one: FP16 for a GPU and FP32 for the CPU, unless told."""
    if is_gpu_runtime(runtime):
        require_gpu(runtime, device)
    if path:
        return read_model_for(path, runtime)
    if not means_gpu(runtime):
        file_format = RUNTIMES[runtime].formats[0] if runtime in RUNTIMES else "onnx"
        return shipped_model(task, precision or "fp32", "cpu", file_format)
    return shipped_model(task, precision or "fp16", "trt")._replace(
        for_cpu=partial(shipped_model, task, precision or "fp32")
    )
