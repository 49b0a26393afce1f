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
SHARD = "BOXLESS_SHARD"  # "2/4" computes the second quarter of the images, and no output


class ShardDone(Exception):
    """Ends a step that was started for one shard, once its images are in the store."""


def in_shard(image: Image, shard: str | None) -> bool:
    index, count = map(int, (shard or "1/1").split("/"))
    return int(image.digest, 16) % count == index - 1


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
    shard = os.environ.get(SHARD)
    # Copies of one image have one path, so they are computed once.
    wanted = {path: image for path, image in zip(paths, images, strict=True) if in_shard(image, shard)}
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
    run_each(provide, missing, name, threads)
    if shared:
        to_send = [path for path in wanted.keys() - missing if path.name not in elsewhere]
        to_fetch = [] if shard else [path for path in wanted if not path.exists()]
        run_each(provide, to_send + to_fetch, f"{name}, copying", threads=8)
    if shard:
        raise ShardDone
    return paths


def run_each[Item](work: Callable[[Item], None], items: Sequence[Item], name: str, threads: int) -> None:
    # One thread means the caller's own, which keeps torch's no_grad and autocast in force.
    pool = ThreadPoolExecutor(threads)
    try:
        for _ in track(map(work, items) if threads == 1 else pool.map(work, items), name, len(items)):
            pass
    finally:
        pool.shutdown(cancel_futures=True)
