"""The files under a data folder, and which image a label belongs to."""

import os
import re
from collections import defaultdict
from pathlib import Path, PureWindowsPath
from typing import TypeVar

from edgetext.runtimes.errors import DataError
from edgetext.runtimes.images import SUFFIXES, open_image, orientation

T = TypeVar("T")
MAX_FILES = 5_000_000


def natural(path: Path) -> list[tuple[str, int]]:
    """A sort key under which img_2 comes before img_10."""
    return [(text, int(number or -1)) for text, number in re.findall(r"([^0-9]*)([0-9]*)", str(path))]


def list_files(folder: Path) -> list[Path]:
    """Everything under `folder`, but for hidden files and the litter of archivers."""
    if not folder.is_dir():
        raise DataError(f"There is no folder {folder}. Check the path.")
    found, seen = [], set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        seen.add(os.path.realpath(parent))
        folders[:] = [
            name
            for name in folders
            if not name.startswith((".", "__MACOSX")) and os.path.realpath(Path(parent, name)) not in seen
        ]
        found += [Path(parent, name) for name in names if not name.startswith(".")]
        if len(found) > MAX_FILES:
            raise DataError(f"{folder} holds over {MAX_FILES:,} files. Name a smaller folder.")
    return sorted(found, key=natural)


def list_images(folder: Path) -> list[Path]:
    images = Tree(folder).images
    if not images:
        raise DataError(f"There are no images under {folder}. Give a folder of JPEG, PNG, WebP, TIFF or BMP files.")
    return images


def spread(items: list[T], most: int) -> list[T]:
    """Up to `most` of them, evenly spaced."""
    return items[:: -(-len(items) // most) or 1]


def image_turn(path: Path) -> int:
    with open_image(path) as picture:
        return orientation(picture)


def image_sizes(path: Path) -> tuple[tuple[int, int], tuple[int, int]]:
    """Width and height as stored, and as shown. Pillow gives a TIFF's pixels upright only, so its two are the same."""
    with open_image(path) as picture:
        turned = picture.format != "TIFF" and orientation(picture) > 4
        return picture.size, picture.size[::-1] if turned else picture.size


class Tree:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.files = list_files(folder)
        self.images = [path for path in self.files if path.suffix.lower() in SUFFIXES]
        self._named = defaultdict(list)
        for image in self.images:
            self._named[image.name.casefold()].append(image)
            self._named[image.stem.casefold()].append(image)

    def candidates(self, label: Path) -> list[Path]:
        stem = label.stem.casefold()
        return self._named.get(stem) or self._named.get(re.sub(r"^(poly_)?gt_|_gt$", "", stem), [])

    def image_for(self, label: Path, stated: str = "") -> Path:
        """The image that `label` names as `stated`, or else the one that shares its name."""
        wanted = PureWindowsPath(stated).parts
        options = self._named.get(wanted[-1].casefold(), []) if wanted else self.candidates(label)
        if not options:
            raise DataError(
                f"{label} labels {stated or 'an image'}, which is not under {self.folder}. Add it, or drop its labels."
            )

        def closeness(image: Path) -> tuple[int, int]:
            same_end = sum(image.parts[-count:] == wanted[-count:] for count in range(1, len(wanted) + 1))
            return same_end, len(set(image.parent.parts) & set(label.parent.parts))

        first, *others = sorted(options, key=closeness, reverse=True) if len(options) > 1 else options
        if others and closeness(first) == closeness(others[0]):
            raise DataError(f"{label} could belong to {first} or to {others[0]}. Rename or remove one.")
        return first
