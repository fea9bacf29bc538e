"""The two packages, installed as users install them. These fetch from the package index."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import ROOT


@pytest.fixture
def source(tmp_path):
    litter = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__", "node_modules", "runs", "demo")
    return shutil.copytree(ROOT, tmp_path / "source", ignore=litter)


def output(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def assert_licensed(site):
    (licences,) = site.glob("edgetext*.dist-info/licenses")
    assert (licences / "LICENSE").read_bytes() == (ROOT / "LICENSE").read_bytes()
    assert "digits: Trained on" in next(licences.rglob("TERMS.txt")).read_text()


def test_the_wheel_holds_every_file_and_exports_offline(source, tmp_path):
    site = tmp_path / "site"
    output(sys.executable, "-m", "pip", "install", "--no-deps", "--no-compile", "--target", site, source)
    for folder in ("edgetext", "runtimes", "export", "calib"):
        for file in (source / folder).rglob("*.*"):
            if file.name != "pyproject.toml":
                assert (site / "edgetext" / str(file.relative_to(source)).removeprefix("edgetext/")).exists(), file
    assert_licensed(site)
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site), "HF_HUB_OFFLINE": "1"}}
    assert str(site) in output(sys.executable, "-c", "import edgetext.export as e; print(e.__file__)", **options)
    assert "Wrote model.onnx" in output(
        sys.executable, site / "bin/edgetext", "export", "--backbone", "mobilenetv2", **options
    )


@pytest.mark.parametrize(
    ("interpreter", "numpy"),
    [(Path(sys.executable), "numpy"), (ROOT / "build/jetpack/bin/python", "numpy<2")],
    ids=["newest", "as on a Jetson"],
)
def test_the_runtime_works_alone(source, model, photo, detector, tmp_path, interpreter, numpy):
    if not interpreter.exists():
        pytest.skip("needs `make build/jetpack/made`")
    python = tmp_path / "venv/bin/python"
    output(interpreter, "-m", "venv", tmp_path / "venv")
    output(python, "-m", "pip", "install", "--no-compile", f"{source / 'runtimes'}[cpu]", numpy)
    installed = {entry["name"] for entry in json.loads(output(python, "-m", "pip", "list", "--format", "json"))}
    assert not installed & {"torch", "onnx", "typer", "edgetext"}
    assert_licensed(next((tmp_path / "venv/lib").glob("*/site-packages")))

    def run(*arguments):
        return output(python, *arguments, cwd=tmp_path)

    script = "import sys; from edgetext.runtimes import Detector; print(len(Detector(sys.argv[1])(sys.argv[2])))"
    assert int(run("-c", script, model, photo)) == len(detector(photo))
    assert int(run("-c", script, "words", photo)) == len(detector(photo))
    assert len(json.loads(run("-m", "edgetext.runtimes", "detect", photo))["detections"]) == len(detector(photo))
    assert "agrees with torch" in run("-m", "edgetext.runtimes", "verify", "digits")
    assert json.loads(run("-m", "edgetext.runtimes", "bench", model, "--json"))[0]["parity"]["passed"]
    assert "ort: works" in run("-m", "edgetext.runtimes", "doctor", model)
