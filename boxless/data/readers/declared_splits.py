"""The split that a dataset folder declares, in lists of names or in the names of its folders and files."""

import re

from boxless.data.findings import Findings
from boxless.data.listing import SPLIT_WORDS, Listing, read_text
from boxless.data.names import NameIndex, ambiguous, split_in

LIST_FILE = re.compile(
    r"(?:.*imagesets/(?:main/)?|[^/]*/)?(train|trainval|val|valid|test)\.txt", re.IGNORECASE
)


def is_split_list(name: str) -> bool:
    return LIST_FILE.fullmatch(name) is not None


def declare_splits(listing: Listing, files: list[str], negatives: set[str], findings: Findings) -> None:
    """Lists come before folder names. Where there are lists, an image in none of them is left out."""
    lists = {name: match[1].lower() for name in files if (match := LIST_FILE.fullmatch(name))}
    listing.files += lists
    for entry in listing.entries:
        folders = (name.rpartition("/")[0] for name in (entry.image or "", entry.name))
        entry.split = entry.split or next(filter(None, map(split_in, folders)), None)
    listed = _read_lists(listing, lists, negatives, findings)
    if not listed:
        return
    # DIOR lists train and val, but keeps them in one folder and is trained on both.
    pooled = "trainval" in lists.values() or any("trainval" in name.lower() for name in listing.images)
    pooled = pooled and "test" in lists.values()
    trains_on_the_rest = not {"train", "trainval"} & set(lists.values())
    kept, left_out = [], set()
    for entry in listing.entries:
        words = listed.get(entry.image or entry.name, set())
        kinds = {SPLIT_WORDS[word] for word in (words - {"trainval"} if "val" in words else words)}
        if pooled:
            kinds = {"train" if kind == "val" else kind for kind in kinds}
        if len(kinds) > 1:
            findings.problems.append(
                f"{entry.place}: listed for {' and '.join(sorted(kinds))}; keep it in one"
            )
        if kinds or entry.split or trains_on_the_rest or entry.image in negatives:
            entry.split = min(kinds, default=entry.split or "train")
            kept.append(entry)
        else:
            left_out.add(entry.image)
            findings.count("annotated images left out, being in no split list; add them to one", entry.place)
    listing.images = [name for name in listing.images if name not in left_out]
    listing.entries = kept


def _read_lists(
    listing: Listing, lists: dict[str, str], negatives: set[str], findings: Findings
) -> dict[str, set[str]]:
    """The kinds of list in which each entry stands."""
    index = NameIndex([*listing.images, *(entry.image or entry.name for entry in listing.entries)])
    listed: dict[str, set[str]] = {}
    for name, kind in lists.items():
        with findings.collecting():
            for row, line in enumerate(read_text(listing.root / name).splitlines(), 1):
                if not line.strip():
                    continue
                place, found = f"{listing.root / name}:{row}", index.find(line.strip(), loose=True)
                found = [each for each in found if each not in negatives] or found
                if len(found) == 1:
                    listed.setdefault(found[0], set()).add(kind)
                elif found:
                    findings.problems.append(ambiguous(place, line.strip(), found))
                else:
                    findings.count("names in split lists with neither image nor annotation", place)
    return listed
