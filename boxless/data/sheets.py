"""Tables as people save them (CSV, TSV, xlsx, Parquet), as rows of text under a header."""

import csv
import io
import json
import re
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
lazy import openpyxl

from boxless.core.errors import DatasetError
from boxless.data.findings import Findings
from boxless.data.listing import INVISIBLE, SPLIT_WORDS, Entry, clean, folded, read_text
from boxless.data.spreadsheet import FORMULA

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".parquet")
MAX_BYTES, MAX_ROWS = 256 * 2**20, 2_000_000
ROWS_ABOVE_HEADER = 30
ESCAPED_FORMULA = re.compile(f"^'(?={FORMULA})")  # as `write_csv` leaves a name such as -45_10.tif
# Headings in order of preference, in the form that `folded` gives.
IMAGE = (
    *("image", "image path", "path", "file path", "filepath", "file name", "filename", "file", "image file"),
    *("image name", "images", "img", "tile", "chip", "image id", "imageid", "tile id", "name", "id"),
)
LABEL = ("tags", "tag", "labels", "label", "classes", "class", "class name", "categories", "category")
SPLIT = ("split", "set", "subset", "partition")

Row = tuple[int, list[str]]  # its number as an editor shows it, and its cells


@dataclass(frozen=True)
class Sheet:
    path: Path
    header: list[str]
    rows: list[Row]  # as wide as the header, none empty

    def column(self, *names: str) -> int | None:
        headings = [_heading(cell) for cell in self.header]
        for name in names:
            if headings.count(name) > 1:
                raise DatasetError(f"{self.path}: two columns are named {name!r}; rename or remove one")
            if name in headings:
                return headings.index(name)
        return None

    def split_column(self) -> int | None:
        """Under another heading, such as `fold`, it is known by holding nothing but names of splits."""
        if (named := self.column(*SPLIT)) is not None:
            return named
        for column in range(len(self.header)):
            texts = {cells[column] for _, cells in self.rows} - {""}
            if all(map(_split, texts)) and len(set(map(_split, texts))) > 1:
                return column
        return None

    def entries(self, findings: Findings) -> Iterator[tuple[Entry, list[str]]]:
        """Each row's image, split and group, with its cells."""
        image, split, group = self.column(*IMAGE) or 0, self.split_column(), self.column("group")
        for line, cells in self.rows:
            entry = Entry(cells[image], f"{self.path}:{line}")
            if group is not None:
                entry.group = cells[group] or None
            if split is not None and cells[split]:
                entry.split = _split(cells[split])
                if entry.split is None:
                    findings.problems.append(
                        f"{entry.place}: split {cells[split]!r}; write train, val or test"
                    )
            if entry.name:
                yield entry, cells
            else:
                findings.problems.append(f"{entry.place}: no image name; fill it in or remove the row")


def read_sheet(path: Path, findings: Findings) -> Sheet:
    """The header is the first row that names an image column; titles may stand above it."""
    _limit(path, path.stat().st_size, MAX_BYTES, "bytes")
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        rows = _parquet_rows(path)
    elif suffix in (".xlsx", ".xlsm"):
        rows = _excel_rows(path, findings)
    else:
        rows = _text_rows(path)
    _limit(path, len(rows), MAX_ROWS, "rows")
    start = _header_index(rows)
    if start is None:
        raise DatasetError(
            f"{path}: no header row with an `image` column and one more; start the table with `image,tags`"
        )
    header = _trimmed(rows[start][1])
    body = []
    for line, raw in rows[start + 1 :]:
        cells = _trimmed(raw)
        if not cells or cells == header or (cells[0].startswith("# ") and len(raw) < len(header)):
            continue
        if len(cells) > len(header):
            findings.problems.append(
                f"{path}:{line}: {len(cells)} cells under {len(header)} headings; "
                'put several tags in one quoted cell ("ship;harbor"), and give every column a heading'
            )
        else:
            body.append((line, cells + [""] * (len(header) - len(cells))))
    return Sheet(path, [clean(cell) for cell in header], body)


def _split(cell: str) -> str | None:
    return SPLIT_WORDS.get(re.sub("[ .]", "", folded(cell)))


def _heading(cell: str) -> str:
    return folded(cell.strip("#*:' "))


def _header_index(rows: Iterable[Row]) -> int | None:
    for index, (_, cells) in enumerate(islice(rows, ROWS_ABOVE_HEADER)):
        headings = [_heading(cell) for cell in cells if cell.strip()]
        if len(headings) > 1 and any(heading in IMAGE for heading in headings):
            return index
    return None


def _trimmed(cells: list[str]) -> list[str]:
    cells = [INVISIBLE.sub("", cell).strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _limit(path: Path, count: int, most: int, unit: str) -> None:
    if count > most:
        raise DatasetError(
            f"{path}: {count:,} {unit}, over the limit of {most:,} for a table; use a part of it"
        )


def _text_rows(path: Path) -> list[Row]:
    text = read_text(path)
    _limit(path, text.count("\n") - 1, MAX_ROWS, "rows")
    top = [line[:50_000] for line in islice(io.StringIO(text), ROWS_ABOVE_HEADER)]
    for delimiter in ",;\t|":
        split = (next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)) for line in top)
        if _header_index(enumerate(split)) is not None:
            break
    else:
        return []
    # Strict, or a quote that is never closed would swallow the rows below it.
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    rows, line = [], 1
    try:
        for cells in reader:
            rows.append((line, [ESCAPED_FORMULA.sub("", cell) for cell in cells]))
            line = reader.line_num + 1
    except csv.Error as error:
        raise DatasetError(f'{path}:{line}: {error}; check the quotes (") in this row') from error
    return rows


def _text(value: object) -> str:
    if isinstance(value, list):
        return json.dumps([_text(item) for item in value], ensure_ascii=False)
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None or value != value else str(value)  # NaN differs from itself


def _parquet_rows(path: Path) -> list[Row]:
    try:
        with pq.ParquetFile(path) as file:
            _limit(path, file.metadata.num_rows, MAX_ROWS, "rows")
            table = file.read()
    except (OSError, pa.ArrowException) as error:
        raise DatasetError(f"{path}: not a readable Parquet file ({error}); save it again") from error
    columns = [[_text(value) for value in column.to_pylist()] for column in table.columns]
    return list(enumerate([table.column_names, *map(list, zip(*columns, strict=True))]))


def _excel_rows(path: Path, findings: Findings) -> list[Row]:
    try:
        with zipfile.ZipFile(path) as archive:
            _limit(path, sum(item.file_size for item in archive.infolist()), MAX_BYTES, "bytes unpacked")
        book = openpyxl.load_workbook(path, data_only=True)
    except (OSError, KeyError, ValueError, SyntaxError, zipfile.BadZipFile) as error:
        raise DatasetError(f"{path}: not a readable xlsx workbook ({error}); save it again") from error
    tables: list[list[Row]] = []
    for sheet in book.worksheets:
        _limit(path, sheet.max_row * sheet.max_column, 20 * MAX_ROWS, "cells")
        cells = [[_text(value) for value in row] for row in sheet.iter_rows(values_only=True)]
        start = _header_index(enumerate(cells))
        if start is None:
            continue
        if tables:
            findings.count("further sheets not read; move their rows to the first", f"{path}: {sheet.title}")
        for merged in sheet.merged_cells.ranges:  # a tag merged over rows holds for them all
            for row, column in merged.cells if merged.min_row > start + 1 else ():
                cells[row - 1][column - 1] = cells[merged.min_row - 1][merged.min_col - 1]
        tables.append(list(enumerate(cells, 1)))
    return tables[0] if tables else []
