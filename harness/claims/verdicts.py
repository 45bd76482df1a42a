"""The paper's claims, and what the runs say of each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from tadbench.datasets.benchmarks import title_of
from tadbench.reports.results import THE_PAPER, Published, Results, Verdict
from tadbench.reports.scores import RecallAtAN

Runs = Sequence[Results]
Figures = Sequence[Published]
Finding = tuple[bool | None, str]
"""Whether the claim holds, or None if the runs cannot tell, and why."""

_SLACK = 1e-9


def _mean(runs: Runs, value: Callable[[Results], float | None]) -> float:
    """The mean over seeds. A run that lacks the value makes the claim untested."""
    values = [value(run) for run in runs]
    if None in values:
        raise LookupError
    return fmean(value or 0.0 for value in values)


def _map(runs: Runs) -> float:
    return 100 * _mean(runs, lambda run: run.detection.at(0.5) if run.detection else None)


def _recall(runs: Runs, published: Figures) -> Finding:
    value = _mean(runs, lambda run: run.proposals.recall_at_AN.at(0.5))
    return value >= 0.70 - _SLACK, f"Recall is {value:.3f}."


def tiou_at_half_recall(curve: RecallAtAN) -> float:
    """The highest tIoU, by linear interpolation, at which recall is still 0.5; 0 if it never is."""
    above = [index for index, value in enumerate(curve.recall) if value >= 0.5]
    if not above or above[-1] == len(curve.recall) - 1:
        return curve.thresholds[-1] if above else 0.0
    pair = slice(above[-1], above[-1] + 2)
    return float(np.interp(0.5, curve.recall[pair][::-1], curve.thresholds[pair][::-1]))


def _tightness(runs: Runs, published: Figures) -> Finding:
    value = _mean(runs, lambda run: tiou_at_half_recall(run.proposals.recall_at_AN))
    return value >= 0.63 - _SLACK, f"Recall falls to 0.5 at tIoU {value:.3f}." if value else "Recall never reaches 0.5."


def _average_recall(runs: Runs, published: Figures) -> Finding:
    leads, parts = [], []
    for number in (50, 100):
        value = 100 * _mean(runs, lambda run: run.proposals.AR_at.get(str(number)))  # noqa: B023
        rivals = [row for row in published if (row.metric, row.at) == ("AR@AN", number) and row.method != THE_PAPER]
        best = max(rivals, key=lambda row: row.value)
        leads.append(value > best.value)
        parts.append(f"AR@{number} is {value:.1f} against {best.method}'s {best.value:.1f}")
    return all(leads), "; ".join(parts) + "."


def _thumos_map(runs: Runs, published: Figures) -> Finding:
    return _map(runs) >= 31.0 - _SLACK, f"mAP@0.5 is {_map(runs):.2f}."


def _per_class(runs: Runs, published: Figures) -> Finding:
    def ours(name: str) -> float:
        return 100 * _mean(runs, lambda run: run.detection.class_at(name, 0.5) if run.detection else None)

    theirs = {row.metric[3:]: row.value for row in published if row.metric[:3] == "AP:" and row.method == "S-CNN"}
    wins = sum(ours(name) > value for name, value in theirs.items())
    long_jump = f"LongJump is {ours('LongJump'):.1f} against {theirs['LongJump']:.1f}"
    return wins >= 11, f"Above S-CNN in {wins} of {len(theirs)} classes; {long_jump}."


def _activitynet_map(runs: Runs, published: Figures) -> Finding:
    fused = "with" if runs[0].fused_video_scores else "without"
    text = f"mAP@0.5 is {_map(runs):.2f}, {fused} outside video scores. BSN has 46.45, or 52.50 in another version."
    return _map(runs) >= 49.65 - _SLACK, text


def _mpii_map(runs: Runs, published: Figures) -> Finding:
    value, text = _map(runs), f"mAP@0.5 is {_map(runs):.2f}"
    own = [method.detection for run in runs if (method := run.methods.get("sliding-window"))]
    if own:
        text += f", {value - 100 * fmean(d.at(0.5) or 0 for d in own if d):+.2f} on our own sliding-window"
    rows = [row for row in published if (row.metric, row.at) == ("mAP", 0.5) and row.method != THE_PAPER]
    sliding = [row.value for row in rows if "sliding" in row.method.lower()]
    earlier = [row.value for row in rows if "sliding" not in row.method.lower()]
    if not sliding or not earlier:
        return None, f"{text}. The figures of Table 5 are not available; supply them with --paper-tables."
    leads = value - max(sliding), value - max(earlier)
    text += f", {leads[0]:+.2f} on the supplied sliding window and {leads[1]:+.2f} on the best earlier method."
    return leads[0] >= 10.5 - _SLACK and leads[1] >= 2.7 - _SLACK, text


def _unseen(runs: Runs, published: Figures) -> Finding:
    thumos, activitynet = (
        100 * fmean(run.transfer[name].seen - run.transfer[name].unseen for run in runs)
        for name in ("thumos14", "activitynet")
    )
    text = f"AR@100 falls by {thumos:.1f} on THUMOS14 and {activitynet:.1f} on ActivityNet."
    return thumos <= 4.6 + _SLACK and activitynet <= 6.8 + _SLACK, text


def _at_full_size(run: Results, holds: bool, text: str) -> Finding:
    """Smaller frames would make cost and speed look better than the paper's networks are."""
    if min(run.settings.get(key, 112) for key in ("frames.size", "classifier.size")) < 112:
        return None, f"The frames are smaller than 112x112. {text}"
    return holds, text


def _cost(runs: Runs, published: Figures) -> Finding:
    share = _mean(runs, lambda run: run.cost.measured.Cour / run.cost.measured.Cdec if run.cost else None)
    text = f"Cour is measured at {share:.1%} of Cdec on {title_of(runs[0].dataset)}."
    return _at_full_size(runs[0], share <= 0.5, text)


def _speed(runs: Runs, published: Figures) -> Finding:
    profiles = [run.profile for run in runs if run.profile]
    if not profiles:
        raise LookupError

    def fps(*stages: str) -> float:
        return fmean(own.frames / sum(own.stages[stage].seconds for stage in stages) for own in profiles)

    coarse, fine = fps("decode", "coarse"), fps("fine", "postprocess")
    text = (
        f"{coarse:,.0f} fps with decoding and {fine:,.0f} fps with post-processing, on {runs[0].provenance.hardware}."
    )
    return _at_full_size(runs[0], coarse >= 70 and fine >= 43, text)


@dataclass(frozen=True)
class Claim:
    """Something that the paper's text says, the runs that can test it, and how."""

    text: str
    claimed: str
    tolerance: str
    datasets: tuple[str, ...]
    test: Callable[[Runs, Figures], Finding]


_THUMOS, _ANY = ("thumos14",), ("thumos14", "activitynet", "mpii-cooking")
CLAIMS = (
    Claim("THUMOS14 recall with 100 proposals at tIoU 0.5", "0.72", "0.70 or more", _THUMOS, _recall),
    Claim("THUMOS14 tIoU at which that recall is 0.5", "0.65", "0.63 or more", _THUMOS, _tightness),
    Claim("THUMOS14 AR@AN", "best of seven methods", "above the other six at AN 50 and 100", _THUMOS, _average_recall),
    Claim("THUMOS14 mAP@0.5", "a little below BSN's 36.9, above the rest", "CBR's 31.0 or more", _THUMOS, _thumos_map),
    Claim(
        "THUMOS14 AP by class", "above S-CNN in most, not in LongJump", "above it in 11 or more", _THUMOS, _per_class
    ),
    Claim("ActivityNet mAP@0.5", "BSN + 5.2", "49.65 or more", ("activitynet",), _activitynet_map),
    Claim(
        "MPII Cooking mAP@0.5",
        "sliding window + 12.5; best earlier method + 4.7",
        "both leads within 2 points",
        ("mpii-cooking",),
        _mpii_map,
    ),
    Claim(
        "AR@100 lost on unseen classes",
        "2.6 on THUMOS14, 4.8 on ActivityNet",
        "at most 2 points more",
        ("generalization",),
        _unseen,
    ),
    Claim("Cost of a window", "160.21 falls by 85.13, or 53%", "measured Cour at most half of Cdec", _ANY, _cost),
    Claim("Speed", "70 fps coarse, 43 fps fine, on a GTX 1660 Ti", "both reached", _ANY, _speed),
)


def _objection(run: Results) -> str | None:
    if run.synthetic:
        return "The run used generated data."
    if not run.comparable:
        return "The run was not tested on the benchmark's own test set."
    if run.supplied_weights:
        return "The run tested supplied weights, and did not train them."
    return None if run.papers_method else "The run is not the paper's method."


def _judge(claim: Claim, groups: Sequence[Runs], published: Figures) -> Finding:
    """Of several fit settings, the one nearest to the paper's recipe decides; never the one that scores best."""
    relevant = [runs for name in claim.datasets for runs in groups if runs[0].dataset == name]
    fit = [runs for runs in relevant if not _objection(runs[0])]
    if not relevant:
        return None, f"It needs a run on {' or '.join(title_of(name) for name in claim.datasets)}."
    if not fit:
        return None, _objection(relevant[0][0]) or ""
    runs = min(fit, key=lambda runs: len(runs[0].changed_settings))
    try:
        holds, reason = claim.test(runs, [row for row in published if row.dataset == runs[0].dataset])
    except (LookupError, ZeroDivisionError):
        return None, f"{runs[0].name} did not measure it."
    missed = max(len(run.unreadable) for run in runs)
    reason += f" {runs[0].name}, " + (f"mean of {len(runs)} seeds." if len(runs) > 1 else "one seed.")
    return holds, reason + (f" Incomplete: {missed} unreadable test videos count as missed." if missed else "")


def judge(groups: Sequence[Runs], published: Figures) -> list[Verdict]:
    """A verdict on every claim. Each group holds the seeds of one setting."""
    verdicts = []
    for claim in CLAIMS:
        holds, reason = _judge(claim, groups, published)
        verdict = Verdict(claim.text, claim.claimed, claim.tolerance, "not tested", reason)
        if holds is not None:
            verdict.outcome = "reproduced" if holds else "not reproduced"
        verdicts.append(verdict)
    return verdicts
