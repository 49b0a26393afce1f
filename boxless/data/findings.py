"""What reading turns up: problems, which stop a run, and flaws, which are repaired and counted."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from boxless.core.errors import DatasetError


@dataclass
class Findings:
    problems: list[str] = field(default_factory=list)
    counted: dict[str, list[str]] = field(default_factory=dict)  # what happened -> each place

    def count(self, what: str, place: str) -> None:
        self.counted.setdefault(what, []).append(place)

    @property
    def notes(self) -> list[str]:
        return [f"{what}: {len(places)} (first: {places[0]})" for what, places in self.counted.items()]

    @contextmanager
    def collecting(self) -> Iterator[None]:
        """Keep the problems that end this block, and go on to find the others."""
        try:
            yield
        except DatasetError as error:
            self.problems += error.problems

    def stop_on_problems(self) -> None:
        if self.problems:
            raise DatasetError(list(dict.fromkeys(self.problems)))
