"""A seeded hold-out that keeps related images together and every class in training."""

import hashlib
from collections import Counter
from collections.abc import Sequence

import numpy as np

from boxless.core.records import Ints
from boxless.data.findings import Findings
from boxless.data.neighbours import touching_pairs
from boxless.data.samples import Sample

Group = list[int]  # indices of images that share a split


def hold_out(images: Sequence[Sample], share: float, seed: int, findings: Findings) -> set[str]:
    """The names of the `val` images; none if the images cannot be parted.

    Groups are drawn in an order that depends on the seed and their names alone. Tags only decide the
    few moves that put each class on both sides, so a corrected tag leaves the rest where they were.
    """
    target = max(1, round(share * len(images)))
    touching = touching_pairs([image.header.footprint for image in images])
    groups = _groups(images, touching)
    largest = max(groups, key=len)
    if len(images) - len(largest) < target / 2 and touching.size:
        groups = _groups(images, _cut_into_strips(images, largest, touching, target))
    groups.sort(key=lambda group: hashlib.sha256(f"{seed}/{images[group[0]].name}".encode()).digest())
    held = _draw(groups, target)
    # Negatives count as a class: with none held out, any ranking of a lone class would score 100.
    no_tag = ("",) if sum(not image.tags for image in images) > 1 else ()
    tags = [{tag for index in group for tag in images[index].tags or no_tag} for group in groups]
    _balance(tags, groups, held, target)
    val = {index for number in held for index in groups[number]}
    for index in sorted({a if a in val else b for a, b in touching.T.tolist() if (a in val) != (b in val)}):
        findings.count(
            "val tiles that border training tiles, since the tiles form one area; "
            "for a stricter score, add a split column with a separate area",
            images[index].name,
        )
    return {images[index].name for index in val}


def _groups(images: Sequence[Sample], touching: Ints) -> list[Group]:
    """Join the images that touch, share a `group`, or are the same file."""
    parents = list(range(len(images)))

    def top(index: int) -> int:
        while parents[index] != index:
            parents[index] = parents[parents[index]]
            index = parents[index]
        return index

    first: dict[tuple[str, str], int] = {}
    links = touching.T.tolist()
    for index, image in enumerate(images):
        keys = [("digest", image.header.digest), *([("group", image.group)] if image.group else [])]
        links += [(first.setdefault(key, index), index) for key in keys]
    for one, other in links:
        parents[top(other)] = top(one)
    groups: dict[int, Group] = {}
    for index in range(len(images)):
        groups.setdefault(top(index), []).append(index)
    return list(groups.values())


def _cut_into_strips(images: Sequence[Sample], area: Group, touching: Ints, size: int) -> Ints:
    """Drop the links between strips of `size` tiles across the area's longer side."""
    placed = {index: place.bounds[:2] for index in area if (place := images[index].header.footprint)}
    if not placed:
        return touching
    corners = np.array(list(placed.values()))
    longer = int(np.ptp(corners, axis=0).argmax())
    order = np.array(list(placed))[np.lexsort((corners[:, 1 - longer], corners[:, longer]))]
    strip = np.full(len(images), -1)
    strip[order] = np.arange(len(order)) // size
    return touching[:, strip[touching[0]] == strip[touching[1]]]


def _draw(groups: list[Group], target: int) -> set[int]:
    held: set[int] = set()
    count = 0
    for number, group in enumerate(groups):
        if count < target and count + len(group) <= 1.5 * target and len(held) < len(groups) - 1:
            held.add(number)
            count += len(group)
    return held


def _balance(tags: list[set[str]], groups: list[Group], held: set[int], target: int) -> None:
    """Move groups until each class trains, and is also held out if that can be afforded."""
    training = Counter(tag for number, each in enumerate(tags) if number not in held for tag in each)
    for number in sorted(held, reverse=True):
        if any(training[tag] == 0 for tag in tags[number]):
            held.remove(number)
            training.update(tags[number])
    scored = {tag for number in held for tag in tags[number]}
    # Stable, so the seeded order holds among groups of a fitting size; larger ones come last.
    for number in sorted(range(len(groups)), key=lambda number: max(len(groups[number]), target)):
        is_wanted = (tags[number] - scored and len(groups[number]) <= target) or not held
        is_spare = all(training[tag] > 1 for tag in tags[number]) and len(held) < len(groups) - 1
        if number not in held and is_wanted and is_spare:
            held.add(number)
            training.subtract(tags[number])
            scored |= tags[number]
