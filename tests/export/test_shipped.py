"""The models in the runtime's package. Where one of these fails, run `python -m edgetext.export.ship`."""

import pytest
from msgspec.structs import replace

from edgetext.export import pipeline
from edgetext.export.gate import digest, run_gate
from edgetext.export.ship import TERMS, terms_text
from edgetext.models.checkpoint import load_checkpoint
from edgetext.models.shipped import weights_path
from edgetext.runtimes import Detector, ModelError
from edgetext.runtimes.model import read_model
from edgetext.runtimes.opening import open_pipeline
from edgetext.runtimes.shipped import FOLDER, SHIPPED, gpu_path
from tests.helpers import ROOT, assert_same


@pytest.mark.parametrize("name", SHIPPED)
def test_a_shipped_model_is_that_of_its_checkpoint(name):
    model, checkpoint = read_model(name), load_checkpoint(weights_path(name))
    assert model.manifest.weights == digest(weights_path(name))
    assert replace(model.manifest, weights="", probe=None, reports={}) == replace(checkpoint.manifest, reports={})
    assert "pictures" not in model.manifest.reports
    assert not run_gate(checkpoint.model, open_pipeline(model, "ort", 1)).faults


@pytest.mark.parametrize("name", SHIPPED)
def test_so_is_its_twin_for_a_gpu(name):
    model, full = read_model(gpu_path(name)), read_model(name).manifest
    assert replace(model.manifest, probe=None, reports={}) == replace(
        full, precision="fp16", target="trt", probe=None, reports={}
    )
    assert not run_gate(load_checkpoint(weights_path(name)).model, open_pipeline(model, "ort", 1)).faults


def test_the_terms_and_the_licence_are_current():
    assert (FOLDER / TERMS).read_text("utf-8") == terms_text({name: read_model(name).manifest for name in SHIPPED})
    assert (ROOT / "runtimes/LICENSE").read_bytes() == (ROOT / "LICENSE").read_bytes()


def test_a_shipped_model_opens_by_name_and_nothing_is_exported(cli, detector, photo, tmp_path, monkeypatch):
    monkeypatch.setattr(pipeline, "build", pytest.fail)
    monkeypatch.setenv("EDGETEXT_CACHE", str(tmp_path / "cache"))
    (tmp_path / "words").mkdir()  # Such as a folder of crops.
    assert_same(Detector("words", "ort")(photo), detector(photo))
    by_default = cli("detect", photo, "--runtime", "ort").out
    assert by_default == cli("detect", photo, "--runtime", "ort", "--model", "words").out
    assert "in 7 images" in cli("verify", "digits", "--runtime", "ort").out
    assert not (tmp_path / "cache").exists()
    with pytest.raises(ModelError, match="words, words-open, digits"):
        Detector("word")
