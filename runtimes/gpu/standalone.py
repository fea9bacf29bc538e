"""A plain TensorRT engine, for programs in other languages."""

from contextlib import nullcontext
from pathlib import Path

from edgetext.runtimes.backends import require_gpu, require_gpu_model
from edgetext.runtimes.backends.trt import check_plan
from edgetext.runtimes.errors import ModelError, RuntimeUnavailableError
from edgetext.runtimes.files import write_whole
from edgetext.runtimes.gpu import engines
from edgetext.runtimes.gpu.device import open_device
from edgetext.runtimes.manifest import MAX_SIDE
from edgetext.runtimes.model import Model


def write_engine(model: Model, path: Path, batch: int, device: int) -> str:
    """Returns a description of what was written. An engine that fails the probe is not."""
    require_gpu_model(model, "trt")
    resize, rtx = model.manifest.resize, engines.is_rtx()
    if model.manifest.plugin:
        raise ModelError(f"{model.name} has a plugin node, which needs Python. Export it without --plugin.")
    if batch > 1 and resize.fixed:
        raise ModelError(f"{model.name} has a fixed size and a batch of 1. Drop --batch, or export it without --size.")
    if not rtx:
        require_gpu("trt", device)
    profile = engines.profile_for(resize, batch)
    if resize.rule == "height":
        profile = profile._replace(width=MAX_SIDE)
    with nullcontext() if rtx else open_device(device).current():
        plan = engines.build_engine(model, profile)
    try:
        require_gpu("trt", device)
        check_plan(model, device, profile, plan)
        verdict = "It passes the model's probe."
    except RuntimeUnavailableError:
        if not rtx:
            raise
        # TensorRT-RTX builds for other machines too.
        verdict = "No GPU here runs it, so it is unchecked: run `verify --runtime trt` where it will be used."
    write_whole(path, plan)
    inputs = f"batches of {batch} at up to {profile.width}x{profile.height}"
    return f"Wrote {path} with {engines.version()}, for {inputs}. {verdict}"
