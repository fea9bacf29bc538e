"""An exported model file."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from edgetext.runtimes.errors import ModelError
from edgetext.runtimes.files import replacing, write_whole
from edgetext.runtimes.formats import litert, ncnn, onnx
from edgetext.runtimes.manifest import Manifest, Target, parse_manifest
from edgetext.runtimes.shipped import SHIPPED, gpu_path, model_path

MAX_MODEL_BYTES = 2**31 - 1


def _one_file(path: Path, content: bytes) -> dict[Path, bytes]:
    return {path: content}


class FileFormat(NamedTuple):
    suffix: str
    find_manifest: Callable[[bytes, str], bytes | None]
    """From the file's content and name to the manifest's JSON, if it has one."""
    read: Callable[[Path], bytes] = Path.read_bytes
    files: Callable[[Path, bytes], dict[Path, bytes]] = _one_file
    """The files that hold a model of this path and content."""


FILE_FORMATS = {
    "onnx": FileFormat(".onnx", onnx.find_manifest),
    "litert": FileFormat(".tflite", litert.find_manifest),
    "ncnn": FileFormat(".param", ncnn.find_manifest, ncnn.read, ncnn.files),
}


class Network(NamedTuple):
    """What a runner is given: any network, whatever its tensors mean."""

    content: bytes
    name: str = "The model"
    target: Target = "cpu"
    """What its INT8 layers, if it has any, were shaped for."""
    plugin: bool = False
    """It has a node of the TensorRT plugin."""


class Model(NamedTuple):
    """A detector's network, and the manifest that says how to use it."""

    content: bytes
    manifest: Manifest
    name: str = "The model"
    format: str = "onnx"
    for_cpu: "Callable[[], Model] | None" = None
    """Gives the model that `auto` takes in its place if no GPU runtime works."""

    @property
    def network(self) -> Network:
        return Network(self.content, self.name, self.manifest.target, self.manifest.plugin)


def format_of(path: Path) -> str | None:
    """The format that the suffix stands for."""
    return next((name for name, entry in FILE_FORMATS.items() if entry.suffix == path.suffix.lower()), None)


def read_model(path: str | os.PathLike[str]) -> Model:
    """From a file, or a shipped model by its name."""
    file = model_path(os.fspath(path))
    if not file.is_file():
        raise ModelError(
            f"There is no model at {file}. Name a shipped one ({', '.join(SHIPPED)}), or write one with "
            f"`edgetext export -o {file.stem or 'model'}{file.suffix if format_of(file) else '.onnx'}`."
        )
    if file.stat().st_size > MAX_MODEL_BYTES:
        raise ModelError(f"{file} is over 2 GiB, the limit of a model file. Give a model from `edgetext export`.")
    if file.suffix == ".bin" and file.with_suffix(".param").is_file():
        raise ModelError(f"{file} holds only the weights of an ncnn model. Name {file.with_suffix('.param')}.")
    file_format = format_of(file) or "onnx"
    return parse_model(FILE_FORMATS[file_format].read(file), os.fspath(path), file_format)


def read_gpu_model(name: str) -> Model:
    """A shipped model in FP16, under its plain name."""
    return read_model(gpu_path(name))._replace(name=name)


def write_model(path: Path, model: Model) -> None:
    """Where a model is two files, both are written out before either takes its place."""
    with ExitStack() as staged:
        for file, content in FILE_FORMATS[model.format].files(path, model.content).items():
            write_whole(staged.enter_context(replacing(file)), content)


def parse_model(content: bytes, name: str = "The model", file_format: str = "onnx") -> Model:
    if content.startswith((b"\x80", b"PK\x03\x04")):
        raise ModelError(
            f"{name} is a pickle or an archive, which is never opened. Give a model from `edgetext export`."
        )
    if content[8:10] == b'{"':
        raise ModelError(f"{name} is a checkpoint. Turn it into a model with `edgetext export --weights {name}`.")
    manifest = FILE_FORMATS[file_format].find_manifest(content, name)
    if manifest is None:
        raise ModelError(
            f"{name} has no edgetext manifest, so its outputs are unknown. Give a model from `edgetext export`."
        )
    return Model(content, parse_manifest(manifest, name), name, file_format)
