"""CSV files in which a name such as `=1+1` stays text when a spreadsheet opens them."""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from boxless.core.files import atomic

# Text that already looks escaped gets one more apostrophe, so that every name comes back exactly.
FORMULA = r"('*[=+\-@\t\r])"


def escape_text(table: pa.Table) -> pa.Table:
    """Put an apostrophe before every text that a spreadsheet would run as a formula."""
    return _replace(table, "^" + FORMULA, r"'\1")


def unescape_text(table: pa.Table) -> pa.Table:
    """The inverse of `escape_text`."""
    return _replace(table, "^'" + FORMULA, r"\1")


def write_csv(table: pa.Table, path: Path) -> None:
    with atomic(path) as draft, draft.open("wb") as file:
        file.write(",".join(table.column_names).encode() + b"\n")
        pyarrow.csv.write_csv(escape_text(table), file, pyarrow.csv.WriteOptions(include_header=False))


def _replace(table: pa.Table, pattern: str, replacement: str) -> pa.Table:
    columns = [
        pc.replace_substring_regex(column, pattern, replacement) if column.type == pa.string() else column
        for column in table.columns
    ]
    return pa.table(columns, schema=table.schema)
