"""One GPU and one stream on it, through CuPy. All of the project's CUDA calls are here."""

import copy
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from edgetext.runtimes.errors import RuntimeUnavailableError
from edgetext.runtimes.gpu import kernels


def import_cupy() -> Any:
    try:
        import cupy
    except ImportError as error:
        raise RuntimeUnavailableError(
            "The GPU runtimes need CuPy. Install the `trt`, `trt-rtx` or `gpu` extra, or the CuPy for your CUDA."
        ) from error
    return cupy


class Device:
    def __init__(self, index: int | None = None) -> None:
        """None is the calling thread's device."""
        self._cupy = import_cupy()
        self._cuda = self._cupy.cuda
        self.index: int = self._cuda.runtime.getDevice() if index is None else index
        with self.current():
            properties = self._cuda.runtime.getDeviceProperties(self.index)
            self.name = f"{properties['name'].decode()} (sm_{properties['major']}{properties['minor']})"
            self._stream = self._cuda.Stream(non_blocking=True)
            module = self._cupy.RawModule(code=kernels.source(), options=kernels.OPTIONS)
            self._kernels = {name: module.get_function(name) for name in ("suppress", "resize")}

    @property
    def stream(self) -> int:
        return int(self._stream.ptr)

    def with_own_stream(self) -> "Device":
        """The same GPU and kernels. Work on the two overlaps."""
        other = copy.copy(self)
        with self.current():
            other._stream = self._cuda.Stream(non_blocking=True)
        return other

    def current(self) -> AbstractContextManager[Any]:
        """Makes it the calling thread's device."""
        context: AbstractContextManager[Any] = self._cuda.Device(self.index)
        return context

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Any:
        """Outside CuPy's pool, so that dropping the array returns its memory to the driver."""
        memory = self._cuda.Memory(int(np.prod(shape)) * np.dtype(dtype).itemsize)
        return self._cupy.ndarray(shape, dtype, self._cuda.MemoryPointer(memory, 0))

    def pinned(self, shape: tuple[int, ...], dtype: Any) -> np.ndarray[Any, Any]:
        """Page-locked host memory. Under unified addressing, kernels reach it at the same address."""
        count = int(np.prod(shape))
        memory = self._cuda.PinnedMemory(count * np.dtype(dtype).itemsize, self._cuda.runtime.hostAllocMapped)
        return np.frombuffer(self._cuda.PinnedMemoryPointer(memory, 0), dtype, count).reshape(shape)

    def adopt(self, frame: Any) -> Any:
        """A view of another library's GPU array. DLPack makes our stream wait for the work that fills it."""
        with self._stream:
            return self._cupy.from_dlpack(frame)

    @staticmethod
    def address(array: Any) -> int:
        return int(array.ctypes.data if isinstance(array, np.ndarray) else array.data.ptr)

    def copy(self, target: Any, source: Any) -> None:
        runtime = self._cuda.runtime
        runtime.memcpyAsync(
            self.address(target), self.address(source), source.nbytes, runtime.memcpyDefault, self.stream
        )

    def launch(self, launch: kernels.Launch, stream: int | None = None) -> None:
        """On our stream, or on another library's."""
        chosen = self._stream if stream is None else self._cuda.ExternalStream(stream)
        self._kernels[launch.name]((launch.blocks,), (launch.threads,), launch.arguments, stream=chosen)

    def record(self, work: Callable[[], None]) -> Callable[[], None]:
        """Captures what `work` enqueues as a CUDA graph, and returns the function that launches it."""
        self._stream.begin_capture()
        try:
            work()
        finally:
            graph = self._stream.end_capture()
        return lambda: graph.launch(self._stream)

    def wait(self) -> None:
        self._stream.synchronize()
