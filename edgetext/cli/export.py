"""`edgetext export`, `verify` and `engine`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import BadParameter, Context, Option

from edgetext.cli import export_reader, options
from edgetext.cli.output import progress_bar, say
from edgetext.runtimes.files import protect_inputs
from edgetext.runtimes.tables import printable, table

_FEW_BOXES = 200


def export(
    context: Context,
    backbone: Annotated[Literal["mobilenetv2", "vgg16"] | None, Option(help="[default: that of the weights]")] = None,
    task: options.TaskOption = options.Task.words,
    weights: Annotated[
        str | None, Option(help="A checkpoint from `edgetext train`. [default: the shipped one]")
    ] = None,
    precision: Literal["fp32", "fp16", "int8"] = "fp32",
    target: Annotated[
        Literal["cpu", "trt", "portable"], Option(help="What INT8 is shaped for. portable has NMS inside.")
    ] = "cpu",
    size: Annotated[str | None, Option(metavar="WxH", help="Fix the input's size, and the batch at 1.")] = None,
    nms: options.NmsOption = None,
    min_score: options.MinScore = None,
    plugin: Annotated[
        bool, Option("--plugin", help="Put NMS in the graph as a TensorRT plugin, which needs Python.")
    ] = False,
    data: Annotated[
        Path | None, Option(help="Your images, with or without labels, for the gate and calibration.")
    ] = None,
    calibration: Annotated[
        Literal["minmax", "percentile", "entropy"], Option(help="How INT8 ranges are set.")
    ] = "percentile",
    max_drop: Annotated[
        float, Option(min=-100, max=100, help="The points of accuracy that FP16 or INT8 may cost.")
    ] = 1.0,
    out: Annotated[
        Path | None, Option("--out", "-o", help="The model to write: .onnx, .tflite or .param. [default: model.onnx]")
    ] = None,
    file_format: Annotated[
        Literal["onnx", "litert", "ncnn"] | None, Option("--format", help="[default: by the suffix of --out]")
    ] = None,
    threads: options.Threads = None,
    reader: export_reader.Reader = None,
    alphabet: export_reader.Alphabet = None,
) -> None:
    """Export a detector to one file, and prove that it agrees with torch. With --reader, export a recogniser."""
    if reader is not None or alphabet is not None:
        export_reader.export_reader(context)
        return
    fixed = options.parse_size(size) if size else None
    from edgetext.runtimes.model import FILE_FORMATS, format_of

    out = out or Path(f"model{FILE_FORMATS[file_format or 'onnx'].suffix}")
    chosen_format = file_format or format_of(out) or "onnx"
    protect_inputs(inputs=[weights, data], outputs=[out])  # First, since a folder such as "." has no file beside it.
    files = list(FILE_FORMATS[chosen_format].files(out, b""))
    protect_inputs(inputs=[weights, data], outputs=files[1:])
    import torch

    from edgetext.calib.options import Calibration
    from edgetext.export import pipeline

    if threads:
        torch.set_num_threads(threads)
    chosen = pipeline.Options(
        weights=weights or task.value,
        backbone=backbone,
        precision=precision,
        target=target,
        size=fixed,
        nms=nms,
        min_score=min_score,
        plugin=plugin,
        data=data,
        calibration=Calibration(method=calibration, max_drop=max_drop),
        format=chosen_format,
        threads=threads,
    )
    with progress_bar("Exporting") as bar:
        model = pipeline.export(chosen, out, bar)
    reports = model.manifest.reports
    if "precision" in reports:
        print(_precision(reports["precision"]))
    print(_parity(reports["parity"]))
    print(f"Terms of the weights: {printable(model.manifest.terms) or 'the checkpoint states none.'}")
    print(f"Wrote {' and '.join(map(str, files))} ({len(model.content) / 1e6:.2f} MB, {precision}, for {target})")


def _parity(report: dict[str, Any]) -> str:
    worst = [
        f"{name.replace('_', ' ')} {value:.2g}" for name, value in report.items() if name.startswith(("raw", "final"))
    ]
    counts = f"{report['detections']} detections in {report['images']} images"
    if "outliers" in report:
        counts += f", with up to {report['outliers']:.1%} of any output beyond the tolerance"
    return f"Parity with torch on {counts}. Largest differences: {', '.join(worst)}"


def _precision(report: dict[str, Any]) -> str:
    rows = [[name, f"{m['graph_bytes'] / 1e6:.2f}", m["score"], m["cpu_ms"]] for name, m in report["models"].items()]
    images = report["images"]
    lines = [
        table(("precision", "graph MB", report["metric"], "ms, one CPU thread"), rows),
        f"Drop: {report['drop']:g} of {report['max_drop']:g} points allowed, against {report['against']}, on "
        f"{images['measured']} images from {images['source']}; {images['calibration']} others calibrated.",
        f"Kept in float: {', '.join(report['kept_in_float']) or 'no layer'}",
    ]
    if report["boxes"] < _FEW_BOXES:
        lines.append(
            f"Those images hold only {report['boxes']} boxes, so the drop is rough. Check it with `edgetext eval`."
        )
    return "\n".join(lines)


def verify(
    model: Path,
    runtime: options.RuntimeOption = options.Runtime.auto,
    data: Annotated[Path | None, Option(help="Compare on these images too.")] = None,
    weights: Annotated[
        str | None, Option(help="The checkpoint that the model came from, unless it is shipped.")
    ] = None,
    device: options.Device = 0,
) -> None:
    """Run the parity gate on this machine."""
    from edgetext.export.default import model_for
    from edgetext.export.gate import run_gate, source_checkpoint
    from edgetext.runtimes.opening import open_to_verify
    from edgetext.runtimes.parity import check_probe, passed

    loaded = model_for(model, "", runtime, device=device)
    checkpoint = source_checkpoint(loaded.manifest, weights)
    if data and not checkpoint:
        raise BadParameter("torch needs the model's checkpoint for this. Add --weights.", param_hint="--data")
    with closing(open_to_verify(loaded, runtime.value, device=device)) as pipeline:
        report = run_gate(checkpoint.model, pipeline, data) if checkpoint else check_probe(pipeline)
        print(passed(report, str(model), pipeline))
    if not checkpoint:
        say("Only the model's probe was compared. Add --weights to compare raw outputs too.")


def engine(
    model: Path,
    out: Annotated[Path, Option("--out", "-o", help="The plan to write.")] = Path("model.plan"),
    batch: Annotated[int, Option(min=1, max=256, help="The batch size that it is built for.")] = 1,
    device: options.Device = 0,
) -> None:
    """Write a plain TensorRT engine, for C++ or DeepStream."""
    if out.suffix.lower() == ".onnx":
        raise BadParameter("an engine is no ONNX file. End its name in .plan or .engine.", param_hint="--out")
    protect_inputs(inputs=[model], outputs=[out])
    from edgetext.export.engine import write_engine
    from edgetext.runtimes.model import read_model

    print(write_engine(read_model(model), out, batch, device))
