"""The command line."""

import gc


def main() -> None:
    """Run a command."""
    gc.disable()  # What the imports make stays, so searching it for garbage, then or at the exit, is time lost.
    from . import commands

    gc.freeze()
    gc.set_threshold(100_000)
    gc.enable()
    try:
        commands.run()
    finally:
        gc.freeze()
