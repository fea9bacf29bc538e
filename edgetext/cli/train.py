"""`edgetext train`."""

import os
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from edgetext.cli.output import progress_bar, say
from edgetext.runtimes.files import protect_inputs


def train(
    data: Annotated[
        list[str] | None,
        Option(help="A labelled folder or file, as PATH or PATH=WEIGHT. Repeat it to mix sets. Replaces the recipe's."),
    ] = None,
    recipe: Annotated[
        str | None, Option(help="A built-in recipe or a TOML file. [default: words, or fine-tuning with --weights]")
    ] = None,
    weights: Annotated[str | None, Option(help="Start from a checkpoint, or from a shipped model by its name.")] = None,
    resume: Annotated[bool, Option("--resume", help="Continue the run in --out from its last checkpoint.")] = False,
    out: Annotated[Path, Option("--out", "-o", help="The folder for checkpoints and curves.")] = Path("runs/train"),
    data_root: Annotated[Path, Option(envvar="EDGETEXT_DATA", help="Where the recipe's paths start.")] = Path(),
    steps: Annotated[int | None, Option(min=1, help="Stretch or shorten the recipe to this many steps.")] = None,
    boxes: Annotated[Path | None, Option(help="Default boxes written by `edgetext data stats --out`.")] = None,
    characters: Annotated[
        bool, Option("--characters", help="Each box of --data is one character, and its class is what it reads.")
    ] = False,
    threads: Annotated[int | None, Option(min=1, max=1024, help="CPU threads. [default: the cores]")] = None,
    device: Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")] = "auto",
    workers: Annotated[int | None, Option(min=0, help="Loader processes. [default: 0 on a CPU, 10 on a GPU]")] = None,
) -> None:
    """Train or fine-tune a detector."""
    written = [out / name for name in ("best.safetensors", "last.safetensors", "history.json", "curves.png")]
    protect_inputs(inputs=[None if resume else weights, recipe, boxes], outputs=written)
    from edgetext.training import loop
    from edgetext.training.setup import Request, resolve

    request = Request(
        recipe=recipe,
        data=tuple(data or ()),
        weights=weights,
        boxes=boxes,
        steps=steps,
        root=data_root,
        characters=characters,
    )
    chosen, start = resolve(request, out if resume else None)
    with progress_bar("Training") as bar:

        def report(step: int, total: int, loss: float, entry: dict[str, Any] | None) -> None:
            bar(step, total, f"loss {loss:.3f}")
            if entry:
                score = f", validation {entry['metric']} {100 * entry['score']:.1f}" if "score" in entry else ""
                if len(entry.get("kinds", ())) > 1:
                    score += f" ({', '.join(f'{kind} {100 * value:.1f}' for kind, value in entry['kinds'].items())})"
                say(f"step {step}/{total}: loss {sum(entry['loss'].values()):.3f}{score}")

        options = loop.Options(
            out, root=data_root, weights=start, resume=resume, device=device, workers=workers, threads=threads
        )
        run = loop.train(chosen, options, report)
    if os.environ.get("RANK", "0") == "0":
        say(f"Next: edgetext export --weights {run.best}")
