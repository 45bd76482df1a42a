"""One run from its plan to its results, in every process that `torchrun` started."""

from collections.abc import Callable
from contextlib import ExitStack, suppress

from tadbench.baselines.method import Progress, silent
from tadbench.baselines.training.processes import barrier, processes, rank
from tadbench.datasets.errors import InputError, UnreadableVideo, some
from tadbench.datasets.leaks import leaks
from tadbench.datasets.video.features import BadFeatures
from tadbench.reports.results import Results

from .assessment import assess
from .plan import Plan
from .resuming import begin, outdated_stages
from .testing import train_and_test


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
        _check_features(plan)
    if same := leaks(plan.main, list(plan.data.values())[1:], progress):
        raise InputError(
            f"Test videos have the same {'features' if plan.main.inputs.layout else 'frames'} as training videos: "
            f"{some((f'{a} = {b}' for a, b in same), 3)}. "
            "List one of each pair for --exclude; `tadbench data check` names them all."
        )


def _check_features(plan: Plan) -> None:
    """A fault that most files share lies in the recipe, and must not pass for that many bad videos."""
    data, faults = plan.main, []
    for name in (surveyed := data.inputs.surveyed()):
        with suppress(UnreadableVideo):
            try:
                duration = data.inputs.open(name).duration
            except BadFeatures as error:
                faults += [f"{name}: {error.cause}"] * (error.code != "not_finite")
                continue
            if (last := data.truth.only([name]).instances.start.max(initial=0)) > duration:
                faults.append(f"{name}: its steps end at {duration:.1f} s, and an action starts at {last:.1f} s")
    if 2 * len(faults) > len(surveyed):
        raise InputError(f"Most features do not fit, as for {faults[0]}. Check the recipe's `features` keys.")


def _on_the_sample(plan: Plan, progress: Progress) -> Plan:
    if rank() == 0:
        plan.generate_sample(progress)
    barrier()
    plan.generate_sample(silent)  # A process that cannot see some file yet makes the same one itself.
    return plan.with_data({name: plan.run.sample / name for name in plan.setup.benchmarks})
