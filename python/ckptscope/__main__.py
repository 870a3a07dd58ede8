"""The `ckptscope` command."""

import signal
import sys

from . import _native


def main() -> int:
    # The command handles Ctrl-C itself, unless it was started with the signal ignored.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.run_command(["ckptscope", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
