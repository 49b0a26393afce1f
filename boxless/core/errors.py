"""Errors that a user can act on. The command line prints them without a traceback."""

from collections.abc import Sequence


class BoxlessError(Exception):
    """A mistake in the input. The message gives the file, the place and the remedy."""

    exit_code = 2


class DatasetError(BoxlessError):
    """Every problem found in one reading, so that all can be fixed at once."""

    def __init__(self, problems: str | Sequence[str]) -> None:
        self.problems = [problems] if isinstance(problems, str) else list(problems)
        super().__init__("\n".join(self.problems))


class RunError(BoxlessError):
    """Valid input whose run could not finish, such as a diverged loss or a failed step."""

    exit_code = 1
