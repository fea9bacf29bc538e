"""From a model and the name of a runtime to a pipeline that has passed the model's probe."""

import logging
import os
import pkgutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache, partial
from importlib.util import find_spec
from typing import TYPE_CHECKING

from edgetext.runtimes.errors import ParityError, RuntimeUnavailableError
from edgetext.runtimes.hardware import ForkedError, default_threads, gpu_count, require_gpu
from edgetext.runtimes.model import Model, Network, read_gpu_model, read_model
from edgetext.runtimes.outputs import INPUT
from edgetext.runtimes.parity import check_probe, passed
from edgetext.runtimes.pipelines.base import Pipeline
from edgetext.runtimes.pipelines.host import HostPipeline
from edgetext.runtimes.pipelines.portable import PortablePipeline
from edgetext.runtimes.pipelines.suppressed import SuppressedPipeline
from edgetext.runtimes.registry import RUNTIMES, find_runtime, is_gpu_runtime, runtimes_for
from edgetext.runtimes.runners.base import Runner
from edgetext.runtimes.shipped import SHIPPED

if TYPE_CHECKING:  # The GPU's modules need NVIDIA's bindings, so they are imported only for a GPU runtime.
    from edgetext.runtimes.runners.gpu import GpuRunner, Ranges

log = logging.getLogger(__name__)


def means_gpu(runtime: str) -> bool:
    """Whether the runtime is a GPU's, or is `auto` where it will try one."""
    if runtime == "auto":
        return bool(find_spec("cuda")) and gpu_count() > 0
    return is_gpu_runtime(runtime)


def read_model_for(source: str | os.PathLike[str], runtime: str) -> Model:
    """A file, or a shipped model by its name: in FP16 for a GPU, and in FP32 for the CPU."""
    name = os.fspath(source)
    if name in SHIPPED and means_gpu(runtime):
        return read_gpu_model(name)._replace(for_cpu=partial(read_model, name))
    return read_model(source)


def runner_class(runtime: str, device: int = 0) -> type[Runner]:
    row = find_runtime(runtime)
    if row.gpu:
        require_gpu(runtime, device)
    found: type[Runner] = pkgutil.resolve_name(row.runner)
    return found


def open_runner(network: Network, runtime: str, threads: int | None = None, device: int = 0) -> Runner:
    return runner_class(runtime, device)(network, threads or default_threads(), device)


def open_pipeline(
    model: Model, runtime: str, threads: int | None = None, device: int = 0, *, check: bool = True
) -> Pipeline:
    """The runtime asked for, or an error. `auto` takes the first of the table that works."""
    if runtime == "auto":
        return _open_first(model, threads, device, check=check)
    require_support(model, runtime)
    runner = open_runner(model.network, runtime, threads, device)
    pipeline = _pipeline_over(runner, runtime, model)
    if check:
        with _closed_on_error(pipeline):
            passed(check_probe(pipeline), model.name, pipeline)
    log.debug("%s runs on %s", model.name, runner.description)
    return pipeline


def open_to_verify(model: Model, runtime: str, threads: int | None = None, device: int = 0) -> Pipeline:
    """For a caller that checks parity. Here `auto` never passes over a GPU for giving wrong results."""
    if runtime == "auto":
        return _open_first(model, threads, device, check=False, fatal=(ParityError,))
    return open_pipeline(model, runtime, threads, device, check=False)


def require_support(model: Model, runtime: str) -> None:
    """Whether the runtime runs such a model at all, whatever this machine has."""
    row, manifest = find_runtime(runtime), model.manifest
    if model.format not in row.formats:
        raise RuntimeUnavailableError(
            f"{model.name} has the format {model.format}, which {runtime} cannot run. "
            f"Use {' or '.join(runtimes_for(model.format))}."
        )
    if manifest.plugin and not row.plugin:
        raise RuntimeUnavailableError(
            f"{model.name} has a plugin node, which needs TensorRT 10 or 11. Use trt, or export it without --plugin."
        )
    wrong_int8 = manifest.precision == "int8" and manifest.target not in row.int8_targets
    if wrong_int8 or (row.gpu and manifest.portable):
        raise RuntimeUnavailableError(
            f"{model.name} is {manifest.precision} for the {manifest.target} target, which {runtime} cannot run. "
            "Use ort, or export it with --precision fp16 --target trt."
        )


def usable_runtimes(device: int, model: Model | None = None) -> list[str]:
    """Those whose libraries load here, and which take the model if one is given."""
    usable = []
    for runtime in RUNTIMES:
        try:
            if model:
                require_support(model, runtime)
            runner_class(runtime, device).load_libraries(device)
            usable.append(runtime)
        except RuntimeUnavailableError as error:
            log.log(logging.DEBUG if model else logging.INFO, "Skipped the %s runtime: %s", runtime, error)
    return usable


def check_engine(model: Model, trial: "GpuRunner", ranges: "Ranges") -> None:
    """The probe, at every position of the engine's batch. Each build chooses its kernels anew, so each may be wrong."""
    from edgetext.runtimes.pipelines.gpu import GpuPipeline

    batch = ranges[INPUT].largest[0]
    with closing(GpuPipeline("trt", trial, model.manifest, batch_sizes=(batch,))) as pipeline:
        passed(check_probe(pipeline, batch), f"The engine of {model.name} for batches of {batch}", pipeline)


def _pipeline_over(runner: Runner, runtime: str, model: Model) -> Pipeline:
    if model.manifest.portable:
        resizes_too = model.format == "onnx"
        return (PortablePipeline if resizes_too else SuppressedPipeline)(runtime, runner, model.manifest)
    if not RUNTIMES[runtime].gpu:
        return HostPipeline(runtime, runner, model.manifest)
    from edgetext.runtimes.pipelines.gpu import GpuPipeline
    from edgetext.runtimes.runners.gpu import GpuRunner

    assert isinstance(runner, GpuRunner)
    runner.check_build = partial(check_engine, model)
    pipeline = GpuPipeline(runtime, runner, model.manifest)
    with _closed_on_error(pipeline):
        pipeline.load_engines()
    return pipeline


@contextmanager
def _closed_on_error(pipeline: Pipeline) -> Iterator[None]:
    try:
        yield
    except Exception:
        pipeline.close()
        raise


def _open_first(
    model: Model, threads: int | None, device: int, *, check: bool, fatal: tuple[type[Exception], ...] = ()
) -> Pipeline:
    """Whatever stops a GPU runtime, the next may work. On the CPU, only a runtime that is missing is passed over."""
    missing = []
    for runtime in runtimes_for(model.format):
        if RUNTIMES[runtime].gpu:
            if pipeline := _try_on_gpu(model, runtime, threads, device, fatal):
                return pipeline
            continue
        try:
            return open_pipeline(model.for_cpu() if model.for_cpu else model, runtime, threads, device, check=check)
        except RuntimeUnavailableError as error:
            missing.append(str(error))
            log.debug("Skipped the %s runtime: %s", runtime, error)
    raise RuntimeUnavailableError(" ".join(missing))


def _try_on_gpu(
    model: Model, runtime: str, threads: int | None, device: int, fatal: tuple[type[Exception], ...]
) -> Pipeline | None:
    """A runtime that is installed, suits the model and still fails is worth a warning. A missing GPU is no news."""
    level = logging.INFO
    try:
        require_support(model, runtime)
        runner_class(runtime, device).load_libraries(device)
        level = logging.WARNING
        return open_pipeline(model, runtime, threads, device)
    except fatal:
        raise
    except Exception as error:
        # A pool's workers would all use the CPU, unnoticed. Without NVIDIA's bindings, so does their parent.
        if isinstance(error, ForkedError) and find_spec("cuda"):
            raise
        if gpu_count():
            _log_once(level, f"Skipped the {runtime} runtime: {error}")
        else:
            log.debug("Skipped the %s runtime: %s", runtime, error)
    return None


@cache
def _log_once(level: int, message: str) -> None:
    log.log(level, "%s", message)
