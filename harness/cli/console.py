"""What the commands print for people: tables on standard output, progress on standard error."""

from __future__ import annotations

import sys
import textwrap
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING

from tadbench.datasets.errors import counted
from tadbench.reports.results import CASCADE, Comparison, Profile, Results
from tadbench.reports.scores import DetectionScores, Finding, RecallScores

if TYPE_CHECKING:
    from tadbench.baselines.method import Progress
    from tadbench.harness.datacheck import Checked
    from tadbench.harness.inference import Detected

GENERATED = "GENERATED DATA: these figures show that the code runs. They are not benchmark results."
CONFIDENT = 0.25
_ABOUT_LABELS = ("labels_past_end", "empty_labels", "absent_classes")
_LOG_EVERY_SECONDS = 15


def _plain(text: object) -> str:
    """Users' text without the control characters that a terminal would obey."""
    return "".join(character if character.isprintable() else " " for character in str(text))


def table(rows: Sequence[Sequence[object]], left: int = 1) -> None:
    """Print aligned columns; the first `left` are text. Nothing is cut or wrapped, however narrow the terminal."""
    texts = [[_plain(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    for row in texts:
        cells = (cell.ljust(widths[at]) if at < left else cell.rjust(widths[at]) for at, cell in enumerate(row))
        print("  ".join(cells).rstrip())
    print()


def _percent(value: float | None) -> str:
    return "-" if value is None else f"{100 * value:.2f}"


def _levels(thresholds: Iterable[float]) -> list[str]:
    return [f"{round(threshold, 6):g}" for threshold in thresholds]


def _audit(findings: Iterable[Finding]) -> None:
    for code, message in dict.fromkeys((finding.code, finding.message) for finding in findings):
        print(textwrap.fill(_plain(f"[{code}] {message}"), 110, subsequent_indent="  "))


def _heading(text: str, synthetic: bool) -> None:
    print(*[GENERATED] * synthetic, _plain(text), "", sep="\n")


def detection(each: Sequence[DetectionScores], per_class: bool = False) -> None:
    """One file's scores under one protocol or several."""
    first = each[0]
    _heading(f"mAP (%) on subset {first.subset}, protocol {', '.join(s.protocol for s in each)}", first.synthetic)
    rows: list[list[object]] = [["tIoU", *_levels(first.thresholds), "mean"]]
    for scores in each:
        rows.append([scores.protocol, *map(_percent, scores.mAP), _percent(scores.average_mAP)])
        if scores.intervals:
            ends = zip(*scores.intervals.mAP, scores.intervals.average_mAP, strict=True)
            rows += [[name, *map(_percent, end)] for name, end in zip(("  95% from", "  95% to"), ends, strict=True)]
        if per_class:
            rows += [
                [f"  {name}", *map(_percent, own), _percent(sum(own) / len(own))] for name, own in scores.AP.items()
            ]
    table(rows)
    for scores in each:
        if found := scores.diagnosis:
            heading = [f"False positives at {found.threshold:g} ({scores.protocol})", "all", "top-ranked", "mAP gain"]
            table([heading, *([m.kind, m.count, m.among_top, _percent(m.mAP_gain)] for m in found.false_positives)])
            table([["Length (s)", "instances", "missed"], *([g.seconds, g.instances, g.missed] for g in found.misses)])
    _audit(first.audit)


def proposals(scores: RecallScores) -> None:
    """One file's recall."""
    _heading(f"Class-blind recall (%) on subset {scores.subset}, protocol {scores.protocol}", scores.synthetic)
    table([["AN", *scores.AR_at, "AUC"], ["AR", *map(_percent, scores.AR_at.values()), f"{scores.AUC_percent:.2f}"]])
    curve = scores.recall_at_AN
    step = slice(1, None, 2) if len(curve.recall) > 10 else slice(None)
    table([["tIoU", *_levels(curve.thresholds[step])], [f"recall@{curve.AN:g}", *map(_percent, curve.recall[step])]])
    _audit(scores.audit)


def comparison(compared: Comparison) -> None:
    """The ranking."""
    _heading(f"mAP (%) on subset {compared.subset}, protocol {compared.protocol}", compared.synthetic)
    rows: list[list[object]] = [["tIoU", *_levels(compared.thresholds), "ranked by", "95% interval"]]
    for entry in compared.methods:
        values = ("-" if value is None else f"{100 * value:.1f}" for value in (*entry.mAP, entry.mean))
        rows.append([entry.name, *values, " to ".join(f"{100 * end:.1f}" for end in entry.interval or ()) or "-"])
    table(rows)
    if efforts := [(entry.name, entry.effort) for entry in compared.methods if entry.effort]:
        spent = [[name, f"{own.multiply_adds or 0:,}", f"{own.fps:,.0f}" if own.fps else "-"] for name, own in efforts]
        table([["Run", "multiply-adds", "frames/s"], *spent])


def profile(measured: Profile) -> None:
    """Speed and cost."""
    engine = f"{measured.engine}, {measured.precision}; " * bool(measured.engine)
    _heading(f"{measured.frames:,} frames; {engine}{measured.hardware}", measured.synthetic)
    stages = [(name, stage.fps, stage.seconds, stage.spread) for name, stage in measured.stages.items()]
    stages.append(("end to end", measured.fps, measured.seconds, measured.spread))
    rows = [[name, f"{fps:,.0f}", f"{seconds:.3f}", f"{a:.3f} to {b:.3f}"] for name, fps, seconds, (a, b) in stages]
    table([["Stage", "frames/s", "seconds", f"spread of {measured.repeats}"], *rows])
    memory = f"Peak memory: {measured.peak_memory_mb:,.0f} MB."
    if not (cost := measured.cost):
        print(f"Multiply-adds: {measured.multiply_adds:,}. {memory}")
        return
    formulas = {"as printed": cost.printed, "as corrected": cost.corrected, "as measured": cost.measured}
    rows = [
        [name, f"{f.windows:,.0f}", f"{f.pass_rate:.1%}", f"{f.Cdec / 1e9:,.1f}", f"{f.Cour / 1e9:,.1f}"]
        for name, f in formulas.items()
    ]
    table([["Multiply-adds (G)", "windows", "pass rate", "Cdec", "Cour"], *rows])
    for name, network in (("Classifier", cost.classifier), ("Detector", cost.detector)):
        print(f"{name}: {network.multiply_adds / 1e9:.3f} G a pass. Not counted: {', '.join(network.uncounted)}")
    print(f"Break-even pass rate: {cost.break_even_pass_rate:.1%}. {memory}")


def runs(each: Sequence[Results]) -> None:
    """A finished run; or each seed's, and then their mean."""
    for results in each:
        _run(results, f", seed {results.provenance.seed}" * (len(each) > 1))
        print(end="\n" * (len(each) > 1))
    if len(scores := [results.detection for results in each if results.detection]) > 1:
        from statistics import fmean, stdev

        columns: list[Sequence[float]] = list(zip(*([*own.mAP, own.average_mAP] for own in scores), strict=True))
        rows = [
            ["mean", *(_percent(fmean(own)) for own in columns)],
            ["deviation", *(_percent(stdev(own)) for own in columns)],
        ]
        table([[f"mAP (%) over {len(scores)} seeds", *_levels(scores[0].thresholds), "mean"], *rows])


def _run(results: Results, seed: str) -> None:
    protocol = (results.detection or results.proposals).protocol
    _heading(f"{results.name} on {results.dataset}{seed}, protocol {protocol}", results.synthetic)
    if results.detection:
        methods = [(results.method, results.detection, results.proposals)]
        rows = [["mAP (%) at tIoU", *_levels(results.detection.thresholds), "recall@0.5"]]
        for name, scores, recall in [*methods, *((n, m.detection, m.proposals) for n, m in results.methods.items())]:
            values = [scores.at(level) if scores else None for level in results.detection.thresholds]
            rows.append([name, *map(_percent, values), _percent(recall.recall_at_AN.at(0.5))])
        table(rows)
    elif not results.transfer:
        proposals(results.proposals)
    if results.transfer:
        rows = [[name, _percent(own.seen), _percent(own.unseen)] for name, own in results.transfer.items()]
        table([["AR@100 (%)", "seen", "unseen"], *rows])
    for name, losses in results.losses.items():
        print(f"Loss of the {name}: {losses[0]:.3f} at first, {losses[-1]:.3f} at last")
    _audit(own for own in (results.detection or results.proposals).audit if own.code in _ABOUT_LABELS)
    if results.excluded:
        print(f"{counted(len(results.excluded), 'video')} excluded.")
    if results.method != CASCADE and results.profile:
        speed = f"{results.profile.fps:,.0f} frames a second, {results.profile.peak_memory_mb:,.0f} MB at the peak"
        print(f"Cost: {results.multiply_adds:,} multiply-adds on the test videos; {speed}.")
    if results.method == CASCADE and not results.papers_method:
        print("This is not the paper's method.")
    unreadable(results.untrained_on, "left out of training")
    unreadable(results.unreadable, "not read, so the run is INCOMPLETE and the actions there count as missed")


def unreadable(causes: dict[str, str], fate: str) -> None:
    """Name videos with their causes, on standard error."""
    if causes:
        lines = [f"  {video}: {cause}" for video, cause in list(causes.items())[:20]] + ["  ..."] * (len(causes) > 20)
        print(f"{counted(len(causes), 'video')} {fate}:", *map(_plain, lines), sep="\n", file=sys.stderr)


def detected(found: Detected) -> None:
    """The first confident detections."""
    every = found.detections.rows()
    rows = sorted(row for row in every if row[4] >= CONFIDENT)
    _heading(f"{counted(len(every), 'detection')}, of which {len(rows):,} score {CONFIDENT} or more", found.synthetic)
    if rows:
        shown = [[video, label, f"{a:.2f}", f"{b:.2f}", f"{score:.2f}"] for video, a, b, label, score in rows[:40]]
        table([["Video", "label", "start", "end", "score"], *shown, *[["...", "", "", "", ""]] * (len(rows) > 40)], 2)


def checked(report: Checked) -> None:
    """Each kind of problem with its remedy."""
    _heading(
        f"{counted(report.videos, 'video')}; {report.frames:,} frames in {report.hours:.1f} hours", report.synthetic
    )
    for code, remedy in dict.fromkeys((problem.code, problem.remedy) for problem in report.problems):
        own = [[f"  {problem.video}", problem.detail] for problem in report.problems if problem.code == code]
        print(f"[{code}] {len(own):,} found. {remedy}")
        table([*own[:30], *[["  ...", "--json lists them all"]] * (len(own) > 30)], 2)
    if not report.problems:
        print("Nothing is wrong.")


@contextmanager
def progress() -> Iterator[Progress]:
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
