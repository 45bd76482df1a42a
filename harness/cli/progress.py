"""Progress on standard error."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tadbench.baselines.method import Progress

_LOG_EVERY_SECONDS = 15


@contextmanager
def shown_progress() -> Iterator[Progress]:
    """Bars with the time left on a terminal; in a log, a line now and then."""
    if not sys.stderr.isatty():
        yield _Log()
        return
    from rich import progress as bars
    from rich.console import Console

    columns = (bars.TextColumn("{task.description}", markup=False), bars.BarColumn(), bars.MofNCompleteColumn())
    clock = bars.TimeRemainingColumn(elapsed_when_finished=True)
    with bars.Progress(
        *columns, clock, console=Console(stderr=True), refresh_per_second=2, speed_estimate_period=600
    ) as live:
        tasks: dict[str, bars.TaskID] = {}

        def advance(task: str, done: int, total: int) -> None:
            if task not in tasks:
                tasks[task] = live.add_task(task, total=total, completed=done)
            live.update(tasks[task], completed=done, total=total)

        yield advance


class _Log:
    def __init__(self) -> None:
        self._task, self._done, self._first, self._started, self._printed = "", -1, 0, 0.0, 0.0

    def __call__(self, task: str, done: int, total: int) -> None:
        now, repeated = time.monotonic(), (task, done) == (self._task, self._done)
        if task != self._task or done < self._done:
            self._first, self._started, self._printed = done, now, now - _LOG_EVERY_SECONDS + 3
        self._task, self._done = task, done
        if repeated or (done < total and (done == self._first or now - self._printed < _LOG_EVERY_SECONDS)):
            return
        seconds = (
            now - self._started if done == total else (now - self._started) * (total - done) / (done - self._first)
        )
        clock = f"{'took' if done == total else 'left: about'} {timedelta(seconds=round(seconds))}"
        print(f"{task}: {done:,}/{total:,}, {clock}", file=sys.stderr, flush=True)
        self._printed = now
