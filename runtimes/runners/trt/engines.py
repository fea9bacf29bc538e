"""Building and caching TensorRT engines, through the API that TensorRT 10, 11 and TensorRT-RTX share."""

import time
from collections.abc import Callable
from typing import Protocol

from edgetext.runtimes.errors import ModelError, ParityError, RuntimeUnavailableError
from edgetext.runtimes.gpu.cache import CacheFile
from edgetext.runtimes.model import Network
from edgetext.runtimes.runners.gpu import Ranges
from edgetext.runtimes.runners.trt.library import import_tensorrt, is_rtx, logger, version

TURING = "sm_75"
"""RTX 20 cards. An engine of TensorRT-RTX runs either on them alone, or on all later ones."""
_AUX_STREAMS = 0
"""Each lane has a context, which would have side streams and their memory to itself."""
_FAILURE_SECONDS = 24 * 3600
"""How long a failed probe is remembered. An upgrade of the driver or of edgetext may mend it."""


class Gpu(Protocol):
    name: str
    architecture: str


def register_plugin(network: Network) -> None:
    """Before a model with the plugin's node is parsed, or its engine loaded."""
    if not network.plugin:
        return
    if is_rtx():  # Its parser would abort the process.
        raise RuntimeUnavailableError(
            f"{network.name} has a plugin node, and TensorRT-RTX has no plugin layer. Export it without --plugin: "
            "the same kernel then follows the engine."
        )
    from edgetext.runtimes.runners.trt.plugin import register

    register()


def build_engine(network: Network, ranges: Ranges, architecture: str = "") -> bytes:
    """Strongly typed, so that the precision is the graph's. TensorRT-RTX needs no GPU for this."""
    register_plugin(network)
    trt = import_tensorrt()
    builder = trt.Builder(logger())
    definition = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(definition, logger())
    if not parser.parse(network.content):
        cause = parser.get_error(0).desc() if parser.num_errors else "no reason given"
        raise ModelError(f"{version()} cannot read {network.name} ({cause}). Export it with --target trt.")
    config, profile = builder.create_builder_config(), builder.create_optimization_profile()
    config.clear_flag(trt.BuilderFlag.TF32)  # An FP32 model is held to FP32's tolerance.
    config.max_aux_streams = _AUX_STREAMS
    # No REQUIRE_USER_ALLOCATION: TensorRT-RTX 1.6 crashes on such an engine, and CUDA graphs work without it.
    if is_rtx() and architecture == TURING:
        config.num_compute_capabilities = 1
        config.set_compute_capability(trt.ComputeCapability.SM75, 0)
    for tensor, limits in ranges.items():
        profile.set_shape(tensor, *limits)
    config.add_optimization_profile(profile)
    plan = builder.build_serialized_network(definition, config)
    if plan is None:
        raise RuntimeUnavailableError(
            f"{version()} could not build {network.name}; its own message is above. Try --precision fp16, or use cuda."
        )
    return bytes(plan)


def cache_file(suffix: str, network: Network, ranges: Ranges, gpu: Gpu) -> CacheFile:
    return CacheFile(suffix, network.content, version(), gpu.name, ranges, _AUX_STREAMS)


def cached_engine(network: Network, ranges: Ranges, gpu: Gpu, check: Callable[[bytes], None]) -> bytes:
    """A new engine is neither used nor kept unless `check` returns. A failure is kept, to spare each start a build."""

    def make() -> bytes:
        failure = cache_file("failed", network, ranges, gpu)
        when, _, cause = (failure.read() or b"0").decode(errors="replace").partition(" ")
        if time.time() - int(when) < _FAILURE_SECONDS:
            raise ParityError(cause)
        plan = build_engine(network, ranges, gpu.architecture)
        try:
            check(plan)
        except ParityError as error:
            cause = f"{error} To build it again within a day, delete {failure.path}."
            failure.write(f"{int(time.time())} {cause}".encode(errors="replace"))
            raise ParityError(cause) from None
        return plan

    return cache_file("plan", network, ranges, gpu).read_or_make(make)
