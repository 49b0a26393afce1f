"""Costly per-image results, kept in a disposable store so that a step resumes and reuses them.

DVC deletes a step's outputs before it reruns the step; the store is what survives.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from boxless.core.files import atomic
from boxless.core.params import Params
from boxless.core.progress import say, track
from boxless.tasks.fingerprint import code_fingerprint, fingerprint
from boxless.tasks.guard import unchanged_images
from boxless.tasks.project import Image, Project
from boxless.tasks.shared import Shared

STORE = Path(".boxless", "store")
SHARD = "BOXLESS_SHARD"  # "1/4" computes the second quarter of the images, and no output


class ShardDone(Exception):
    """Ends a step that was started for one shard, once its images are in the store."""


def per_image(
    project: Project[Params],
    name: str,
    images: Sequence[Image],
    key: object,
    compute: Callable[[Image, Path], None],
    suffix: str,
    threads: int = 1,
) -> list[Path]:
    """Each image's file, which `compute(image, path)` writes unless the store has it already.

    `key` holds all that the result depends on besides the pixels and the code: JSON-able values and
    parameter sections, or a function of the image that gives them.
    """
    # The schema is left out because the values that matter are in the key.
    code = code_fingerprint(getattr(compute, "func", compute).__module__, without=("boxless.core.params",))
    folder = project.root / STORE / name
    paths = [
        folder / (fingerprint(image.digest, key(image) if callable(key) else key, code) + suffix)
        for image in images
    ]
    wanted = dict(zip(paths, images, strict=True))  # copies of one image are computed once
    if SHARD in os.environ:
        index, count = map(int, os.environ[SHARD].split("/"))
        wanted = dict(list(wanted.items())[index::count])
    shared = Shared.from_environment()
    elsewhere = shared.names(f"store/{name}") if shared else set()

    def provide(path: Path) -> None:
        if shared and path.name in elsewhere:
            shared.get(f"store/{name}/{path.name}", path)
            return
        if not path.exists():
            with atomic(path) as draft, unchanged_images([wanted[path]]):
                compute(wanted[path], draft)
        if shared:
            shared.put(path, f"store/{name}/{path.name}")

    missing = [path for path in wanted if not path.exists() and path.name not in elsewhere]
    reused = len(wanted) - len(missing)
    resuming = f"; resuming with {reused} from {STORE / name}" if reused else ""
    say(f"{name}: computing {len(missing)} of {len(wanted)} images{resuming}")
    _run(provide, missing, name, threads)
    if shared:
        to_send = [path for path in wanted.keys() - missing if path.name not in elsewhere]
        to_fetch = [] if SHARD in os.environ else [path for path in wanted if not path.exists()]
        _run(provide, to_send + to_fetch, f"{name}, copying", threads=8)
    if SHARD in os.environ:
        raise ShardDone
    return paths


def _run(work: Callable[[Path], None], paths: list[Path], name: str, threads: int) -> None:
    # One thread means the caller's own, which keeps torch's no_grad and autocast in force.
    pool = ThreadPoolExecutor(threads)
    try:
        for _ in track(map(work, paths) if threads == 1 else pool.map(work, paths), name, len(paths)):
            pass
    finally:
        pool.shutdown(cancel_futures=True)
