"""Shows DVC the user's files, wherever they lie, and nothing else that lies beside them.

dvc.yaml names fixed places. `data` is a link to the dataset's folder, narrowed by .dvcignore.
DVC follows no link below that, so each file that it cannot reach from there has a link of its own.
"""

import os
import re
import shutil
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from boxless.core.files import write_text
from boxless.core.params import Params
from boxless.tasks.fingerprint import fingerprint
from boxless.tasks.graph import DATA, WATCHED, WEIGHT_FOLDERS
from boxless.tasks.nodes import Node
lazy from boxless.data.datasets import dataset_files
lazy from boxless.data.sources import sidecars

# The links under WATCHED, and the parameter that each follows.
PLACES = {name: f"data.{name}" for name in ("boxes", "anchors", "proposals")} | WEIGHT_FOLDERS
ELSEWHERE = f"{WATCHED}/elsewhere"
SIDECARS = {"*.aux.xml", "*.msk", "*.wld", "*.*w", "*.*W"}  # they change an image's digest when they appear
KEEP = ".keep"  # DVC warns of an empty folder
HEADING, FOOTER = "# Written by boxless from here", "# to here"


def link(path: Path, target: Path) -> None:
    if path.is_symlink() and path.readlink() == target:
        return
    remove(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


def link_files(folder: Path, files: dict[str, Path]) -> None:
    """Make `folder` hold these links and no others."""
    if folder.is_symlink():
        folder.unlink()
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / KEEP).exists():
        (folder / KEEP).touch()
    for stale in {path.name for path in folder.iterdir()} - {KEEP, *files}:
        (folder / stale).unlink()
    for name, file in files.items():
        link(folder / name, file)


def _from_watched(path: str, depth: int) -> Path:
    """A parameter's path as a link must spell it. A relative one survives moving the project."""
    return Path(*[".."] * depth, path)


def named_paths(params: Params) -> dict[str, str]:
    """The values of those parameters that may name a file or folder of the user's, besides the data."""
    values = params.model_dump()
    found = {key: values.get(key.split(".")[0], {}).get(key.split(".")[1]) for key in PLACES.values()}
    return {key: path for key, path in found.items() if path not in (None, "", "hub", "random")}


def watch_extras(root: Path, params: Params) -> None:
    """Link what the parameters name, and bring the links to far images up to date."""
    paths = named_paths(params)
    for name, key in PLACES.items():
        place, given = root / WATCHED / name, paths.get(key, "")
        path = root / given
        if given and path.is_dir():
            link(place, _from_watched(given, 2))
            continue
        beside = path.parent.iterdir() if path.is_file() else []  # a shapefile is several files
        names = [file.name for file in beside if file.stem == path.stem and file.is_file()]
        link_files(place, {name: _from_watched(given, 3).with_name(name) for name in names})
    links = [path for path in (root / ELSEWHERE).glob("*") if path.is_symlink() and path.exists()]
    _link_elsewhere(root, [root / str(path.readlink()).removeprefix("../../../") for path in links])


def _link_elsewhere(root: Path, files: list[Path]) -> None:
    if files:
        files = [*files, *(sidecar for file in files for sidecar in sidecars(file))]  # a GIS adds them later
    paths = [str(file.relative_to(root) if file.is_relative_to(root) else file) for file in files]
    link_files(root / ELSEWHERE, {fingerprint(path): _from_watched(path, 3) for path in paths})


def watch_dataset(root: Path, params: Params) -> None:
    source, data = root / params.data.source, root / DATA

    @cache
    def is_reached(folder: Path) -> bool:
        if (folder / ".dvc").exists() or (folder / ".dvcignore").exists():
            return False  # DVC skips another DVC project, and what its .dvcignore names
        is_inside = folder.is_relative_to(data) and folder.name != ".." and not folder.is_symlink()
        return folder == data or (is_inside and is_reached(folder.parent))

    files = _dataset_files(source)
    reached = [file.relative_to(data) for file in files if is_reached(file.parent)]
    _link_elsewhere(root, [file for file in files if not is_reached(file.parent)])
    # A table names its files. In a dataset folder a new file counts too, so nothing is hidden.
    _write_ignored(root, [] if source == data else _all_but(reached))


def _dataset_files(source: Path) -> list[Path]:
    return [file for file in dataset_files(source)[1] if file.is_file()]


def _all_but(files: Iterable[Path]) -> list[str]:
    """Patterns that hide what lies in `data` except the folders, and the kinds of file, in use."""
    # No slash after a folder: unlike git, DVC would then go on hiding the files in it.
    kept = {file.parts[0] if len(file.parts) > 1 else f"*{file.suffix}" for file in files}
    plain = {re.sub(r"[^\w.*/-]", "?", pattern) for pattern in kept | SIDECARS}
    return [f"/{DATA}/*", *(f"!/{DATA}/{pattern}" for pattern in sorted(plain))]


def ignore_text(patterns: list[str]) -> str:
    theirs = [f"/{folder}/**/.dvcignore" for folder in (DATA, WATCHED)]  # DVC refuses an input that has one
    return "\n".join([HEADING, *patterns, *theirs, "__pycache__/", ".draft-*", FOOTER, ""])


def _write_ignored(root: Path, patterns: list[str]) -> None:
    path = root / ".dvcignore"
    before = path.read_text(encoding="utf-8") if path.exists() else ""
    theirs = re.sub(f"{HEADING}\n.*?{FOOTER}\n", "", before, flags=re.DOTALL)
    text = ignore_text(patterns) + theirs
    if text != before:
        write_text(text, path)


def input_files(root: Path, node: Node, params: Params) -> list[Path]:
    """The user's files and the artifacts that a step reads."""
    # Other projects, this one included, may lie in a watched folder. DVC skips them, and so do we.
    files = _dataset_files(root / params.data.source) if DATA in node.deps else []
    for dep in node.deps:
        path = root / dep
        if dep.startswith(WATCHED):
            for folder, children, names in os.walk(path):
                files += [Path(folder, name) for name in names]
                children[:] = [child for child in children if not Path(folder, child, ".dvc").exists()]
        elif path.is_file():
            files.append(path)
    return files
