"""The files under a data folder, and which image a label belongs to."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath

from edgetext.data.parts import part_named
from edgetext.runtimes.errors import DataError
from edgetext.runtimes.images import SUFFIXES, open_image, orientation

MAX_FILES = 5_000_000
# Folders that say what kind of file they hold, and not which pictures.
_IMAGE_FOLDERS = frozenset({"images", "image", "imgs", "img", "jpegimages", "photos", "pictures"})
LABEL_FOLDERS = frozenset({"annotations", "labels", "gt"})


def plain(name: str) -> str:
    """One spelling of a file name. File systems differ over case, and macOS stores accents apart from letters."""
    return unicodedata.normalize("NFC", name).casefold()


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
        raise DataError(f"There are no images under {folder}. Give a folder of pictures, such as JPEGs or PNGs.")
    return images


def spread[T](items: list[T], most: int) -> list[T]:
    """Up to `most` of them, evenly spaced."""
    return items[:: -(-len(items) // most) or 1]


def image_turn(path: Path) -> int:
    with open_image(path) as picture:
        return orientation(picture)


def stored_view(path: Path) -> tuple[tuple[int, int], int]:
    """The stored pixels' width and height, and the EXIF orientation. Pillow gives a TIFF's pixels upright only."""
    with open_image(path) as picture:
        return picture.size, 1 if picture.format == "TIFF" else orientation(picture)


def image_sizes(path: Path) -> tuple[tuple[int, int], tuple[int, int]]:
    """Width and height as stored, and as shown."""
    size, turn = stored_view(path)
    return size, size[::-1] if turn > 4 else size


class Tree:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.files = list_files(folder)
        self.images = [path for path in self.files if path.suffix.lower() in SUFFIXES]
        self._own_name = folder.resolve().name
        self._at = {os.path.normpath(image): image for image in self.images}
        self._named = defaultdict(list)
        for image in self.images:
            self._named[plain(image.name)].append(image)
            self._named[plain(image.stem)].append(image)

    def folders(self, path: Path) -> tuple[str, ...]:
        """The names of the folders between this one and the file."""
        return tuple(map(plain, path.parts[len(self.folder.parts) : -1]))

    def part_of(self, label: Path) -> str:
        """The part that a label file's folder or name says it is for, as with instances_val2017.json."""
        return part_named((*self.folders(label), *re.split(r"[\W_]", label.stem)))

    def candidates(self, label: Path) -> list[Path]:
        stem = plain(label.stem)
        return self._named.get(stem) or self._named.get(re.sub(r"^(poly_)?gt_|_gt$", "", stem), [])

    def image_at(self, label: Path, stated: str) -> Path:
        """The image that `label` gives the path of. The set may have moved since, so the path's end is enough."""
        *folders, name = PureWindowsPath(stated).parts
        for start in (label.parent, self.folder):
            if exact := self._at.get(os.path.normpath(start / stated.replace("\\", "/"))):
                return exact
        wanted = tuple(plain(folder) for folder in folders if folder != "..")
        namesakes = self._named.get(plain(name), [])
        options = [image for image in namesakes if self._could_be_in(image, wanted)]
        if not options:
            raise self._missing(label, stated, namesakes)
        return self._closest(label, options, wanted, name)

    def image_for(self, label: Path, remembered: str = "") -> Path:
        """The image that shares a label file's name. People rename both, so a name `remembered` inside comes second."""
        name = PureWindowsPath(remembered).name
        namesakes = self.candidates(label) or self._named.get(plain(name), [])
        part = part_named(self.folders(label))
        options = [image for image in namesakes if not part or part_named(self.folders(image)) in ("", part)]
        if not options:
            raise self._missing(label, remembered or "an image", namesakes)
        return self._closest(label, options, (), name)

    def unlabelled(self, labelled: Iterable[Path]) -> list[Path]:
        """The other images, but for masks and previews: namesakes of labelled ones, in folders of their own."""
        taken = set(labelled)
        stems, folders = {plain(image.stem) for image in taken}, {image.parent for image in taken}
        return [
            image
            for image in self.images
            if image not in taken
            and (image.parent in folders or plain(image.stem) not in stems or _IMAGE_FOLDERS & {*self.folders(image)})
        ]

    def _could_be_in(self, image: Path, wanted: tuple[str, ...]) -> bool:
        folders = self.folders(image)
        parts = {part_named(wanted), part_named((self._own_name, *folders))} - {""}
        ends = zip(reversed(_telling(folders)), reversed(_telling(wanted)), strict=False)
        return len(parts) < 2 and all(ours == theirs for ours, theirs in ends)

    def _closest(self, label: Path, options: list[Path], wanted: tuple[str, ...], name: str) -> Path:
        if len(options) == 1:
            return options[0]
        around = set(_telling(self.folders(label)))
        part = self.part_of(label)

        def closeness(image: Path) -> tuple[int, ...]:
            """Each clue counts only where those before it tie."""
            folders = self.folders(image)
            return (
                sum(folders[-count:] == wanted[-count:] for count in range(1, len(wanted) + 1)),
                len(around.intersection(folders)),
                bool(part) and part_named(folders) == part,
                image.parent == label.parent and plain(image.parent.name) not in LABEL_FOLDERS,
                "jpegimages" in folders[-1:],
                not _IMAGE_FOLDERS.isdisjoint(folders),
                _telling(folders) == _telling(wanted),
                plain(image.name) == plain(name),
                image.stem == (Path(name).stem or label.stem),
            )

        first, second, *_ = sorted(options, key=closeness, reverse=True)
        if closeness(first) == closeness(second):
            raise DataError(f"{label} could belong to {first} or to {second}. Rename or remove one.")
        return first

    def _missing(self, label: Path, image: str, namesakes: list[Path]) -> DataError:
        fix = "Add it, or drop its labels."
        if namesakes:
            fix = f"{namesakes[0]} is in another folder. If it is that picture, move it. Otherwise add the right one."
        return DataError(f"{label} labels {image}, which is not under {self.folder}. {fix}")


def _telling(folders: tuple[str, ...]) -> list[str]:
    return [name for name in folders if name not in _IMAGE_FOLDERS and name not in LABEL_FOLDERS]
