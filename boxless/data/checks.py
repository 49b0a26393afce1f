"""`boxless check`: what was read, and what will hurt."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from boxless.core.params.data import DataParams
from boxless.core.records import Radiometry
from boxless.data.datasets import NOTHING_HELD_OUT, fit_radiometry, load_dataset
from boxless.data.findings import Findings
from boxless.data.proposal_files import read_proposals
from boxless.data.radiometry import describe
from boxless.data.readers import read_listing
from boxless.data.risks import find_risks
from boxless.data.samples import Dataset
from boxless.data.tables import TRUTH
from boxless.data.truth import Truth, read_anchors, read_scoring_truth

SPLITS = ("train", "val", "test")


@dataclass(frozen=True)
class Summary:
    dataset: Dataset
    radiometry: Radiometry
    boxes: dict[str, int]  # per class, for scoring
    anchors: dict[str, int]
    notes: list[str]
    warnings: list[str]

    @property
    def classes(self) -> list[str]:
        return self.dataset.classes

    def tag_counts(self, split: str | None = None) -> dict[str, int]:
        samples = [sample for sample in self.dataset.samples if split in (None, sample.split)]
        return dict(sorted(Counter(tag for sample in samples for tag in sample.tags).items()))

    def as_json(self) -> dict[str, object]:
        samples = self.dataset.samples
        return {
            "layout": self.dataset.layout,
            "images": len(samples),
            "tags": self.tag_counts(),
            "negatives": sum(not sample.tags for sample in samples),
            "unlisted": len(self.dataset.unlisted),
            "splits": {
                split: {"images": count, "tags": self.tag_counts(split)}
                for split, count in self._splits().items()
            },
            "sizes": self._spreads(),
            "radiometry": self.radiometry.model_dump(mode="json"),
            "boxes": self.boxes,
            "anchors": self.anchors,
            "notes": self.notes,
            "warnings": self.warnings,
        }

    def text(self) -> str:
        samples, splits = self.dataset.samples, self._splits()
        spans = {
            name: f"{each['min']:g}" + (f" to {each['max']:g}" if each["max"] > each["min"] else "")
            for name, each in self._spreads().items()
        }
        ground = f", {spans['gsd']} m per pixel" if "gsd" in spans else ""
        lines = [
            f"{self.dataset.layout}: {len(samples)} images, {spans['width']} x {spans['height']} px{ground}"
        ]
        if self.radiometry.dtype != "uint8":
            lines.append(describe(self.radiometry))
        negatives = Counter(sample.split for sample in samples if not sample.tags)
        columns = {split: self.tag_counts(split) for split in splits}
        columns |= {
            name: counts for name, counts in (("boxes", self.boxes), ("anchors", self.anchors)) if counts
        }
        rows: list[list[object]] = [["images per class", *columns]]
        rows += [[tag, *(counts.get(tag, 0) for counts in columns.values())] for tag in self.tag_counts()]
        rows += [["(no tag)", *(negatives[split] for split in splits)], ["(all)", *splits.values()]]
        width = max(len(str(row[0])) for row in rows)
        lines += [f"  {name!s:<{width}}" + "".join(f"{cell!s:>8}" for cell in cells) for name, *cells in rows]
        lines += [f"note: {note}" for note in self.notes]
        return "\n".join(lines + [f"warning: {warning}" for warning in self.warnings])

    def _splits(self) -> dict[str, int]:
        counts = Counter(sample.split for sample in self.dataset.samples)
        return {split: counts[split] for split in SPLITS if counts[split]}

    def _spreads(self) -> dict[str, dict[str, float]]:
        spreads = {}
        for field in ("width", "height", "gsd"):
            if values := [round(v, 4) for each in self.dataset.samples if (v := getattr(each.header, field))]:
                spreads[field] = {"min": min(values), "median": median(values), "max": max(values)}
        return spreads


def check_data(params: DataParams, root: Path = Path(), to_train: bool = True) -> Summary:
    """Read everything that `params` names. Raises one `DatasetError` with the problems of all of it."""
    findings, source = Findings(), root / params.source
    boxes_path = root / params.boxes if params.boxes else None
    with findings.collecting():
        listing = read_listing(source, "tags", findings)
        dataset = load_dataset(listing, params, findings)
    if findings.problems:  # the other files cannot be matched to images, but their own faults can be listed
        for path in filter(None, (params.boxes, params.anchors)):
            with findings.collecting():
                read_listing(root / path, "boxes or points", findings)
        findings.stop_on_problems()
    too_few = [] if dataset.scored_split else [f"{source}: {NOTHING_HELD_OUT}"]
    findings.problems += too_few if to_train else []
    truth = anchors = Truth(TRUTH.empty_table(), {}, [])
    with findings.collecting():
        truth = read_scoring_truth(listing, boxes_path, dataset.sizes)
    with findings.collecting():
        anchors = read_anchors(root / params.anchors, dataset) if params.anchors else anchors
    with findings.collecting():
        if params.proposals:
            read_proposals(root / params.proposals, dataset.sizes)
    findings.stop_on_problems()
    return Summary(
        dataset,
        fit_radiometry(dataset, params.bands),
        _label_counts(truth),
        _label_counts(anchors),
        notes=list(dict.fromkeys([*dataset.notes, *truth.notes, *anchors.notes])),
        warnings=too_few + find_risks(dataset, truth.table),
    )


def _label_counts(truth: Truth) -> dict[str, int]:
    return dict(sorted(Counter(truth.table["label"].drop_null().to_pylist()).items()))
