"""Which runtimes work on this machine, and the fix for each that does not."""

import platform
from collections.abc import Callable
from importlib import metadata

from edgetext.runtimes.backends import RUNTIMES, require_gpu
from edgetext.runtimes.bench import processor
from edgetext.runtimes.detector import Detector
from edgetext.runtimes.model import Model

_RIVALS = (("onnxruntime", "onnxruntime-gpu"), ("edgetext", "edgetext-runtime"))


def diagnose(model: Model | None, device: int = 0) -> str:
    """With a model, each runtime runs its probe. Without one, each only loads its libraries."""
    lines = [f"Python {platform.python_version()} on {platform.system()}; {processor()}"]
    for runtime in reversed(RUNTIMES):
        try:
            if model:
                with Detector(model, runtime, device=device) as detector:
                    lines.append(f"{runtime}: works ({detector.backends[0].description})")
            else:
                _load(runtime, device)
                lines.append(f"{runtime}: its libraries load. Name a model to run it too.")
        except Exception as error:  # Reporting whatever goes wrong is this command's job.
            lines.append(f"{runtime}: does not work. {error}")
    installed = {str(package.name).lower().replace("_", "-") for package in metadata.distributions()}
    for rivals in _RIVALS:
        if installed.issuperset(rivals):
            lines.append(f"{' and '.join(rivals)} overwrite each other's files. Uninstall both, then install one.")
    return "\n".join(lines)


def _load(runtime: str, device: int) -> None:
    from edgetext.runtimes.backends.cuda import require_provider
    from edgetext.runtimes.backends.ort import import_ort
    from edgetext.runtimes.gpu.device import open_device
    from edgetext.runtimes.gpu.engines import import_tensorrt

    if runtime != "ort":
        require_gpu(runtime, device)
        open_device(device)
    loaders: dict[str, Callable[[], object]] = {"ort": import_ort, "cuda": require_provider, "trt": import_tensorrt}
    loaders[runtime]()
