"""The export: trace, reduce the precision, pass the gate, and only then write."""

from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from edgetext.calib.options import Calibration, Progress, no_progress
from edgetext.export.gate import Reference, digest, run_gate
from edgetext.export.graph import package, to_onnx
from edgetext.export.plugin import with_plugin
from edgetext.export.portable import make_portable
from edgetext.export.rewrites import merge_pointwise, without_transposed
from edgetext.models.checkpoint import Checkpoint, load_checkpoint
from edgetext.models.shipped import weights_path
from edgetext.runtimes.backends import open_backend
from edgetext.runtimes.detector import choose_nms
from edgetext.runtimes.errors import ModelError
from edgetext.runtimes.files import write_whole
from edgetext.runtimes.gpu import kernels
from edgetext.runtimes.manifest import Manifest, Precision, Resize, Target
from edgetext.runtimes.model import Model


@dataclass(frozen=True)
class Options:
    weights: str | Path = "words"
    """A checkpoint, or the task of a shipped one."""
    backbone: str | None = None
    """If given, the weights must be of this backbone."""
    precision: Precision = "fp32"
    target: Target = "cpu"
    size: tuple[int, int] | None = None
    nms: str | None = None
    min_score: float | None = None
    plugin: bool = False
    data: Path | None = None
    calibration: Calibration = Calibration()  # noqa: RUF009 - frozen


def export(options: Options, output: Path, progress: Progress = no_progress) -> Model:
    """Writes nothing unless the model passes its gate and its budget."""
    if output.is_dir() or output.suffix.lower() != ".onnx":
        raise ModelError(f"{output} is no name for a model. Give a file name that ends in .onnx.")
    model = build(options, progress)
    write_whole(output, model.content)
    return model


def build(options: Options, progress: Progress = no_progress) -> Model:
    path = weights_path(options.weights)
    checkpoint = _load(path, options)
    manifest = replace(
        checkpoint.manifest,
        resize=_sized(checkpoint.manifest.resize, options.size),
        nms=choose_nms(checkpoint.manifest.nms, options.nms, options.min_score),
        target=options.target,
        weights=digest(path),
        reports={key: value for key, value in checkpoint.manifest.reports.items() if key == "validation"},
    )
    if options.plugin and (options.target != "trt" or manifest.nms.method not in kernels.METHODS):
        raise ModelError("The plugin runs plain and contextual NMS in TensorRT. Use --target trt and one of those.")
    proto = merge_pointwise(to_onnx(checkpoint.model, manifest.resize))
    if options.target != "trt" and (options.size or options.precision == "int8"):
        proto = without_transposed(proto)

    def gated(manifest: Manifest) -> Manifest:
        manifest = replace(manifest, probe=Reference(checkpoint.model, manifest).probe())
        report = run_gate(checkpoint.model, open_backend(whole(manifest), "ort"), options.data)
        report.require(f"The {manifest.precision} export", "No model was written.")
        return replace(manifest, reports=manifest.reports | {"parity": report.to_dict()})

    def whole(manifest: Manifest) -> Model:
        return package(make_portable(proto, manifest) if manifest.target == "portable" else proto, manifest)

    if options.precision != "fp32":
        from edgetext.calib.reduce import reduce_precision

        # The budget is measured against the FP32 graph, so that has to be right first.
        plain = gated(replace(manifest, target="trt" if options.target == "trt" else "cpu"))
        proto, report = reduce_precision(proto, plain, options.precision, options.data, options.calibration, progress)
        manifest = replace(manifest, precision=options.precision, reports=manifest.reports | {"precision": report})
    manifest = gated(manifest)
    # Only TensorRT runs the plugin's node, so the probe checks it there, when the model is opened.
    return (
        package(with_plugin(proto, manifest.nms), replace(manifest, plugin=True)) if options.plugin else whole(manifest)
    )


def _load(path: Path, options: Options) -> Checkpoint:
    checkpoint = load_checkpoint(path)
    backbone = checkpoint.model.spec.backbone
    if options.backbone not in (None, backbone):
        raise ModelError(
            f"No {options.backbone} weights are shipped: they are too large. Train them with `edgetext train "
            "--recipe ssd300-vgg16 --data FOLDER`, then export with --weights runs/train/best.safetensors."
            if path != Path(options.weights)
            else f"{path} has a {backbone} backbone, not {options.backbone}. Drop --backbone, or give other weights."
        )
    if not all(value.isfinite().all() for value in checkpoint.model.state_dict().values()):
        raise ModelError(f"{path} holds weights that are not finite. Copy or train it again.")
    return checkpoint


def _sized(resize: Resize, size: tuple[int, int] | None) -> Resize:
    if size is None or (resize.fixed and size == resize.size):
        return resize
    if resize.rule == "stretch":
        raise ModelError(f"These weights were trained for {resize.size[0]}x{resize.size[1]} alone. Drop --size.")
    width, height = (side + -side % resize.stride for side in size)
    if (width, height) != size:
        raise ModelError(f"The sides of --size must be multiples of {resize.stride}. Try {width}x{height}.")
    return replace(resize, rule="fit", size=size)
