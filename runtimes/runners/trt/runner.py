"""Running TensorRT engines."""

from functools import partial
from typing import Any

import numpy as np

from edgetext.runtimes.errors import RuntimeUnavailableError
from edgetext.runtimes.gpu.cache import CacheFile
from edgetext.runtimes.gpu.device import Stream
from edgetext.runtimes.model import Network
from edgetext.runtimes.runners.base import Tensors
from edgetext.runtimes.runners.gpu import GpuRunner, Range, Ranges, Shapes, TensorType
from edgetext.runtimes.runners.trt import engines
from edgetext.runtimes.runners.trt.library import import_tensorrt, is_rtx, logger, version


def _require(result: Any, action: str) -> Any:
    """TensorRT reports a failure by logging it and returning None or False."""
    if result is None or result is False:
        raise RuntimeUnavailableError(
            f"{version()} could not {action}; its own message is above. "
            "Check that this version supports the GPU and that memory is free, or use cuda."
        )
    return result


class _Engine:
    """A loaded engine and, on TensorRT-RTX, the cache of the kernels that it compiles for this GPU."""

    def __init__(self, plan: bytes, kernels: CacheFile) -> None:
        trt = import_tensorrt()
        self._runtime = trt.Runtime(logger())
        self._engine = _require(self._runtime.deserialize_cuda_engine(plan), "load the engine")
        self.output_dtypes = output_dtypes(self._engine)
        self._file = kernels
        self._config = self._kernels = self._saved = None
        if is_rtx():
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


def output_dtypes(engine: Any) -> dict[str, Any]:
    trt = import_tensorrt()
    dtypes = {trt.DataType.FLOAT: np.float32, trt.DataType.INT32: np.int32}
    names = map(engine.get_tensor_name, range(engine.num_io_tensors))
    outputs = [name for name in names if engine.get_tensor_mode(name) == trt.TensorIOMode.OUTPUT]
    return {name: dtypes[engine.get_tensor_dtype(name)] for name in outputs}


class _Context:
    """Each shape has a context of its own, because a CUDA graph holds on to its context's state.

    From TensorRT 10, contexts may share an optimisation profile.
    """

    def __init__(self, engine: _Engine, shapes: Shapes, stream: Stream) -> None:
        self._context, self._engine, self._stream = engine.context(), engine, stream
        for name, shape in shapes.items():
            _require(self._context.set_input_shape(name, shape), f"take {name} of shape {shape}")
        self.outputs = {
            name: TensorType(tuple(self._context.get_tensor_shape(name)), dtype)
            for name, dtype in engine.output_dtypes.items()
        }

    def bind(self, addresses: dict[str, int]) -> None:
        for name, address in addresses.items():
            _require(self._context.set_tensor_address(name, address), f"bind {name}")

    def enqueue(self) -> None:
        _require(self._context.execute_async_v3(int(self._stream.handle)), "run the engine")

    def capturable(self) -> bool:
        return True


class TrtRunner(GpuRunner):
    concurrency = 3
    """One batch on the host, one uploading and one computing."""
    reserves_largest = True

    def __init__(self, network: Network, threads: int, device: int) -> None:
        library = version()
        engines.register_plugin(network)
        super().__init__(network, threads, device)
        self.description = f"{library} on {self.device.name}"
        self._engines: dict[tuple[Range, ...], _Engine] = {}

    @classmethod
    def load_libraries(cls, device: int) -> None:
        super().load_libraries(device)
        import_tensorrt()

    def run(self, inputs: Tensors) -> Tensors:
        raise RuntimeUnavailableError("TensorRT runs only shapes that an engine was built for. Use cuda or ort.")

    def load(self, ranges: Ranges) -> None:
        key = tuple(ranges.values())
        if key not in self._engines:
            kernels = engines.cache_file("kernels", self.network, ranges, self.device)
            self._engines[key] = _Engine(self.plan(ranges), kernels)

    def open_context(self, shapes: Shapes, ranges: Ranges, stream: Stream) -> _Context:
        self.load(ranges)
        return _Context(self._engines[tuple(ranges.values())], shapes, stream)

    def plan(self, ranges: Ranges) -> bytes:
        return engines.cached_engine(self.network, ranges, self.device, partial(self._check, ranges))

    def context_has_run(self) -> None:
        for engine in self._engines.values():
            engine.save_kernels()

    def release(self) -> None:
        with self.device.setup, self.device.current():
            self._engines.clear()

    def _check(self, ranges: Ranges, plan: bytes) -> None:
        if self.check_build:
            self.check_build(OneEngine(self.network, self.device.index, ranges, plan), ranges)


class OneEngine(TrtRunner):
    """Runs every input on one given engine, to try it out."""

    def __init__(self, network: Network, device: int, ranges: Ranges, plan: bytes) -> None:
        super().__init__(network, threads=1, device=device)
        self._ranges, self._plan = ranges, plan

    def open_context(self, shapes: Shapes, ranges: Ranges, stream: Stream) -> _Context:
        return super().open_context(shapes, self._ranges, stream)

    def plan(self, ranges: Ranges) -> bytes:
        return self._plan
