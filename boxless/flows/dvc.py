"""DVC, driven through its command line. It alone decides whether a step runs."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path

from boxless.core.progress import say
from boxless.flows.processes import Log, failure, python, relay
from boxless.tasks.lifeline import is_alive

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


def drop_damaged(root: Path, output: str) -> bool:
    """Delete a file of DVC's that its `output` blames and that a kill or a full disk spoilt."""
    holders = re.findall(r"\(PID (\d+)\)", output)
    # DVC rewrites both in place. It also takes a dead process that nobody has reaped for a living one.
    if "read RWLock-file" in output or (holders and not any(is_alive(int(pid)) for pid in holders)):
        path = root / ".dvc" / "tmp" / "rwlock"
    elif re.search(r"dvc\.lock'.*(corrupt|invalid|validation)", output):
        path = root / "dvc.lock"
    else:
        return False
    if not path.exists():
        return False
    say(f"{path} was spoilt by an interrupted run; DVC writes it again, and no result is lost")
    path.unlink()
    return True


@dataclass(frozen=True)
class Dvc:
    root: Path
    env: Mapping[str, str] = field(default_factory=dict)

    def __call__(self, *arguments: str) -> str:
        code, _, lines = self._run(arguments, {}, lambda line: None)
        if code:
            raise failure(f"dvc {arguments[0]}", code, "\n".join([f"dvc {arguments[0]} failed:", *lines]))
        return "\n".join(lines)

    def _run(self, arguments: Sequence[str], env: Mapping[str, str], log: Log) -> tuple[int, str, list[str]]:
        """The exit code, a step's own error message, and every other line."""
        lines: list[str] = []

        def note(line: str) -> None:
            lines.append(line)
            if not CHATTER.match(line) and not any(seen.startswith("ERROR: ") for seen in lines[-20:]):
                log(line)

        command = python("dvc", "--wait-for-lock", *arguments)
        code, message = relay(command, self.root, {**self.env, **env}, note)
        if code and drop_damaged(self.root, "\n".join(lines)):
            return self._run(arguments, env, log)
        return code, message, lines

    def changed(self) -> set[str] | None:
        """The steps whose own inputs or outputs changed; None where nothing has run yet."""
        if not (self.root / "dvc.lock").exists():
            return None
        return set(json.loads(self("status", "--json").splitlines()[-1]))

    def reproduce(self, step: str | None, *options: str, log: Log = say, ask_only: bool = False) -> Outcome:
        """`dvc repro`. With `ask_only`, a step that is neither current nor in a cache is left undone."""
        arguments = ["repro", *options, *([step] if step else [])]
        code, message, lines = self._run(arguments, {ASK_ONLY: "1" * ask_only}, log)
        output = "\n".join(lines)
        if code == 0:
            if re.search(r"^Running stage ", output, re.MULTILINE):
                return Outcome.RAN
            return Outcome.RESTORED if "is cached - skipping run" in output else Outcome.UNCHANGED
        if ended := re.search(r"failed to reproduce '(.+?)'.*exited with (-?\d+)", output):
            if int(ended[2]) == DECLINED:
                return Outcome.STALE
            raise failure(ended[1], int(ended[2]), message)
        raise failure("dvc repro", code, output.partition("ERROR: ")[2])
