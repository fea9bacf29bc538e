"""The models that come in the package, ready to run."""

from pathlib import Path

SHIPPED = ("words", "words-open", "digits")
FOLDER = Path(__file__).parent / "weights"


def model_path(name: str | Path) -> Path:
    """A shipped model's file by its name, or else the path given."""
    return FOLDER / f"{name}.onnx" if str(name) in SHIPPED else Path(name)
