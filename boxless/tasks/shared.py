"""The storage that workers share, beside the DVC remote's own files: a folder, or a place on S3."""

import json
import os
import shutil
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

lazy import fsspec

from boxless.core.files import atomic

VARIABLE = "BOXLESS_SHARED"  # how a worker tells its steps
FETCHED = ".boxless/images"  # a worker's copies of the images, each in a folder named by its digest


@dataclass(frozen=True)
class Shared:
    url: str
    options: dict[str, Any] = field(default_factory=dict)  # fsspec's

    @classmethod
    def from_environment(cls) -> Self | None:
        return cls(**json.loads(os.environ[VARIABLE])) if VARIABLE in os.environ else None

    def environment(self) -> dict[str, str]:
        return {VARIABLE: json.dumps({"url": self.url, "options": self.options})}

    @cached_property
    def _files(self) -> Any:
        protocol = self.url.partition("://")[0] if "://" in self.url else "file"
        return fsspec.filesystem(protocol, use_listings_cache=False, **self.options)

    def _at(self, name: str) -> str:
        return f"{self.url.rstrip('/')}/boxless/{name}"

    def names(self, folder: str) -> set[str]:
        """The finished files under a folder, at any depth."""
        paths = self._files.find(self._at(folder))
        return {path.rpartition(f"/boxless/{folder}/")[2] for path in paths if "/.draft-" not in path}

    def put(self, source: Path, name: str) -> None:
        if "://" in self.url:
            self._files.put_file(str(source), self._at(name))  # an object appears whole
        else:
            with atomic(Path(self._at(name))) as draft:
                shutil.copyfile(source, draft)

    def get(self, name: str, target: Path) -> None:
        with atomic(target) as draft:
            self._files.get_file(self._at(name), str(draft))

    def write(self, name: str, text: str) -> None:
        self._files.pipe_file(self._at(name), text.encode())

    def read(self, name: str) -> str | None:
        try:
            return str(self._files.cat_file(self._at(name)).decode())
        except FileNotFoundError:
            return None

    def remove(self, folder: str) -> None:
        if "://" in self.url:
            for name in self.names(folder):
                self._files.rm_file(self._at(f"{folder}/{name}"))
        else:
            shutil.rmtree(self._at(folder), ignore_errors=True)
