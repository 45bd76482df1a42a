"""One run from its plan to its results, in every process that `torchrun` started."""

import logging
from collections.abc import Callable
from contextlib import ExitStack

from tadbench.baselines.method import Progress, silent
from tadbench.baselines.training.processes import barrier, processes, rank
from tadbench.datasets.dataset import Dataset
from tadbench.datasets.errors import InputError, some
from tadbench.datasets.leaks import leaks
from tadbench.datasets.strides import common_fault, label_reach
from tadbench.reports.results import Results

from .assessment import assess
from .plan import Plan
from .resuming import begin, outdated_stages
from .testing import train_and_test

_log = logging.getLogger(__name__)


def run(plan: Plan, publish: Callable[[Plan, Results], Results], progress: Progress) -> Results | None:
    """Train, test and score. The leader calls `publish` while it still holds the folder; the others get None."""
    leader = rank() == 0
    with ExitStack() as held:
        if leader:
            _check(plan, progress)
            held.enter_context(plan.run.locked())
        plan = plan if plan.data else _on_the_sample(plan, progress)
        if leader:
            begin(plan, plan.identity())
        barrier()
        tested = train_and_test(plan, progress)
        if not leader:
            return None
        plan.run.clear_cache()
        return publish(plan, assess(plan, tested, processes(), progress))


def _check(plan: Plan, progress: Progress) -> None:
    """Find what would stop the run, before anything is written."""
    plan.run.check_folder()
    outdated = outdated_stages(plan, plan.identity())
    if not plan.options.weights:
        folds = [fold.name for fold in plan.main.folds] if plan.data else [""]
        plan.setup.check([plan.run.weights(fold) for fold in folds], list(outdated))
    if not plan.data:
        return
    if plan.main.inputs.layout:
        _check_features(plan.main)
    if same := leaks(plan.main, list(plan.data.values())[1:], progress):
        raise InputError(
            f"Test videos have the same {'features' if plan.main.inputs.layout else 'frames'} as training videos: "
            f"{some((f'{a} = {b}' for a, b in same), 3)}. "
            "List one of each pair for --exclude; `tadbench data check` names them all."
        )


def _check_features(data: Dataset) -> None:
    if fault := common_fault(data):
        raise InputError(f"Most features do not fit: {fault}. Check the recipe's `features` keys.")
    if not label_reach(data) and not any(map(data.inputs.knows_duration, data.files)):
        _log.warning("No video's duration is known, so a stride that is too long would go unnoticed.")


def _on_the_sample(plan: Plan, progress: Progress) -> Plan:
    if rank() == 0:
        plan.generate_sample(progress)
    barrier()
    plan.generate_sample(silent)  # A process that cannot see some file yet makes the same one itself.
    return plan.with_data({name: plan.run.sample / name for name in plan.setup.benchmarks})
