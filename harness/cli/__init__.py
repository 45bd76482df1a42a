"""The command line."""

import gc
import os
import sys

_BRIEF = ("evaluate", "recall", "compare", "export")
"""The commands that end too soon to gain from collecting garbage, or from threads for matrix products."""


def main() -> None:
    """Run a command."""
    if sys.argv[1:] and sys.argv[1] in _BRIEF:
        gc.disable()
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from . import commands

    try:
        commands.run()
    finally:
        gc.freeze()  # Or the exit would search all that was imported.
