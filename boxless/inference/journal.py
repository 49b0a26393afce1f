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
    done = {name for name, path in entries.items() if path and path.exists()}
    if done:
        say(f"continuing: {len(done)} of {len(inputs)} images are done")
    missing = [each for each in inputs if each.name not in done]
    computed = track(compute(missing), "images", len(missing))
    # One buffer: small tables kept among freed tensors would fragment the heap by 0.1 MB an image.
    rows = pa.BufferOutputStream()
    with pa.ipc.new_stream(rows, DETECTIONS) as stream:
        for name, path in entries.items():
            table = read_table(path, DETECTIONS) if path and name in done else next(computed)
            if path and name not in done:
                write_table(table, path)
            stream.write_table(table)
    next(computed, None)  # lets it close what it holds
    yield pa.ipc.open_stream(rows.getvalue()).read_all().combine_chunks()
    if folder:
        shutil.rmtree(folder, ignore_errors=True)


def _entry(folder: Path | None, image: Input, settings: str) -> Path | None:
    if folder is None or not isinstance(image.source, Path):
        return None
    stats = {path.resolve(): path.stat() for path in (image.source, *sidecars(image.source))}
    files = [(path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for path, stat in stats.items()]
    key = repr((settings, image.name, image.scale, image.radiometry, files))
    return folder / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.parquet"
