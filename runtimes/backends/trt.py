"""TensorRT. The engine and the NMS kernels replay as one CUDA graph."""

import math
from contextlib import closing
from functools import partial
from typing import Any

from edgetext.runtimes.errors import RuntimeUnavailableError
from edgetext.runtimes.gpu import engines
from edgetext.runtimes.gpu.cache import CacheFile
from edgetext.runtimes.gpu.device import Stream, open_device
from edgetext.runtimes.gpu.lane import Shape
from edgetext.runtimes.gpu.pipeline import GpuBackend
from edgetext.runtimes.model import INPUT, PLUGIN_TENSORS, Model
from edgetext.runtimes.parity import check_probe, passed


def _require(result: Any, action: str) -> Any:
    """TensorRT reports a failure by logging it and returning None or False."""
    if result is None or result is False:
        raise RuntimeUnavailableError(
            f"{engines.version()} could not {action}; its own message is above. "
            "Check that this version supports the GPU and that memory is free, or use cuda."
        )
    return result


class _Engine:
    """A loaded engine and, on TensorRT-RTX, the cache of the kernels that it compiles for this GPU."""

    def __init__(self, plan: bytes, kernels: CacheFile) -> None:
        trt = engines.import_tensorrt()
        self._runtime = trt.Runtime(engines.logger())
        self._engine = _require(self._runtime.deserialize_cuda_engine(plan), "load the engine")
        self._file = kernels
        self._config = self._kernels = self._saved = None
        if engines.is_rtx():
            self._config = self._engine.create_runtime_config()
            # A graph keeps the kernels it was captured with, so those for its shape must be ready by then.
            self._config.dynamic_shapes_kernel_specialization_strategy = (
                trt.DynamicShapesKernelSpecializationStrategy.EAGER
            )
            self._kernels = self._config.create_runtime_cache()
            if saved := self._file.read():
                self._kernels.deserialize(saved)  # It rejects a cache from another driver, and stays empty.
                self._saved = saved
            self._config.set_runtime_cache(self._kernels)

    def context(self) -> Any:
        arguments = () if self._config is None else (self._config,)
        return _require(self._engine.create_execution_context(*arguments), "create an execution context")

    def save_kernels(self) -> None:
        if self._kernels is not None and (content := bytes(self._kernels.serialize())) != self._saved:
            self._file.write(content)
            self._saved = content


class _Network:
    """Each lane has a context of its own, because a CUDA graph holds on to its context's state.

    From TensorRT 10, contexts may share an optimisation profile.
    """

    def __init__(self, engine: _Engine, shape: Shape, stream: Stream, *, plugin: bool) -> None:
        self._context, self._engine, self._stream = engine.context(), engine, stream
        _require(self._context.set_input_shape(INPUT, (*shape, 3)), f"take an input of {shape.width}x{shape.height}")
        if plugin:
            _require(self._context.set_input_shape(PLUGIN_TENSORS[0], (shape.batch, 2)), "take the images' sizes")
        self.total = int(self._context.get_tensor_shape("scores")[1])

    def bind(self, addresses: dict[str, int]) -> None:
        for name, address in addresses.items():
            _require(self._context.set_tensor_address(name, address), f"bind {name}")

    def enqueue(self) -> None:
        _require(self._context.execute_async_v3(int(self._stream.handle)), "run the engine")

    def capturable(self) -> bool:
        return not engines.is_rtx() or bool(self._context.is_stream_capturable(int(self._stream.handle)))


class TrtBackend(GpuBackend):
    name = "trt"
    concurrency = 3
    """One batch on the host, one uploading and one computing."""

    def __init__(self, model: Model, device: int) -> None:
        version = engines.version()
        engines.register_plugin(model)
        super().__init__(model.manifest, open_device(device))
        self.description = f"{version} on {self.device.name}"
        self._model = model
        self._engines: dict[engines.Profile, _Engine] = {}

    def profile(self, shape: Shape) -> engines.Profile:
        return engines.profile_for(self.manifest.resize, *shape)

    def plan(self, profile: engines.Profile) -> bytes:
        check = partial(check_plan, self._model, self.device.index, profile)
        return engines.cached_engine(self._model, profile, self.device.name, check)

    def open_network(self, shape: Shape, stream: Stream) -> _Network:
        profile = self.profile(shape)
        if profile not in self._engines:
            plan = self.plan(profile)
            self._engines[profile] = _Engine(
                plan, engines.cache_file("kernels", self._model, profile, self.device.name)
            )
        return _Network(self._engines[profile], shape, stream, plugin=self.manifest.plugin)

    def reserved_pixels(self, shape: Shape) -> int:
        return math.prod(self.profile(shape))

    def lane_ready(self) -> None:
        for engine in self._engines.values():
            engine.save_kernels()

    def close(self) -> None:
        super().close()
        with self.device.current():
            self._engines.clear()


class _Trial(TrtBackend):
    """Runs every input on one given engine."""

    def __init__(self, model: Model, device: int, profile: engines.Profile, plan: bytes) -> None:
        self.batch_sizes, self._profile, self._plan = (profile.batch,), profile, plan
        super().__init__(model, device)

    def profile(self, shape: Shape) -> engines.Profile:
        return self._profile

    def plan(self, profile: engines.Profile) -> bytes:
        return self._plan


def check_plan(model: Model, device: int, profile: engines.Profile, plan: bytes) -> None:
    """The probe, at every position of the engine's batch. Each build chooses its kernels anew, so each may be wrong."""
    with closing(_Trial(model, device, profile, plan)) as trial:
        passed(check_probe(trial, profile.batch), f"The engine of {model.name} for batches of {profile.batch}", trial)
