"""`python -m boxless.tasks STEP [STAGE]`: one step, in the project folder. DVC's commands end here."""

import os
import sys
from pathlib import Path

from boxless.tasks.lifeline import exit_code_of
from boxless.tasks.runner import run_step

if __name__ == "__main__":
    name = "@".join(sys.argv[1:]).rpartition("dvc.yaml:")[2]  # DVC adds the file when called from elsewhere
    code = exit_code_of(lambda: run_step(Path.cwd(), name))
    sys.stdout.flush()
    # Unloading torch takes most of a second, in which an edit would go unnoticed.
    os._exit(code)
