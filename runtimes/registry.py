"""The one table of runtimes. A new runtime is a runner and a row here. `--help` reads this, so it imports no numpy."""

from typing import NamedTuple

from edgetext.runtimes.errors import RuntimeUnavailableError


class Runtime(NamedTuple):
    runner: str
    """Its Runner class, as "module:Class". The module is imported when the runtime is first used."""
    formats: tuple[str, ...] = ("onnx",)
    """The model files that it runs."""
    gpu: bool = False
    """It needs an NVIDIA GPU."""
    int8_targets: tuple[str, ...] = ("cpu", "trt", "portable")
    """The export targets whose form of INT8 it runs."""
    plugin: bool = False
    """It runs the node of the TensorRT plugin."""


RUNTIMES = {
    "trt": Runtime("edgetext.runtimes.runners.trt.runner:TrtRunner", gpu=True, int8_targets=("trt",), plugin=True),
    "cuda": Runtime("edgetext.runtimes.runners.cuda:CudaRunner", gpu=True, int8_targets=()),
    "ort": Runtime("edgetext.runtimes.runners.ort:OrtRunner"),
    "openvino": Runtime("edgetext.runtimes.runners.openvino:OpenVinoRunner", int8_targets=("cpu", "portable")),
    "litert": Runtime("edgetext.runtimes.runners.litert:LiteRtRunner", formats=("litert",)),
    "ncnn": Runtime("edgetext.runtimes.runners.ncnn:NcnnRunner", formats=("ncnn",)),
}
"""In the order in which `auto` tries them."""


def find_runtime(name: str) -> Runtime:
    if name not in RUNTIMES:
        raise RuntimeUnavailableError(f"There is no runtime {name!r}. Choose auto, {', '.join(RUNTIMES)}.")
    return RUNTIMES[name]


def is_gpu_runtime(name: str) -> bool:
    """False for `auto`, and for any other name that is not in the table."""
    return name in RUNTIMES and RUNTIMES[name].gpu


def runtimes_for(file_format: str) -> list[str]:
    return [name for name, runtime in RUNTIMES.items() if file_format in runtime.formats]


def cpu_runtime_for(file_format: str) -> str:
    """The runtime that an export of this format is proved on."""
    return next(name for name in runtimes_for(file_format) if not RUNTIMES[name].gpu)
