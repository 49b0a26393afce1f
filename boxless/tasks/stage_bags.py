"""The bags that one stage trains on: its images and mosaics, with their labels, freshly augmented."""

from collections.abc import Iterator, Mapping

import numpy as np

from boxless.core.errors import RunError
from boxless.core.params import DetectParams
from boxless.core.params.detection import START
from boxless.core.progress import say
from boxless.core.records import Floats
from boxless.inference.scoring import cells_per_pixel
from boxless.tasks.boxes import LABELS, read_boxes
from boxless.tasks.closeups import Closeup, cached_closeups
from boxless.tasks.detectors import read_inputs
from boxless.tasks.mosaics import Mosaic, cached_mosaics
from boxless.tasks.project import Image, Project
from boxless.training.bags import MOSAIC_CHANCE, Bag, merge_equal_rois, random_orientation, random_view
from boxless.training.sampling import draw_proposals, draw_window, window_count


class StageBags:
    """`stride` is that of a tuned backbone, which takes pixels; None for cached features."""

    def __init__(
        self, project: Project[DetectParams], stage: str, proposals: Mapping[str, Floats], stride: int | None
    ) -> None:
        self.project, self.proposals, self.stride = project, proposals, stride
        self.model, self.settings = project.params.model, project.params.stages[stage]
        self.labels = read_boxes(project, self.settings.after, LABELS)
        self.images = self._usable_images(stage)
        usable = set(self.images)
        self.items: list[Image | Mosaic | Closeup] = [*self.images]
        self.items += [each for each in self._cached_views(stage) if usable.issuperset(each.images)]
        if self.model.miner == "seeds":  # its labels place the objects, so a step needs no whole bag
            self.items = [item for item in self.items for _ in range(window_count(self._read(item).size))]

    def __len__(self) -> int:
        return len(self.items)

    def draw(self, item: int, rng: np.random.Generator) -> Bag:
        bag = self._read(self.items[item])
        if self.model.miner == "seeds":
            return draw_proposals(
                random_orientation(draw_window(bag, rng), self.settings, rng), self.model.samples, rng
            )
        if self.stride:
            mosaic = self.settings.strong and rng.random() < MOSAIC_CHANCE
            others = [self._read(self.items[each]) for each in rng.integers(len(self), size=3 * mosaic)]
            bag = random_view([bag, *others], self.settings, self.model.sizes, self.stride, rng)
        else:
            bag = random_orientation(bag, self.settings, rng)
        return merge_equal_rois(bag) if self.model.pooling == "max" else bag

    def _cached_views(self, stage: str) -> Iterator[Mosaic | Closeup]:
        if self.settings.strong and not self.stride:
            has_seeds = self.model.miner == "seeds"
            if self.settings.mosaics or (self.settings.closeups and not has_seeds):
                yield from cached_mosaics(self.project, stage)
            if self.settings.closeups and has_seeds:
                yield from cached_closeups(self.project, self.settings.closeups)

    def _read(self, item: Image | Mosaic | Closeup) -> Bag:
        if not isinstance(item, Image):
            return item.bag([self._read(image) for image in item.images])
        inputs = read_inputs(self.project, item)
        bag = Bag(
            item.name, inputs, self.proposals[item.name], self.project.tags(item), self.labels[item.name]
        )
        return bag.scale_boxes(cells_per_pixel(inputs, (item.width, item.height)))

    def _usable_images(self, stage: str) -> list[Image]:
        images, any_label = self.project.split("train"), any(map(len, self.labels.values()))
        if self.model.miner != "seeds":
            if self.settings.after != START and not any_label:
                say(f"train@{stage}: no pseudo-labels, so it learns from tags alone; lower pseudo.gamma")
            return images
        if not any_label:
            raise RunError(
                f"train@{stage}: no object was found in any tagged image; for small objects raise `scale`"
            )
        # A tag with no label would teach that its objects are background.
        usable = [
            image
            for image in images
            if np.isin(np.flatnonzero(self.project.tags(image)), self.labels[image.name].labels).all()
        ]
        if not any(len(self.labels[image.name]) for image in usable):
            raise RunError(
                f"train@{stage}: every tagged image has a tag for which no object was found; "
                "check the tags, and for small objects raise `scale`"
            )
        if left_out := len(images) - len(usable):
            say(f"train@{stage}: {left_out} of {len(images)} images left out: a tag of theirs has no label")
        return usable
