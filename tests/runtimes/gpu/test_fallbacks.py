"""What happens when a GPU is there and cannot be used, or only in part."""

import logging
import multiprocessing
import os
import pickle
import sys
import time

import pytest

from edgetext.data.synth.sample import sample_scene
from edgetext.export import default
from edgetext.runtimes import Detector, EdgetextError, ParityError, RuntimeUnavailableError, hardware
from edgetext.runtimes.__main__ import main
from edgetext.runtimes.runners.trt import engines
from tests.helpers import ROOT, assert_same

TINY = ROOT / "tests/fixtures/v1.onnx"
IMAGE = sample_scene("digits", (128, 64)).image
needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


def test_auto_says_once_why_it_passed_over_the_gpu_and_builds_no_failed_engine_again(trt, caplog, monkeypatch):
    trt.blind = slice(None)
    with caplog.at_level(logging.WARNING, "edgetext"):
        assert [Detector(TINY).runtime for _ in range(3)] == ["ort"] * 3
    (record,) = caplog.records
    assert "Skipped the trt runtime" in record.message
    assert "missing" in record.message
    with pytest.raises(ParityError, match=r"missing.*delete .*\.failed"):
        Detector(TINY, "trt")
    assert len(trt.builds) == 1

    trt.blind, tomorrow = slice(0), time.time() + 25 * 3600
    monkeypatch.setattr(engines.time, "time", lambda: tomorrow)
    assert Detector(TINY).runtime == "trt"


def test_verify_under_auto_fails_where_the_gpu_is_wrong(trt, cli, monkeypatch):
    trt.blind = slice(None)
    cli("verify", TINY, fails="missing")
    monkeypatch.setattr(sys, "argv", ["runtime", "verify", str(TINY)])
    with pytest.raises(SystemExit, match="missing"):
        main()
    assert "agrees with torch" in cli("verify", TINY, "--runtime", "ort").out


@pytest.mark.parametrize("source", [lambda: "digits", lambda: default.model_for(None, "digits", "auto")])
def test_a_shipped_model_is_fp16_on_a_gpu_and_falls_back_to_the_cpu_in_fp32(trt, monkeypatch, source):
    monkeypatch.setattr(engines, "_FAILURE_SECONDS", 0)
    for blind, expected in ((slice(None), ("ort", "fp32")), (slice(0), ("trt", "fp16"))):
        trt.blind = blind
        detector = Detector(source())
        assert (detector.runtime, detector.manifest.precision) == expected
    assert Detector("digits", "ort").manifest.precision == "fp32"


def test_a_batch_engine_that_fails_its_probe_gives_way_to_single_images(trt, caplog, tmp_path):
    trt.blind, expected = slice(5, 6), Detector(TINY, "ort", min_score=0)(IMAGE)
    with Detector(TINY, "trt", min_score=0) as detector:
        for found in detector.batch([IMAGE] * 6) + detector.batch([IMAGE] * 8):
            assert_same(found, expected)
    assert [largest[0] for largest in trt.builds] == [1, 8]
    assert len(list(tmp_path.glob("engines/*.plan"))) == 1
    assert caplog.text.count("goes on without batches of 8") == 1


@needs_fork
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("runtime", ["auto", "trt"])
def test_a_forked_pool_is_told_to_use_spawn(trt, monkeypatch, runtime):
    """As the driver does, cuInit answers 3 in a child. The pool must neither hang nor use the CPU."""
    parent = os.getpid()
    monkeypatch.setattr(hardware, "_ask_driver", lambda: (0, 1) if os.getpid() == parent else (3, 0))
    detector = Detector(TINY, runtime)
    monkeypatch.setitem(globals(), "inherited", detector)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        for work in (detector, call_inherited):
            with pytest.raises(RuntimeUnavailableError, match="Use spawn"):
                pool.map_async(work, [IMAGE]).get(60)
        assert len(pool.map_async(Detector(TINY, "ort", 1, min_score=0), [IMAGE]).get(60)[0])


def call_inherited(image):
    return globals()["inherited"](image)


def test_a_copy_opens_once_and_only_when_it_is_used(trt):
    detector = Detector(TINY, "trt", min_score=0)
    expected, opened = detector(IMAGE), len(trt.shapes)
    used, unused = (pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(detector)))) for _ in range(2))
    unused.close()
    assert len(trt.shapes) == opened
    with pytest.raises(EdgetextError, match="closed"):
        unused(IMAGE)
    with used:
        assert_same(used(IMAGE), expected)
        opened = len(trt.shapes)
        assert (used.runtime, len(used(IMAGE)), len(trt.shapes)) == ("trt", len(expected), opened)
