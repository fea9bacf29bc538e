"""The export: trace, reduce the precision, pass the gate, and only then write."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace
from onnx import ModelProto

from edgetext.calib.options import Calibration, Progress, no_progress
from edgetext.calib.unseen import History
from edgetext.export.formats import Writer, writer_for
from edgetext.export.gate import Reference, digest, run_gate
from edgetext.export.rewrites import merge_pointwise
from edgetext.export.trace import to_onnx
from edgetext.models.checkpoint import Checkpoint, load_checkpoint
from edgetext.models.shipped import TASKS, weights_path
from edgetext.models.ssd import SSD
from edgetext.runtimes.detector import choose_nms
from edgetext.runtimes.errors import ModelError, ParityError
from edgetext.runtimes.gpu import kernels
from edgetext.runtimes.manifest import Manifest, Precision, Resize, Target
from edgetext.runtimes.model import FILE_FORMATS, Model, format_of, write_model
from edgetext.runtimes.opening import open_pipeline, runner_class
from edgetext.runtimes.registry import cpu_runtime_for
from edgetext.runtimes.resize import round_up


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
    format: str = "onnx"
    threads: int | None = None


def export(options: Options, output: Path, progress: Progress = no_progress) -> Model:
    """Writes nothing unless the model passes its gate and its budget."""
    if output.is_dir() or format_of(output) != options.format:
        suffix = FILE_FORMATS[options.format].suffix
        raise ModelError(
            f"{output} is no name for a model in {options.format}. Give a file name that ends in {suffix}."
        )
    model = build(options, progress)
    write_model(output, model)
    return model


def build(options: Options, progress: Progress = no_progress) -> Model:
    writer = writer_for(options.format, options.precision, options.target)
    runner_class(cpu_runtime_for(options.format)).load_libraries(0)  # The gate will need them.
    path = weights_path(options.weights)
    checkpoint = _load(path, options)
    network, manifest = checkpoint.model, _manifest(checkpoint, digest(path), options)
    graph = writer.prepare(merge_pointwise(to_onnx(network, manifest.resize)), manifest, options.precision)
    if options.precision == "fp32":
        manifest = _gated(network, writer, graph, manifest, options)
    else:
        graph, manifest = _reduced(checkpoint, writer, graph, manifest, options, progress)
    # Only TensorRT runs the plugin's node, so the probe checks it there, when the model is opened.
    return writer.convert(graph, replace(manifest, plugin=options.plugin))


def _manifest(checkpoint: Checkpoint, weights: str, options: Options) -> Manifest:
    trained = checkpoint.manifest
    nms = choose_nms(trained.nms, options.nms, options.min_score)
    if options.plugin and (options.target != "trt" or nms.method not in kernels.METHODS):
        raise ModelError("The plugin runs plain and contextual NMS in TensorRT. Use --target trt and one of those.")
    return replace(
        trained,
        resize=_sized(trained.resize, options.size),
        nms=nms,
        outputs=checkpoint.model.output_names,
        target=options.target,
        weights=weights,
        reports={key: value for key, value in trained.reports.items() if key == "validation"},
    )


def _gated(network: SSD, writer: Writer, graph: ModelProto, manifest: Manifest, options: Options) -> Manifest:
    """The manifest with its probe and the gate's report, if the file that this graph makes passes the gate."""
    manifest = replace(manifest, probe=Reference(network, manifest).probe())
    model = writer.convert(graph, manifest)
    with closing(open_pipeline(model, cpu_runtime_for(model.format), options.threads, check=False)) as pipeline:
        report = run_gate(network, pipeline, options.data)
    report.require(f"The {manifest.precision} export", "No model was written.")
    return replace(manifest, reports=manifest.reports | {"parity": report.to_dict()})


def _reduced(
    checkpoint: Checkpoint, writer: Writer, graph: ModelProto, manifest: Manifest, options: Options, progress: Progress
) -> tuple[ModelProto, Manifest]:
    """In the lower precision, within its budget and through the gate."""
    from edgetext.calib.judge import Subject
    from edgetext.calib.reduce import reduce_precision

    network = checkpoint.model
    # The budget is measured on the network alone, against its FP32 form, so that has to be right first.
    plain = _gated(network, writer, graph, replace(manifest, target="cpu") if manifest.portable else manifest, options)
    history = _history(checkpoint, options)
    subject = Subject(graph, plain, convert=writer.convert, threads=options.threads, history=history)
    manifest = replace(manifest, precision=options.precision)
    passed: dict[bytes, Manifest] = {}

    def agrees(reduced: ModelProto) -> bool:
        try:
            passed[reduced.SerializeToString()] = _gated(network, writer, reduced, manifest, options)
        except ParityError:
            return False
        return True

    reduced, report = reduce_precision(subject, options.precision, options.data, options.calibration, progress, agrees)
    gated = passed.get(reduced.SerializeToString()) or _gated(network, writer, reduced, manifest, options)
    return reduced, replace(gated, reports=gated.reports | {"precision": report})


def _history(checkpoint: Checkpoint, options: Options) -> History:
    pictures = checkpoint.manifest.reports.get("pictures")
    if not pictures:
        return History(unrecorded=options.weights not in TASKS)
    return History(trained=frozenset(pictures["trained"]), held_out=frozenset(pictures["held_out"]))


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
    width, height = (round_up(side, resize.stride) for side in size)
    if (width, height) != size:
        raise ModelError(f"The sides of --size must be multiples of {resize.stride}. Try {width}x{height}.")
    return replace(resize, rule="fit", size=size)
