"""Each test runs on the CPU stand-in, which checks our logic alone, and on a real GPU where there is one."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

from edgetext.data.synth.sample import sample_scene
from edgetext.export.gate import run_gate
from edgetext.models.checkpoint import load_checkpoint
from edgetext.models.shipped import weights_path
from edgetext.runtimes import Detector, ImageError
from edgetext.runtimes.gpu import kernels
from edgetext.runtimes.gpu.device import Device, import_cupy
from edgetext.runtimes.images import read_frame, to_input
from edgetext.runtimes.manifest import Nms, Resize
from edgetext.runtimes.model import read_model
from edgetext.runtimes.nms import suppress
from edgetext.runtimes.resize import plan
from tests.helpers import ROOT, assert_alike, assert_same, candidates
from tests.runtimes.host_gpu import HostBackend, HostDevice, Resident

SIZE = (512, 384)


def on_gpu(*values):
    return [pytest.param(value, marks=pytest.mark.gpu) for value in values]


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    if not shutil.which("g++"):
        pytest.skip("needs g++")
    return HostDevice(tmp_path_factory.mktemp("kernels"))


@pytest.fixture(params=["host", *on_gpu("gpu")])
def device(request):
    return request.getfixturevalue("host") if request.param == "host" else Device(0)


@pytest.fixture(params=["host", *on_gpu("trt", "cuda")])
def open_detector(request):
    def open_one(path, **options):
        if request.param == "host":
            return Detector(HostBackend(read_model(path), request.getfixturevalue("host")), **options)
        return Detector(path, request.param, **options)

    return open_one


def upload(device, array):
    target = device.empty(array.shape, array.dtype)
    device.copy(target, array)
    device.wait()
    return target


def launch_kernel(device, nms, shape, sizes, outputs, workspace, results):
    settings = upload(device, kernels.settings(nms))
    device.launch(kernels.suppress(outputs, *shape, [device.address(settings), sizes, workspace, *results]))
    device.wait()


def assert_kernel_agrees(device, cases, nms, launch=launch_kernel):
    """The cases run as one batch. Each candidate's label is its index, so the kept rows say which they were."""
    boxes, scores = (np.stack(parts) for parts in zip(*cases, strict=True))
    batch, total = scores.shape
    arrays = (
        np.array([SIZE] * batch, np.float32),
        boxes,
        scores,
        np.tile(np.arange(total, dtype=np.int32), (batch, 1)),
    )
    held = [*(upload(device, array) for array in arrays), device.empty((batch, total, kernels.WORKSPACE), np.uint8)]
    kept, counts = device.pinned((batch, total, kernels.ROW), np.float32), device.pinned((batch,), np.int32)
    sizes, *outputs, workspace = map(device.address, held)
    launch(device, nms, scores.shape, sizes, outputs, workspace, [device.address(kept), device.address(counts)])
    for slot, case in enumerate(cases):
        (index, new), rows = suppress(*case, SIZE, nms), kept[slot, : counts[slot]]
        assert rows[:, 5].tolist() == index.tolist()
        np.testing.assert_allclose(rows[:, 4], new, atol=1e-5)
        np.testing.assert_array_equal(rows[:, :4], case[0][index])
    return counts.tolist()


@pytest.mark.parametrize("method", kernels.METHODS)
@pytest.mark.parametrize(("words", "distance"), [(1, 0.2), (12, 0.2), (12, 0.01), (200, 0.2)])
def test_the_kernel_agrees_with_numpy(device, method, words, distance):
    cases = [candidates(seed, words) for seed in range(8)]
    assert all(assert_kernel_agrees(device, cases, Nms(method, min_score=0.2, distance=distance)))


@pytest.mark.parametrize("method", kernels.METHODS)
@pytest.mark.parametrize("shift", range(4))
def test_the_kernel_on_edge_cases_at_every_batch_position(device, method, shift):
    boxes, scores = candidates(0, 200)
    starts = np.stack(np.meshgrid(np.arange(40) * 16, np.arange(30) * 16), -1).reshape(-1, 2)
    apart, tied = np.hstack([starts, starts + 12]).astype(np.float32), np.full(1200, 0.75, np.float32)
    spoilt = boxes.copy(), scores.copy()
    spoilt[0][::3, 1], spoilt[0][1::7, 2], spoilt[1][::5] = np.nan, np.inf, np.nan
    cases = [(boxes, scores * 0), (apart, tied), (apart[:400].repeat(3, 0), tied), spoilt]
    counts = assert_kernel_agrees(device, cases[shift:] + cases[:shift], Nms(method))
    assert np.roll(counts, shift)[:3].tolist() == [0, 1200, 400]


def test_the_plugin_enqueues_the_kernel_with_its_serialised_fields(device, monkeypatch):
    """TensorRT's own classes, called as its runtime would call them. No engine takes part."""
    pytest.importorskip("tensorrt_rtx")
    from edgetext.runtimes.gpu import plugin

    def enqueue(device, nms, shape, sizes, outputs, workspace, results):
        built = plugin.Plugin(kernels.settings(nms))
        loaded = plugin.register().create_plugin(
            "nms", built.get_fields_to_serialize(), plugin.trt.TensorRTPhase.RUNTIME
        )
        attached, description = loaded.attach_to_context(None), plugin.trt.PluginTensorDesc()
        description.dims = shape
        attached.enqueue([None, None, description], [], [sizes, *outputs], results, workspace, device.stream)
        device.wait()

    monkeypatch.setattr(plugin, "Device", lambda: device)
    assert all(
        assert_kernel_agrees(device, [candidates(seed) for seed in range(3)], Nms(min_score=0.3, iou=0.5), enqueue)
    )


@pytest.mark.parametrize("size", [(512, 384), (1280, 720), (333, 777), (2301, 1203), (90, 50), (5000, 1)])
def test_the_resize_kernel_follows_the_cpu_rule(device, size):
    image = np.random.default_rng(0).integers(0, 256, (size[1], size[0], 3), np.uint8)
    expected, layout = to_input(read_frame(image), Resize()), plan(Resize(), *size)
    planes, target = upload(device, image.transpose(2, 0, 1)[::-1].copy()), device.pinned(expected.shape, np.uint8)
    device.launch(
        kernels.resize(device.address(planes), planes.transpose(1, 2, 0), layout, device.address(target), rgb=True)
    )
    device.wait()
    assert np.abs(target.astype(int) - expected).max() <= 2


@pytest.mark.parametrize(("task", "precision"), [("words", "fp32"), ("words", "fp16"), ("digits", "fp32")])
def test_the_pipeline_passes_the_gate(open_detector, exported, task, precision):
    path = exported(task) if precision == "fp32" else exported(task, precision=precision, target="trt")
    report = run_gate(load_checkpoint(weights_path(task)).model, open_detector(path).backends[0])
    assert report.detections > 10
    assert report.faults == {}


@pytest.mark.parametrize("nms", ["contextual", "soft-gaussian"])
def test_mixed_batches_streams_and_threads_give_the_cpu_results(open_detector, exported, nms):
    path, sizes = exported("digits"), [(200, 100), (90, 60), (300, 100)]
    images = [sample_scene("digits", sizes[seed % 5 // 2], seed).image for seed in range(11)]
    expected, detector = Detector(path, "ort", nms=nms).batch(images), open_detector(path, nms=nms)
    with ThreadPoolExecutor(3) as pool:
        results = [detector.batch(images), list(detector.stream(images)), list(pool.map(detector, images))]
    detector.close()
    for result in results:
        for found, wanted in zip(result, expected, strict=True):
            assert_same(found, wanted, 0.5, 0.002)


def test_batches_overlap_on_lanes_of_their_own(host, monkeypatch):
    """No batch may finish until three are in flight, and the results still come in order."""
    path, together = ROOT / "tests/fixtures/v1.onnx", threading.Barrier(3, timeout=60)
    images = [sample_scene("digits", (128, 64), seed).image for seed in range(24)]
    backend = HostBackend(read_model(path), host)
    backend.max_batch = 8
    monkeypatch.setattr(backend, "place", partial(place_together, backend.place, together, set()))
    for found, wanted in zip(Detector(backend).batch(images), Detector(path, "ort").batch(images), strict=True):
        np.testing.assert_allclose(found.boxes, wanted.boxes, atol=0.01)


def place_together(place, barrier, arrived, *arguments):
    if threading.get_ident() not in arrived:
        arrived.add(threading.get_ident())
        barrier.wait()
    return place(*arguments)


def test_frames_already_on_the_device(open_detector, model, detector, scene):
    gpu = open_detector(model)
    resident = Resident if gpu.runtime == "host" else import_cupy().asarray
    assert_alike(gpu(resident(scene.image)), detector(scene.image), 0.9)
    for found in gpu.batch([scene.image[:, :, ::-1], resident(scene.image[:, :, ::-1].copy())], color="rgb"):
        assert_alike(found, detector(scene.image), 0.9)
    with pytest.raises(ImageError, match="copy it to the host"):
        detector(resident(scene.image))


@pytest.mark.gpu
@pytest.mark.parametrize("runtime", ["trt", "cuda"])
def test_closing_frees_the_device_memory(model, scene, runtime):
    free = []
    for _ in range(4):
        with Detector(model, runtime) as detector:
            assert len(detector.batch([scene.image] * 32)) == 32
        free.append(import_cupy().cuda.runtime.memGetInfo()[0])
    assert free[1] - free[3] < 16 << 20
