"""Files that appear whole or not at all, and content digests."""

import hashlib
import json
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic(target: Path) -> Iterator[Path]:
    """Yield a path at which to make a file or folder; it replaces `target` only on success."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".draft-{uuid.uuid4().hex[:8]}-{target.name}")
    try:
        yield draft
        if draft.is_dir() and target.is_dir():
            shutil.rmtree(target)
        draft.replace(target)
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        draft.unlink(missing_ok=True)


def write_text(text: str, target: Path) -> None:
    with atomic(target) as draft:
        draft.write_text(text, encoding="utf-8")


def write_json(value: object, target: Path) -> None:
    write_text(json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n", target)


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]
