"""What the commands that run a method print for people."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tadbench.datasets.errors import counted

from .printing import audit, heading, levels, paragraph, percent, plain, table
from .scores import proposals

if TYPE_CHECKING:
    from tadbench.harness.datacheck import Checked
    from tadbench.harness.inference import Detected
    from tadbench.reports.results import Profile, Results

CONFIDENT = 0.25
_ABOUT_LABELS = (
    "labels_past_end",
    "labels_outlast_video",
    "labels_as_read",
    "similar_video_ids",
    "labels_in_frames",
    "empty_labels",
    "absent_classes",
)


def profile(measured: Profile) -> None:
    """Speed and cost."""
    engine = f"{measured.engine}, {measured.precision}; " * bool(measured.engine)
    heading(f"{measured.frames:,} frames; {engine}{measured.hardware}", measured.synthetic)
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
            ["mean", *(percent(fmean(own)) for own in columns)],
            ["deviation", *(percent(stdev(own)) for own in columns)],
        ]
        table([[f"mAP (%) over {len(scores)} seeds", *levels(scores[0].thresholds), "mean"], *rows])


def _run(results: Results, seed: str) -> None:
    from tadbench.reports.results import CASCADE

    protocol = (results.detection or results.proposals).protocol
    heading(f"{results.name} on {results.dataset}{seed}, protocol {protocol}", results.synthetic)
    if results.detection:
        methods = [(results.method, results.detection, results.proposals)]
        rows = [["mAP (%) at tIoU", *levels(results.detection.thresholds), "recall@0.5"]]
        for name, scores, recall in [*methods, *((n, m.detection, m.proposals) for n, m in results.methods.items())]:
            values = [scores.at(level) if scores else None for level in results.detection.thresholds]
            rows.append([name, *map(percent, values), percent(recall.recall_at_AN.at(0.5))])
        if (kit := results.detection.official) and kit.why:
            rows.insert(2, ["  official kit", *map(percent, kit.mAP), ""])
        table(rows)
        if kit and kit.why:
            paragraph(kit.why)
    elif not results.transfer:
        proposals(results.proposals)
    if results.transfer:
        rows = [[name, percent(own.seen), percent(own.unseen)] for name, own in results.transfer.items()]
        table([["AR@100 (%)", "seen", "unseen"], *rows])
    for name, losses in results.losses.items():
        print(f"Loss of the {name}: {losses[0]:.3f} at first, {losses[-1]:.3f} at last")
    audit(own for own in (results.detection or results.proposals).audit if own.code in _ABOUT_LABELS)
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
        print(f"{counted(len(causes), 'video')} {fate}:", *map(plain, lines), sep="\n", file=sys.stderr)


def detected(found: Detected) -> None:
    """The first confident detections."""
    every = found.detections.rows()
    rows = sorted(row for row in every if row[4] >= CONFIDENT)
    heading(f"{counted(len(every), 'detection')}, of which {len(rows):,} score {CONFIDENT} or more", found.synthetic)
    if rows:
        shown = [[video, label, f"{a:.2f}", f"{b:.2f}", f"{score:.2f}"] for video, a, b, label, score in rows[:40]]
        table([["Video", "label", "start", "end", "score"], *shown, *[["...", "", "", "", ""]] * (len(rows) > 40)], 2)


def checked(report: Checked) -> None:
    """Each kind of problem with its remedy."""
    heading(
        f"{counted(report.videos, 'video')}; {report.frames:,} frames in {report.hours:.1f} hours", report.synthetic
    )
    for code, remedy in dict.fromkeys((problem.code, problem.remedy) for problem in report.problems):
        own = [[f"  {problem.video}", problem.detail] for problem in report.problems if problem.code == code]
        print(f"[{code}] {len(own):,} found. {remedy}")
        table([*own[:30], *[["  ...", "--json lists them all"]] * (len(own) > 30)], 2)
    if not report.problems:
        print("Nothing is wrong.")
