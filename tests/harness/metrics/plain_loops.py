"""The protocols as slow, plain loops, written from their step-by-step descriptions."""

import math


def average_precision(outcomes, instances, interpolated):
    precisions = [sum(outcomes[: rank + 1]) / (rank + 1) for rank in range(len(outcomes))]
    at_hits = [max(precisions[rank:]) if interpolated else precisions[rank] for rank, hit in enumerate(outcomes) if hit]
    return sum(at_hits) / instances


def thumos14(truth, found, label, threshold):
    outcomes = []
    for video in sorted({row[0] for row in found}):
        own = sorted((row for row in found if (row[0], row[3]) == (video, label)), key=lambda row: -row[4])
        spans, claimed = [sorted(row[1:3]) for row in own], set()

        def tiou(a, b):
            overlap = min(a[1], b[1]) - max(a[0], b[0])
            return overlap / (max(a[1], b[1]) - min(a[0], b[0])) if overlap > 0 else 0

        for instance in (sorted(row[1:3]) for row in truth if (row[0], row[3]) == (video, label)):
            free = [(tiou(span, instance), -at) for at, span in enumerate(spans) if at not in claimed]
            if free and max(free)[0] > threshold:
                claimed.add(-max(free)[1])
        unsure = [sorted(row[1:3]) for row in truth if (row[0], row[3]) == (video, "Ambiguous")]
        for at, span in enumerate(spans):
            if at in claimed or not any(tiou(span, other) > 0 for other in unsure):
                outcomes.append((own[at][4], at in claimed))
    ranked = [hit for _, hit in sorted(outcomes, key=lambda outcome: -outcome[0])]
    return average_precision(ranked, sum(row[3] == label for row in truth), interpolated=False)


def activitynet_tiou(instance, row, least_union=-math.inf):
    overlap = max(min(instance[2], row[2]) - max(instance[1], row[1]), 0)
    union = max((instance[2] - instance[1]) + (row[2] - row[1]) - overlap, least_union)
    return overlap / union if union else math.inf


def activitynet(truth, found, label, threshold, least_union=-math.inf):
    instances, claimed, outcomes = [row for row in truth if row[3] == label], set(), []
    for row in sorted((row for row in found if row[3] == label), key=lambda row: row[4])[::-1]:
        free = [at for at, instance in enumerate(instances) if instance[0] == row[0] and at not in claimed]
        tiou, at = max(((activitynet_tiou(instances[at], row, least_union), at) for at in free), default=(-1, 0))
        outcomes.append(tiou >= threshold)
        if outcomes[-1]:
            claimed.add(at)
    return average_precision(outcomes, len(instances), interpolated=True)


def opentad(truth, found, label, threshold):
    return activitynet([row for row in dict.fromkeys(truth) if row[2] > row[1]], found, label, threshold, 1e-8)


def activitynet_recall(truth, found, most, share, threshold):
    videos = {row[0] for row in truth}
    kept = {}
    for video in videos:
        own = sorted((row for row in found if row[0] == video), key=lambda row: row[4])[::-1]
        kept[video] = own[: int(len(own) * (most * len(videos) / max(len(found), 1)))]
    fraction = share * (most * len(videos) / max(sum(map(len, kept.values())), 1))
    used = {video: own[: int(len(own) * fraction)] for video, own in kept.items()}
    return sum(any(activitynet_tiou(row, other) >= threshold for other in used[row[0]]) for row in truth) / len(truth)


def recall_kx(truth, found, label, k, threshold):
    instances, recalled = [row for row in truth if row[3] == label], 0
    for instance in instances:
        own = sorted((row for row in found if (row[0], row[3]) == (instance[0], label)), key=lambda row: row[4])[::-1]
        best = own[: k * sum(row[0] == instance[0] for row in instances)]
        recalled += any(threshold <= activitynet_tiou(instance, row) < math.inf for row in best)
    return recalled / len(instances)
