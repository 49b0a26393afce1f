"""The image files that a table's rows mean."""

import os
from pathlib import Path

from boxless.data.findings import Findings
from boxless.data.folders import is_image, list_files
from boxless.data.listing import Listing
from boxless.data.names import NameIndex, ambiguous


def find_table_images(listing: Listing, findings: Findings) -> None:
    """Paths start at the table. Only if one leads nowhere is the table's whole folder searched."""
    root, real_root = listing.root, listing.root.resolve()
    paths = {entry.name: _from_root(entry.name, real_root) for entry in listing.entries}
    folders = {path.rpartition("/")[0] for path in paths.values()}
    inside = [folder for folder in folders if not folder.startswith("..")]
    outside = [folder for folder in folders if folder.startswith("..") and not folder.endswith("..")]
    shared = [os.path.commonpath(inside)] if inside else []
    images = {name for folder in (*shared, *outside) for name in _images_under(root, folder)}
    images |= {
        path for path in set(paths.values()) - images if is_image(path) and os.access(root / path, os.F_OK)
    }
    if shared != [""] and not images.issuperset(paths.values()):
        images.update(_images_under(root, ""))
    index = NameIndex(sorted(images))
    for entry in listing.entries:
        found = index.find(paths[entry.name])
        if len(found) > 1:
            findings.problems.append(ambiguous(entry.place, entry.name, found))
        entry.image = found[0] if found else None
    # Images elsewhere in the table's folder are no part of the dataset, and so are not missed.
    used = {(entry.image or "").rpartition("/")[0] for entry in listing.entries if entry.image}
    top = os.path.commonpath([folder for folder in used if not folder.startswith("..")] or [""])
    listing.images = [name for name in index.known if not top or name.startswith((f"{top}/", ".."))]


def _from_root(name: str, real_root: Path) -> str:
    path = os.path.normpath(name.replace("\\", "/").replace("\0", ""))
    return os.path.relpath(path, real_root) if path.startswith("/") else path


def _images_under(root: Path, folder: str) -> list[str]:
    if not os.access(f"{root / folder}/.", os.F_OK):  # unlike `is_dir`, it takes a name of any length
        return []
    prefix = f"{folder}/" if folder else ""
    return [prefix + name for name in list_files(root / folder) if is_image(name)]
