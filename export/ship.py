"""`python -m edgetext.export.ship`: writes the runtime's shipped models and their terms again, from the checkpoints."""

import textwrap
from collections.abc import Mapping

from edgetext.export.pipeline import Options, build
from edgetext.runtimes.console import as_command
from edgetext.runtimes.files import write_whole
from edgetext.runtimes.manifest import Manifest
from edgetext.runtimes.shipped import FOLDER, SHIPPED, gpu_path

TERMS = "TERMS.txt"
_PREFACE = (
    "The MIT licence covers edgetext's code. It does not cover the shipped weights, as checkpoints or as exported "
    "models, nor anything that is fine-tuned from them. They carry the terms of what they were trained on. "
    "ImageNet's terms allow non-commercial research only. The CC BY licences allow commercial use, with credit."
)


def terms_text(manifests: Mapping[str, Manifest]) -> str:
    paragraphs = [_PREFACE, *(f"{name}: {manifest.terms}" for name, manifest in manifests.items())]
    return "\n\n".join(textwrap.fill(paragraph, 100) for paragraph in paragraphs) + "\n"


def main() -> None:
    models = {name: build(Options(name)) for name in SHIPPED}  # All pass the gate before any is written.
    files = {f"{name}.onnx": model.content for name, model in models.items()}
    files |= {gpu_path(name).name: build(Options(name, precision="fp16", target="trt")).content for name in SHIPPED}
    files[TERMS] = terms_text({name: model.manifest for name, model in models.items()}).encode()
    # An editable install is a tree of links to the clone.
    folder = (FOLDER.parent / "shipped.py").resolve().parent / FOLDER.name
    for name, content in files.items():
        write_whole(folder / name, content)
        print(f"Wrote {folder / name}")


if __name__ == "__main__":
    with as_command():
        main()
