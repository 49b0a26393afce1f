"""Digests of values and of code, by which results are keyed."""

import ast
import hashlib
import json
from functools import cache
from pathlib import Path

from pydantic_core import to_jsonable_python

from boxless.core.files import file_digest

PACKAGE = Path(__file__).parents[1]


def fingerprint(*values: object) -> str:
    """A digest of JSON-able values, parameter sections included."""
    text = json.dumps(values, sort_keys=True, default=to_jsonable_python)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


@cache
def code_fingerprint(module: str, without: tuple[str, ...] = ()) -> str:
    """A digest of a module of ours, of all of ours that it imports, and of the templates beside them."""
    files: set[Path] = set()
    waiting = [module]
    while waiting:
        name = waiting.pop()
        if not name.startswith(without) and (source := _source(name)) and source not in files:
            files.add(source)
            waiting += _imports(source)
    for folder in {file.parent for file in files} - {PACKAGE}:
        files.update(folder.rglob("*.html"), folder.rglob("*.css"))
    return fingerprint({file.relative_to(PACKAGE).as_posix(): file_digest(file) for file in files})


def _source(module: str) -> Path | None:
    package, *parts = module.split(".")
    if package != PACKAGE.name or not parts:
        return None
    path = PACKAGE.joinpath(*parts)
    return next((file for file in (path.with_suffix(".py"), path / "__init__.py") if file.is_file()), None)


@cache
def _imports(source: Path) -> list[str]:
    """Names that may be modules, from the imports at any depth of a file."""
    names = []
    for node in ast.walk(ast.parse(source.read_bytes())):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            names += [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
    return names
