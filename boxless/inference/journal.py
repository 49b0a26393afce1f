"""Each finished image's results, kept beside the output so that an interrupted job continues."""

import hashlib
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from boxless.core.progress import say, track
from boxless.data.sources import sidecars
from boxless.data.tables import DETECTIONS, read_table, write_table
from boxless.inference.inputs import Input


@contextmanager
def journalled(
    inputs: Sequence[Input],
    compute: Callable[[list[Input]], Iterator[pa.Table]],
    settings: str,
    out: Path | None,
) -> Iterator[pa.Table]:
    """Yield all the images' rows; the journal is deleted when the caller has written them.

    `compute` yields one table per image. `settings` is everything else that the rows depend on.
    """
    folder = out.with_name(f".{out.name}.progress") if out else None
    entries = {each.name: _entry(folder, each, settings) for each in inputs}
    tables = {name: read_table(path, DETECTIONS) for name, path in entries.items() if path and path.exists()}
    if tables:
        say(f"continuing: {len(tables)} of {len(inputs)} images are done")
    missing = [each for each in inputs if each.name not in tables]
    for each, table in track(zip(missing, compute(missing), strict=True), "images", len(missing)):
        tables[each.name] = table
        if path := entries[each.name]:
            write_table(table, path)
    yield pa.concat_tables([tables[each.name] for each in inputs]).combine_chunks()
    if folder:
        shutil.rmtree(folder, ignore_errors=True)


def _entry(folder: Path | None, image: Input, settings: str) -> Path | None:
    if folder is None or not isinstance(image.source, Path):
        return None
    stats = {path.resolve(): path.stat() for path in (image.source, *sidecars(image.source))}
    files = [(path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for path, stat in stats.items()]
    key = repr((settings, image.name, image.scale, image.radiometry, files))
    return folder / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.parquet"
