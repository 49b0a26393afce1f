"""A training step's checkpoint folder: keyed by all that the step reads, and shared between workers."""

import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from boxless.core.files import file_digest
from boxless.core.params import Params
from boxless.core.params.load import value_at
from boxless.core.progress import say
from boxless.tasks.fingerprint import code_fingerprint, fingerprint
from boxless.tasks.graph import FEATURES
from boxless.tasks.guard import InputEdited
from boxless.tasks.nodes import Node
from boxless.tasks.project import Project
from boxless.tasks.shared import Shared


def inputs_fingerprint(project: Project[Params], node: Node) -> str:
    values = [value_at(project.params, key) for key in node.params]
    files = [_content(project.root, dep) for dep in node.deps]
    return fingerprint(node.name, code_fingerprint(node.step.import_name), values, files)


def _content(root: Path, dep: str) -> object:
    path = root / dep
    if not path.is_dir():
        return file_digest(path)
    files = sorted(file for file in path.iterdir() if file.is_file())
    # Features run to gigabytes. Each is named for its image, and any change in how they were
    # computed shows in the first values.
    digest = _head if dep == FEATURES else file_digest
    return [(file.name, file.stat().st_size, digest(file)) for file in files]


def _head(path: Path) -> str:
    with path.open("rb") as file:
        return fingerprint(file.read(4096).hex())


@contextmanager
def checkpoint_folder(project: Project[Params], node: Node) -> Iterator[Path]:
    """The folder outlives a failure or a kill, and is removed once the step has succeeded."""
    name = f"checkpoints/{node.name}/{inputs_fingerprint(project, node)}"
    folder = project.root / ".boxless" / name
    folder.mkdir(parents=True, exist_ok=True)
    shared = Shared.from_environment()
    try:
        if shared:
            with _mirrored(folder, shared, name):
                yield folder
            shared.remove(name)
        else:
            yield folder
    except InputEdited:
        shutil.rmtree(folder)  # it may have learnt from the edit
        raise
    shutil.rmtree(folder.parent)


@contextmanager
def _mirrored(folder: Path, shared: Shared, name: str) -> Iterator[None]:
    """Start from the shared copy of the folder, and keep that copy current."""
    for file in shared.names(name):
        shared.get(f"{name}/{file}", folder / file)
    done = threading.Event()

    def stamps() -> dict[Path, int]:
        return {file: file.stat().st_mtime_ns for file in folder.glob("[!.]*")}

    def send_changes(sent: dict[Path, int]) -> None:
        while not done.wait(1):
            try:
                for file, stamp in stamps().items() - sent.items():
                    shared.put(file, f"{name}/{file.name}")
                    sent[file] = stamp
            except OSError as error:
                say(f"could not copy a checkpoint to {shared.url}, will try again: {error}")
                done.wait(30)

    sender = threading.Thread(target=send_changes, args=(stamps(),), daemon=True)
    sender.start()
    try:
        yield
    finally:
        done.set()
        sender.join()
