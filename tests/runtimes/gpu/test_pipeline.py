import gc
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from msgspec.structs import replace

from edgetext.data.synth.sample import sample_scene
from edgetext.export.gate import run_gate
from edgetext.models.checkpoint import load_checkpoint
from edgetext.models.shipped import weights_path
from edgetext.runtimes import Detector, ImageError, RuntimeUnavailableError
from edgetext.runtimes.gpu.device import Device, Memory, open_device
from edgetext.runtimes.gpu.dlpack import borrow
from edgetext.runtimes.images import read_frame
from edgetext.runtimes.model import read_model
from edgetext.runtimes.opening import open_pipeline
from edgetext.runtimes.pipelines import lanes, loader
from tests.helpers import ROOT, assert_same, on_gpu
from tests.runtimes.gpu.stand_in import Resident, stand_in_pipeline

TINY = ROOT / "tests/fixtures/v1.onnx"


def one_pass(source, *arguments, **options):
    manifest = read_model(source).manifest if isinstance(source, Path) else source.manifest
    return Detector(source, *arguments, sizes=(manifest.resize.side,), **options)


@pytest.fixture(params=["host", *on_gpu("trt", "cuda")])
def runtime(request):
    return request.param


@pytest.fixture
def open_on_gpu(request, runtime):
    if runtime == "host":
        return lambda path: stand_in_pipeline(request.getfixturevalue("driver"), read_model(path))
    return lambda path: open_pipeline(read_model(path), runtime)


@pytest.fixture
def open_detector(open_on_gpu):
    """In one pass: closer looks have other shapes on a GPU than on the CPU."""
    return lambda path, **options: one_pass(open_on_gpu(path), **options)


@pytest.fixture
def resident(request, runtime):
    if runtime == "host":
        return partial(Resident, request.getfixturevalue("driver"))
    return lambda array: torch.from_numpy(array.copy()).cuda()


@pytest.mark.parametrize(("task", "precision"), [("words", "fp32"), ("words", "fp16"), ("digits", "fp32")])
def test_the_pipeline_passes_the_gate(open_on_gpu, exported, task, precision):
    path = exported(task) if precision == "fp32" else exported(task, precision=precision, target="trt")
    report = run_gate(load_checkpoint(weights_path(task)).model, open_on_gpu(path))
    assert report.detections > 10
    assert report.faults == {}


@pytest.mark.parametrize("nms", ["contextual", "soft-gaussian"])
def test_mixed_batches_streams_and_threads_give_the_cpu_results(open_detector, exported, nms, monkeypatch):
    """The sizes take each way to the GPU. The loader holds only a few of them, and must grow for the widest."""
    monkeypatch.setattr(loader, "_CAPACITY", 200_000)
    monkeypatch.setattr(loader, "_BAND", 20_000)
    path, sizes = exported("digits"), [(200, 100), (90, 45), (256, 128), (1200, 600), (900, 150)]
    images = [sample_scene("digits", sizes[seed % 5], seed).image for seed in range(10)]
    images += images[:1] * 6  # One size fills a batch.
    expected, detector = one_pass(path, "ort", nms=nms).batch(images), open_detector(path, nms=nms)
    with ThreadPoolExecutor(3) as pool:
        results = [detector.batch(images), list(detector.stream(images)), list(pool.map(detector, images))]
    detector.close()
    for result in results:
        for found, wanted in zip(result, expected, strict=True):
            assert_same(found, wanted, 0.5, 0.002)


@pytest.mark.parametrize("nms", ["contextual", "soft-gaussian"])
def test_every_output_comes_back_as_on_the_host(open_on_gpu, exported, turning, nms):
    """In a batch, at another size than the model's own, and again: the first results must not change."""
    model = read_model(exported(turning))
    settings = replace(model.manifest.resize, side=96), replace(model.manifest.nms, method=nms)
    frames = [read_frame(sample_scene("digits", (192, 96), seed).image) for seed in range(4)]
    pipeline = open_on_gpu(exported(turning))
    looks = pipeline.look(frames[:2], *settings) + pipeline.look(frames[2:], *settings)
    for look, wanted in zip(looks, open_pipeline(model, "ort").look(frames, *settings), strict=True):
        assert_same(look.found, wanted.found, 0.5, 0.002)
        assert (list(look.kept), list(look.maps)) == (["boxes", "scores", "labels", "angles", "flips"], ["scout"])
        for name, values in (look.kept | look.maps).items():
            np.testing.assert_allclose(values, (wanted.kept | wanted.maps)[name], atol=0.01)


def test_frames_of_the_inputs_own_size_keep_their_places_in_a_batch(open_detector, exported):
    """They are uploaded several at a time. Every other one is a view, whose bytes do not lie in a row."""
    images = [sample_scene("digits", (128, 128), seed).image for seed in range(21)]
    images[::2] = [np.asfortranarray(image) for image in images[::2]]
    expected = one_pass(exported("digits"), "ort", min_score=0.1).batch(images)
    for found, wanted in zip(open_detector(exported("digits"), min_score=0.1).batch(images), expected, strict=True):
        assert_same(found, wanted, 0.5, 0.002)


def test_batches_overlap_on_lanes_of_their_own(driver, monkeypatch):
    """No batch may finish until three are in flight, and the results still come in order."""
    together, images = threading.Barrier(3, timeout=60), [sample_scene("digits", (128, 64), n).image for n in range(24)]
    pipeline = stand_in_pipeline(driver, read_model(TINY))
    pipeline.max_batch = 8
    monkeypatch.setattr(lanes, "_MOST_OF_THEM", 16)
    monkeypatch.setattr(pipeline, "place", partial(place_together, pipeline.place, together, set()))
    for found, wanted in zip(Detector(pipeline).batch(images), Detector(TINY, "ort").batch(images), strict=True):
        np.testing.assert_allclose(found.boxes, wanted.boxes, atol=0.01)


def place_together(place, barrier, arrived, *arguments):
    if threading.get_ident() not in arrived:
        arrived.add(threading.get_ident())
        barrier.wait()
    return place(*arguments)


def test_frames_already_on_the_device(open_detector, resident, model, scene):
    gpu, expected, rgb = open_detector(model), one_pass(model, "ort")(scene.image), scene.image[:, :, ::-1]
    results = [gpu(resident(scene.image)), *gpu.compare(resident(scene.image), [gpu.nms] * 2)]
    results += gpu.batch([rgb, resident(rgb)], color="rgb")
    results += [*gpu.stream([resident(scene.image)]), *gpu.stream(resident(scene.image) for _ in range(2))]
    for found in results:
        assert_same(found, expected, 0.5, 0.002)


def test_frames_that_cannot_stay_on_the_device(open_detector, resident, model, detector, scene):
    gpu, planes = open_detector(model), scene.image.transpose(2, 0, 1)
    with pytest.raises(ImageError, match="runtime is ort"):
        detector(resident(scene.image))
    with pytest.raises(ImageError, match="Drop tile"):
        open_detector(model, tile=True)(resident(scene.image))
    bad = [resident(planes), resident(scene.image.astype(np.int8)), resident(scene.image[:, :, 0])]
    errors = list(gpu.stream(iter(bad), return_errors=True))
    assert ["is uint8 (height, width, 3)" in str(error) for error in errors] == [True] * 3


def test_one_tensor_of_frames_is_taken_over_on_the_callers_thread(driver):
    """Its library orders our reading after the work on the calling thread's stream alone."""
    image, threads = sample_scene("digits", (128, 64)).image, set()

    class Watched(Resident):
        def __dlpack__(self, stream):
            threads.add(threading.get_ident())
            return super().__dlpack__(stream)

    class Stack(Resident):
        def __iter__(self):
            threads.add(threading.get_ident())
            return (Watched(driver, frame) for frame in self.array)

    detector = Detector(stand_in_pipeline(driver, read_model(TINY)), min_score=0)
    stack = Stack(driver, np.stack([image] * 2))
    for found in [*detector.batch(stack), *detector.stream(stack)]:
        assert_same(found, detector(image))
    assert threads == {threading.get_ident()}


def test_a_view_of_a_torch_tensor_is_read_in_place():
    tensor = torch.zeros(3, 20, 30, dtype=torch.uint8).permute(1, 2, 0)[2:, 5::2]
    assert borrow(tensor, None)[:3] == (tensor.data_ptr(), (18, 13, 3), (30, 2, 600))


def test_a_device_is_chosen_by_index(driver):
    image, before = sample_scene("digits", (128, 64)).image, set(driver.blocks)
    second = Detector(stand_in_pipeline(driver, read_model(TINY), 1), min_score=0)
    assert_same(second(Resident(driver, image, 1)), Detector(TINY, "ort", min_score=0)(image))
    assert {driver.blocks[address].context for address in set(driver.blocks) - before} == {2}
    with pytest.raises(ImageError, match="device=0"):
        second(Resident(driver, image, 0))


def test_memory_is_bounded_over_changing_sizes_and_closing_returns_it_all(driver, monkeypatch):
    monkeypatch.setattr(lanes, "_MAX_LANES", 32)
    open_device(0)
    gc.collect()
    before, counts = (set(driver.blocks), set(driver.objects)), []
    with Detector(stand_in_pipeline(driver, read_model(TINY))) as detector:
        for columns in range(1, 41):
            detector(np.zeros((16, 8 * columns, 3), np.uint8))
            counts.append(len(driver.blocks))
    assert counts[0] < counts[-5] == counts[-1]
    assert (set(driver.blocks), set(driver.objects)) == before


def test_a_full_gpu_gives_an_error_and_the_detector_goes_on(driver, monkeypatch):
    image = sample_scene("digits", (128, 64)).image
    detector = Detector(stand_in_pipeline(driver, read_model(TINY)), min_score=0)
    with monkeypatch.context() as patch:
        patch.setattr(driver, "room", 100_000)
        with pytest.raises(RuntimeUnavailableError, match=r"OUT_OF_MEMORY.*smaller batches"):
            detector.batch([image] * 32)
    assert_same(detector(image), Detector(TINY, "ort", min_score=0)(image))


def test_the_kernels_are_compiled_once_and_need_no_writable_folder(driver, tmp_path, monkeypatch):
    monkeypatch.setenv("EDGETEXT_CACHE", "/dev/null/cache")
    assert Device(0).name == "Stand-in (sm_90)"
    monkeypatch.setenv("EDGETEXT_CACHE", str(tmp_path))
    Device(0)
    monkeypatch.setattr("edgetext.runtimes.gpu.device.compile_kernels", pytest.fail)
    assert Device(0).index == 0


def test_the_memory_in_use_is_read_or_is_an_error(driver):
    device = open_device(0)
    with pytest.raises(RuntimeUnavailableError, match="INVALID_CONTEXT"):
        device.memory_in_use()
    gc.collect()
    with device.current():
        before, _block = device.memory_in_use(), Memory(device, 1000)
        assert device.memory_in_use() == before + 1000


@pytest.mark.gpu
@pytest.mark.parametrize("runtime", ["trt", "cuda"])
def test_closing_frees_the_device_memory(model, scene, runtime):
    used = []
    for _ in range(4):
        with Detector(model, runtime) as detector:
            assert len(detector.batch([scene.image] * 32)) == 32
        with open_device(0).current():
            used.append(open_device(0).memory_in_use())
    assert used[3] - used[1] < 16 << 20
