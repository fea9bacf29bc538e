"""onnxruntime's CUDA provider, with bound buffers and its own CUDA graph, on our stream."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from edgetext.runtimes.backends.ort import import_ort, session_options
from edgetext.runtimes.errors import RuntimeUnavailableError
from edgetext.runtimes.gpu.device import Stream, open_device
from edgetext.runtimes.gpu.lane import Shape
from edgetext.runtimes.gpu.pipeline import GpuBackend
from edgetext.runtimes.model import AXES, INPUT, Model

PROVIDER = "CUDAExecutionProvider"


def require_provider() -> Any:
    ort = import_ort()
    if PROVIDER not in ort.get_available_providers():
        raise RuntimeUnavailableError(
            "This onnxruntime has no CUDA provider. Uninstall it, and install onnxruntime-gpu."
        )
    return ort


def fixed_options(shape: Shape) -> Any:
    """With the shape fixed, the default boxes fold into constants. Left free, they would be made on the CPU."""
    options = session_options(1)
    for name, size in zip(AXES, shape, strict=True):
        options.add_free_dimension_override_by_name(name, size)
    return options


class _Network:
    def __init__(self, model: Model, shape: Shape, stream: Stream, runner: ThreadPoolExecutor) -> None:
        ort, options = import_ort(), fixed_options(shape)
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        provider = {
            "device_id": stream.device.index,
            "user_compute_stream": int(stream.handle),
            "enable_cuda_graph": 1,
            "use_tf32": 0,
        }
        try:
            self._session = ort.InferenceSession(
                model.content, options, [(PROVIDER, {k: str(v) for k, v in provider.items()})], enable_fallback=False
            )
            if self._session.get_providers()[0] != PROVIDER:
                raise RuntimeError("it chose the CPU")
        except Exception as error:  # onnxruntime's errors share no narrower base.
            raise RuntimeUnavailableError(
                f"onnxruntime's CUDA provider did not start ({' '.join(str(error).split())[:300]}). "
                "Install onnxruntime-gpu[cuda,cudnn], or use ort."
            ) from error
        self._binding, self._shape, self._index = self._session.io_binding(), shape, stream.device.index
        self._runner, self._stream = runner, stream  # Set last, so that they outlive the session.
        self.total = int(self._session.get_outputs()[1].shape[1])

    def bind(self, addresses: dict[str, int]) -> None:
        self._binding.bind_input(INPUT, "cuda", self._index, np.uint8, (*self._shape, 3), addresses[INPUT])
        for output in self._session.get_outputs():
            dtype = np.int32 if output.name == "labels" else np.float32
            shape = (self._shape.batch, self.total, 4)[: len(output.shape)]
            self._binding.bind_output(output.name, "cuda", self._index, dtype, shape, addresses[output.name])

    def enqueue(self) -> None:
        self._runner.submit(self._session.run_with_iobinding, self._binding).result()

    def capturable(self) -> bool:
        return False  # It replays a graph of its own.


class CudaBackend(GpuBackend):
    name = "cuda"

    def __init__(self, model: Model, device: int) -> None:
        ort = require_provider()
        if hasattr(ort, "preload_dlls"):  # From 1.21. JetPack's build uses the system's libraries.
            ort.preload_dlls()
        super().__init__(model.manifest, open_device(device))
        self.description = f"onnxruntime {ort.__version__} on {self.device.name}"
        self._model = model
        # With a CUDA graph, onnxruntime allows a session to be run from one thread alone.
        self._runner = ThreadPoolExecutor(1, "edgetext-cuda")

    def open_network(self, shape: Shape, stream: Stream) -> _Network:
        return _Network(self._model, shape, stream, self._runner)
