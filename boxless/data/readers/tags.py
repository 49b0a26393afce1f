"""Tags tables: several tags in a cell, one row per tag, or a 0/1 column per class."""

import ast
import re
from collections.abc import Callable
from dataclasses import replace

from boxless.core.errors import DatasetError
from boxless.data.findings import Findings
from boxless.data.listing import Entry, clean, flag, folded
from boxless.data.sheets import IMAGE, LABEL, Sheet

SEPARATORS = (";", "|", "\n", ",")
NOTHING = frozenset({"none", "null", "nan", "n/a", "na", "-", "\u2013", "\u2014"})
NUMBERED = re.compile(r"(tag|label)s?[ .]?\d+")  # pandas writes a second `tags` as `tags.1`
EXCEL_ERROR = re.compile(r"#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NULL!|NUM!)")
TagReader = Callable[[list[str], str], list[str]]  # a row's cells and place -> its tags


def read_tags(sheet: Sheet, findings: Findings) -> list[Entry]:
    if not sheet.rows:
        return []
    numbered = [i for i, cell in enumerate(sheet.header) if NUMBERED.fullmatch(folded(cell))]
    named = sheet.column(*LABEL)
    columns = numbered if named is None else [named, *numbered]
    if named is None and all(flag(cells[i]) is not None for _, cells in sheet.rows for i in columns):
        tags_of = _flag_columns(sheet, findings)
    else:
        tags_of = _tag_cells(sheet, columns, findings)
    return [replace(entry, tags=tags_of(cells, entry.place)) for entry, cells in sheet.entries(findings)]


def _tag_cells(sheet: Sheet, columns: list[int], findings: Findings) -> TagReader:
    texts = {cells[column] for _, cells in sheet.rows for column in columns}
    lists = {text: items for text in texts if (items := _as_list(text)) is not None}
    # One separator serves the whole table, so that the others can stand in a class name.
    separator = next((mark for mark in SEPARATORS if any(mark in text for text in texts - set(lists))), ";")
    parts = {text: [clean(tag) for tag in lists.get(text, text.split(separator))] for text in texts}
    known = {folded(tag) for tags in parts.values() for tag in tags}

    def untangle(tag: str) -> list[str]:
        """`ship, harbor` among `ship;harbor` is two tags, provided that both occur elsewhere."""
        pieces = [clean(piece) for piece in re.split("[;|,]", tag) if piece.strip()]
        return pieces if all(folded(piece) in known for piece in pieces) else [tag]

    parsed = {text: [piece for tag in tags for piece in untangle(tag)] for text, tags in parts.items()}

    def tags_of(cells: list[str], place: str) -> list[str]:
        tags = []
        for tag in (tag for column in columns for tag in parsed[cells[column]]):
            if EXCEL_ERROR.fullmatch(tag):
                findings.problems.append(f"{place}: the tags cell holds the error {tag}; mend its formula")
            elif tag.casefold() in NOTHING:
                findings.count(f"tags {tag!r} read as an empty cell, a negative image", place)
            else:
                tags.append(tag)
        return tags

    return tags_of


def _as_list(text: str) -> list[str] | None:
    """A list as Parquet, pandas or JSON writes one."""
    if not (text.startswith("[") and text.endswith("]")):
        return None
    try:
        return [str(item) for item in ast.literal_eval(re.sub(r"'\s+'", "', '", text))]  # NumPy omits commas
    except ValueError, SyntaxError, TypeError:
        return re.split("[;,]", text[1:-1])


def _flag_columns(sheet: Sheet, findings: Findings) -> TagReader:
    reserved = {sheet.column(*IMAGE), sheet.split_column(), sheet.column("group")}
    classes = {}
    for column, heading in enumerate(sheet.header):
        if column in reserved or not heading:
            continue
        flags = [flag(cells[column]) for _, cells in sheet.rows if cells[column]]
        if flags and flags.count(None) * 2 <= len(flags) and folded(heading) not in (*IMAGE, "index"):
            classes[column] = heading
        else:
            findings.count("columns not read as classes, since they do not hold 0 and 1", repr(heading))
    if not classes:
        raise DatasetError(
            f"{sheet.path}: no `tags` column and no 0/1 column per class among {', '.join(sheet.header)}; "
            "name the column of tags `tags`"
        )

    def tags_of(cells: list[str], place: str) -> list[str]:
        for column, heading in classes.items():
            if flag(cells[column]) is None:
                findings.problems.append(f"{place}: {heading} is {cells[column]!r}; write 1 or 0")
        return [heading for column, heading in classes.items() if flag(cells[column])]

    return tags_of
