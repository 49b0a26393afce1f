"""The files that make a folder a DVC project, and those that tie it to this machine."""

import configparser
import io
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import yaml
from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from boxless.core.allocator import ALLOCATOR
from boxless.core.errors import BoxlessError
from boxless.core.files import atomic, write_text
from boxless.core.params import Params
from boxless.core.params.load import apply_overrides, read_params
from boxless.core.progress import say
from boxless.flows.dvc import ASK_ONLY, DECLINED
from boxless.flows.params_file import update_params
from boxless.flows.processes import Log
from boxless.tasks.fingerprint import PACKAGE, fingerprint
from boxless.tasks.graph import DATA, LAUNCHER, PACKAGE_LINK
from boxless.tasks.nodes import dvc_pipeline
from boxless.tasks.watch import ignore_text, link, watch_extras

GENERATED = "# Written by boxless from boxless/tasks/graph.py. Change params.yaml, not this file.\n"
PREVIOUS_GRAPH = Path(".boxless", "previous-dvc.yaml")
# Hard links let the store, the artifacts and DVC's cache hold one copy of the features between them.
DVC_CONFIG = """\
[core]
    analytics = false
    check_update = false
[cache]
    type = "hardlink,copy"
"""
SCRIPT = """\
# Starts a step in the Python that boxless is installed in, whether or not that is on PATH.
[ -z "${ask_only}" ] || exit {declined}
python={python}
[ -x "$python" ] || python=python3
export {allocator}
exec "$python" -P -m boxless.tasks "$@"
"""


def dvc_text(task: str) -> str:
    return GENERATED + yaml.safe_dump(dvc_pipeline(task), sort_keys=False)


def is_project(root: Path) -> bool:
    path = root / "dvc.yaml"
    return path.is_file() and b"Written by boxless" in path.read_bytes()[:200]


def project_params(root: Path) -> Params:
    if not is_project(root):
        raise BoxlessError(f"{root}: not a boxless project; make one with `boxless init DATA --out DIR`")
    return read_params(root / "params.yaml")


@contextmanager
def exclusive(root: Path, log: Log = say) -> Iterator[None]:
    """One run at a time in a project folder."""
    lock = FileLock(root / ".boxless" / "locks" / "run")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        log(f"waiting for another run in {root} to end")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def refresh(root: Path, overrides: Sequence[str] = ()) -> Params:
    """Ready a project for a run. Overrides are written into its params.yaml."""
    params = apply_overrides(project_params(root), overrides)
    if not (root / params.data.source).exists():
        raise BoxlessError(
            f"{root / params.data.source}: the project's data is not there; "
            f"if it has moved, link it again: ln -sfn FOLDER {shlex.quote(str(root / DATA))}"
        )
    update_params(root / "params.yaml", params)
    set_up(root, params)
    return params


def set_up(root: Path, params: Params) -> None:
    """Write what is missing or out of date after a move, a clone, an upgrade or an edit."""
    if is_project(root) and (root / "dvc.yaml").read_text(encoding="utf-8") != dvc_text(params.task):
        write_text((root / "dvc.yaml").read_text(encoding="utf-8"), root / PREVIOUS_GRAPH)
        say(f"dvc.yaml is written anew (the old one is {PREVIOUS_GRAPH}); put your own in a subfolder")
    write_files(root, params.task)
    _configure_for_this_place(root)
    link(root / PACKAGE_LINK, PACKAGE)
    watch_extras(root, params)


def write_files(root: Path, task: str) -> None:
    """What DVC needs to run a step: all that a worker's workspace has."""
    _keep(root / "dvc.yaml", dvc_text(task))
    _keep(
        root / LAUNCHER,
        SCRIPT.format(
            ask_only=ASK_ONLY,
            declined=DECLINED,
            python=shlex.quote(sys.executable),
            allocator=" ".join(map("=".join, ALLOCATOR.items())),
        ),
    )
    _keep(root / ".boxless" / ".gitignore", "*\n")
    for name, text in {
        ".dvc/config": DVC_CONFIG,
        ".dvc/.gitignore": "/config.local\n/tmp\n/cache\n",
        ".dvcignore": ignore_text([]),
        ".gitignore": "/data\n",
    }.items():
        if not (root / name).exists():
            write_text(text, root / name)


def _keep(path: Path, text: str) -> None:
    if not path.exists() or path.read_text(encoding="utf-8") != text:
        write_text(text, path)


def _configure_for_this_place(root: Path) -> None:
    path = root / ".dvc" / "config.local"
    config = configparser.ConfigParser(interpolation=None)
    config.read(path, encoding="utf-8")
    # DVC uses git where git could track the project, and fails if it is told to elsewhere.
    config.read_dict({"core": {"no_scm": str(not _git_would_track(root)).lower()}})
    # DVC takes braces in its cache's path for a format string, so there it gets another way in.
    aliases = user_cache_path("boxless") / "aliases"
    if has_braces(root):
        alias = aliases / fingerprint(str(root))
        (root / ".dvc" / "cache").mkdir(exist_ok=True)
        link(alias, root / ".dvc" / "cache")
        config.read_dict({"cache": {"dir": str(alias)}})
    elif Path(config.get("cache", "dir", fallback="")).parent == aliases:
        config.remove_option("cache", "dir")
    text = io.StringIO()
    config.write(text)
    _keep(path, text.getvalue())


def has_braces(path: Path | str) -> bool:
    return "{" in str(path) or "}" in str(path)


def _git_would_track(root: Path) -> bool:
    ignored = ["git", "check-ignore", "--quiet", "dvc.lock"]  # exits 0 if so, 1 if not, 128 outside git
    return (
        bool(shutil.which("git")) and subprocess.run(ignored, cwd=root, capture_output=True).returncode == 1
    )


def release_results(root: Path) -> None:
    """Turn the files that people open and edit from read-only links into DVC's cache into copies."""
    for path in [root / "metrics.json", root / "report.html", *(root / "model").glob("*")]:
        if path.is_file() and path.stat().st_nlink > 1:
            with atomic(path) as draft:
                shutil.copyfile(path, draft)
