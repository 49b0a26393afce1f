"""`python -m boxless.flows.entry MODULE:FUNCTION JSON`: the process in which Prefect is imported.

Prefect reads its settings from the environment on import, and takes over logging and signals. A
process of its own keeps all that away from a program that calls `boxless.train`.
"""

import json
import sys
from pkgutil import resolve_name

from boxless.flows.server import wait_for_server
from boxless.tasks.lifeline import exit_code_of


def main() -> None:
    function = resolve_name(sys.argv[1])  # imported while the server starts
    wait_for_server()
    function(**json.loads(sys.argv[2]))


if __name__ == "__main__":
    sys.exit(exit_code_of(main))
