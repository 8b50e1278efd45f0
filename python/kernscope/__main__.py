"""The `kernscope` command, which is also `python -m kernscope`."""

import signal
import sys

from . import _native


def main() -> int:
    # Python's own handler would only note Ctrl-C for later, and the command never returns to look.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.run_command(["kernscope", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
