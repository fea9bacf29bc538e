import logging
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from onnxruntime.tools.mobile_helpers import usability_checker

from edgetext.data.synth.sample import sample_scene
from edgetext.export.formats.onnx import package
from edgetext.export.formats.portable import make_portable
from edgetext.export.rewrites import merge_pointwise, without_transposed
from edgetext.export.trace import to_onnx
from edgetext.models.checkpoint import load_checkpoint
from edgetext.models.shipped import weights_path
from edgetext.runtimes import Detections, Detector, ModelError, RuntimeUnavailableError
from edgetext.runtimes.manifest import Manifest, Nms, Resize
from edgetext.runtimes.model import read_model
from edgetext.runtimes.nms import suppress
from tests.helpers import CONTEXTS, assert_alike, assert_same, candidates


def alone(path, bgr):
    """With no code of ours."""
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    boxes, scores, labels, quads = session.run(
        ["boxes", "scores", "labels", "quads"], {"image": bgr[:, :, ::-1].copy()}
    )
    return Detections(boxes, scores, labels, quads=quads)


@pytest.fixture(scope="module")
def portable(exported):
    return exported(target="portable")


def test_the_default_export_is_standard_and_dynamic(model):
    proto = onnx.load(model)
    onnx.checker.check_model(proto, full_check=True)
    assert {node.domain for node in proto.graph.node} == {""}
    assert not {"Resize", "BatchNormalization"} & {node.op_type for node in proto.graph.node}
    assert [d.dim_param or d.dim_value for d in proto.graph.input[0].type.tensor_type.shape.dim] == [
        "batch",
        "height",
        "width",
        3,
    ]


def test_the_portable_model_is_standard_and_gives_the_detectors_boxes(portable, detector):
    onnx.checker.check_model(portable, full_check=True)
    assert {entry.domain for entry in onnx.load(portable).opset_import} == {""}
    for seed, size in enumerate([(640, 480), (333, 517), (1281, 723), (300, 200)]):
        image = sample_scene("words", size, seed).image
        assert_alike(alone(portable, image), detector(image), 0.85)
    for shape in [(1, 1, 3), (1, 5000, 3), (300, 300, 3)]:
        assert len(alone(portable, np.zeros(shape, np.uint8))) == 0


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.parametrize("nms", [Nms("plain"), Nms(), Nms(**CONTEXTS[1])], ids=["plain", "rows", "columns"])
def test_the_portable_nms_is_exact_on_a_dense_page_in_bounded_memory(nms, tmp_path):
    """On 12,000 candidates, of which a matrix of all pairs would take 576 MB."""
    boxes, scores = candidates(0, words=800, copies=15, size=(2048, 2048))
    constants = {"boxes": boxes[None], "scores": scores[None]}
    graph = helper.make_graph(
        [helper.make_node("Identity", [f"all_{name}"], [name]) for name in constants],
        "stand-in",
        [helper.make_tensor_value_info("images", onnx.TensorProto.UINT8, None)],
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in constants],
        [numpy_helper.from_array(value, f"all_{name}") for name, value in constants.items()],
    )
    manifest = Manifest(resize=Resize(side=2048), nms=nms)
    network = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
    onnx.save(make_portable(network, manifest), tmp_path / "model.onnx")
    script = """
import numpy, onnxruntime, pathlib
session = onnxruntime.InferenceSession("model.onnx", providers=["CPUExecutionProvider"])
numpy.save("scores", session.run(["scores"], {"image": numpy.zeros((2048, 2048, 3), "uint8")})[0])
print(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
"""
    kilobytes = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, check=True).stdout
    assert int(kilobytes) < 400_000
    kept, wanted = suppress(boxes, scores, (2048, 2048), manifest.nms)
    visible = (boxes[kept, 2:].clip(max=2048) - boxes[kept, :2].clip(0) > 1).all(1)
    assert visible.sum() > 600
    np.testing.assert_allclose(np.load(tmp_path / "scores.npy"), wanted[visible], atol=1e-5)


def test_a_portable_model_with_classes(exported):
    image = sample_scene("digits", (300, 128), 1).image
    one_pass = Detector(exported("digits"), "ort", sizes=(128,))
    assert_same(alone(exported("digits", target="portable"), image), one_pass(image))


def test_a_portable_model_converts_to_ort(portable, scene, tmp_path):
    tool = "onnxruntime.tools.convert_onnx_models_to_ort"
    subprocess.run(
        [sys.executable, "-m", tool, portable, "--output_dir", tmp_path, "--optimization_style", "Fixed"], check=True
    )
    assert_same(alone(tmp_path / "model.ort", scene.image), alone(portable, scene.image))


def test_what_a_portable_model_cannot_do_is_said(portable, model, scene):
    with pytest.raises(ModelError, match="built in"):
        Detector(portable, nms="plain")(scene.image)
    with pytest.raises(RuntimeUnavailableError, match="--target trt"):
        Detector(portable, "trt")
    with pytest.raises(ModelError, match="contextual or plain"):
        make_portable(onnx.load(model), Manifest(nms=Nms("soft-linear")))


def test_a_fixed_size_is_recommended_for_phone_accelerators(exported, detector, scene, caplog):
    path = exported(size=(512, 384))
    assert_same(Detector(path, "ort")(scene.image), detector(scene.image))
    with caplog.at_level(logging.INFO):
        assert usability_checker.analyze_model(path, logger=logging.getLogger("phones"))
    for provider in ("NNAPI", "CoreML MLProgram"):
        assert f"Model should perform well with {provider} as is: YES" in caplog.text


def test_linear_layers_are_merged_exactly(model, scene):
    checkpoint, manifest = load_checkpoint(weights_path("words")), read_model(model).manifest
    plain = to_onnx(checkpoint.model, manifest.resize)
    merged = merge_pointwise(plain)
    assert len(merged.graph.node) == len(plain.graph.node) - 1
    assert_same(*(Detector(package(proto, manifest), "ort")(scene.image) for proto in (merged, plain)))


def test_transposed_convolutions_are_rewritten_exactly(model, detector, scene):
    rewritten = without_transposed(onnx.load(model))
    assert "ConvTranspose" not in {node.op_type for node in rewritten.graph.node}
    assert_same(Detector(package(rewritten, read_model(model).manifest), "ort")(scene.image), detector(scene.image))
