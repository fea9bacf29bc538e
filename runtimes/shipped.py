"""The models that come in the package, ready to run."""

from pathlib import Path

SHIPPED = ("words", "words-open", "digits")
FOLDER = Path(__file__).parent / "weights"


def gpu_path(name: str) -> Path:
    """A shipped model in FP16. In FP32 it is slower on a GPU, and TensorRT-RTX 1.6 computes `words` wrongly."""
    return FOLDER / f"{name}-fp16.onnx"


def model_path(name: str | Path) -> Path:
    """A shipped model's file by its name, or else the path given."""
    return FOLDER / f"{name}.onnx" if str(name) in SHIPPED else Path(name)
