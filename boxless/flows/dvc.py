"""DVC, driven through its command line. It alone decides whether a step runs."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path

from boxless.core.errors import RunError
from boxless.core.progress import say
from boxless.flows.processes import Log, failure, python, relay

ASK_ONLY = "BOXLESS_ASK_ONLY"  # makes the launcher exit with DECLINED where it would start a step
DECLINED = 75
CHATTER = re.compile(
    r"Running stage |> exec sh |(Updating|Generating) lock file|Use `dvc push`|To track the changes"
    r"|To enable auto staging|\s+(git add|dvc config)|Data and pipelines are up to date|Stage '|ERROR: "
    r"|WARNING: Process .* had been killed|Waiting to acquire|Everything is up to date|\d+ files? "
)


class Outcome(Enum):
    UNCHANGED = "unchanged"
    RESTORED = "restored from the cache"
    RAN = "done"
    STALE = "has to run"


@dataclass(frozen=True)
class Dvc:
    root: Path
    env: Mapping[str, str] = field(default_factory=dict)

    def __call__(self, *arguments: str) -> str:
        lines: list[str] = []
        code, _ = relay(python("dvc", "--wait-for-lock", *arguments), self.root, self.env, lines.append)
        if code:
            raise failure(f"dvc {arguments[0]}", code, "\n".join([f"dvc {arguments[0]} failed:", *lines]))
        return "\n".join(lines)

    def changed(self) -> set[str] | None:
        """The steps whose own inputs or outputs changed; None where nothing has run yet."""
        if not (self.root / "dvc.lock").exists():
            return None
        try:
            return set(json.loads(self("status", "--json").splitlines()[-1]))
        except RunError as error:
            # DVC rewrites these two in place, so a kill or a full disk can cut them short.
            if not (cut := re.search(r"RWLock-file|dvc\.lock'", str(error))):
                raise
            name = ".dvc/tmp/rwlock" if cut[0] == "RWLock-file" else "dvc.lock"
            say(f"{name} is damaged; rebuilding it from DVC's cache")
            (self.root / name).unlink()
            return None

    def reproduce(self, step: str | None, *options: str, log: Log = say, ask_only: bool = False) -> Outcome:
        """`dvc repro`. With `ask_only`, a step that is neither current nor in a cache is left undone."""
        lines: list[str] = []

        def note(line: str) -> None:
            lines.append(line)
            if not CHATTER.match(line):
                log(line)

        command = python("dvc", "--wait-for-lock", "repro", *options, *([step] if step else []))
        code, message = relay(command, self.root, {**self.env, ASK_ONLY: "1" * ask_only}, note)
        output = "\n".join(lines)
        if code == 0:
            if re.search(r"^Running stage ", output, re.MULTILINE):
                return Outcome.RAN
            return Outcome.RESTORED if "is cached - skipping run" in output else Outcome.UNCHANGED
        if ended := re.search(r"failed to reproduce '(.+?)'.*exited with (-?\d+)", output):
            if int(ended[2]) == DECLINED:
                return Outcome.STALE
            raise failure(ended[1], int(ended[2]), message)
        raise failure("dvc repro", code, "\n".join(line for line in lines if line.startswith("ERROR: ")))
