"""Which image a name means, when it is written with or without its suffix and folders."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from pathlib import PurePosixPath
from typing import NamedTuple

from boxless.core.errors import DatasetError
from boxless.data.folders import is_image, suffix_of
from boxless.data.listing import SPLIT_WORDS


class _Name(NamedTuple):
    parts: tuple[str, ...]  # the folders, then the stem
    suffix: str


def _parse(name: str) -> _Name:
    text = unicodedata.normalize("NFC", name).casefold().replace("\\", "/")
    text = "_".join(text.split())  # as an export writes it
    suffix = suffix_of(text) if is_image(text) else ""
    return _Name(
        tuple(part for part in text.removesuffix(suffix).split("/") if part not in ("", ".")), suffix
    )


@lru_cache(maxsize=1024)
def split_in(path: str) -> str | None:
    """From `images/val`, `JPEGImages-test` or `instances_train2017.json`; the innermost word counts."""
    words = [word for word in re.findall("[a-z]+", path.lower()) if word in SPLIT_WORDS]
    return SPLIT_WORDS[words[-1]] if words else None


class NameIndex:
    def __init__(self, known: Iterable[str]) -> None:
        self.known = dict.fromkeys(known)

    @cached_property
    def _by_tail(self) -> dict[tuple[str, ...], list[tuple[str, _Name]]]:
        index = defaultdict(list)
        for known in self.known:
            parsed = _parse(known)
            for start in range(len(parsed.parts)):
                index[parsed.parts[start:]].append((known, parsed))
        return index

    @cached_property
    def _by_number(self) -> dict[str, list[str]]:
        index: dict[str, list[str]] = defaultdict(list)
        for tail, found in self._by_tail.items():
            if len(tail) == 1 and tail[0].isdigit():
                index[tail[0].lstrip("0")] += [known for known, _ in found]
        return index

    def find(self, name: str, loose: bool = False) -> list[str]:
        """The known names that fit best: none, one, or several if `name` is ambiguous.

        Folders and a suffix may be left out. With `loose` they may also differ.
        """
        if name in self.known:
            return [name]
        parts, suffix = _parse(name)
        for start in range(len(parts)):
            tail = parts[start:]
            ranks = {
                known: (other.suffix == suffix, other.parts == tail, len(set(other.parts) & set(parts)))
                for known, other in self._by_tail.get(tail, ())
                if loose or (suffix in ("", other.suffix) and (start == 0 or other.parts == tail))
            }
            if ranks:
                best = max(ranks.values())
                return [known for known, rank in ranks.items() if rank == best]
        if loose:  # an export keeps a/1.jpg and b/1.jpg apart as a__1 and b__1
            return self.find(parts[-1].replace("__", "/")) if parts and "__" in parts[-1] else []
        # A spreadsheet turns the name 007 into the number 7.
        return self._by_number.get(name.lstrip("0"), []) if name.isdigit() else []


def ambiguous(place: str, name: str, found: list[str]) -> str:
    choices = " or ".join(found[:3]) + (" and more" if len(found) > 3 else "")
    return f"{place}: {name!r} could mean {choices}; write its folder and suffix, or rename one"


def _in_other_splits(first: str, second: str) -> bool:
    """Datasets often number each split from 1, so test/7.jpg is never train/7.jpg."""
    splits = {split_in(name.rpartition("/")[0]) for name in (first, second)}
    return len(splits) == 2 and None not in splits


def match_names(names: Iterable[str], known: Iterable[str], place: str = "image names") -> dict[str, str]:
    """Pair two lists of the same images, whose folders and suffixes may differ. Unpaired are left out."""
    index, problems = NameIndex(known), []
    claims = defaultdict(list)
    for name in dict.fromkeys(names):
        found = [each for each in index.find(name, loose=True) if not _in_other_splits(name, each)]
        if len(found) > 1:
            problems.append(ambiguous(place, name, found))
        elif found:
            claims[found[0]].append(name)
    pairs = {}
    for target, rivals in claims.items():
        if len(rivals) > 1:  # a/1.jpg and b/1.jpg are two images: only the closer one is the target
            rivals = NameIndex(rivals).find(target, loose=True)
        if len(rivals) > 1:
            problems.append(ambiguous(place, target, rivals))
        pairs[rivals[0]] = target
    if problems:
        raise DatasetError(problems)
    return pairs


def flat_stems(names: Sequence[str]) -> dict[str, str]:
    """Each image's stem in an export: without spaces, and distinct even where a file system ignores case.

    Images that share a name keep their folders as `a__1`.
    """
    paths = [PurePosixPath("_".join(name.split())) for name in names]
    uses = Counter(path.stem.casefold() for path in paths)
    stems, taken = {}, set()
    for name, path in zip(names, paths, strict=True):
        folders = path.parent.parts if uses[path.stem.casefold()] > 1 else ()
        stem = "__".join([*(each for each in folders if each not in ("/", "..")), path.stem])
        while stem.casefold() in taken:  # a.jpg beside a.png
            stem += "_"
        taken.add(stem.casefold())
        stems[name] = stem
    return stems


def match_export(names: Sequence[str], known: Sequence[str]) -> dict[str, str] | None:
    """Pair the files of an export with the images that it was made from. None if they are not one."""
    paths = [PurePosixPath(name) for name in names]
    folders = {str(path.parent) for path in paths}
    if len(folders) != 1 or split_in(*folders) not in (None, "train"):
        return None
    images = {stem: image for image, stem in flat_stems(known).items()}
    found = [images.get(path.stem if is_image(path.name) else path.name, "") for path in paths]
    is_export = all(found) and len(set(found)) == len(found) and set(names).isdisjoint(known)
    return dict(zip(names, found, strict=True)) if is_export else None
