"""Fails a step whose inputs change under it.

DVC records a step's inputs after it has run, so it would file the result under the edited ones.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from boxless.core.errors import RunError
from boxless.data.sources import image_digest
from boxless.tasks.project import Image


class InputEdited(RunError):
    def __init__(self, what: object) -> None:
        super().__init__(f"{what} changed during the run, so this step's result was dropped; run again")


def _stamp(path: Path) -> tuple[int, int, int] | None:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


@contextmanager
def unchanged_files(paths: Iterable[Path]) -> Iterator[None]:
    before = {path: _stamp(path) for path in paths}
    try:
        yield
    finally:  # an edit also explains whatever else went wrong
        for path, stamp in before.items():
            if _stamp(path) != stamp:
                raise InputEdited(path)


@contextmanager
def unchanged_images(images: Sequence[Image]) -> Iterator[None]:
    """The images are those that `prepare` listed, from before the block until after it."""
    with unchanged_files(image.path for image in images):
        for image in images:
            if not image.path.is_file() or image_digest(image.path) != image.digest:
                raise InputEdited(image.path)
        yield
