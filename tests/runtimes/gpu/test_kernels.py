import platform
import subprocess

import numpy as np
import pytest
from cuda.bindings import nvrtc

from edgetext.runtimes import RuntimeUnavailableError
from edgetext.runtimes.gpu import kernels
from edgetext.runtimes.gpu.bindings import compile_kernels
from edgetext.runtimes.gpu.dlpack import DeviceImage
from edgetext.runtimes.images import read_frame, to_input
from edgetext.runtimes.manifest import Nms, Resize
from edgetext.runtimes.resize import Layout, plan
from tests.helpers import CONTEXTS, candidates
from tests.runtimes.gpu.cases import assert_kernels_agree, upload
from tests.runtimes.gpu.driver import compile_for_host


@pytest.mark.parametrize("architecture", ["sm_75", "sm_87", "sm_90", "sm_120"])
def test_the_kernels_compile_without_a_warning(architecture, monkeypatch):
    destroy, log_sizes = nvrtc.nvrtcDestroyProgram, []
    monkeypatch.setattr(
        nvrtc,
        "nvrtcDestroyProgram",
        lambda program: log_sizes.append(nvrtc.nvrtcGetProgramLogSize(program)[1]) or destroy(program),
    )
    code = compile_kernels(architecture)
    assert log_sizes == [1]  # The closing zero alone.
    assert all(f".text.{name}".encode() in code for name in kernels.NAMES)


def test_a_gpu_that_the_compiler_does_not_know():
    with pytest.raises(RuntimeUnavailableError, match=r"cannot compile for sm_11 .*gpu-architecture"):
        compile_kernels("sm_11")


def test_each_argument_has_the_size_of_its_struct(driver):
    resize = kernels.resize(DeviceImage(1, (8, 8, 3), (24, 3, 1)), Layout(8, 8, 8, 8), 1, rgb=False)
    job = kernels.Job(*[1] * 9)
    for launch in (*kernels.suppress(job), kernels.pick(job, 1, np.zeros((1, 1), np.int32)), resize):
        assert len(launch.argument) == driver.library.argument_size(launch.name.encode())


@pytest.mark.usefixtures("driver")
@pytest.mark.parametrize("sanitizers", ["address,undefined", "thread"])
def test_the_source_stays_in_bounds_and_has_no_race(tmp_path, sanitizers):
    program = compile_for_host("sanitized.cpp", tmp_path / "run", f"-fsanitize={sanitizers}", "-fno-sanitize-recover")
    # The sanitizers' fixed address ranges clash with the widest randomisation of recent kernels.
    command = ["setarch", "-R", program, "3", "150", str(kernels.workspace_bytes(3, 150))]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    suppressed, untouched = map(int, result.stdout.split())
    assert 0 < suppressed < untouched == 150


@pytest.mark.parametrize(("method", "context"), [("plain", {}), *(("contextual", c) for c in CONTEXTS)], ids=str)
@pytest.mark.parametrize(("words", "distance"), [(1, 0.2), (12, 0.2), (12, 0.01), (200, 0.2)])
def test_nms_agrees_with_numpy(stream, method, context, words, distance):
    cases = [candidates(seed, words) for seed in range(8)]
    assert all(assert_kernels_agree(stream, cases, Nms(method, min_score=0.2, distance=distance, **context)))


@pytest.mark.parametrize("method", kernels.METHODS)
@pytest.mark.parametrize("shift", range(4))
def test_nms_on_edge_cases_at_every_batch_position(stream, method, shift):
    boxes, scores = candidates(0, 200)
    starts = np.stack(np.meshgrid(np.arange(40) * 16, np.arange(30) * 16), -1).reshape(-1, 2)
    apart, tied = np.hstack([starts, starts + 12]).astype(np.float32), np.full(1200, 0.75, np.float32)
    spoilt = boxes.copy(), scores.copy()
    spoilt[0][::3, 1], spoilt[0][1::7, 2], spoilt[1][::5] = np.nan, np.inf, np.nan
    cases = [(boxes, scores * 0), (apart, tied), (apart[:400].repeat(3, 0), tied), spoilt]
    counts = assert_kernels_agree(stream, cases[shift:] + cases[:shift], Nms(method))
    assert np.roll(counts, shift)[:3].tolist() == [0, 1200, 400]


def resize_error(stream, size, rule):
    """The largest difference from the CPU's input, for noise stored as RGB planes."""
    image = np.random.default_rng(0).integers(0, 256, (size[1], size[0], 3), np.uint8)
    expected, planes = to_input(read_frame(image), rule), image.transpose(2, 0, 1)[::-1].copy()
    memory, target = upload(stream, planes), stream.device.pinned(expected.shape, np.uint8)
    source = DeviceImage(memory.address, image.shape, planes.transpose(1, 2, 0).strides)
    stream.launch(kernels.resize(source, plan(rule, *size), target.ctypes.data, rgb=True))
    stream.wait()
    return np.abs(target.astype(int) - expected).max()


@pytest.mark.parametrize("size", [(512, 384), (1024, 768), (1280, 720), (1920, 1080), (333, 777), (90, 50), (1, 1)])
def test_resizing_gives_the_cpus_bytes(stream, size):
    assert resize_error(stream, size, Resize()) <= (platform.machine() != "x86_64")


def test_resizing_gives_the_cpus_bytes_at_any_size_and_rule(stream):
    rules = [Resize(side=96), Resize("height", 64), Resize("stretch", size=(96, 64)), Resize("fit", size=(96, 64))]
    for number, size in enumerate(np.random.default_rng(0).integers(2, 256, (200, 2)).tolist()):
        assert resize_error(stream, size, rules[number % 4]) <= (platform.machine() != "x86_64"), size


@pytest.mark.parametrize("size", [(2301, 1203), (3840, 2160), (5000, 1)])
def test_a_greater_shrink_is_within_rounding(stream, size):
    assert resize_error(stream, size, Resize()) <= 2
