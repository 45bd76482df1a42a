"""The likely causes of a wrong or low score. The audit changes no value; docs/protocols.md lists its codes."""

from collections import Counter
from collections.abc import Iterator
from itertools import compress

import numpy as np

from tadbench.datasets.benchmarks import BENCHMARKS
from tadbench.datasets.errors import counted, some
from tadbench.datasets.segments import Flags, Ints
from tadbench.reports.scores import Finding

from .alignment import Aligned
from .arrays import best_fits
from .matching import Matching


def _finding(code: str, count: Flags | int, noun: str, text: str) -> Iterator[Finding]:
    if number := int(np.sum(count)):
        yield Finding(code, f"{counted(number, noun)} {text}", number)


def audit_segments(aligned: Aligned, noun: str, *, orders_ends: bool = False) -> Iterator[Finding]:
    """What can be said of any results, detections or proposals, before matching."""
    found, truth = aligned.found, aligned.truth
    yield from aligned.notes
    if not len(found):
        yield Finding(f"no_{noun}s", f"There are no {noun}s, so the score is 0.")
        return
    yield from _units(aligned)
    fate = "the protocol puts the ends in order." if orders_ends else "the protocol does not put the ends in order."
    yield from _finding("reversed_segments", found.end < found.start, noun, f"with the end before the start; {fate}")
    yield from _finding("zero_length", found.end == found.start, noun, "of zero length.")
    yield from _finding("negative_times", np.minimum(found.start, found.end) < 0, noun, "with a negative time.")
    rows = dict(zip(found.videos, np.bincount(found.video, minlength=len(found.videos)).tolist(), strict=True))
    strangers = sorted({video for video, count in rows.items() if count} - set(truth.videos))
    text = f"in {counted(len(strangers), 'video')} outside the labelled subset ({some(strangers, 2)}): all wrong."
    yield from _finding("unlabelled_videos", sum(rows[video] for video in strangers), noun, text)
    labelled = truth.instances.used_videos
    silent = [video for video in labelled if not rows[video]]
    text = f"with actions and no {noun} ({some(silent, 2)}). If they were unavailable, leave them out with --exclude."
    yield from _finding("videos_without_results", len(silent), "video", text)
    idle = set(truth.videos) - set(labelled)
    yield from _finding("videos_without_actions", sum(rows[video] for video in idle), noun, "in videos with no action.")
    yield from _labels(aligned)


def _labels(aligned: Aligned) -> Iterator[Finding]:
    truth, instances = aligned.truth, aligned.truth.instances
    duration = np.array([truth.durations.get(video, np.inf) for video in instances.videos])[instances.video]
    text = "starting after the video's end. No detector can find those, and they count as missed."
    yield from _finding("labels_past_end", instances.start >= duration, "instance", text)
    text = "running past the end of the video. Such a label stands, so a detection may need to run on too."
    outlasting = (instances.start < duration) & (instances.end > duration + 0.05)
    yield from _finding("labels_outlast_video", outlasting, "instance", text)
    yield from _finding("empty_labels", instances.end <= instances.start, "instance", "of zero or negative length.")
    if alike := truth.namesakes():
        text = f"so alike that they may be one video ({some(map(repr, alike[0]))}): scored as different ones."
        yield from _finding("similar_video_ids", sum(map(len, alike)), "video id", text)
    if bad := BENCHMARKS[truth.benchmark].known_bad(truth):
        text = f"with known bad labels ({some(bad)}): kept, as in the official kit. Many papers leave them out."
        yield from _finding("known_bad_videos", len(bad), "video", text)
    if truth.in_frames and not truth.nominal_rate:
        rates = some(sorted({f"{truth.rates[video]:.5g}" for video in truth.videos if video in truth.rates}))
        yield Finding("labels_in_frames", f"The labels are frames, read at {rates} fps.")
    if truth.nominal_rate:
        text = f"The labels are frames, read at a nominal {truth.nominal_rate} fps where no video was found. See --fps."
        yield Finding("nominal_fps", text)


def _units(aligned: Aligned) -> Iterator[Finding]:
    found, instances = aligned.found, aligned.truth.instances
    reach, horizon = np.zeros(len(found.videos)), np.zeros(len(found.videos))
    np.maximum.at(reach, found.video, found.end)
    np.maximum.at(horizon, instances.video, instances.end)
    horizon = np.maximum(horizon, [aligned.truth.durations.get(video, 0) for video in found.videos])
    both = (reach > 0) & (horizon > 0)
    ratio = float(np.sort(reach[both] / horizon[both])[both.sum() // 2]) if both.any() else 1.0
    if ratio > 8:
        top, rows, _ = best_fits(found, instances)
        if len(np.unique(rows)) < 0.1 * len(top):
            unit = "milliseconds" if ratio > 400 else "frames"
            text = f"The times run about {ratio:.0f} times as far as the labels: they look like {unit}, not seconds."
            yield Finding("frames_not_seconds", text, len(found))
    elif reach.max() <= 1 and ratio < 0.2:
        yield Finding("fractions_not_seconds", "No time is above 1: they look like fractions of the video.", len(found))


def audit_detections(matching: Matching) -> list[Finding]:
    """Everything that the audit has to say of some detections."""
    aligned, protocol, index = matching.aligned, matching.protocol, matching.main
    found, threshold = matching.found, matching.thresholds[index]
    findings = [*audit_segments(aligned, "detection", orders_ends=protocol.orders_ends)]
    if not len(found):
        return findings
    findings += _class_map(aligned)
    per_class = np.diff(matching.class_starts)
    absent = matching.totals == 0
    text = (
        f"with no instance in this subset, and so not in the mean ({some(map(repr, compress(found.labels, absent)))})"
    )
    text += f"; {counted(int(per_class[absent].sum()), 'detection')} with such a label."
    findings += _finding("absent_classes", absent, "class", text)
    unseen = (per_class == 0) & (matching.totals > 0)
    text = f"with no detection, and so AP 0 ({some(map(repr, compress(found.labels, unseen)))})."
    findings += _finding("classes_without_detections", unseen, "class", text)
    dropped = len(aligned.truth.instances) - len(matching.instances)
    findings += _finding("dropped_labels", dropped, "instance", "dropped by the protocol as repeated or empty.")
    fate = "left out" if protocol.skips_ambiguous else "counted as wrong; the thumos14 protocol leaves them out"
    unmatched = len(matching.unmatched_on_ambiguous(index))
    findings += _finding("ambiguous", unmatched, "unmatched detection", f"on Ambiguous spans: {fate}.")
    fate = "no match under this protocol" if protocol.strict else "a match under this protocol"
    text = f"with a tIoU of exactly {threshold:g}: {fate}."
    findings += _finding("on_threshold", matching.pair_tiou == threshold, "pair", text)
    text = "with a tIoU of 0/0, which the official kit counts as a match."
    findings += _finding("zero_over_zero", np.isinf(matching.pair_tiou), "pair", text)
    return [*findings, *_ranking(matching)]


def _class_map(aligned: Aligned) -> Iterator[Finding]:
    """Classes whose well-placed detections nearly all lie on some other class."""
    top, rows, targets = best_fits(aligned.found, aligned.truth.instances)
    said, true = top.label[rows], aligned.truth.instances.label[targets]
    right = np.bincount(rows[said == true], minlength=len(top))[rows] > 0
    fitting, wrong = np.bincount(said), np.bincount(said[~right], minlength=said.max(initial=-1) + 1)
    swaps = Counter(zip(said[~right].tolist(), true[~right].tolist(), strict=True)).most_common()
    if not len(rows) or right.mean() >= 0.25:
        swaps = [
            ((a, b), n) for (a, b), n in swaps if n >= 10 and n >= 0.7 * fitting[a] and wrong[a] >= 0.9 * fitting[a]
        ]
    if swaps:
        examples = some((f"{top.labels[a]} lies on {top.labels[b]}" for (a, b), _ in swaps[:3]), 3)
        count = len(np.unique(rows[~right & np.isin(said, [a for (a, _), _ in swaps])]))
        text = f"The segments fit and the labels do not, in {counted(count, 'top-scored detection')}: {examples}."
        yield Finding("labels_do_not_fit", f"{text} Check the class numbering (--classes).", count)


def _ranking(matching: Matching) -> Iterator[Finding]:
    found, index = matching.found, matching.main
    hits, score = matching.hits[index], found.score[matching.order]
    enough = matching.passes(matching.pair_tiou, matching.thresholds[index])
    places, targets = matching.pair_places[enough], matching.pair_instances[enough]
    hit_of = np.full(len(matching.instances), -1)
    hit_of[hits.instances] = hits.places
    is_hit = np.zeros(len(found), bool)
    is_hit[hits.places] = True
    spare = ~is_hit[places] & (hit_of[targets] >= 0)
    places, owners = places[spare], hit_of[targets[spare]]
    if matching.protocol.instances_claim:
        text = (
            "matched to a tighter detection of lower score, as this protocol does; activitynet takes the higher score."
        )
        yield from _finding("tighter_wins", len(set(owners[score[places] > score[owners]].tolist())), "instance", text)
    opens = np.concatenate([[True], score[1:] != score[:-1]])
    opens[matching.class_starts[matching.class_starts < len(found)]] = True
    if opens.all():
        return
    tie = np.cumsum(opens) - 1
    tied = np.flatnonzero(~opens | ~np.append(opens[1:], True))
    rows = matching.order[tied]
    columns = np.stack([tie[tied], found.video[rows], found.start[rows], found.end[rows]])
    columns = columns[:, np.lexsort(columns)]
    repeats = (columns[:, 1:] == columns[:, :-1]).all(axis=0)
    yield from _finding("repeated_rows", repeats, "detection", "repeating an earlier row; each counts on its own.")
    # Where detections claim by rank, the first to reach an instance is its hit, so its spares can only follow it.
    following = (tie[places] == tie[owners]) & (not matching.protocol.instances_claim)
    _, once = np.unique(places[following], return_index=True)
    followers = np.bincount(np.searchsorted(hits.places, owners[following][once]), minlength=len(hits.places))
    low, high = _tie_range(matching, tie, followers)
    if high - low > 1e-12:
        text = (
            f"with tied scores. Their order alone can move mAP@{matching.thresholds[index]:g} from {100 * low:.2f} to "
            f"{100 * high:.2f}; tadbench always takes the same order."
        )
        yield from _finding("tied_scores", len(tied), "detection", text)


def _tie_range(matching: Matching, tie: Ints, followers: Ints) -> tuple[float, float]:
    """The mAP with each tie's hits last, each trailed by its `followers`, and with them first."""
    hits, skipped = matching.hits[matching.main].places, matching.skipped(matching.main)
    group = tie[hits]
    sizes, idle = np.bincount(tie), np.bincount(tie[skipped], minlength=tie[-1] + 1)
    starts = np.cumsum(sizes) - sizes
    skipped = starts[tie[skipped]] + np.arange(len(skipped)) - np.searchsorted(tie[skipped], tie[skipped])
    first = starts[group] + idle[group] + np.arange(len(hits)) - np.searchsorted(group, group)
    room = 1 + followers[np.lexsort((-followers, group))]
    used = np.cumsum(room)
    last = (starts + sizes)[group] - (used[np.searchsorted(group, group, "right") - 1] - used + room)
    low, high = (float(matching.average_precision(places, skipped).mean()) for places in (last, first))
    return min(low, float(matching.table[matching.main].mean())), high
