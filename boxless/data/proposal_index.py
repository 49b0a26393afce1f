"""Proposals by image, with their boxes left on disk. A million tiles have 25 GB of them."""

import os
import weakref
from collections.abc import Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from boxless.core.records import Floats
from boxless.data.tables import boxes_of

BOX_BYTES = 16


class ProposalIndex(Mapping[str, Floats]):
    """`table` keeps each image's rows together. They are unpacked into a nameless file in `scratch`."""

    def __init__(self, table: Path, scratch: Path) -> None:
        self._file = TemporaryFile(dir=scratch)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._rows: dict[str, range] = {}
        done = 0
        with pq.ParquetFile(table, pre_buffer=False) as source:
            for batch in source.iter_batches():
                self._file.write(boxes_of(pa.table(batch)).tobytes())
                runs = pc.run_end_encode(batch["image"])
                start = done
                for name, end in zip(runs.values.to_pylist(), runs.run_ends.to_pylist(), strict=True):
                    first = self._rows[name].start if name in self._rows else start  # it spans two batches
                    start = done + end
                    self._rows[name] = range(first, start)
                done += len(batch)
        self._file.flush()

    def __getitem__(self, image: str) -> Floats:
        rows = self._rows[image]
        stored = os.pread(self._file.fileno(), len(rows) * BOX_BYTES, rows.start * BOX_BYTES)
        return np.frombuffer(stored, np.float32).reshape(-1, 4).copy()

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)
