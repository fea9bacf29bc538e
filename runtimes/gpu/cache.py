"""Engines and compiled kernels on disk."""

import contextlib
import hashlib
from collections.abc import Callable
from pathlib import Path

from edgetext.runtimes.files import cache_dir, write_whole


class CacheFile:
    """A file named after all that it depends on, with its checksum beside it. A bad or missing one reads as None."""

    def __init__(self, suffix: str, source: bytes, *circumstances: object) -> None:
        key = hashlib.sha256(source + repr(circumstances).encode()).hexdigest()[:32]
        self.path = cache_dir() / "engines" / f"{key}.{suffix}"
        self._checksum = Path(f"{self.path}.sha256")

    def read(self) -> bytes | None:
        with contextlib.suppress(OSError):
            content = self.path.read_bytes()
            if hashlib.sha256(content).hexdigest().encode() == self._checksum.read_bytes():
                return content
        return None

    def write(self, content: bytes) -> None:
        """A folder that cannot be written costs the next start its time, and nothing else."""
        with contextlib.suppress(OSError):
            write_whole(self.path, content)
            write_whole(self._checksum, hashlib.sha256(content).hexdigest())

    def read_or_make(self, make: Callable[[], bytes]) -> bytes:
        content = self.read()
        if content is None:
            self.write(content := make())
        return content
