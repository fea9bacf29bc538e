"""Building and caching TensorRT engines, through the API that TensorRT 10, 11 and TensorRT-RTX share."""

import importlib
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from edgetext.runtimes.errors import ModelError, RuntimeUnavailableError
from edgetext.runtimes.gpu.cache import CacheFile
from edgetext.runtimes.manifest import MAX_SIDE, Resize
from edgetext.runtimes.model import INPUT, PLUGIN_TENSORS, Model

_LONG_LINE = 8
"""Width over height."""


class Profile(NamedTuple):
    """The inputs that an engine takes: this batch, at any size up to this one."""

    batch: int
    height: int
    width: int


@cache
def import_tensorrt() -> Any:
    causes = []
    for name in ("tensorrt", "tensorrt_rtx"):
        try:
            return importlib.import_module(name)
        except (ImportError, OSError) as error:
            causes.append(str(error))
    raise RuntimeUnavailableError(
        f"TensorRT does not load ({'; '.join(causes)}). Install the `trt` or `trt-rtx` extra."
    )


def is_rtx() -> bool:
    return bool(import_tensorrt().__name__ == "tensorrt_rtx")


def version() -> str:
    return f"{'TensorRT-RTX' if is_rtx() else 'TensorRT'} {import_tensorrt().__version__}"


@cache
def logger() -> Any:
    """One for the process: TensorRT keeps the first that it is given."""
    trt = import_tensorrt()
    return trt.Logger(trt.Logger.ERROR)


def register_plugin(model: Model) -> None:
    """Before a model with the plugin's node is parsed, or its engine loaded."""
    if not model.manifest.plugin:
        return
    if is_rtx():  # Its parser would abort the process.
        raise RuntimeUnavailableError(
            f"{model.name} has a plugin node, and TensorRT-RTX has no plugin layer. Export it without --plugin: "
            "the same kernel then follows the engine."
        )
    from edgetext.runtimes.gpu.plugin import register

    register()


def profile_for(resize: Resize, batch: int, height: int = 0, width: int = 0) -> Profile:
    """What the resize rule usually gives, doubled until this input fits. Each context reserves memory for all of it."""
    if resize.fixed:
        return Profile(batch, resize.size[1], resize.size[0])
    side = resize.side + -resize.side % resize.stride
    rows, columns = side, min(_LONG_LINE * side, MAX_SIDE) if resize.rule == "height" else side
    while rows < height or columns < width:
        rows, columns = min(2 * rows, MAX_SIDE), min(2 * columns, MAX_SIDE)
    return Profile(batch, rows, columns)


def build_engine(model: Model, profile: Profile) -> bytes:
    register_plugin(model)
    resize, largest = model.manifest.resize, (profile.height, profile.width)
    sizes = [largest] * 3
    if not resize.fixed:
        rows, columns = largest
        rows, columns = (rows, min(2 * rows, columns)) if resize.rule == "height" else (rows * 3 // 4, columns)
        sizes[:2] = (resize.stride, resize.stride), (rows + -rows % resize.stride, columns)
    shapes: dict[str, list[tuple[int, ...]]] = {INPUT: [(profile.batch, *size, 3) for size in sizes]}
    if model.manifest.plugin and not resize.fixed:
        shapes[PLUGIN_TENSORS[0]] = [(profile.batch, 2)] * 3
    return build_plan(model.content, model.name, shapes)


def build_plan(content: bytes, name: str, shapes: dict[str, list[tuple[int, ...]]]) -> bytes:
    """Strongly typed, so that the precision is the graph's. TensorRT-RTX needs no GPU for this.

    `shapes` has each free input's smallest, usual and largest shape.
    """
    trt = import_tensorrt()
    builder = trt.Builder(logger())
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger())
    if not parser.parse(content):
        cause = parser.get_error(0).desc() if parser.num_errors else "no reason given"
        raise ModelError(f"{version()} cannot read {name} ({cause}). Export it with --target trt.")
    config, profile = builder.create_builder_config(), builder.create_optimization_profile()
    config.clear_flag(trt.BuilderFlag.TF32)  # An FP32 model is held to FP32's tolerance.
    if is_rtx():
        config.set_flag(trt.BuilderFlag.REQUIRE_USER_ALLOCATION)  # Its condition for being captured in a CUDA graph.
    for tensor, limits in shapes.items():
        profile.set_shape(tensor, *limits)
    config.add_optimization_profile(profile)
    plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise RuntimeUnavailableError(
            f"{version()} could not build {name}; its own message is above. Try --precision fp16, or use cuda."
        )
    return bytes(plan)


def cache_file(suffix: str, model: Model, profile: Profile, gpu: str) -> CacheFile:
    return CacheFile(suffix, model.content, version(), gpu, profile)


def cached_engine(model: Model, profile: Profile, gpu: str, check: Callable[[bytes], None]) -> bytes:
    """A new engine is neither used nor kept unless `check` returns."""

    def make() -> bytes:
        check(plan := build_engine(model, profile))
        return plan

    return cache_file("plan", model, profile, gpu).read_or_make(make)
