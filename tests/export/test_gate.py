import numpy as np
import onnx
import pytest
import torch
from msgspec.structs import replace

from edgetext.calib.graph import Graph
from edgetext.data.synth.scenes import Renderer
from edgetext.data.write import synthesise
from edgetext.export import pipeline
from edgetext.export.formats.onnx import package
from edgetext.export.gate import Reference
from edgetext.models.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from edgetext.models.shipped import weights_path
from edgetext.models.ssd import SSD
from edgetext.runtimes import Detector, ParityError, read_image
from edgetext.runtimes.manifest import Nms
from edgetext.runtimes.model import read_model
from edgetext.runtimes.parity import TOLERANCES, Report, expect
from edgetext.runtimes.pipelines import base
from edgetext.runtimes.runners.ort import OrtRunner


def convolutions(graph):
    return [node for node in graph.nodes if node.op_type == "Conv"]


def swapped_channels(graph):
    name = convolutions(graph)[0].input[1]
    graph.constants[name] = graph.constants[name][:, ::-1]


def shifted_default_boxes(graph):
    """Cells are counted from their corners, not their centres."""
    firsts = [name for name, value in graph.constants.items() if value.shape in ((4, 3, 1, 1), (4, 4, 1, 1))]
    assert len(firsts) == 4
    for name in firsts:
        graph.constants[name] = graph.constants[name] * np.float32([0, 0, 1, 1])[:, None, None, None]


def damaged_weight(graph):
    name = convolutions(graph)[5].input[1]
    graph.constants[name] = graph.constants[name].copy()
    graph.constants[name].flat[7] += 3


def planted(proto, fault):
    graph = Graph(proto)
    fault(graph)
    return graph.finish()


FAULTS = [swapped_channels, shifted_default_boxes, damaged_weight]


@pytest.mark.parametrize("fault", FAULTS)
def test_an_export_with_a_fault_says_by_how_much_and_writes_nothing(cli, monkeypatch, tmp_path, fault):
    to_onnx = pipeline.to_onnx
    monkeypatch.setattr(pipeline, "to_onnx", lambda *arguments: planted(to_onnx(*arguments), fault))
    assert "(tolerance" in cli("export", fails="differ by up to").err
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("fault", FAULTS)
def test_the_probe_alone_catches_a_fault(cli, model, tmp_path, fault):
    path = tmp_path / "faulty.onnx"
    path.write_bytes(package(planted(onnx.load(model), fault), read_model(model).manifest).content)
    with pytest.raises(ParityError, match="disagrees with torch"):
        Detector(path, "ort")
    cli("verify", path, "--runtime", "ort", fails="disagrees with torch")


@pytest.mark.parametrize(
    ("spoil", "fault"),
    [
        (lambda kept, scores: (kept[1:], scores[1:]), "missing"),
        (lambda kept, scores: (kept.repeat(2), scores.repeat(2)), "extra"),
        (lambda kept, scores: (kept, scores + 0.1), "final scores"),
        (lambda kept, scores: (kept, scores * np.nan), "final scores"),
    ],
)
def test_a_faulty_post_step_is_caught(model, monkeypatch, spoil, fault):
    suppress = base.suppress
    monkeypatch.setattr(base, "suppress", lambda *arguments: spoil(*suppress(*arguments)))
    assert fault in Detector(model, "ort", check=False).check_probe().faults


def test_a_sound_model_passes_on_detections(cli, model, photo):
    parity = read_model(model).manifest.reports["parity"]
    assert parity["detections"] > 30
    assert parity["raw_score"] < 1e-4
    assert "in 8 images" in cli("verify", model, "--data", photo.parent).out


@pytest.fixture(scope="module")
def numbers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("numbers")
    synthesise(Renderer(easy=True), "digits", range(12), 7, (192, 128), folder, characters=False)
    return folder


def test_int8_gets_the_whole_gate_on_the_users_images(cli, exported, turning, numbers):
    path = exported(turning, precision="int8")
    assert "in 1 image;" in cli("verify", path).out
    assert "in 7 images;" in cli("verify", path, "--weights", turning).out
    out = cli("verify", path, "--weights", turning, "--data", numbers).out
    assert all(part in out for part in ("in 19 images;", "beyond the tolerance", "raw score", "raw angle"))
    cli("verify", path, "--data", numbers, fails="Add --weights")


def test_an_int8_fault_that_shows_only_on_the_users_images_is_caught(cli, exported, numbers, monkeypatch):
    path, run = exported("digits", precision="int8"), OrtRunner.run
    theirs = [read_image(file).tobytes() for file in sorted(numbers.rglob("*.png"))[:3]]

    def faulty(self, inputs):
        outputs = run(self, inputs)
        return outputs | {"scores": outputs["scores"] / 4} if inputs["images"].tobytes() in theirs else outputs

    monkeypatch.setattr(OrtRunner, "run", faulty)
    cli("verify", path)
    cli("verify", path, "--data", numbers, fails="raw scores differ")


@pytest.mark.parametrize(("outliers", "beyond", "passes"), [(0, 1, False), (0.02, 2, True), (0.02, 3, False)])
def test_outliers_are_a_share_of_all_values_in_any_order(outliers, beyond, passes):
    report = Report(TOLERANCES["int8"], outliers)
    report.note("raw", "score", np.full(beyond, np.nan), 0.2)
    report.note("raw", "score", np.zeros(100 - beyond), 0.2)
    assert (not report.faults) == passes


def test_untrained_weights_are_not_exported(cli, tmp_path):
    shipped = load_checkpoint(weights_path("words"))
    torch.manual_seed(0)
    save_checkpoint(tmp_path / "new.safetensors", Checkpoint(SSD(shipped.model.spec), shipped.manifest))
    cli("export", "--weights", "new.safetensors", fails="find nothing")
    cli("export", "--backbone", "vgg16", fails="edgetext train --recipe ssd300-vgg16")
    assert not (tmp_path / "model.onnx").exists()


def test_a_detection_is_required_unless_it_is_within_tolerance_of_the_threshold():
    boxes = np.array([(0, 0, 60, 20), (0, 200, 60, 220)], np.float32).repeat(30, 0)
    raw, ties = {"boxes": boxes[None], "scores": np.float32([0.8, 0.5]).repeat(30)[None]}, np.ones((60, 1), bool)
    for precision, required in (("fp32", {0, 200}), ("int8", {0})):
        outcomes = expect(raw, ties, (512, 384), Nms(min_score=0.4), TOLERANCES[precision]).outcomes
        assert {outcome.box[1] for outcome in outcomes if outcome.certain} == required


@pytest.mark.parametrize("task", ["words", "digits"])
def test_even_the_int8_probe_requires_detections(task):
    checkpoint = load_checkpoint(weights_path(task))
    probe = Reference(checkpoint.model, replace(checkpoint.manifest, precision="int8")).probe()
    assert sum(outcome.certain for outcome in probe.expected.outcomes) >= 2
