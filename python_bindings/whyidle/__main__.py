"""`whyidle` and `python -m whyidle`: the process becomes the native command."""

import os
import signal
import sys
from pathlib import Path

from . import _nvtx


def main() -> None:
    command = str(Path(__file__).parent / "bin" / "whyidle")
    # Python ignores these, and a job would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    _nvtx.release()
    try:
        os.execv(command, [command, *sys.argv[1:]])
    except OSError as error:
        sys.exit(f"whyidle: cannot run {command}: {error.strerror}")


if __name__ == "__main__":
    main()
