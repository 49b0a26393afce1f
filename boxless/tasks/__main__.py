"""`python -m boxless.tasks STEP [STAGE]`: one step, in the project folder. DVC's commands end here."""

import errno
import os
import sys
from pathlib import Path

from boxless.core.errors import BoxlessError
from boxless.core.progress import say
from boxless.tasks.lifeline import die_with_owner
from boxless.tasks.runner import run_step


def main() -> int:
    die_with_owner()
    try:
        run_step(Path.cwd(), "@".join(sys.argv[1:]))
    except BoxlessError as error:
        say(f"error: {error}")
        return error.exit_code
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        # Libraries wrap these OSErrors in types of their own.
        if not any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)):
            raise
        say(f"error: no room to write ({error}); free some space and run again, which resumes")
        return 1
    return 0


if __name__ == "__main__":
    code = main()
    sys.stdout.flush()
    # Unloading torch takes most of a second, in which an edit would go unnoticed.
    os._exit(code)
