"""`python -m boxless.flows.entry MODULE:FUNCTION JSON`: the process in which Prefect is imported.

Prefect reads its settings from the environment on import, and takes over logging and signals. A
process of its own keeps all that away from a program that calls `boxless.train`.
"""

import json
import sys
from pkgutil import resolve_name

from boxless.core.errors import BoxlessError
from boxless.core.progress import say
from boxless.flows.server import wait_for_server
from boxless.tasks.lifeline import die_with_owner


def main() -> int:
    die_with_owner()
    try:
        function = resolve_name(sys.argv[1])
        wait_for_server()
        function(**json.loads(sys.argv[2]))
    except BoxlessError as error:
        say(f"error: {error}")
        return error.exit_code
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
